package evenkeel_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/route"
)

func TestConsumeOrdersOnlyWhatMustBeOrdered(t *testing.T) {
	moved := keyedRecords(0, "aaaa")
	for _, r := range moved {
		r.Headers = []kgo.RecordHeader{{Key: evenkeel.MovedHeader, Value: []byte("hot")}}
	}
	for name, c := range map[string]struct {
		records        []*kgo.Record
		partitionOrder bool
		atOnce         int
	}{
		"two keys":        {records: keyedRecords(0, "abab"), atOnce: 2},
		"no key":          {records: keyedRecords(0, "----"), atOnce: 4},
		"an empty key":    {records: []*kgo.Record{{Key: []byte{}}, {Key: []byte{}}}, atOnce: 1},
		"moved":           {records: moved, atOnce: 4},
		"partition order": {records: keyedRecords(0, "ab--"), partitionOrder: true, atOnce: 1},
	} {
		t.Run(name, func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				s.produce(c.records...)
				step := make(chan struct{})
				m := s.join(evenkeel.ConsumerConfig{PartitionOrder: c.partitionOrder, StopAtEnd: true},
					func(context.Context, evenkeel.Message) error { <-step; return nil })
				time.Sleep(10 * time.Second)
				m.wantCalls(0, []int64{0, 1, 2, 3}[:c.atOnce]...)
				close(step)
				s.must(m.wait())
				s.wantCommitted(int64(len(c.records)))
			})
		})
	}
}

func TestConsumeGoesOnPastASlowKeyHoweverFar(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		handle, release := s.holdKey("s")
		m := s.join(evenkeel.ConsumerConfig{WindowRecords: 10}, handle)
		s.write(0, "as")
		for range 20 {
			s.write(0, strings.Repeat("abcde", 10))
			time.Sleep(200 * time.Millisecond)
		}
		m.awaitHandled(1001)
		s.awaitCommit(0, 1)
		release()
		s.awaitCommit(0, 1002)
	})
}

func TestConsumeKeepsEveryWorkerBusyOnOnePartition(t *testing.T) {
	const concurrency, turns, turn = 512, 100, 5 * time.Millisecond
	tellConsumeStory(t, 1, func(s consumeStory) {
		random := rand.New(rand.NewPCG(1, 2))
		records := make([]*kgo.Record, concurrency*turns*5/4)
		for i := range records {
			records[i] = kgo.KeyStringRecord(strconv.Itoa(random.IntN(1000)), "")
		}
		s.produce(records...)
		began := make(chan struct{})
		begin := sync.OnceFunc(func() { close(began) })
		m := s.join(evenkeel.ConsumerConfig{Concurrency: concurrency}, func(context.Context, evenkeel.Message) error {
			begin()
			time.Sleep(turn)
			return nil
		})
		<-began
		time.Sleep(turns*turn + turn/2)
		if got := m.monitor.Stats().Handled; got < concurrency*turns*95/100 || got > concurrency*turns {
			s.Errorf("handled %d records in %d turns of %d workers", got, turns, concurrency)
		}
	})
}

func TestConsumePausesOnlyAFullPartition(t *testing.T) {
	for name, config := range map[string]evenkeel.ConsumerConfig{"records": {WindowRecords: 10}, "bytes": {MemoryBytes: 4 << 20}} {
		t.Run(name, func(t *testing.T) {
			tellConsumeStory(t, 4, func(s consumeStory) {
				handle, release := s.holdKey("h")
				m := s.join(config, handle)
				m.awaitPartitions(4)
				for range 40 {
					s.produce(&kgo.Record{Key: []byte("h"), Value: make([]byte, 100<<10)})
					s.write(3, "a") // has the same leader
					time.Sleep(200 * time.Millisecond)
				}
				s.awaitCommit(3, 40)
				time.Sleep(5 * time.Second)
				if p := m.monitor.Stats().Partitions[0]; !p.Paused || p.WindowRecords > 12 || p.WindowBytes > 1300<<10 || p.Lag != 40 {
					s.Errorf("got %+v, want it paused at about 10 records with a lag of 40", p)
				}
				release()
				s.awaitCommit(0, 40)
				if got := m.offsets(0); len(got) != 40 || !slices.IsSorted(got) {
					s.Errorf("handled %v", got)
				}
			})
		})
	}
}

func TestConsumeCommitsOnlyWhatBeforeCommitCovered(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		flushes := make(chan error)
		var entered atomic.Int32
		s.write(0, "ab")
		m := s.join(evenkeel.ConsumerConfig{BeforeCommit: func(context.Context) error { entered.Add(1); return <-flushes }}, nil)
		s.await("the hook", func() bool { return entered.Load() == 1 })
		s.write(0, "cd")
		m.awaitHandled(4)
		s.wantCommitted(-1)

		flushes <- nil
		s.await("the hook again", func() bool { return entered.Load() == 2 })
		s.wantCommitted(2)

		flushes <- errors.New("disk full")
		close(flushes) // a later call would succeed
		m.wantError("disk full")
		s.wantCommitted(2)
	})
}

func TestConsumeWaitsAtTheEndForSlowOutput(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "ab")
		reader := make(chan struct{})
		time.AfterFunc(40*time.Second, func() { close(reader) })
		s.must(s.join(evenkeel.ConsumerConfig{StopAtEnd: true, BeforeCommit: func(context.Context) error { <-reader; return nil }}, nil).wait())
		s.wantCommitted(2)
	})
}

func TestConsumeBoundsMemoryWhenRecordsCompressWell(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		packer := s.newClient(kgo.ProducerBatchCompression(kgo.SnappyCompression()))
		for range 200 {
			s.must(packer.ProduceSync(s.Context(), &kgo.Record{Key: []byte("h"), Value: make([]byte, 100<<10)}).FirstErr())
		}
		handle, release := s.holdKey("h")
		m := s.join(evenkeel.ConsumerConfig{MemoryBytes: 4 << 20}, handle)
		time.Sleep(5 * time.Second)
		if p := m.monitor.Stats().Partitions[0]; !p.Paused || p.WindowBytes > 6<<20 || p.InFlight != 1 {
			s.Errorf("got %+v, want it paused near 4 MiB", p)
		}
		release()
		s.awaitCommit(0, 200)
	})
}

func TestMessageSaysWhyItMoved(t *testing.T) {
	for value, want := range map[string]route.Reason{"stalled": route.Stalled, "from a later release": route.NotMoved} {
		m := evenkeel.Message{Headers: []evenkeel.Header{{Key: evenkeel.MovedHeader, Value: []byte(value)}}}
		if reason, moved := m.Moved(); !moved || reason != want {
			t.Errorf("%q gives %v, %v", value, reason, moved)
		}
	}
	if _, moved := (evenkeel.Message{}).Moved(); moved {
		t.Error("a record without the header has moved")
	}
}

func TestConsumeDrainsAndCommitsWhenStopped(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "aaab"+strings.Repeat("a", 100))
		m := s.join(evenkeel.ConsumerConfig{}, func(ctx context.Context, _ evenkeel.Message) error {
			time.Sleep(time.Second)
			return ctx.Err()
		})
		s.await("a start", func() bool { return len(m.offsets(0)) > 0 })
		s.must(m.stop())
		m.wantCalls(0, 0, 3)
		s.wantCommitted(1)

		next := s.join(evenkeel.ConsumerConfig{StopAfter: 3}, nil)
		s.must(next.wait())
		next.wantCalls(0, 1, 2, 4)
		s.wantCommitted(5)
	})
}

func TestConsumeTakesADeadlineAsAStop(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "ab")
		ctx, cancel := context.WithTimeout(s.Context(), 2500*time.Millisecond)
		defer cancel()
		var log strings.Builder
		s.must(evenkeel.Consume(ctx, evenkeel.ConsumerConfig{
			Brokers: s.cluster.Addrs(), Connection: evenkeel.Connection{Dial: s.cluster.Dial}, Group: "g", Topics: []string{"in"},
			Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})),
		}, func(context.Context, evenkeel.Message) error { return nil }))
		s.wantCommitted(2)
		if log.Len() > 0 {
			s.Errorf("logged %s", &log)
		}
	})
}

func TestConsumeReturnsWhenStoppedWithTheClusterDown(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "ab")
		m := s.join(evenkeel.ConsumerConfig{CommitInterval: time.Hour}, nil)
		m.awaitHandled(2)
		for id := range int32(3) {
			s.cluster.BlackHole(id)
		}
		m.cancel()
		m.wantError("commit")
	})
}

func TestConsumeOutlastsAnOutageAndSaysSoOnce(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "ab")
		m := s.join(evenkeel.ConsumerConfig{}, nil)
		s.awaitCommit(0, 2)
		for id := range int32(3) {
			s.cluster.Kill(id)
		}
		time.Sleep(2 * time.Minute)
		for id := range int32(3) {
			s.cluster.Heal(id)
		}
		s.write(0, "cd")
		s.awaitCommit(0, 4)
		m.wantCalls(0, 0, 1, 2, 3)
		if n := m.logged("consuming has resumed"); n != 1 {
			s.Errorf("said %d times that it had resumed", n)
		}
		if n := m.logged(`unreachable; retrying" group=g broker=0`); n != 1 {
			s.Errorf("said %d times that broker 0 was unreachable", n)
		}
	})
}

func TestConsumeNamesWhyItCannotStart(t *testing.T) {
	for name, c := range map[string]struct {
		config evenkeel.ConsumerConfig
		fault  func(s consumeStory, broker int32)
		want   string
	}{
		"unknown topic":             {config: evenkeel.ConsumerConfig{Topics: []string{"in", "typo"}}, want: `topic "typo" does not exist`},
		"unknown dead-letter topic": {config: evenkeel.ConsumerConfig{DeadLetterTopic: "typo"}, want: `topic "typo" does not exist`},
		"refused":                   {fault: func(s consumeStory, id int32) { s.cluster.Kill(id) }, want: "refused"},
		"silent":                    {fault: func(s consumeStory, id int32) { s.cluster.BlackHole(id) }, want: "no answer"},
		"session too short":         {config: evenkeel.ConsumerConfig{SessionTimeout: time.Second}, want: "INVALID_SESSION_TIMEOUT"},
	} {
		t.Run(name, func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				for id := int32(0); id < 3 && c.fault != nil; id++ {
					c.fault(s, id)
				}
				began := time.Now()
				s.join(c.config, nil).wantError(c.want)
				if took := time.Since(began); took > 6*time.Second {
					s.Errorf("took %v of fake time", took)
				}
			})
		})
	}
}

func TestConsumeNamesTheTopicThatIsDenied(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.cluster.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "dead", Err: kerr.TopicAuthorizationFailed, Count: -1})
		err := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead"}, nil).wait()
		if !errors.Is(err, kerr.TopicAuthorizationFailed) || !strings.Contains(err.Error(), `"dead"`) || strings.Contains(err.Error(), `"in"`) {
			s.Errorf("got %v", err)
		}
	})
}

func TestConsumeReportsEveryConfigProblem(t *testing.T) {
	err := evenkeel.Consume(t.Context(), evenkeel.ConsumerConfig{Topics: []string{"t"}, DeadLetterTopic: "t", Concurrency: -1, MemoryBytes: 5}, nil)
	for _, want := range []string{"Brokers is empty", "DeadLetterTopic", "Concurrency is -1", "MemoryBytes is 5", "handler is nil"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func TestConsumeKeepsEachKeyInOrderThroughRetries(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, strings.Repeat("abcaab", 50))
		var mu sync.Mutex
		finished := map[string][]int64{}
		m := s.join(evenkeel.ConsumerConfig{StopAtEnd: true, Backoff: time.Millisecond}, func(_ context.Context, m evenkeel.Message) error {
			time.Sleep(time.Duration(m.Offset%7) * time.Millisecond)
			if m.Offset%5 == 0 && m.Attempt < 3 {
				return errors.New("not yet")
			}
			mu.Lock()
			defer mu.Unlock()
			finished[string(m.Key)] = append(finished[string(m.Key)], m.Offset)
			return nil
		})
		s.must(m.wait())
		for key, offsets := range finished {
			if !slices.IsSorted(offsets) {
				s.Errorf("key %s finished in the order %v", key, offsets)
			}
		}
		if got, want := m.monitor.Stats().ConsumerCounts, (evenkeel.ConsumerCounts{Handled: 300, Retried: 120}); got != want {
			s.Errorf("counted %+v, want %+v", got, want)
		}
		if n := m.logged("handler failed"); n != 1 {
			s.Errorf("logged %d failures, want the first", n)
		}
	})
}
