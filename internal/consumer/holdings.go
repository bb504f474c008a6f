package consumer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

type topicPartition struct {
	topic     string
	partition int32
}

func (id topicPartition) String() string {
	return fmt.Sprintf("topic %q partition %d", id.topic, id.partition)
}

// assignment is one spell of owning a partition. Nothing carries over to the
// next spell, so a late handler has nothing that it could mark as finished.
type assignment struct {
	topicPartition
	queue  *dispatch.Queue
	ctx    context.Context // of its handlers
	cancel context.CancelFunc

	begun     atomic.Bool  // it has been told where to start
	committed atomic.Int64 // -1 if nothing is
	logEnd    atomic.Int64 // the high watermark last seen
}

// halt closes the queue first, as a cancelled handler may well return nil.
func (a *assignment) halt() {
	a.queue.Close()
	a.cancel()
}

// holdings are the partitions that this member has now, and their queues.
type holdings struct {
	*lifetime
	pool *dispatch.Pool

	mu       sync.Mutex
	assigned map[topicPartition]*assignment // guarded by mu
}

// open returns nil if the partition is open already, or the consumer is stopping.
func (h *holdings) open(id topicPartition, runner *attempt.Runner) *assignment {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.assigned[id] != nil || h.running.Err() != nil {
		return nil
	}
	a := &assignment{topicPartition: id}
	a.ctx, a.cancel = context.WithCancel(h.life)
	a.committed.Store(-1)
	a.queue = h.pool.Open(runner.For(a.ctx))
	h.assigned[id] = a
	return a
}

// drain lets started work finish until the deadline, and cancels the rest.
func (h *holdings) drain(assignments []*assignment, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(h.life, timeout)
	defer cancel()
	drained := make([]<-chan struct{}, len(assignments))
	for i, a := range assignments {
		drained[i] = a.queue.Drain()
	}
	for _, done := range drained {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	for i, a := range assignments {
		select {
		case <-drained[i]:
		default:
			h.log.Warn("work outlasted the drain deadline; it is cancelled and will be repeated",
				"topic", a.topic, "partition", a.partition, "offset", a.queue.State().Frontier.Offset)
		}
		a.halt()
	}
}

func (h *holdings) forget(assignments []*assignment) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, a := range assignments {
		a.halt()
		if h.assigned[a.topicPartition] == a {
			delete(h.assigned, a.topicPartition)
		}
	}
}

func (h *holdings) of(id topicPartition) *assignment {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.assigned[id]
}

// all returns the assignments in order.
func (h *holdings) all() []*assignment {
	h.mu.Lock()
	all := slices.Collect(maps.Values(h.assigned))
	h.mu.Unlock()
	slices.SortFunc(all, func(a, b *assignment) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	})
	return all
}

func (h *holdings) lookUp(partitions map[string][]int32) []*assignment {
	return slices.DeleteFunc(h.all(), func(a *assignment) bool {
		return !slices.Contains(partitions[a.topic], a.partition)
	})
}

func (h *holdings) count() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.assigned)
}

// logHeldRecords names, once, a record that is a partition's oldest unfinished
// one at two looks in a row. A handler that hangs would otherwise leave no trace.
func (h *holdings) logHeldRecords() {
	type held struct {
		assignment *assignment
		offset     int64
	}
	var before map[held]int
	for sleep.Within(h.running, time.Minute) {
		looks := map[held]int{}
		for _, a := range h.all() {
			state := a.queue.State()
			if state.Active == 0 {
				continue
			}
			record := held{a, state.Frontier.Offset}
			if looks[record] = before[record] + 1; looks[record] == 2 {
				h.log.Warn("a record has been unfinished for over a minute, and holds back its key and the commit",
					"topic", a.topic, "partition", a.partition, "offset", record.offset)
			}
		}
		before = looks
	}
}
