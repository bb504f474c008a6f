package producer

import (
	"log/slog"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/route"
)

// otherLane returns where a record may go instead of from, or nil. A pinned
// key is marked as moved, but stays pinned, to its stand-in.
func (t *topic) otherLane(from *lane, r *batch.Record) *lane {
	if r.Mobility == batch.Free || r.Key == nil {
		if partition, ok := t.router.Elsewhere(from.partition, routedSize(r)); ok {
			return t.lanes[partition]
		}
	} else if partition, ok := t.router.StandIn(r.Key, from.partition); ok {
		t.router.CountSized(partition, routedSize(r))
		r.Mark(t.marker, batch.MovedValues[route.Stalled])
		return t.lanes[partition]
	}
	return nil
}

// divertBrokerLocked diverts all of a broker's stalled lanes that may be, since they
// share their memory: diverting one alone would only let the others hold more.
func (ls *laneSet) divertBrokerLocked(b *broker, now time.Time) {
	for _, l := range ls.all {
		if l.broker == b && l.topic.policy == StallReroute && l.weight == 0 && l.topic.available > 0 && l.health.State() == health.Stalled {
			ls.divertLocked(l, now)
		}
	}
}

// divertLocked sends a stalled lane's pinned keys to stand-ins until it recovers.
func (ls *laneSet) divertLocked(l *lane, now time.Time) {
	if l.diverted {
		return
	}
	l.diverted = true
	ls.logLaneLocked(l, slog.LevelWarn, "rerouting the partition's keys, which gives up their order")
	ls.evacuateLocked(l, now)
}

// evacuateLocked moves the records that may leave a stalled lane. It never touches a
// batch that may have been stored, or one that is on disk.
func (ls *laneSet) evacuateLocked(l *lane, now time.Time) {
	least := batch.Free
	if l.diverted {
		least = batch.Pinned
	}
	movable := func(q *queued) bool { return q.saved == inMemory && q.Holds(least) }
	if l.topic.available == 0 || l.topic.err != nil || !slices.ContainsFunc(l.front, movable) && !slices.ContainsFunc(l.tail, movable) {
		return
	}
	l.window.Withdraw()
	for _, q := range l.unstamped() {
		if movable(q) && ls.memory.budget.Has(q.Cap()) {
			ls.moveRecordsLocked(l, q, least, now)
		}
	}
	emptied := func(q *queued) bool { return q.Count() == 0 }
	l.front, l.tail = slices.DeleteFunc(l.front, emptied), slices.DeleteFunc(l.tail, emptied)
	if len(l.front) == 0 {
		l.clearTrouble()
	}
}

func (ls *laneSet) moveRecordsLocked(l *lane, q *queued, least batch.Mobility, now time.Time) {
	// The memory that these records take there is about to be freed here.
	exists := func(_ *lane, n int) bool { return ls.memory.budget.Has(n) }
	q.shed(func(_ int, r *batch.Record) *queued {
		if r.Mobility < least {
			return nil
		}
		wasMoved := r.Moved != nil
		to := l.topic.otherLane(l, r)
		if to == nil {
			return nil
		}
		body := r.BodySize()
		taker := ls.makeRoomLocked(to, body, exists, now)
		if taker == nil {
			return nil
		}
		taker.Append(r, body)
		ls.ledger.inherit(taker, q)
		if !wasMoved && r.Moved != nil {
			ls.ledger.totals.Moved++
		}
		return taker
	})
	if q.Count() == 0 {
		if q == l.open() {
			l.closeOpen()
		}
		ls.releaseLocked(l, q)
	} else if q != l.open() {
		ls.memory.refit(l, q, q.Space())
	}
	for _, other := range l.topic.lanes {
		if other.open() != nil && other != l {
			ls.links.offerLocked(other, now)
		}
	}
}
