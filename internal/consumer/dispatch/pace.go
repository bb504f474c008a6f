package dispatch

import (
	"cmp"
	"time"
)

// A partition's batches run one at a time while they take less than slowBatch on
// average: keeping their keys apart would cost more than it gains. One that takes
// stuckBatch holds the others up no longer. That is more than a busy machine
// makes a goroutine wait.
const (
	slowBatch  = time.Millisecond
	stuckBatch = 25 * time.Millisecond
)

// batchPace holds the two clocks of a queue that runs batches.
type batchPace struct {
	usual     time.Duration // a fading average of the runs; zero before the first
	slow      bool          // another batch may start beside those that run
	slowTimer *time.Timer

	due      bool        // records have waited long enough for their batch to fill
	dueTimer *time.Timer // nil unless they are waiting
}

func (b *batchPace) stop() {
	for _, timer := range []*time.Timer{b.slowTimer, b.dueTimer} {
		if timer != nil {
			timer.Stop()
		}
	}
}

func (q *Queue) hasBatch() bool {
	p, pace := q.pool, &q.pace
	if q.running > 0 && !pace.slow {
		return false
	}
	// While fetching stands still, a batch that waits would wait in vain.
	if q.window.hasBatch(p.config.Batch, pace.due || p.config.Batch.Wait <= 0 || q.full || p.overfull) {
		return true
	}
	if pace.dueTimer == nil && q.window.waiting() {
		var timer *time.Timer
		timer = q.after(p.config.Batch.Wait, func() { pace.due = pace.due || pace.dueTimer == timer })
		pace.dueTimer = timer
	}
	return false
}

func (q *Queue) startBatch() *Batch {
	pace := &q.pace
	if pace.dueTimer != nil {
		pace.dueTimer.Stop()
	}
	pace.due, pace.dueTimer = false, nil
	switch {
	case pace.slow:
	case pace.slowTimer == nil:
		pace.slowTimer = q.after(slowBatch, func() { pace.slow = pace.slow || q.running > 0 })
	default:
		pace.slowTimer.Reset(stuckBatch)
	}
	return q.window.startBatch(q.pool.config.Batch)
}

// endBatch notes how long a run took. It follows the fall of q.running.
func (q *Queue) endBatch(took time.Duration) {
	pace := &q.pace
	pace.usual = max(cmp.Or(pace.usual, took)*15/16+took/16, 1)
	if pace.slow = pace.usual >= slowBatch; q.running > 0 {
		pace.slowTimer.Reset(slowBatch) // one of the others may be stuck
	} else {
		pace.slowTimer.Stop()
	}
}

// after makes a change under the lock once some time has passed.
func (q *Queue) after(wait time.Duration, change func()) *time.Timer {
	return time.AfterFunc(wait, func() { q.settle(change) })
}

// settle makes a change from outside a worker, unless the queue is closed.
func (q *Queue) settle(change func()) {
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if !q.closed {
		change()
		p.offer(q)
		p.recruit()
	}
}
