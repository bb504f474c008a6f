package sidecar

import (
	"context"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const watchInterval = 100 * time.Millisecond

// health is the producer's state at one moment. It never changes.
type health struct {
	// current ends when there is a later one. Writers wait under it, so they
	// think again at that pace without a timer for each batch.
	current context.Context

	partitions map[string]int32 // of each topic that the producer knows
	stalls     map[topicPartition]stall
	someMoving bool
}

type stall struct {
	since   time.Time
	cause   error
	pending bool // it has records in memory
}

func readHealth(partitions []evenkeel.PartitionStats, earlier *health, now time.Time) *health {
	h := &health{partitions: map[string]int32{}, stalls: map[topicPartition]stall{}}
	for _, p := range partitions {
		h.partitions[p.Topic]++
		if p.Stalled == nil {
			h.someMoving = true
			continue
		}
		at := topicPartition{p.Topic, p.Partition}
		s := stall{since: now, cause: p.Stalled, pending: p.Pending > 0}
		if earlier != nil && earlier.stalled(at) {
			s.since = earlier.stalls[at].since
		}
		h.stalls[at] = s
	}
	return h
}

func (h *health) has(at topicPartition) bool {
	return at.partition >= 0 && at.partition < h.partitions[at.topic]
}

func (h *health) stalled(at topicPartition) bool {
	_, ok := h.stalls[at]
	return ok
}

// stalledSince says since when a batch for a partition may have been stuck.
// If its records can leave home, any partition of the topic may have some.
func (h *health) stalledSince(home topicPartition, moves bool) (since time.Time, stalled bool) {
	if s, ok := h.stalls[home]; ok || !moves {
		return s.since, ok
	}
	for at, s := range h.stalls {
		if at.topic == home.topic && (!stalled || s.since.Before(since)) {
			since, stalled = s.since, true
		}
	}
	return since, stalled
}

// startWatching runs the watcher until stop is called.
func (s *Server) startWatching(working context.Context) (stop func()) {
	publish := func(now time.Time) (outdate context.CancelFunc) {
		h := readHealth(s.producer.Stats().Partitions, s.health.Load(), now)
		h.current, outdate = context.WithCancel(working)
		s.health.Store(h)
		return outdate
	}
	outdate := publish(time.Now())
	ctx, cancel := context.WithCancel(context.WithoutCancel(working))
	done := make(chan struct{})
	go func() {
		defer close(done)
		for sleep.Within(ctx, watchInterval) {
			now, outdatePrevious := time.Now(), outdate
			outdate = publish(now)
			outdatePrevious()
			s.eachConn(func(c *conn) { c.cutIfStuck(now) })
			s.orphans.expire(now)
		}
		outdate()
	}()
	return func() {
		cancel()
		<-done
	}
}
