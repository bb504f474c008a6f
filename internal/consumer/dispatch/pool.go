package dispatch

import (
	"cmp"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Config sets a pool's limits. The callbacks run under the pool's lock, so they
// must be quick and must not call the pool.
type Config struct {
	Concurrency   int
	WindowRecords int // of one queue
	MemoryBytes   int // shared equally by the open queues
	Batch         BatchLimits

	// ByKey promises that KeyOf orders a record with others of its Kafka key or
	// not at all.
	KeyOf KeyFunc
	ByKey bool

	// Freed, if set, is asked about the next record of a key that has a backlog.
	// If it agrees, the whole backlog may run in any order.
	Freed func(*kgo.Record) bool

	// Recycle gives a record back to franz-go once a run has finished it.
	Recycle bool

	// OnRoom is called when a full queue has room again or is closed, and when
	// the pool is no longer overfull.
	OnRoom func()

	// Limit, unless zero, is how many records are run in all. OnLimit is called
	// when that many are finished.
	Limit   int64
	OnLimit func()
}

// Counts says what has become of records.
type Counts struct {
	Handled      int64 // finished by their run
	Retried      int64
	DeadLettered int64
}

// Pool runs the records of its queues, which take turns, on a bounded number
// of goroutines. A record costs one lock and, in a steady state, no allocation
// and no wake-up: a worker reports one record and takes the next in one step.
type Pool struct {
	config  Config
	workers sync.WaitGroup

	mu          sync.Mutex // guards what follows, and every Queue
	queues      map[*Queue]struct{}
	first, last *Queue // those that may have a record ready
	quota       int64
	counts      Counts
	calls       int64 // runs begun
	latestGood  int64 // the highest Task.Call that finished its task

	fenced  bool // no run may begin, even by a permit
	paused  bool
	permits int // runs that may begin although it is paused

	wake    sync.Cond
	running int  // runs in progress on open queues
	idle    int  // workers waiting on wake
	waking  bool // a worker is on its way; it will wake the next if need be
	closed  bool

	bytes    int // in all windows
	resting  int // records, in all queues
	overfull bool
	roomAt   int   // the bytes at which to look at overfull again
	era      int64 // see window.copyOut
	eraBytes int   // added in this era
}

// NewPool returns a pool, which starts goroutines as it needs them.
func NewPool(config Config) *Pool {
	p := &Pool{config: config, queues: map[*Queue]struct{}{}, quota: cmp.Or(config.Limit, math.MaxInt64)}
	p.wake.L = &p.mu
	return p
}

// Close waits for the workers to end. Every queue must be closed.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.wake.Broadcast()
	p.mu.Unlock()
	p.workers.Wait()
}

// Counts returns the totals over all queues, closed ones included.
func (p *Pool) Counts() Counts {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts
}

// SharedBytes is what the windows hold, as Overfull counts it.
func (p *Pool) SharedBytes() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bytes - p.largestExcess()
}

// Outcomes is what a pool knows of how its runs have ended.
type Outcomes struct {
	Handled    int64 // records
	LatestGood int64 // the highest Task.Call that has finished its task
	Undecided  int   // runs in progress, and unfinished records of batches that failed
}

// Outcomes leaves out a run that has not returned yet.
func (p *Pool) Outcomes() Outcomes {
	p.mu.Lock()
	defer p.mu.Unlock()
	undecided := p.running
	if p.config.Batch.Records > 0 {
		for q := range p.queues {
			undecided += q.window.narrowed
		}
	}
	return Outcomes{p.counts.Handled, p.latestGood, undecided}
}

// Troubled reports whether any record has failed and is not finished yet.
func (p *Pool) Troubled() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for q := range p.queues {
		for j := q.window.oldest; j != nil; j = j.newer {
			if j.history != nil {
				return true
			}
		}
	}
	return false
}

// Pause stops runs from beginning, except by Permit and Task.Probe, or lets
// them begin again.
func (p *Pool) Pause(paused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.paused, p.permits = paused, 0
	p.reconsider()
}

// Fence stops all runs from beginning, or lets them begin again.
func (p *Pool) Fence(fenced bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if fenced != p.fenced {
		p.fenced = fenced
		p.reconsider()
	}
}

func (p *Pool) reconsider() {
	for q := range p.queues {
		q.checkDrained()
	}
	p.recruit()
}

// Permit lets one run begin in a paused pool, now or when there is one.
// Permits do not add up.
func (p *Pool) Permit() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.permits = max(p.permits, 1)
	p.recruit()
}

// favour gives a queue the next turn, and a permit for it.
func (p *Pool) favour(q *Queue) {
	p.permits = min(p.permits+1, 2)
	if !q.inLine || p.first == q {
		return
	}
	before := p.first
	for before.behind != q {
		before = before.behind
	}
	if before.behind = q.behind; p.last == q {
		p.last = before
	}
	p.first, q.behind = q, p.first
}

// Overfull reports that nothing more should be fetched. Each window takes a
// chunk whole, so hundreds of them can pass the memory many times over while
// each is only just full. The largest excess of one window is left out, or one
// huge chunk that is stuck would stop every other partition.
func (p *Pool) Overfull() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	was := p.overfull
	p.roomAt = p.config.MemoryBytes + p.largestExcess()
	if p.overfull = p.bytes > p.roomAt; p.overfull && !was {
		for q := range p.queues {
			p.offer(q) // its batch need wait no longer
		}
		p.recruit()
	}
	return p.overfull
}

func (p *Pool) largestExcess() (excess int) {
	if p.bytes >= p.config.MemoryBytes {
		for q := range p.queues {
			excess = max(excess, q.window.bytes-p.config.MemoryBytes/len(p.queues))
		}
	}
	return excess
}

func (p *Pool) checkRoom() {
	if p.overfull && p.bytes <= p.roomAt {
		p.overfull = false
		p.config.OnRoom()
	}
}

// busy reports that no run may begin now.
func (p *Pool) busy() bool {
	return p.running >= p.config.Concurrency || p.fenced || p.paused && p.permits == 0
}

// offer puts a queue in line for a worker if it may have a record ready. While
// no worker is free, its cursor is left where it is. A filling queue goes
// first, since a deadline is running and its whole group waits.
func (p *Pool) offer(q *Queue) {
	if q.inLine || q.closed {
		return
	}
	if (!p.busy() || len(q.window.fetched) == 0) && !q.hasWork() {
		return
	}
	q.inLine = true
	switch {
	case p.last == nil:
		p.first, p.last = q, q
	case q.window.phase == filling:
		p.first, q.behind = q, p.first
	default:
		p.last.behind, p.last = q, q
	}
}

// recruit wakes one worker if there is work for it.
func (p *Pool) recruit() {
	if p.waking || p.first == nil || p.busy() {
		return
	}
	p.waking = true
	if p.idle == 0 {
		p.workers.Go(p.work)
		return
	}
	p.idle--
	p.wake.Signal()
}

func (p *Pool) work() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.closed {
		p.waking = false
		for q := p.next(); q != nil; q = p.next() {
			p.runOne(q)
		}
		if !p.closed {
			p.idle++
			p.wake.Wait()
		}
	}
}

// next takes the first queue in line that has a record ready.
func (p *Pool) next() *Queue {
	for p.first != nil && !p.busy() {
		q := p.first
		if p.first = q.behind; p.first == nil {
			p.last = nil
		}
		q.behind, q.inLine = nil, false
		if !q.closed && q.hasWork() {
			return q
		}
	}
	return nil
}

// runOne releases the lock for the length of the run.
func (p *Pool) runOne(q *Queue) {
	p.calls++
	t := Task{Call: p.calls, queue: q}
	var began time.Time
	if p.config.Batch.Records == 0 {
		t.job = q.window.start()
		t.Record, t.Attempt = t.job.record, t.job.attempt
	} else {
		t.Batch, began = q.startBatch(), time.Now()
		t.Record, t.Attempt = t.Batch.Records[0], t.Batch.Attempt(0)
	}
	if p.paused {
		p.permits--
	}
	p.running++
	q.running++
	q.active += t.Len()
	p.offer(q)
	p.recruit()

	done := p.unlocked(q.run, t)

	if q.closed {
		return // Close has given this run's place to another
	}
	p.running--
	q.running--
	if t.Batch != nil {
		q.endBatch(time.Since(began))
	}
	if done {
		p.latestGood = max(p.latestGood, t.Call)
		q.finish(&t, &q.counts.Handled, &p.counts.Handled)
		if p.config.Recycle {
			t.recycle()
		}
	} else {
		p.offer(q) // a batch may have waited for this run to end
	}
}

func (p *Pool) unlocked(run func(Task) bool, t Task) bool {
	p.mu.Unlock()
	defer p.mu.Lock() // deferred for a run that ends its goroutine
	return run(t)
}

// age starts a new era once half the memory's worth of records has arrived.
func (p *Pool) age(arrived int) {
	if p.eraBytes += arrived; p.eraBytes < p.config.MemoryBytes/2 {
		return
	}
	for q := range p.queues {
		q.window.copyOut(p.era)
	}
	p.era++
	p.eraBytes = 0
}
