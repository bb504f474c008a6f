package dispatch

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Task is one attempt at one record, or at one batch. A run that does not finish
// its task keeps it, and must end by calling Retry, Narrow, Probe, DeadLettered
// or Abandon once.
type Task struct {
	Record  *kgo.Record // of a batch, the first
	Attempt int         // of Record, from 1
	Batch   *Batch      // nil unless the pool runs batches
	Call    int64       // numbers the pool's runs in the order that they began, from 1

	queue   *Queue
	job     *job // nil for a batch
	resting bool
}

// History is what the runs of a record leave for its next. It belongs to
// whoever has the task.
type History struct {
	// Parted is the latest Task.Call when Narrow left the record alone, or zero.
	Parted int64

	// dispatch only stores the rest.
	Era     int  // of the rest; see the attempt package
	Suspect bool // it has failed with a plain error
	Strikes int  // failures that count against the record
	Held    bool // it has waited out an outage
	Alarms  int  // outages that it has begun
}

// Len is the number of records.
func (t Task) Len() int {
	if t.Batch != nil {
		return len(t.Batch.Records)
	}
	return 1
}

// jobs needs the lock, and an open queue.
func (t Task) jobs() []*job {
	if t.Batch == nil {
		return []*job{t.job}
	}
	if w := &t.queue.window; w.loose == t.Batch {
		w.tighten()
	}
	return t.Batch.jobs
}

// Claim is what a running record keeps from running: its key, or only itself if
// it is not ordered.
type Claim struct {
	ordered bool
	id      uint64
}

// Claims returns those of the task's records.
func (t Task) Claims() (claims []Claim) {
	t.queue.settle(func() {
		for _, j := range t.jobs() {
			if j.ordered {
				claims = append(claims, Claim{true, j.key})
			} else {
				claims = append(claims, Claim{false, uint64(j.serial)})
			}
		}
	})
	return claims
}

// History returns that of the task's first record.
func (t Task) History() *History {
	history := new(History)
	t.queue.settle(func() {
		first := t.jobs()[0]
		first.history = cmp.Or(first.history, history)
		history = first.history
	})
	return history
}

// Detached returns a kept task whose records no longer keep their whole fetch
// alive, however long the task is kept.
func (t Task) Detached() Task {
	t.queue.settle(func() {
		jobs := t.jobs()
		records := make([]*kgo.Record, len(jobs))
		for i, j := range jobs {
			if j.era != copied {
				j.record, j.era = clone(j.record), copied
			}
			records[i] = j.record
		}
		if t.Record = records[0]; t.Batch != nil {
			t.Batch = &Batch{Records: records, jobs: jobs} // a call that timed out may still read the old one
		}
	})
	return t
}

// Resting returns a kept task that Drain does not wait for.
func (t Task) Resting() Task {
	t.queue.settle(func() {
		t.resting = true
		t.queue.rest(t.Len())
		t.queue.checkDrained()
	})
	return t
}

// Retry runs a kept task again, before any later record of its keys.
func (t Task) Retry() { t.queue.settle(func() { t.again(t.Len()) }) }

// Narrow runs a kept batch again in halves.
func (t Task) Narrow() {
	t.queue.settle(func() {
		if jobs := t.jobs(); len(jobs) <= 2 {
			for _, j := range jobs {
				j.history = cmp.Or(j.history, new(History))
				j.history.Parted = t.queue.pool.calls
			}
		}
		t.again((t.Len() + 1) / 2)
	})
}

// Probe is Retry while the pool is paused.
func (t Task) Probe() {
	t.queue.settle(func() {
		t.again(t.Len())
		t.queue.pool.favour(t.queue)
	})
}

func (t Task) again(limit int) {
	q, n := t.queue, t.Len()
	q.counts.Retried += int64(n)
	q.pool.counts.Retried += int64(n)
	if t.resting {
		q.rest(-n)
	}
	if t.Batch == nil {
		q.window.retry(t.job)
	} else {
		t.jobs()
		q.window.putBack(t.Batch, limit)
	}
	q.deactivate(n)
}

// DeadLettered counts a kept task as finished.
func (t Task) DeadLettered() {
	q := t.queue
	q.settle(func() { q.finish(&t, &q.counts.DeadLettered, &q.pool.counts.DeadLettered) })
}

// Abandon leaves a kept task unfinished for good: the frontier never passes it
// and no later record starts, but Drain does not wait for it.
func (t Task) Abandon() {
	t.queue.settle(func() {
		t.queue.window.abandon(t.jobs()[0])
		t.queue.deactivate(t.Len())
	})
}

// recycle follows finish, after which the window has no pointer to the records.
func (t *Task) recycle() {
	if t.Batch == nil {
		t.Record.Recycle()
		return
	}
	for _, r := range t.Batch.Records {
		r.Recycle()
	}
}
