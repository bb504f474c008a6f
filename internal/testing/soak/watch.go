package soak

import (
	"context"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

const (
	// watchPatience is how long a fault is kept up while no client gets any further.
	watchPatience = 2 * time.Minute

	// overdueAfter is when a watch stops new faults, which would otherwise go on
	// until they had excused every partition.
	overdueAfter = 6 * time.Second
)

// watchHealthy keeps a broker's fault up until the other partitions have moved.
func (r *run) watchHealthy(ctx context.Context, f Fault) {
	excused, size := map[int32]bool{}, r.size.Load()
	r.watch(ctx, history.Event{Kind: history.Watching, Offset: int32(f.Number), Value: uint64(size)}, func() {
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		topics, _ := r.admin.ListTopics(brief, topic) // after a failure, the next look will do
		for number, p := range topics[topic].Partitions {
			if sick := p.Leader < 0 || len(p.ISR) < minInSync || r.sick[p.Leader].Load() > 0; sick && number < size && !excused[number] {
				excused[number] = true
				r.journal.Add(history.Event{Kind: history.Excused, Offset: int32(f.Number), Partition: int16(number)})
			}
		}
	})
}

// watch only decides how long to wait. The verdict is the checker's.
func (r *run) watch(ctx context.Context, begin history.Event, look func()) {
	r.journal.Add(begin)
	defer r.journal.Add(history.Event{Kind: history.WatchOver, Offset: begin.Offset})
	watch, next, overdue := r.scenario.NewWatch(begin), r.journal.Len(), false
	var lacked []string
	for start, movedAt := time.Now(), time.Now(); sleep.Within(ctx, r.setup.linger()/2); {
		look()
		end := r.journal.Len()
		for e := range r.journal.Events(next, end) {
			watch.Follow(e)
		}
		next = end
		missing := watch.Missing()
		if !slices.Equal(missing, lacked) {
			lacked, movedAt = missing, time.Now()
		}
		if len(missing) == 0 || time.Since(movedAt) > watchPatience {
			return
		}
		if !overdue && time.Since(start) > overdueAfter {
			overdue = true
			r.Logger.Info("waiting for progress", "number", begin.Offset, "missing", missing)
			r.overdue.Add(1)
			defer r.overdue.Add(-1)
		}
	}
}

// awaitWatches holds a new fault back while a watch is overdue.
func (r *run) awaitWatches(ctx context.Context) {
	for r.overdue.Load() > 0 && sleep.Within(ctx, 100*time.Millisecond) {
	}
}
