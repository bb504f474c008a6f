package evenkeel_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/route"
)

// wantAtOnce checks which records start while none finishes.
func (s consumeStory) wantAtOnce(config evenkeel.ConsumerConfig, want ...int64) *groupMember {
	s.Helper()
	step := make(chan struct{})
	config.StopAtEnd = true
	m := s.join(config, func(context.Context, evenkeel.Message) error { <-step; return nil })
	time.Sleep(10 * time.Second)
	m.wantCalls(0, want...)
	close(step)
	s.must(m.wait())
	return m
}

func TestOrderKeyReplacesTheRecordsKey(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.produce(kgo.KeyStringRecord("a", "1"), kgo.KeyStringRecord("a", "2"), kgo.KeyStringRecord("b", "1"), &kgo.Record{Key: []byte("a")}, &kgo.Record{Key: []byte("a")})
		s.wantAtOnce(evenkeel.ConsumerConfig{OrderKey: func(m evenkeel.Message) []byte { return m.Value }}, 0, 1, 3, 4)
	})
}

func TestACopiedMarkFreesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		topic, key string // that the mark was written for
		atOnce     []int64
	}{
		"its own":     {"in", "a", []int64{0, 1}},
		"another key": {"in", "b", []int64{0}},
		"upstream":    {"clicks", "a", []int64{0}},
	} {
		t.Run(name, func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				records := keyedRecords(0, "aa")
				for _, r := range records {
					r.Headers = []kgo.RecordHeader{
						{Key: evenkeel.MovedHeader, Value: []byte("hot")},
						{Key: route.MovedForHeader, Value: route.AppendMovedFor(nil, c.topic, []byte(c.key))},
					}
				}
				s.produce(records...)
				if _, moved := s.wantAtOnce(evenkeel.ConsumerConfig{}, c.atOnce...).calls[0].Moved(); moved != (len(c.atOnce) == 2) {
					s.Errorf("Moved reports %v", moved)
				}
			})
		})
	}
}

func TestAReleasedKeyRunsInParallelAndSoDoesItsBacklog(t *testing.T) {
	eitherWay(t, 1, func(s consumeStory) {
		s.write(0, strings.Repeat("hhhhhhhhhp", 50))
		var released atomic.Bool
		m := s.join(evenkeel.ConsumerConfig{Concurrency: 64, BatchRecords: 1, Released: func(topic string, key []byte) bool {
			return released.Load() && topic == "in" && string(key) == "h"
		}}, func(context.Context, evenkeel.Message) error { time.Sleep(time.Second); return nil })
		m.awaitHandled(10)
		if n := m.monitor.Stats().Handled; n != 10 {
			s.Errorf("%d records were handled, two at a time", n)
		}
		released.Store(true)
		time.Sleep(10*time.Second + time.Second/2)
		if n := m.monitor.Stats().Handled; n <= 450+5 || n > 450+15 {
			s.Errorf("%d records were handled, want all of the released key and one a second of the pinned one", n)
		}
	})
}
