package evenkeel_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
)

var errDatabaseDown = errors.New("the database is down")

// database takes a few milliseconds over each call, and can be down.
type database struct {
	down    atomic.Bool
	refused atomic.Int64
	mark    func(error) error
}

func (d *database) store(context.Context, evenkeel.Message) error {
	time.Sleep(time.Millisecond + rand.N(4*time.Millisecond))
	if !d.down.Load() {
		return nil
	}
	if d.refused.Add(1); d.mark != nil {
		return d.mark(errDatabaseDown)
	}
	return errDatabaseDown
}

// fill writes n records over the partitions. Record i has the key i % keys.
func (s consumeStory) fill(n, keys int, partitions int32) {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = kgo.KeyStringRecord(strconv.Itoa(i%keys), strconv.Itoa(i))
		records[i].Partition = int32(i%keys) % partitions
	}
	s.produce(records...)
}

// eitherWay tells a story with a handler of records, and with one of batches
// that fail as a whole.
func eitherWay(t *testing.T, partitions int32, story func(s consumeStory)) {
	for _, batches := range []bool{false, true} {
		t.Run(fmt.Sprint("batches=", batches), func(t *testing.T) {
			tellConsumeStory(t, partitions, func(s consumeStory) {
				s.inBatches = batches
				story(s)
			})
		})
	}
}

func (m *groupMember) awaitFinished(n int64) {
	m.story.Helper()
	m.story.await(fmt.Sprint(n, " records to be finished"), func() bool {
		stats := m.monitor.Stats()
		return stats.Handled+stats.DeadLettered >= n
	})
}

type outageCase struct {
	records, keys int
	every         time.Duration // between records; zero means a backlog
	mark          func(error) error
	mostDead      int64
}

func (c outageCase) tell(s consumeStory, length time.Duration) {
	db := &database{mark: c.mark}
	m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", BatchRecords: 100}, db.store)
	m.awaitPartitions(3)
	written := make(chan struct{})
	go func() {
		defer close(written)
		if c.every == 0 {
			s.fill(c.records, c.keys, 3)
			return
		}
		for i := range c.records {
			s.write(0, string(rune('a'+i)))
			time.Sleep(c.every)
		}
	}()
	for m.monitor.Stats().Handled == 0 {
		time.Sleep(time.Millisecond)
	}
	db.down.Store(true)
	time.Sleep(5 * time.Second)
	early := db.refused.Load()
	time.Sleep(length - 5*time.Second)
	rate := float64(db.refused.Load()-early) / (length - 5*time.Second).Seconds()
	during := m.monitor.Stats()
	db.down.Store(false)

	repaired := time.Now()
	s.await("work to resume", func() bool {
		now := m.monitor.Stats()
		return now.Outage == 0 && now.Handled > during.Handled
	})
	resumed := time.Since(repaired)
	<-written
	m.awaitFinished(int64(c.records))
	dead := m.monitor.Stats().DeadLettered
	s.Logf("%d dead letters; %d calls in the first 5 s and then %.1f a second; resumed in %v", dead, early, rate, resumed)
	if dead > c.mostDead || rate > 3 || early > 250 || resumed > 2*time.Second {
		s.Error("that is too many, or too late")
	}
	if long := length > time.Minute; long && (during.Outage < 9*time.Minute || m.logged("outage: ") != 1 || m.logged("outage is over") != 1) {
		s.Errorf("an outage of %v was shown, or it was not logged once", during.Outage)
	}
}

func TestAnOutageIsNotABadRecord(t *testing.T) {
	for name, c := range map[string]outageCase{
		"busy":                  {records: 6000, keys: 1000},
		"fifty keys":            {records: 3000, keys: 50},
		"one key":               {records: 500, keys: 1, mostDead: 3},
		"quiet":                 {records: 12, keys: 12, every: 4 * time.Second, mostDead: 3},
		"one key, and it knows": {records: 500, keys: 1, mark: evenkeel.Unavailable},
	} {
		for _, length := range []time.Duration{15 * time.Second, 10 * time.Minute} {
			t.Run(fmt.Sprint(name, "/", length), func(t *testing.T) {
				eitherWay(t, 3, func(s consumeStory) {
					c.tell(s, length)
				})
			})
		}
	}
}

func TestAnOutageShowsThroughRecordsThatNeedNoDatabase(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.fill(5000, 5000, 1)
		db := new(database)
		db.down.Store(true)
		m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead"}, func(ctx context.Context, m evenkeel.Message) error {
			if m.Offset%2 == 0 {
				return nil
			}
			return db.store(ctx, m)
		})
		time.Sleep(time.Minute)
		refused := db.refused.Load()
		db.down.Store(false)
		m.awaitFinished(5000)
		if dead := m.monitor.Stats().DeadLettered; dead > 0 || refused > 500 {
			s.Errorf("%d dead letters, and %d calls in the outage", dead, refused)
		}
	})
}

func TestBadRecordsAreStillGivenUpPromptly(t *testing.T) {
	for name, keys := range map[string]string{
		"among good ones":    strings.Repeat("abcdefgh", 100) + "x" + strings.Repeat("abcdefgh", 100),
		"last in its topic":  "abcx",
		"alone":              "x",
		"a run of bad ones":  strings.Repeat("-", 12) + strings.Repeat("abcdefgh", 100),
		"three and no other": "---",
	} {
		t.Run(name, func(t *testing.T) {
			eitherWay(t, 1, func(s consumeStory) {
				s.write(0, keys)
				began := time.Now()
				m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", StopAtEnd: true}, func(_ context.Context, m evenkeel.Message) error {
					if m.Key == nil || m.Key[0] == 'x' {
						return errBadMessage
					}
					return nil
				})
				s.must(m.wait())
				bad := int64(strings.Count(keys, "x") + strings.Count(keys, "-"))
				limit := 5 * time.Second
				if bad > 3 {
					limit = 15 * time.Second // they may look like an outage for a while
				}
				if stats := m.monitor.Stats(); stats.DeadLettered != bad || stats.Handled != int64(len(keys))-bad || time.Since(began) > limit {
					s.Errorf("got %+v, want %d dead letters within %v", stats.ConsumerCounts, bad, limit)
				}
			})
		})
	}
}

func TestManyScatteredBadRecordsAreNoOutage(t *testing.T) {
	for _, failing := range []time.Duration{0, time.Second} {
		t.Run(fmt.Sprint("failing takes ", failing), func(t *testing.T) {
			eitherWay(t, 1, func(s consumeStory) {
				s.fill(1000, 997, 1)
				m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", StopAtEnd: true}, func(_ context.Context, m evenkeel.Message) error {
					if m.Offset%20 != 7 {
						return nil
					}
					time.Sleep(failing)
					return errBadMessage
				})
				time.Sleep(time.Minute)
				s.must(m.wait())
				if stats := m.monitor.Stats(); stats.DeadLettered != 50 || stats.Handled != 950 {
					s.Errorf("got %+v", stats)
				}
			})
		})
	}
}

func TestAGoodRecordShowsThatHeldOnesAreBad(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "-----")
		m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead"}, onKey("", failMessage))
		time.Sleep(time.Minute)
		if stats := m.monitor.Stats(); stats.Outage == 0 || stats.DeadLettered != 0 {
			s.Errorf("got %+v, want an outage", stats)
		}
		s.write(0, "aaaa")
		s.awaitCommit(0, 9)
	})
}

func TestARunToTheEndGivesUpOnAnOutageAndOnNoRecord(t *testing.T) {
	eitherWay(t, 1, func(s consumeStory) {
		s.fill(1000, 100, 1)
		m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", StopAtEnd: true}, failMessage)
		time.Sleep(290 * time.Second)
		if m.monitor.Stats().Outage == 0 {
			s.Error("there is no outage")
		}
		if err := m.wait(); !errors.Is(err, evenkeel.ErrOutage) || !errors.Is(err, errBadMessage) || m.monitor.Stats().DeadLettered > 0 {
			s.Errorf("got %v after %+v", err, m.monitor.Stats())
		}
		s.wantCommitted(0)
	})
}

func TestRetryAfterHoldsUpOneKeyAndUsesNoAttempt(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "xxab")
		m := s.join(evenkeel.ConsumerConfig{MaxAttempts: 1}, func(_ context.Context, m evenkeel.Message) error {
			if m.Offset == 0 && m.Attempt <= 3 {
				return fmt.Errorf("wrapped: %w", evenkeel.RetryAfter(errBadMessage, 10*time.Second))
			}
			return nil
		})
		m.awaitHandled(2)
		time.Sleep(29 * time.Second)
		m.wantCalls(0, 0, 0, 0, 2, 3)
		time.Sleep(time.Second)
		m.wantCalls(0, 0, 0, 0, 0, 1, 2, 3)
	})
}

func TestADependencyThatNamesATimeIsLeftAloneUntilThen(t *testing.T) {
	eitherWay(t, 1, func(s consumeStory) {
		s.fill(2000, 500, 1)
		db := &database{mark: func(err error) error { return evenkeel.Unavailable(evenkeel.RetryAfter(err, 30*time.Second)) }}
		db.down.Store(true)
		m := s.join(evenkeel.ConsumerConfig{MaxAttempts: 1, BatchRecords: 100}, db.store)
		s.await("a refusal", func() bool { return db.refused.Load() > 0 })
		time.Sleep(time.Second)
		db.down.Store(false)
		time.Sleep(28 * time.Second)
		if n := m.monitor.Stats().Handled; n > 0 || db.refused.Load() > 64 {
			s.Errorf("%d records were handled early, after %d refusals", n, db.refused.Load())
		}
		time.Sleep(3 * time.Second)
		if n := m.monitor.Stats().Handled; n == 0 {
			s.Error("work has not resumed")
		}
		m.awaitHandled(2000)
	})
}

func TestOneRecordThatAlwaysCriesOutageDoesNotStopTheRest(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "x")
		s.fill(5000, 10, 1)
		m := s.join(evenkeel.ConsumerConfig{}, func(_ context.Context, m evenkeel.Message) error {
			if time.Sleep(10 * time.Millisecond); m.Offset == 0 {
				return evenkeel.Unavailable(errBadMessage)
			}
			return nil
		})
		time.Sleep(15 * time.Second)
		if stats := m.monitor.Stats(); stats.Handled != 5000 {
			s.Errorf("got %+v", stats)
		}
	})
}

func TestAnOutageEndsWithThePartitionsThatHadIt(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "x")
		var calls atomic.Int32
		m := s.join(evenkeel.ConsumerConfig{InstanceID: "a"}, func(ctx context.Context, _ evenkeel.Message) error {
			if calls.Add(1) == 1 {
				return evenkeel.Unavailable(errDatabaseDown)
			}
			<-ctx.Done()
			return nil
		})
		s.await("an outage", func() bool { return m.monitor.Stats().Outage > 0 })
		s.expel("a")
		s.await("its end", func() bool { return m.monitor.Stats().Outage == 0 })
		m.cancel()
		time.Sleep(time.Minute)
	})
}

func TestAStopInAnOutageIsPrompt(t *testing.T) {
	eitherWay(t, 1, func(s consumeStory) {
		s.fill(1000, 100, 1)
		m := s.join(evenkeel.ConsumerConfig{}, failMessage)
		s.await("an outage", func() bool { return m.monitor.Stats().Outage > 0 })
		began := time.Now()
		if err := m.stop(); err != nil || time.Since(began) > time.Second {
			s.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestAnOutageShowsInASteadyStreamOfWhichHalfNeedsNoDatabase(t *testing.T) {
	eitherWay(t, 1, func(s consumeStory) {
		var down atomic.Bool
		m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead"}, func(_ context.Context, m evenkeel.Message) error {
			if down.Load() && m.Offset%2 == 0 {
				return errDatabaseDown
			}
			return nil
		})
		s.write(0, strings.Repeat("-", 2000))
		m.awaitHandled(2000)
		down.Store(true)
		for range 200 {
			s.write(0, "--")
			time.Sleep(50 * time.Millisecond)
		}
		if stats := m.monitor.Stats(); stats.DeadLettered > 0 || stats.Outage == 0 {
			s.Errorf("got %+v", stats)
		}
	})
}

func TestAFewSuccessesDoNotCondemnAllHeldRecords(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, strings.Repeat("-", 60))
		m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead"}, onKey("", failMessage))
		time.Sleep(time.Minute)
		for range 40 {
			s.write(0, "h")
			time.Sleep(time.Second)
		}
		if stats := m.monitor.Stats(); stats.DeadLettered > stats.Handled/2 {
			s.Errorf("got %+v", stats)
		}
	})
}

func TestNoNewRecordIsTriedWhileADependencyAsksForQuiet(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "a")
		var calls atomic.Int64
		m := s.join(evenkeel.ConsumerConfig{}, func(context.Context, evenkeel.Message) error {
			if calls.Add(1) < 4 { // meanwhile a probe of a fresh record finds none
				return evenkeel.Unavailable(errDatabaseDown)
			}
			return evenkeel.Unavailable(evenkeel.RetryAfter(errDatabaseDown, time.Hour))
		})
		time.Sleep(15 * time.Second)
		s.write(0, "bcd")
		time.Sleep(15 * time.Second)
		m.wantCalls(0, 0, 0, 0, 0)
	})
}

func TestPlainErrorsAfterADeclaredOutageAreJudgedAsAnyAre(t *testing.T) {
	for name, c := range map[string]struct {
		keys         string
		bad, dead    int64 // the first records are bad
		blameRecords bool
	}{
		"one bad record":       {keys: "kkkkkkkk", bad: 1, dead: 1},
		"everything fails":     {keys: "abcdefghij", bad: 10, dead: 0},
		"one key fails":        {keys: "kkkkkkkk", bad: 8, dead: 3},
		"records are to blame": {keys: "abcdefghij", bad: 10, dead: 10, blameRecords: true},
	} {
		t.Run(name, func(t *testing.T) {
			eitherWay(t, 1, func(s consumeStory) {
				s.write(0, c.keys)
				back := time.Now().Add(20 * time.Second)
				m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", BlameRecords: c.blameRecords}, func(_ context.Context, m evenkeel.Message) error {
					switch time.Sleep(time.Millisecond); {
					case time.Now().Before(back):
						return evenkeel.Unavailable(errDatabaseDown)
					case m.Offset < c.bad:
						return errBadMessage
					}
					return nil
				})
				time.Sleep(90 * time.Second)
				if stats := m.monitor.Stats(); stats.DeadLettered != c.dead || stats.Handled != int64(len(c.keys))-c.bad {
					s.Errorf("%d records were given up and %d handled", stats.DeadLettered, stats.Handled)
				}
			})
		})
	}
}

func TestDeclaringAnOutageNowAndThenCondemnsNoRecord(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.fill(2000, 2000, 1)
		var declared atomic.Int64
		m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", MaxAttempts: 2}, func(_ context.Context, m evenkeel.Message) error {
			if time.Sleep(time.Millisecond); m.Offset%3 == 0 { // it needs no database
				return nil
			}
			if period := time.Now().Unix() / 20; declared.Swap(period) != period {
				return evenkeel.Unavailable(errDatabaseDown)
			}
			time.Sleep(time.Second)
			return errDatabaseDown
		})
		time.Sleep(3 * time.Minute)
		if n := m.monitor.Stats().DeadLettered; n > 0 {
			s.Errorf("%d good records were given up", n)
		}
	})
}
