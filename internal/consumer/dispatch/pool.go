package dispatch

import (
	"cmp"
	"math"
	"sync"
)

// Config sets a pool's limits. The callbacks run under the pool's lock, so they
// must be quick and must not call the pool.
type Config struct {
	Concurrency   int
	WindowRecords int // of one queue
	MemoryBytes   int // shared equally by the open queues
	KeyOf         KeyFunc

	// OnRoom is called when a full queue has room again, or is closed.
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

	wake    sync.Cond
	running int  // runs in progress on open queues
	idle    int  // workers waiting on wake
	waking  bool // a worker is on its way; it will wake the next if need be
	closed  bool

	bytes    int   // in all windows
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

// Overfull reports that fetching more would be of no use: the windows hold
// twice their memory, as thousands of partitions with one large batch each can,
// and records are already waiting for a worker.
func (p *Pool) Overfull() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bytes/2 > p.config.MemoryBytes && p.first != nil
}

// offer puts a queue in line for a worker if it may have a record ready. While
// no worker is free, its cursor is left where it is. A draining queue goes
// first, since a deadline is running and its whole group waits.
func (p *Pool) offer(q *Queue) {
	if q.inLine || q.closed {
		return
	}
	if busy := p.running >= p.config.Concurrency; (!busy || len(q.window.fetched) == 0) && !q.window.hasReady() {
		return
	}
	q.inLine = true
	switch {
	case p.last == nil:
		p.first, p.last = q, q
	case q.window.draining:
		p.first, q.behind = q, p.first
	default:
		p.last.behind, p.last = q, q
	}
}

// recruit wakes one worker if there is work for it.
func (p *Pool) recruit() {
	if p.waking || p.first == nil || p.running >= p.config.Concurrency {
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
	for p.first != nil && p.running < p.config.Concurrency {
		q := p.first
		if p.first = q.behind; p.first == nil {
			p.last = nil
		}
		q.behind, q.inLine = nil, false
		if !q.closed && q.window.hasReady() {
			return q
		}
	}
	return nil
}

// runOne releases the lock for the length of the run.
func (p *Pool) runOne(q *Queue) {
	j := q.window.start()
	p.running++
	q.running++
	q.active++
	p.offer(q)
	p.recruit()

	done := p.unlocked(q.run, Task{Record: j.record, Attempt: j.attempt, Key: j.key, Ordered: j.ordered, queue: q, job: j})

	if q.closed {
		return // Close has given this run's place to another
	}
	p.running--
	q.running--
	if done {
		q.counts.Handled++
		p.counts.Handled++
		q.finish(j)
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
