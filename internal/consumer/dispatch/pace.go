package dispatch

import "time"

// slowBatch is how long a batch runs before others of its partition start
// beside it. Keeping keys apart costs more than it gains for a quicker handler.
const slowBatch = time.Millisecond

// batchPace holds the two clocks of a queue that runs batches.
type batchPace struct {
	slow      bool // the latest batch took, or has taken, longer than slowBatch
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
		pace.slowTimer.Reset(slowBatch)
	}
	return q.window.startBatch(q.pool.config.Batch)
}

// endBatch notes how long a run took. It follows the fall of q.running.
func (q *Queue) endBatch(took time.Duration) {
	if q.pace.slow = took >= slowBatch; q.running > 0 {
		q.pace.slowTimer.Reset(slowBatch) // one of the others may hang
	} else {
		q.pace.slowTimer.Stop()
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
