package evenkeel

import (
	"errors"
	"fmt"
	"time"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

var errSpoolDamaged = errors.New("the spool was damaged while it held the records")

// load brings batches back from disk, so that each lane has a full window to send.
func (p *Producer) load() {
	for _, l := range p.lanesWhere(p.shouldLoad) {
		for p.loadBatch(l) { // until the lane has enough
		}
	}
}

func (p *Producer) shouldLoad(l *laneQueue) bool {
	wanted := sender.MaxInFlight + 1
	if l.overdue {
		// One more than is stamped: frames left on disk are joined into larger batches later.
		wanted = min(wanted, l.window.Len()+1)
	}
	return l.disk.unread > 0 && len(l.front) < wanted && !p.stopped && p.mayLoad(l, batch.BufferSize(l.disk.nextLoad))
}

// mayLoad lets a lane pass its budget for a batch that it cannot move without:
// its own tail may hold all that it is allowed.
func (p *Producer) mayLoad(l *laneQueue, size int) bool {
	needed := len(l.front) < l.window.Len() || len(l.front) == 0 && l.health.State() != health.Stalled
	// An earlier producer may have had more memory than all of ours.
	return p.budget.Allows(&l.account, size) || needed && (p.budget.Has(size) || size > p.budget.Limit/4)
}

// loadBatch joins the next frames into one batch, since frames of 100 ms each
// would replay no faster than they arrived over a link with that round trip.
func (p *Producer) loadBatch(l *laneQueue) (more bool) {
	queue := l.disk.queue
	frame, err := queue.Peek(&p.disk.loading)
	var q *queued
	if frame != nil {
		buf, limit, exactly := p.reserveLoad(l, frame)
		if buf == nil {
			return false
		}
		q = &queued{Batch: frame.Load(buf), saved: onDisk, frames: 1, settled: true}
		for queue.Take(frame); exactly == 0 || q.Count() < exactly; queue.Take(frame) {
			if frame, err = queue.Peek(&p.disk.loading); frame == nil {
				break
			}
			need := q.SpaceWithAll(frame)
			if exactly == 0 && need > limit {
				break
			}
			if need > q.Cap() {
				p.mu.Lock()
				p.refit(l, q, need)
				p.mu.Unlock()
			}
			q.Absorb(frame)
			q.frames++
		}
	} else {
		p.ack(l, 0) // removes segments that held only damage
	}
	return p.commitLoad(l, q, err)
}

// reserveLoad returns a buffer for the frame and those after it, how much of it
// to fill, and the exact number of records if an inherited stamp fixes that.
func (p *Producer) reserveLoad(l *laneQueue, frame batch.Plain) (buf []byte, limit, exactly int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.disk.nextLoad = frame.Space()
	if !p.shouldLoad(l) {
		return nil, 0, 0
	}
	size := p.affordable(l, frame.Space(), 2*int(min(l.disk.unreadBytes, largestBatch)), 0)
	if len(l.disk.resume) > 0 {
		exactly = int(l.disk.resume[0])
	}
	return p.takeBuffer(l, size), min(size, l.topic.batchBytes), exactly
}

func (p *Producer) commitLoad(l *laneQueue, q *queued, err error) (more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, lost := time.Now(), int64(l.disk.queue.Lost())
	p.noteSpoolError(err)
	if lost > 0 {
		l.disk.records -= lost
		p.totals.SpoolDamage++
		p.failures.notWritten += lost
		p.failures.lastNotWritten = outcome.NotWritten(fmt.Errorf("topic %q partition %d: %w", l.topic.name, l.partition, errSpoolDamaged))
		p.logLane(l, levelError, errSpoolDamaged.Error(), "records", lost)
	}
	if len(l.disk.resume) > 0 && (q != nil || lost > 0) {
		if q != nil && lost == 0 && q.Count() == int(l.disk.resume[0]) {
			l.disk.resume = l.disk.resume[1:]
		} else {
			p.dropInheritedStamps(l, now)
		}
	}
	if q != nil {
		q.opened, q.due, l.disk.nextLoad = now, now, 0
		l.front = append(l.front, q)
	}
	l.disk.unread, l.disk.unreadBytes = l.disk.queue.Unread()
	l.unspill()
	p.advance(l, now)
	p.dispatch(now)
	p.announce()
	return q != nil && err == nil && p.shouldLoad(l)
}

// dropInheritedStamps risks duplicates rather than put a stamp on other records than its own.
func (p *Producer) dropInheritedStamps(l *laneQueue, now time.Time) {
	if l.window.Flying() > 0 {
		p.resetLink(l.link, errWithdrawn, now)
	}
	l.disk.resume, l.window = nil, sender.NewWindow(p.config.Acks == AcksAll)
}
