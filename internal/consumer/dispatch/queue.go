package dispatch

// Queue is one assignment of one partition. A partition that is assigned again
// gets a new queue, so a late result can only reach a closed one.
type Queue struct {
	pool   *Pool
	run    func(Task) bool
	window window
	counts Counts

	running int // runs in progress
	active  int // records that are running or that a run has kept
	resting int // of those, the ones that wait for a retry
	full    bool
	closed  bool
	drained chan struct{} // set from Drain until there is nothing to wait for

	pace batchPace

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
	q.window.freed = p.config.Freed
	p.queues[q] = struct{}{}
	return q
}

// Inherit leaves out, from the chunks that follow, what an earlier owner had
// finished. The queue must be at the position that was committed with it.
func (q *Queue) Inherit(f Finished) {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	q.window.heritage = inherit(f)
}

// Add appends a chunk, and reports whether the window is now full.
func (q *Queue) Add(b Chunk) (full bool) {
	p := q.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if q.closed {
		return false
	}
	b.era = p.era
	p.bytes += q.window.add(b)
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

// Progress returns what a commit may say, as of one moment.
func (q *Queue) Progress() (frontier Mark, beyond Finished) {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	return q.window.frontier(), q.window.finished(q.pool.config.ByKey)
}

// Drain stops records from starting. The channel is closed when the runs in
// progress have ended, and no record is on its way to the dead-letter topic.
func (q *Queue) Drain() <-chan struct{} {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	if q.window.phase == flowing {
		q.window.slowTo(stopping)
	}
	return q.awaitDrained()
}

// Fill is Drain, but runs the records that lie before one that has started. If
// they all finish, the frontier alone says what is finished.
func (q *Queue) Fill() <-chan struct{} {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	q.window.slowTo(filling)
	q.pool.offer(q)
	q.pool.recruit()
	return q.awaitDrained()
}

func (q *Queue) awaitDrained() <-chan struct{} {
	if q.drained == nil {
		q.drained = make(chan struct{})
	}
	drained := q.drained
	q.checkDrained()
	return drained
}

func (q *Queue) checkDrained() {
	if q.drained == nil {
		return
	}
	quiet := q.active == q.resting
	if q.window.phase == filling && !q.pool.paused && !q.pool.fenced {
		quiet = q.active == 0 && !q.hasWork()
	}
	if quiet || q.closed {
		close(q.drained)
		q.drained = nil
	}
}

// rest counts records that begin or end a wait for a retry. Such a record takes
// several times the memory of one that has not started. So once they take a
// quarter of it, a queue with more than its share of them starts no new ones.
func (q *Queue) rest(records int) {
	p := q.pool
	q.resting += records
	p.resting += records
	most := p.config.MemoryBytes / 4 / restingOverhead
	q.window.crowded = p.resting >= most && q.resting*len(p.queues) >= most
}

// hasWork moves the cursor until something can start, and reports whether it can.
func (q *Queue) hasWork() bool {
	if q.pool.config.Batch.Records > 0 {
		return q.hasBatch()
	}
	return q.window.hasReady()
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
	p.resting -= q.resting
	p.bytes -= q.window.bytes
	q.checkDrained()
	q.makeRoom()
	q.pace.stop()
	p.checkRoom()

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

// finish counts a task's records in one of the two totals.
func (q *Queue) finish(t *Task, inQueue, inPool *int64) {
	p, w, n := q.pool, &q.window, t.Len()
	*inQueue += int64(n)
	*inPool += int64(n)
	p.bytes -= w.bytes
	lastOfKey := t.Batch == nil && t.job.successor == nil
	if t.Batch == nil {
		w.finish(t.job)
	} else {
		w.finishBatch(t.Batch)
		lastOfKey = len(w.ready) == 0 && len(w.fetched) == 0
	}
	p.bytes += w.bytes
	// Waiting for half the window would make the keys that have run out of
	// records wait for a slow key's backlog.
	if q.full && (!q.holds(2) || lastOfKey && !q.holds(1) && !q.hasWork()) {
		q.makeRoom()
	}
	p.checkRoom()
	if p.counts.Handled+p.counts.DeadLettered == p.config.Limit {
		p.config.OnLimit()
	}
	q.deactivate(n)
}

func (q *Queue) deactivate(records int) {
	q.active -= records
	q.pool.offer(q)
	q.checkDrained()
}
