package evenkeel_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

// waitOnKey stays in each record of a key until it is cancelled.
func waitOnKey(key string) messageHandler {
	return onKey(key, func(ctx context.Context, _ evenkeel.Message) error { <-ctx.Done(); return nil })
}

func TestWorkBehindAStuckRecordIsNotRepeated(t *testing.T) {
	for _, serverAssignment := range []bool{false, true} {
		t.Run("server assignment "+strconv.FormatBool(serverAssignment), func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				s.write(0, "x")
				s.fill(20_000, 1000, 1)
				config := evenkeel.ConsumerConfig{ServerAssignment: serverAssignment, DrainTimeout: time.Second}
				first := s.join(config, waitOnKey("x"))
				first.awaitHandled(20_000)
				s.must(first.stop())

				s.write(0, "ab")
				second := s.join(config, waitOnKey("x"))
				second.awaitHandled(2)
				s.must(second.stop())
				second.wantCalls(0, 0, 20_001, 20_002)

				config.StopAtEnd = true
				third := s.join(config, nil)
				s.must(third.wait())
				third.wantCalls(0, 0)
				s.wantCommitted(20_003)
			})
		})
	}
}

func TestAStopWaitsOnlyForRunningCallsHoweverLongAHotKeysBacklog(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		random, records := rand.New(rand.NewPCG(1, 2)), make([]*kgo.Record, 40_000)
		for i := range records {
			records[i] = kgo.KeyStringRecord(strconv.Itoa(random.IntN(2)*random.IntN(1000)), "")
		}
		s.produce(records...)
		first := s.join(evenkeel.ConsumerConfig{}, onKey("0", func(context.Context, evenkeel.Message) error { time.Sleep(100 * time.Millisecond); return nil }))
		first.awaitHandled(19_000)
		began := time.Now()
		if err := first.stop(); err != nil || time.Since(began) > 500*time.Millisecond {
			s.Errorf("got %v after %v", err, time.Since(began))
		}
		second := s.join(evenkeel.ConsumerConfig{StopAtEnd: true}, nil)
		s.must(second.wait())
		s.wantEachOnce(len(records), first, second)
	})
}

func (s consumeStory) wantEachOnce(records int, members ...*groupMember) {
	s.Helper()
	var all []int64
	for _, m := range members {
		all = append(all, m.offsets(0)...)
	}
	slices.Sort(all)
	if calls, distinct := len(all), len(slices.Compact(all)); calls != records || distinct != records {
		s.Errorf("%d calls for %d of %d records", calls, distinct, records)
	}
}

func TestAStopFillsTheHolesThatACommitCannotList(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, strings.Repeat("h-", 5000))
		config := evenkeel.ConsumerConfig{OrderKey: func(m evenkeel.Message) []byte { return m.Key }}
		first := s.join(config, onKey("h", func(context.Context, evenkeel.Message) error { time.Sleep(time.Millisecond); return nil }))
		first.awaitHandled(5000)
		s.must(first.stop())
		s.wantCommitted(10_000)
		s.wantEachOnce(10_000, first)
	})
}

func TestAnOperatorsResetRepeatsEverything(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "axbc")
		first := s.join(evenkeel.ConsumerConfig{DrainTimeout: time.Second}, waitOnKey("x"))
		first.awaitHandled(3)
		s.must(first.stop())

		fetched, err := s.admin.FetchOffsets(s.Context(), "g")
		s.must(err)
		ours, _ := fetched.Lookup("in", 0)
		if !strings.HasPrefix(ours.Metadata, "evenkeel:1:") {
			s.Fatalf("the commit is %+v", ours)
		}
		ours.At = 0 // and it keeps the metadata
		s.must(s.admin.CommitAllOffsets(s.Context(), "g", kadm.Offsets{"in": {0: ours.Offset}}))
		second := s.join(evenkeel.ConsumerConfig{StopAtEnd: true}, nil)
		s.must(second.wait())
		second.wantCalls(0, 0, 1, 2, 3)
	})
}

func TestFinishedRecordsAreKnownAcrossLeaders(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "xa")
		s.must(s.cluster.MoveLeader("in", 0, 1))
		s.write(0, "bxc")
		first := s.join(evenkeel.ConsumerConfig{DrainTimeout: time.Second}, waitOnKey("x"))
		first.awaitHandled(3)
		s.must(first.stop())
		second := s.join(evenkeel.ConsumerConfig{StopAtEnd: true}, nil)
		s.must(second.wait())
		second.wantCalls(0, 0, 3)
	})
}

func TestServerAssignmentRepeatsNothingInARebalance(t *testing.T) {
	eitherWay(t, 4, func(s consumeStory) {
		s.fill(4000, 40, 4)
		config := evenkeel.ConsumerConfig{ServerAssignment: true, Concurrency: 4, BatchRecords: 5, StopAtEnd: true}
		slowly := func(context.Context, evenkeel.Message) error { time.Sleep(50 * time.Millisecond); return nil }
		a := s.join(config, slowly)
		a.awaitHandled(100)
		b := s.join(config, slowly)
		b.awaitHandled(100)
		groups, err := s.admin.DescribeConsumerGroups(s.Context(), "g")
		if err != nil || len(groups["g"].Members) != 2 {
			s.Errorf("the broker has %+v, %v", groups, err)
		}
		s.must(a.stop())
		s.must(b.wait())
		s.wantCommitted(1000, 1000, 1000, 1000)
		s.wantEachOnce(1000, a, b)
	})
}

const tableRecords, tableKeys = 1200, 24

// unreliableTable stores what fill writes, and now and then fails or hangs.
type unreliableTable struct {
	story  consumeStory
	mu     sync.Mutex
	random *rand.Rand
	stored [tableRecords]bool
	latest [tableKeys]int
}

func (u *unreliableTable) draw(n int) int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.random.IntN(n)
}

func (u *unreliableTable) store(ctx context.Context, m evenkeel.Message) error {
	takes := time.Duration(u.draw(200)) * time.Millisecond
	if u.draw(150) == 0 {
		takes = 6 * time.Second
	}
	if !sleep.Within(ctx, takes) {
		return nil
	}
	if u.draw(40) == 0 {
		return errDatabaseDown
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	i, _ := strconv.Atoi(string(m.Value))
	if i >= tableKeys && !u.stored[i-tableKeys] {
		u.story.Errorf("record %d came before the one before it of its key", i)
	}
	u.stored[i], u.latest[i%tableKeys] = true, i
	return nil
}

// Members come and go at random while calls fail, hang and are cancelled.
func TestHandoversLoseNothingAndLeaveEachKeyAtItsLastRecord(t *testing.T) {
	const records, keys = tableRecords, tableKeys
	for seed := range uint64(4) {
		tellConsumeStory(t, 3, func(s consumeStory) {
			s.inBatches = seed%2 == 1
			s.fill(records, keys, 3)
			table := &unreliableTable{story: s, random: rand.New(rand.NewPCG(seed, 1))}
			draw, handle := table.draw, table.store
			config := evenkeel.ConsumerConfig{ServerAssignment: seed >= 2, BatchRecords: 7, MaxAttempts: 50, DrainTimeout: time.Second, WindowRecords: 100}
			var members []*groupMember
			for range 10 {
				if len(members) == 0 || len(members) < 3 && draw(2) == 0 {
					members = append(members, s.join(config, handle))
				} else {
					s.must(members[0].stop())
					members = members[1:]
				}
				time.Sleep(time.Duration(draw(6000)) * time.Millisecond)
			}
			s.join(config, handle)
			time.Sleep(5 * time.Minute)
			s.wantCommitted(records/3, records/3, records/3)
			table.mu.Lock()
			defer table.mu.Unlock()
			if slices.Contains(table.stored[:], false) || slices.Min(table.latest[:]) != records-keys {
				s.Errorf("seed %d: a record is lost, or a key does not end at its last: %v", seed, table.latest)
			}
		})
	}
}
