package evenkeel_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
)

var errBadMessage = errors.New("bad message")

func onKey(key string, handle messageHandler) messageHandler {
	return func(ctx context.Context, m evenkeel.Message) error {
		if string(m.Key) != key {
			return nil
		}
		return handle(ctx, m)
	}
}

func failMessage(context.Context, evenkeel.Message) error { return errBadMessage }

func refuseMessage(context.Context, evenkeel.Message) error {
	return fmt.Errorf("wrapped: %w", evenkeel.Permanent(errBadMessage))
}

func (s consumeStory) deadLetters(n int) (records []*kgo.Record) {
	s.Helper()
	client := s.newClient(kgo.ConsumeTopics("dead"))
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	for len(records) < n {
		fetches := client.PollFetches(ctx)
		s.must(fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func deadLetterField(r *kgo.Record, field string) string {
	value, _ := evenkeel.Message{Headers: r.Headers}.Header("evenkeel-dead-letter-" + field)
	return string(value)
}

func TestConsumeDeadLettersWhatAlwaysFails(t *testing.T) {
	for name, c := range map[string]struct {
		handle          func(consumeStory) messageHandler
		attempts, error string
	}{
		"error":     {func(consumeStory) messageHandler { return failMessage }, "3", "bad message"},
		"permanent": {func(consumeStory) messageHandler { return refuseMessage }, "1", "wrapped: bad message"},
		"panic": {func(consumeStory) messageHandler {
			return func(context.Context, evenkeel.Message) error { panic("oh") }
		}, "3", "panic: oh"},
		"hang until cancelled": {func(consumeStory) messageHandler {
			return func(ctx context.Context, _ evenkeel.Message) error { <-ctx.Done(); return nil }
		}, "3", "took more than 1s"},
		"hang for ever": {func(s consumeStory) messageHandler {
			handle, _ := s.holdKey("x")
			return handle
		}, "3", "still running"},
	} {
		t.Run(name, func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				s.write(0, "axbc")
				m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", MaxAttempts: 3, HandlerTimeout: time.Second, Concurrency: 1},
					onKey("x", c.handle(s)))
				s.awaitCommit(0, 4)
				dead := s.deadLetters(1)[0]
				if deadLetterField(dead, "offset") != "1" || deadLetterField(dead, "attempts") != c.attempts || !strings.Contains(deadLetterField(dead, "error"), c.error) {
					s.Errorf("dead letter has headers %q", dead.Headers)
				}
				if stats := m.monitor.Stats(); stats.Handled != 3 || stats.DeadLettered != 1 || stats.Partitions[0].Lag != 0 {
					s.Errorf("got %+v", stats)
				}
			})
		})
	}
}

func TestConsumeNeverOverlapsATimedOutCallWithItsKey(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "xxa")
		handle, release := s.holdKey("x")
		m := s.join(evenkeel.ConsumerConfig{HandlerTimeout: time.Second, MaxAttempts: 100}, handle)
		time.Sleep(20 * time.Second)
		m.wantCalls(0, 0, 2)
		s.wantCommitted(0)
		release()
		s.awaitCommit(0, 3)
		if got := m.offsets(0)[2:]; !slices.Equal(got, []int64{0, 1}) {
			s.Errorf("then called for %v, want the late record again and then the next", got)
		}
	})
}

func TestConsumeNamesARecordThatHangsAndStillStops(t *testing.T) {
	tellConsumeStory(t, 2, func(s consumeStory) {
		s.write(0, "axb")
		s.write(1, "a")
		handle, _ := s.holdKey("x")
		m := s.join(evenkeel.ConsumerConfig{}, handle)
		time.Sleep(50 * time.Second)
		early := m.logged("holds back")
		time.Sleep(10 * time.Minute)
		if n := m.logged("holds back"); early != 0 || n != 1 || m.logged("partition=0 offset=1") != 1 {
			s.Errorf("warned %d times within a minute and %d in all, want one warning of offset 1", early, n)
		}
		s.must(m.stop())
		s.wantCommitted(1, 1)
	})
}

// isolateDeadLetters moves the topic to a broker that nothing else needs.
func (s consumeStory) isolateDeadLetters() (broker int32) {
	if broker = 1; s.cluster.Fake().CoordinatorFor("g") == broker {
		broker = 2
	}
	s.must(s.cluster.MoveLeader("dead", 0, broker))
	return broker
}

func TestConsumeSkipsNothingWhileTheDeadLetterTopicIsDown(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		sick := s.isolateDeadLetters()
		m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", Concurrency: 1}, onKey("x", refuseMessage))
		m.awaitPartitions(1)
		s.cluster.Kill(sick)
		s.write(0, "axbxc")
		time.Sleep(3 * time.Minute) // past the producer's delivery timeout
		m.wantCalls(0, 0, 1, 2, 4)
		s.wantCommitted(1)

		s.cluster.Heal(sick)
		s.awaitCommit(0, 5)
		if dead := s.deadLetters(2); deadLetterField(dead[0], "offset") != "1" || deadLetterField(dead[len(dead)-1], "offset") != "3" {
			s.Errorf("dead letters: %v", dead)
		}
	})
}

func TestConsumeStopsAtARecordThatItCannotPutAnywhere(t *testing.T) {
	for name, config := range map[string]evenkeel.ConsumerConfig{"no topic": {}, "too large": {DeadLetterTopic: "tiny"}} {
		t.Run(name, func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				s.must(s.cluster.CreateTopic("tiny", 1, map[string]string{"max.message.bytes": "100"}))
				s.write(0, "abxcx")
				m := s.join(config, onKey("x", failMessage))
				err := m.wait()
				if at, ok := errors.AsType[*evenkeel.RecordError](err); !ok || at.Offset != 2 || at.Attempts != 5 || !errors.Is(err, errBadMessage) {
					s.Errorf("got %v", err)
				}
				m.wantCalls(0, 0, 1, 2, 2, 2, 2, 2, 3)
				s.wantCommitted(2)
			})
		})
	}
}

func TestConsumeNeitherRetriesNorDeadLettersAFatalError(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "ax")
		m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead"}, onKey("x", func(context.Context, evenkeel.Message) error {
			return evenkeel.Fatal(errors.New("disk full"))
		}))
		m.wantError("offset 1", "disk full")
		m.wantCalls(0, 0, 1)
		s.wantCommitted(1)
	})
}

func TestConsumeStopsWhenAHandlerEndsItsGoroutine(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "axb")
		s.join(evenkeel.ConsumerConfig{}, onKey("x", func(context.Context, evenkeel.Message) error {
			runtime.Goexit()
			return nil
		})).wantError("offset 1", "ended its goroutine")
		s.wantCommitted(1)
	})
}

func TestConsumeBoundsCallsThatNeverReturn(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, strings.Repeat("-", 5000))
		handle, _ := s.holdKey("")
		m := s.join(evenkeel.ConsumerConfig{HandlerTimeout: 10 * time.Millisecond, DeadLetterTopic: "dead", MaxAttempts: 1, BlameRecords: true}, handle)
		m.wantError("must heed its context")
		if n := len(m.offsets(0)); n > 1300 {
			s.Errorf("leaked %d calls", n)
		}
	})
}

// The expected headers are version 1 of a stored format. Do not change them.
func TestDeadLetterFormat(t *testing.T) {
	tellConsumeStory(t, 2, func(s consumeStory) {
		forms := [][]byte{nil, {}, []byte("null"), {0xff, 0}}
		for _, form := range forms {
			s.produce(&kgo.Record{Partition: 1, Key: form, Value: form, Timestamp: time.UnixMilli(946684700123), Headers: []kgo.RecordHeader{
				{Key: "h", Value: form},
				{Key: evenkeel.MovedHeader, Value: []byte("hot")},
				{Key: "evenkeel-dead-letter-error", Value: []byte("from an earlier round")},
			}})
		}
		s.must(s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", PartitionOrder: true, StopAtEnd: true}, refuseMessage).wait())

		for i, got := range s.deadLetters(len(forms)) {
			want := []kgo.RecordHeader{
				{Key: "h", Value: forms[i]},
				{Key: "evenkeel-dead-letter", Value: []byte("1")},
				{Key: "evenkeel-dead-letter-topic", Value: []byte("in")},
				{Key: "evenkeel-dead-letter-partition", Value: []byte("1")},
				{Key: "evenkeel-dead-letter-offset", Value: []byte{'0' + byte(i)}},
				{Key: "evenkeel-dead-letter-time", Value: []byte("946684700123")},
				{Key: "evenkeel-dead-letter-group", Value: []byte("g")},
				{Key: "evenkeel-dead-letter-attempts", Value: []byte("1")},
				{Key: "evenkeel-dead-letter-error", Value: []byte("wrapped: bad message")},
				{Key: "evenkeel-dead-letter-moved", Value: []byte("hot")},
			}
			if !reflect.DeepEqual(got.Headers, want) || !reflect.DeepEqual([][]byte{got.Key, got.Value}, [][]byte{forms[i], forms[i]}) {
				s.Errorf("%#v became key %#v, value %#v, headers %q", forms[i], got.Key, got.Value, got.Headers)
			}
		}
	})
}
