package producer

import (
	"errors"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

// lane is one partition's records, oldest first: front, then what is on disk and
// unread, then tail. The last two are empty unless the lane has spilled.
type lane struct {
	topic     *topic
	partition int32

	diverted bool // its pinned keys go to their stand-ins; its weight is then zero

	// Invariant: the window's slots stand for the first batches of front, in
	// order, and those batches change only on the window's verdict.
	front  []*queued
	tail   []*queued
	window sender.Window
	disk   laneDisk

	account  health.Account // is charged for every buffer of the lane
	sizeHint int            // the largest of the recent batches, since growing a buffer copies it

	room     waitList // of the senders that it has no room for
	wanted   int      // the least memory that one of them needs
	starving bool     // it is in laneSet.starving
	share    int      // while a group is planned: its index in Group.shares, plus one

	state  cluster.Partition
	broker *broker // its leader, or nil if it has none
	// Invariant: link changes only while nothing is in flight, so it can lag behind broker.
	link    *link
	listed  bool // it is in link.ready
	aside   bool // it waits for a follower, and so keeps off the main link
	suspect bool // its leader may have forgotten us; see vouch.go
	asking  bool // the leader is being asked about that
	wantsID bool // it is in the idQueue
	retired bool // its topic was forgotten, or deleted and created again

	health     health.Health
	weight     float64 // as last told to the router
	lastReply  sender.Reply
	stuckSince time.Time     // when its attempts began to fail; zero if they do not
	silence    time.Duration // how long it had waited without progress at the last tick
	overdue    bool          // it is stalled, or silent for longer than its own broker usually is
	stallCause error
	refused    struct {
		err, cause error
		leader     int32
	}

	acknowledged, acknowledgedBytes int64
}

// queued is a batch in a lane.
type queued struct {
	batch.Batch
	opened     time.Time
	due        time.Time // when it stops lingering
	generation int
	settled    bool     // Flush no longer waits for it
	claims     []claim  // of the receipts that have records in it
	fate       *fate    // nil until the first claim, and after the answer
	request    *request // while in flight

	retimedAt    time.Time // see amend.go
	corruptSince time.Time

	saved     saveState
	frames    int  // of the spool, that are done with when this batch is
	edited    bool // no longer the same records as those frames
	overdraft int  // what it was loaded with beyond its lane's budget
}

// repay ends the batch's use of lent values. Every outcome must follow it, or the batch's release.
func (q *queued) repay() {
	if q.request != nil {
		q.request.Repay(&q.Batch)
	} else {
		q.Repay()
	}
}

func (l *lane) hasWork() bool { return len(l.front) > 0 || l.spilled() || len(l.disk.refused) > 0 }

// open is the newest batch while it still takes records, and otherwise nil.
// Invariant: it is the last of tail, or of front if there is no tail.
func (l *lane) open() *queued { return l.topic.open[l.partition] }

func (l *lane) setOpen(q *queued) { l.topic.open[l.partition] = q }

// closeOpen makes the open batch take no more records.
func (l *lane) closeOpen() {
	if q := l.open(); q != nil {
		q.due, l.sizeHint = q.opened, max(q.Space(), l.sizeHint-l.sizeHint/8)
		l.setOpen(nil)
	}
}

func (l *lane) popHead() *queued {
	q := l.front[0]
	l.front[0] = nil
	l.front = l.front[1:]
	if q == l.open() {
		l.closeOpen()
	}
	if len(l.front) == 0 {
		l.clearTrouble()
	}
	return q
}

func (l *lane) clearTrouble() { l.lastReply, l.stuckSince = sender.Reply{}, time.Time{} }

// refusal is Send's error for a stalled lane. It is kept, so that refusing allocates nothing.
func (l *lane) refusal(config *Config, cause error) error {
	if r := &l.refused; r.err == nil || r.leader != l.state.Leader || !errors.Is(r.cause, cause) {
		r.err, r.leader, r.cause = config.Stalled(l.topic.name, l.partition, l.state.Leader, cause), l.state.Leader, cause
	}
	return l.refused.err
}

// unstamped lists the batches that have no place in the window.
func (l *lane) unstamped() []*queued { return l.inMemory()[min(l.window.Len(), len(l.front)):] }

// inMemory lists the lane's batches, oldest first.
func (l *lane) inMemory() []*queued { return slices.Concat(l.front, l.tail) }
