package evenkeel_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
)

func tellBatchStory(t *testing.T, partitions int32, story func(consumeStory)) {
	tellConsumeStory(t, partitions, func(s consumeStory) {
		s.inBatches = true
		story(s)
	})
}

func (m *groupMember) wantSizes(want ...int) {
	m.story.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Equal(m.sizes, want) {
		m.story.Errorf("batches of %v, want %v", m.sizes, want)
	}
}

func TestABatchIsBoundedByCountAndSize(t *testing.T) {
	for name, c := range map[string]struct {
		config evenkeel.ConsumerConfig
		want   []int
	}{
		"count":           {evenkeel.ConsumerConfig{BatchRecords: 4}, []int{4, 4, 2}},
		"size":            {evenkeel.ConsumerConfig{BatchBytes: 7}, []int{3, 3, 3, 1}},
		"a larger record": {evenkeel.ConsumerConfig{BatchBytes: 1, StopAfter: 2}, []int{1, 1}},
		"stop after":      {evenkeel.ConsumerConfig{BatchRecords: 4, StopAfter: 7}, []int{4, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			tellBatchStory(t, 1, func(s consumeStory) {
				s.write(0, strings.Repeat("h", 10)) // one hot key fills them
				c.config.StopAtEnd, c.config.BatchWait = true, time.Hour
				m := s.join(c.config, func(context.Context, evenkeel.Message) error { time.Sleep(time.Second); return nil })
				s.must(m.wait())
				m.wantSizes(c.want...)
				s.wantCommitted(int64(len(m.offsets(0))))
			})
		})
	}
}

func TestABatchWaitsToFill(t *testing.T) {
	tellBatchStory(t, 1, func(s consumeStory) {
		m := s.join(evenkeel.ConsumerConfig{BatchRecords: 5, BatchWait: 10 * time.Second}, nil)
		m.awaitPartitions(1)
		for _, keys := range []string{"ab", "a"} {
			s.write(0, keys)
			time.Sleep(4 * time.Second)
		}
		m.wantSizes()
		time.Sleep(3 * time.Second)
		m.wantSizes(3)
		s.write(0, "abcdef")
		time.Sleep(time.Second)
		m.wantSizes(3, 5)
	})
}

func TestBatchesRunSideBySideAndKeepEachKeyInOrder(t *testing.T) {
	tellBatchStory(t, 2, func(s consumeStory) {
		s.fill(6000, 300, 2)
		var mu sync.Mutex
		random, last, busy := rand.New(rand.NewPCG(1, 2)), map[string]int64{}, map[string]bool{}
		running, most := 0, 0
		m := s.readBatches(evenkeel.ConsumerConfig{Group: "g", StopAtEnd: true, BatchRecords: 50}, func(_ context.Context, batch []evenkeel.Message) error {
			mu.Lock()
			defer mu.Unlock()
			if slices.ContainsFunc(batch, func(m evenkeel.Message) bool { return busy[string(m.Key)] || m.Partition != batch[0].Partition }) {
				s.Error("a key is in two batches, or a batch has two partitions")
			}
			for _, m := range batch {
				busy[string(m.Key)] = true
			}
			running++
			most = max(most, running)
			takes, fails := time.Duration(5+random.IntN(50))*time.Millisecond, random.IntN(10) == 0
			mu.Unlock()
			time.Sleep(takes)
			mu.Lock()
			running--
			for _, m := range batch {
				if busy[string(m.Key)] = false; fails {
					continue
				}
				if before, seen := last[string(m.Key)]; seen && before >= m.Offset {
					s.Errorf("key %s: offset %d came after %d", m.Key, m.Offset, before)
				}
				last[string(m.Key)] = m.Offset
			}
			if fails {
				return errBadMessage
			}
			return nil
		})
		s.must(m.wait())
		if handled := m.monitor.Stats().Handled; handled != 6000 || most != 8 {
			s.Errorf("%d records were handled, in at most %d batches at once", handled, most)
		}
	})
}

func TestAFailingBatchIsNarrowedToItsBadRecords(t *testing.T) {
	for name, failure := range map[string]messageHandler{"error": failMessage, "permanent": refuseMessage} {
		t.Run(name, func(t *testing.T) {
			tellBatchStory(t, 1, func(s consumeStory) {
				s.write(0, strings.Repeat("h", 400))
				m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", StopAtEnd: true}, func(ctx context.Context, m evenkeel.Message) error {
					if m.Offset == 77 || m.Offset == 300 {
						return failure(ctx, m)
					}
					return nil
				})
				s.must(m.wait())
				dead := s.deadLetters(2)
				if deadLetterField(dead[0], "offset") != "77" || deadLetterField(dead[1], "offset") != "300" || m.monitor.Stats().Handled != 398 || len(m.sizes) > 50 {
					s.Errorf("got %+v in batches of %v", m.monitor.Stats(), m.sizes)
				}
			})
		})
	}
}

func TestABatchThatTimedOutHoldsUpAllItsKeys(t *testing.T) {
	tellBatchStory(t, 1, func(s consumeStory) {
		s.write(0, "ax")
		handle, release := s.holdKey("x")
		m := s.join(evenkeel.ConsumerConfig{HandlerTimeout: time.Second, MaxAttempts: 100}, handle)
		time.Sleep(10 * time.Second)
		s.write(0, "c")
		m.awaitHandled(1)
		m.wantCalls(0, 0, 1, 2)
		release()
		s.awaitCommit(0, 3)
	})
}

func TestAStuckBatchDoesNotHoldUpOtherKeys(t *testing.T) {
	tellBatchStory(t, 1, func(s consumeStory) {
		handle, release := s.holdKey("x")
		m := s.join(evenkeel.ConsumerConfig{}, handle)
		for _, keys := range []string{"ab", "xa", "abc", "d"} {
			s.write(0, keys)
			time.Sleep(5 * time.Second)
		}
		m.wantCalls(0, 0, 1, 2, 3, 5, 6, 7)
		release()
		s.awaitCommit(0, 8)
	})
}

func TestMessagesThatAreKeptStayWhole(t *testing.T) {
	eitherWay(t, 1, func(s consumeStory) {
		m := s.join(evenkeel.ConsumerConfig{}, nil)
		for i := range 20 {
			text := []byte{byte(i)}
			s.produce(&kgo.Record{Key: text, Value: text, Headers: []kgo.RecordHeader{{Key: "h", Value: text}}})
			m.awaitHandled(int64(i) + 1)
		}
		s.must(m.stop())
		for i, kept := range m.calls {
			if header, _ := kept.Header("h"); kept.Key[0] != byte(i) || kept.Value[0] != byte(i) || header[0] != byte(i) {
				s.Errorf("message %d has become %+v", i, kept)
			}
		}
	})
}
