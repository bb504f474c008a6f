package evenkeel

import (
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/route"
)

// otherLane returns where a record may go instead of from, or nil. A pinned
// record is marked as moved, but stays pinned, to its stand-in.
func (t *topic) otherLane(from *laneQueue, r *batch.Record) *laneQueue {
	if r.Mobility == batch.Free {
		if partition, ok := t.router.Elsewhere(from.partition, routedSize(r)); ok {
			return t.lanes[partition]
		}
	} else if partition, ok := t.router.StandIn(r.Key, from.partition); ok {
		t.router.Count(partition)
		r.Moved = movedValues[route.Stalled]
		return t.lanes[partition]
	}
	return nil
}

// divertBroker diverts all of a broker's stalled lanes, since they share their
// memory: diverting one alone would only let the others hold more.
func (p *Producer) divertBroker(b *broker, now time.Time) {
	for _, l := range p.lanes {
		if l.broker == b && l.weight == 0 && l.topic.available > 0 && l.health.State() == health.Stalled {
			p.divert(l, now)
		}
	}
}

// divert sends a stalled lane's pinned keys to stand-ins until it recovers.
func (p *Producer) divert(l *laneQueue, now time.Time) {
	if l.diverted {
		return
	}
	l.diverted = true
	p.logLane(l, levelWarn, "rerouting the partition's keys, which gives up their order")
	p.evacuate(l, now)
}

// evacuate moves the records that may leave a stalled lane. It never touches a
// batch that may have been stored, or one that is on disk.
func (p *Producer) evacuate(l *laneQueue, now time.Time) {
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
		if movable(q) && p.budget.Has(q.Cap()) {
			p.moveRecords(l, q, least, now)
		}
	}
	emptied := func(q *queued) bool { return q.Count() == 0 }
	l.front, l.tail = slices.DeleteFunc(l.front, emptied), slices.DeleteFunc(l.tail, emptied)
	if len(l.front) == 0 {
		l.clearTrouble()
	}
}

func (p *Producer) moveRecords(l *laneQueue, q *queued, least batch.Mobility, now time.Time) {
	// The memory that these records take there is about to be freed here.
	exists := func(_ *laneQueue, n int) bool { return p.budget.Has(n) }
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
		taker := p.makeRoom(to, body, exists, now)
		if taker == nil {
			return nil
		}
		taker.Append(r, body)
		p.inherit(taker, q)
		if !wasMoved && r.Moved != nil {
			p.totals.Moved++
		}
		return taker
	})
	if q.Count() == 0 {
		if q == l.open {
			l.closeOpen()
		}
		p.release(l, q)
	} else if q != l.open {
		p.refit(l, q, q.Space())
	}
	for _, other := range l.topic.lanes {
		if other.open != nil && other != l {
			p.offer(other, now)
		}
	}
}

// inherit makes Flush and the delivery deadline follow records from one batch to another.
func (p *Producer) inherit(taker, giver *queued) {
	if giver.opened.Before(taker.opened) {
		taker.opened, taker.due = giver.opened, giver.opened
	}
	if giver.generation < taker.generation {
		p.settle(taker)
		taker.generation, taker.settled = giver.generation, false
		p.unsettled[taker.generation]++
	}
}
