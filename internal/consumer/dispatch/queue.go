package dispatch

import "github.com/twmb/franz-go/pkg/kgo"

// Queue is one assignment of one partition. A partition that is assigned again
// gets a new queue, so a late result can only reach a closed one.
type Queue struct {
	pool   *Pool
	run    func(Task) bool
	window window
	counts Counts

	running int // runs in progress
	active  int // tasks that are running or that a run has kept
	full    bool
	closed  bool
	drained chan struct{} // set from Drain until nothing is active

	inLine bool
	behind *Queue
}

// State is a snapshot of a queue.
type State struct {
	Counts
	Frontier       Mark
	End            int64 // just past everything added
	Records, Bytes int   // unfinished
	Active         int   // started, or kept by a run
	Full           bool
}

// Open adds a queue. run returns true if it finished its task. Otherwise it
// keeps the task, whose key stays busy, and later calls one of its methods.
func (p *Pool) Open(run func(Task) bool) *Queue {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := &Queue{pool: p, run: run, window: newWindow(p.config.KeyOf, &p.quota)}
	p.queues[q] = struct{}{}
	return q
}

// Add appends a batch, and reports whether the window is now full.
func (q *Queue) Add(b Batch) (full bool) {
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if q.closed {
		return false
	}
	b.era = p.era
	q.window.add(b)
	p.bytes += b.bytes
	p.age(b.bytes)
	q.full = q.full || q.holds(1)
	p.offer(q)
	p.recruit()
	return q.full
}

// holds reports whether the window is at least 1/part full.
func (q *Queue) holds(part int) bool {
	c, w := &q.pool.config, &q.window
	return w.records*part >= c.WindowRecords || int64(w.bytes)*int64(part*len(q.pool.queues)) >= int64(c.MemoryBytes)
}

// State returns a snapshot. After Close it no longer changes.
func (q *Queue) State() State {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	w := &q.window
	return State{Counts: q.counts, Frontier: w.frontier(), End: w.end.Offset, Records: w.records, Bytes: w.bytes, Active: q.active, Full: q.full}
}

// Drain stops new records from starting, except those before one that already
// has. The channel is closed when nothing more can finish.
func (q *Queue) Drain() <-chan struct{} {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	q.window.drain()
	if q.drained == nil {
		q.drained = make(chan struct{})
	}
	drained := q.drained
	q.checkDrained()
	return drained
}

func (q *Queue) checkDrained() {
	if q.drained != nil && (q.closed || q.active == 0 && !q.window.hasReady()) {
		close(q.drained)
		q.drained = nil
	}
}

// Close fixes the frontier where it is. Results of runs in progress are
// ignored, and they stop counting against the pool's concurrency.
func (q *Queue) Close() {
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if q.closed {
		return
	}
	q.closed = true
	delete(p.queues, q)
	p.running -= q.running
	p.bytes -= q.window.bytes
	q.checkDrained()
	q.makeRoom()

	starved := p.quota == 0
	p.quota += int64(q.window.jobs)
	if starved {
		for other := range p.queues {
			p.offer(other)
		}
	}
	p.recruit()
}

func (q *Queue) makeRoom() {
	if q.full {
		q.full = false
		q.pool.config.OnRoom()
	}
}

func (q *Queue) finish(j *job) {
	p := q.pool
	p.bytes -= j.bytes
	lastOfKey := j.successor == nil
	q.window.finish(j)
	// Waiting for half the window would make the keys that have run out of
	// records wait for a slow key's backlog.
	if q.full && (!q.holds(2) || lastOfKey && !q.holds(1) && !q.window.hasReady()) {
		q.makeRoom()
	}
	if p.counts.Handled+p.counts.DeadLettered == p.config.Limit {
		p.config.OnLimit()
	}
	q.deactivate()
}

func (q *Queue) deactivate() {
	q.active--
	q.pool.offer(q)
	q.checkDrained()
}

// Task is one attempt at one record.
type Task struct {
	Record  *kgo.Record
	Attempt int // from 1
	Key     uint64
	Ordered bool

	queue *Queue
	job   *job
}

// Detached returns a kept task whose record no longer keeps its whole fetch
// alive, however long the task is kept.
func (t Task) Detached() Task {
	t.settle(func(*Queue) {
		if t.job.era != copied {
			t.job.record, t.job.era = clone(t.job.record), copied
		}
		t.Record = t.job.record
	})
	return t
}

// Retry runs a kept task again, before any later record of its key.
func (t Task) Retry() {
	t.settle(func(q *Queue) {
		q.counts.Retried++
		q.pool.counts.Retried++
		q.window.retry(t.job)
		q.deactivate()
	})
}

// DeadLettered counts a kept task as finished.
func (t Task) DeadLettered() {
	t.settle(func(q *Queue) {
		q.counts.DeadLettered++
		q.pool.counts.DeadLettered++
		q.finish(t.job)
	})
}

// Abandon leaves a kept task unfinished for good: the frontier never passes it
// and no later record starts, but Drain does not wait for it.
func (t Task) Abandon() {
	t.settle(func(q *Queue) {
		q.window.abandon(t.job)
		q.deactivate()
	})
}

func (t Task) settle(change func(*Queue)) {
	p := t.queue.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if !t.queue.closed {
		change(t.queue)
		p.recruit()
	}
}
