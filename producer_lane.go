package evenkeel

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

// laneQueue is one partition's records, oldest first: front, then what is on
// disk and unread, then tail. The last two are empty unless the lane has spilled.
type laneQueue struct {
	open      *queued // the newest batch, while it takes records
	diverted  bool    // pinned keys go to their stand-ins
	topic     *topic
	partition int32

	front    []*queued
	tail     []*queued
	disk     laneDisk
	account  health.Account
	sizeHint int // the largest of the recent batches, since growing a buffer copies it

	window  sender.Window
	state   cluster.Partition
	broker  *broker // nil without a leader
	link    *link   // changes only while nothing is in flight
	listed  bool    // in link.ready
	aside   bool    // waits for a follower, so keeps off the main link
	wantsID bool    // in the idQueue
	retired bool    // its topic was recreated

	health     health.Health
	weight     float64 // as last told to the router
	lastReply  sender.Reply
	stuckSince time.Time // when its attempts began to fail; zero if they do not
	silence    time.Duration
	overdue    bool // silent for longer than its own broker usually is
	stallCause error
	refused    *StalledError // reused, so that a refusal allocates nothing

	acknowledged, acknowledgedBytes int64
}

// queued is a batch in a lane.
type queued struct {
	batch.Batch
	opened     time.Time
	due        time.Time // when it stops lingering
	generation int
	settled    bool // Flush no longer waits for it
	waiters    []waiter
	request    *request // while in flight

	saved  saveState
	frames int  // of the spool, that are done with when this batch is
	edited bool // no longer the same records as those frames
}

// waiter is a SendSync call.
type waiter struct {
	index    int
	receipts chan<- receipt
}

type receipt struct {
	position Position
	err      error
}

func (l *laneQueue) hasWork() bool { return len(l.front) > 0 || l.spilled() }

// closeOpen makes the open batch take no more records.
func (l *laneQueue) closeOpen() {
	if q := l.open; q != nil {
		q.due, l.sizeHint, l.open = q.opened, max(q.Space(), l.sizeHint-l.sizeHint/8), nil
	}
}

// hurry ends the open batch's linger. Follow it with dispatch.
func (p *Producer) hurry(l *laneQueue, now time.Time) {
	if l.open != nil {
		l.open.due = now
		p.offer(l, now)
	}
}

// admits reports whether the lane may take n more bytes for new records.
func (p *Producer) admits(l *laneQueue, n int) bool {
	switch {
	case l.outrunsReplay():
		return false
	case p.budget.Allows(&l.account, n):
		return true
	case p.disk == nil || p.disk.err != nil || !l.spilled() && !l.overdue:
		return false
	}
	// Batches that wait for the broker must not leave the disk without a buffer,
	// nor may such buffers take the last quarter from healthy lanes and replays.
	buffered := l.boundForDisk()
	return p.budget.Has(n+p.budget.Limit/4) && (buffered == 0 || buffered+n <= p.budget.Share())
}

// makeRoom returns the lane's open batch, with room for a record of this size,
// or nil if it may not have the memory. The caller must append to it before
// the next dispatch, which may send it.
func (p *Producer) makeRoom(l *laneQueue, body int, allows func(*laneQueue, int) bool, now time.Time) *queued {
	if q := l.open; q != nil {
		need := q.SpaceWith(body)
		switch {
		case need <= min(q.Cap(), l.topic.batchBytes):
			return q
		case need > l.topic.batchBytes || !p.budget.Suits(&l.account, batch.BufferSize(need)):
			l.closeOpen()
			p.offer(l, now)
		case allows(l, batch.BufferSize(need)-q.Cap()):
			p.refit(l, q, p.affordable(l, need, 2*need, q.Cap()))
			return q
		default:
			return nil // starting a smaller batch instead would end in a string of tiny ones
		}
	}
	size := p.affordable(l, batch.SpaceAlone(body), l.sizeHint, 0)
	if !allows(l, size) {
		return nil
	}
	l.open = p.newBatch(l, size, p.generation, now)
	// Linger is the most that a record may wait, and Go's timers fire up to 1 ms late.
	l.open.due = now.Add(p.config.Linger - min(time.Millisecond, p.config.Linger/4))
	if l.spilled() {
		l.tail = append(l.tail, l.open)
	} else {
		l.front = append(l.front, l.open)
	}
	p.startWatch()
	return l.open
}

// affordable is the size of buffer nearest to wanted that the lane may have
// for the one that it gives back, but no less than needed.
func (p *Producer) affordable(l *laneQueue, needed, wanted, givenBack int) int {
	least := batch.BufferSize(needed)
	size := max(least, batch.BufferSize(min(wanted, l.topic.batchBytes)))
	for size > least && (!p.budget.Suits(&l.account, size) || !p.budget.Allows(&l.account, size-givenBack)) {
		size /= 2
	}
	return size
}

func (p *Producer) newBatch(l *laneQueue, size, generation int, opened time.Time) *queued {
	p.unsettled[generation]++
	return &queued{Batch: batch.New(p.takeBuffer(l, size)), opened: opened, due: opened, generation: generation}
}

func (p *Producer) takeBuffer(l *laneQueue, size int) []byte {
	buf := p.pool.Get(size)
	p.budget.Charge(&l.account, len(buf))
	return buf
}

func (p *Producer) returnBuffer(l *laneQueue, buf []byte) {
	p.budget.Charge(&l.account, -len(buf))
	p.pool.Put(buf)
}

func (p *Producer) refit(l *laneQueue, q *queued, size int) {
	if batch.BufferSize(size) != q.Cap() {
		p.returnBuffer(l, q.Refit(p.takeBuffer(l, size)))
	}
}

// settle tells Flush that the batch's records need no more waiting for.
func (p *Producer) settle(q *queued) {
	if q.settled {
		return
	}
	q.settled = true
	if p.unsettled[q.generation]--; p.unsettled[q.generation] == 0 {
		delete(p.unsettled, q.generation)
	}
}

// release ends the life of a batch that is no longer in its lane's queue.
func (p *Producer) release(l *laneQueue, q *queued) {
	p.settle(q)
	p.returnBuffer(l, q.Release())
	p.announce()
}

func (l *laneQueue) popHead() *queued {
	q := l.front[0]
	l.front[0] = nil
	l.front = l.front[1:]
	if q == l.open {
		l.closeOpen()
	}
	if len(l.front) == 0 {
		l.clearTrouble()
	}
	return q
}

func (l *laneQueue) clearTrouble() { l.lastReply, l.stuckSince = sender.Reply{}, time.Time{} }

var errNoLeader = errors.New("the partition has no leader")

// fault is the error that keeps the lane from moving, or nil if it only waits.
func (p *Producer) fault(l *laneQueue) error {
	switch {
	case l.broker == nil:
		return errNoLeader
	case l.link != nil && l.link.err != nil:
		return l.link.err
	case l.wantsID:
		return p.ids.err
	case l.lastReply.WaitsForFollower() || errors.Is(l.lastReply.Err, errWithdrawn):
		return nil
	default:
		return l.lastReply.Cause()
	}
}

var errSilent = errors.New("the broker has not answered in time")

// trouble is the best account of why the lane's records are late.
func (p *Producer) trouble(l *laneQueue) error {
	if l.lastReply.WaitsForFollower() {
		return cmp.Or(p.fault(l), l.lastReply.Cause())
	}
	return cmp.Or(p.fault(l), errSilent)
}

func (l *laneQueue) refusal(cause error) *StalledError {
	if l.refused == nil || l.refused.Broker != l.state.Leader || !errors.Is(l.refused.Cause, cause) {
		l.refused = &StalledError{Topic: l.topic.name, Partition: l.partition, Broker: l.state.Leader, Cause: cause}
	}
	return l.refused
}

// unstamped lists the batches that have no place in the window.
func (l *laneQueue) unstamped() []*queued { return l.inMemory()[min(l.window.Len(), len(l.front)):] }

// inMemory lists the lane's batches, oldest first.
func (l *laneQueue) inMemory() []*queued { return slices.Concat(l.front, l.tail) }
