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

	"github.com/twmb/franz-go/pkg/kadm"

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

func (id topicPartition) compare(other topicPartition) int {
	return cmp.Or(cmp.Compare(id.topic, other.topic), cmp.Compare(id.partition, other.partition))
}

// assignment is one spell of owning a partition. Nothing carries over to the
// next spell, so a late handler has nothing that it could mark as finished.
type assignment struct {
	topicPartition
	topicID kadm.TopicID
	queue   *dispatch.Queue
	ctx     context.Context // of its handlers
	cancel  context.CancelFunc

	begun     atomic.Bool            // it has been told where to start
	committed atomic.Int64           // -1 if nothing is
	metadata  atomic.Pointer[string] // as committed; nil if none was fetched or sent
	logEnd    atomic.Int64           // the high watermark last seen
}

// halt closes the queue first, as a cancelled handler may well return nil.
func (a *assignment) halt() {
	a.queue.Close()
	a.cancel()
}

// holdings are the partitions that this member has now, and their queues.
type holdings struct {
	*lifetime
	pool   *dispatch.Pool
	runner *attempt.Runner

	mu       sync.Mutex
	assigned map[topicPartition]*assignment // guarded by mu
}

// open returns nil if the partition is open already, or the consumer is stopping.
func (h *holdings) open(id topicPartition, topicID kadm.TopicID) *assignment {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.assigned[id] != nil || h.running.Err() != nil {
		return nil
	}
	a := &assignment{topicPartition: id, topicID: topicID}
	a.ctx, a.cancel = context.WithCancel(h.life)
	a.committed.Store(-1)
	a.queue = h.pool.Open(h.runner.For(a.ctx))
	h.assigned[id] = a
	return a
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
	slices.SortFunc(all, func(a, b *assignment) int { return a.compare(b.topicPartition) })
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

func (a *assignment) placeAt(offset int64) commitPlace {
	return commitPlace{a.topicID, a.partition, offset}
}

func (a *assignment) committedMetadata() string {
	if metadata := a.metadata.Load(); metadata != nil {
		return *metadata
	}
	return ""
}
