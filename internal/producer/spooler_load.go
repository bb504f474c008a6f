package producer

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

var errSpoolDamaged = errors.New("the spool was damaged while it held the records")

// load brings batches back from disk, so that each lane has a full window to send.
func (s *spooler) load() {
	for _, l := range s.lanesWhere(s.shouldLoadLocked) {
		for s.loadBatch(l) { // until the lane has enough
		}
	}
}

func (s *spooler) shouldLoadLocked(l *lane) bool {
	wanted := sender.MaxInFlight + 1
	if l.overdue {
		// One more than is stamped: frames left on disk are joined into larger batches later.
		wanted = min(wanted, l.window.Len()+1)
	}
	return l.disk.unread > 0 && len(l.front) < wanted && !s.stopped && l.topic.gone == nil && s.mayLoadLocked(l, batch.BufferSize(l.disk.nextLoad))
}

// mayLoadLocked lets a lane pass its budget for a batch that it cannot move
// without, since its own tail may hold all that it is allowed. Such overdrafts
// share an eighth of the memory, or many lanes of a dead broker would take it all.
func (s *spooler) mayLoadLocked(l *lane, size int) bool {
	budget := &s.memory.budget
	within := func(used int) bool { return used == 0 || used+size <= budget.Limit/8 }
	// An earlier producer may have had more memory than all of ours.
	exists := budget.Has(size) || size > budget.Limit/4
	switch {
	case len(l.front) > 0 && l.window.Needs(len(l.front)):
		return exists
	case l.health.State() == health.Stalled:
		return within(s.copies) && budget.Allows(&l.account, size)
	default:
		return budget.Allows(&l.account, size) || len(l.front) == 0 && exists && within(s.memory.overdraft)
	}
}

// loadBatch joins the next frames into one batch, since frames of 100 ms each
// would replay no faster than they arrived over a link with that round trip.
func (s *spooler) loadBatch(l *lane) (more bool) {
	queue := l.disk.queue
	frame, err := queue.Peek(&s.loading)
	var q *queued
	if frame != nil {
		q = &queued{saved: onDisk, frames: 1, settled: true}
		buf, limit, exactly := s.reserveLoad(l, q, frame)
		if buf == nil {
			return false
		}
		q.Batch = frame.Load(buf)
		for queue.Take(frame); exactly == 0 || q.Count() < exactly; queue.Take(frame) {
			if frame, err = queue.Peek(&s.loading); frame == nil || frame.Whole() || q.Whole() {
				break
			}
			need := q.SpaceWithAll(frame)
			if exactly == 0 && need > limit {
				break
			}
			if need > q.Cap() {
				s.mu.Lock()
				s.memory.refit(l, q, need)
				s.mu.Unlock()
			}
			q.Absorb(frame)
			q.frames++
		}
	} else {
		s.ack(l, 0) // removes segments that held only damage
	}
	return s.commitLoad(l, q, err)
}

// reserveLoad returns a buffer for the frame and those after it, how much of it
// to fill, and the exact number of records if an inherited stamp fixes that.
func (s *spooler) reserveLoad(l *lane, q *queued, frame batch.Plain) (buf []byte, limit, exactly int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.disk.nextLoad = frame.Space()
	if !s.shouldLoadLocked(l) {
		return nil, 0, 0
	}
	size := s.memory.affordable(l, frame.Space(), 2*int(min(l.disk.unreadBytes, LargestBatch)), 0)
	if frame.Whole() {
		size = batch.BufferSize(frame.Space())
	}
	if !s.memory.budget.Allows(&l.account, size) {
		q.overdraft = size
		s.memory.overdraft += size
	}
	if l.health.State() == health.Stalled {
		s.copies += size
	}
	if len(l.disk.resume) > 0 {
		exactly = int(l.disk.resume[0])
	}
	return s.memory.take(l, size), min(size, l.topic.batchBytes), exactly
}

func (s *spooler) commitLoad(l *lane, q *queued, err error) (more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, lost := time.Now(), int64(l.disk.queue.Lost())
	s.noteErrorLocked(err)
	if lost > 0 {
		l.disk.records -= lost
		s.ledger.totals.SpoolDamage++
		s.ledger.count(lost, 0, outcome.NotWritten(fmt.Errorf("topic %q partition %d: %w", l.topic.name, l.partition, errSpoolDamaged)))
		s.logLaneLocked(l, slog.LevelError, errSpoolDamaged.Error(), "records", lost)
	}
	if len(l.disk.resume) > 0 && (q != nil || lost > 0) {
		switch {
		case q != nil && lost == 0 && q.Count() == int(l.disk.resume[0]):
			l.disk.resume = l.disk.resume[1:]
		case err != nil && lost == 0 && l.canPark() && l.window.Flying() == 0:
			l.front = append(l.front, q)
			s.parkLocked(l) // the next try may read all of the batch's frames
			return false
		default:
			s.dropInheritedStampsLocked(l, now)
		}
	}
	if q != nil {
		q.opened, q.due, l.disk.nextLoad = now, now, 0
		l.front = append(l.front, q)
	}
	l.disk.unread, l.disk.unreadBytes = l.disk.queue.Unread()
	l.unspill()
	s.lanes.advanceLocked(l, now)
	s.links.dispatchLocked(now)
	s.lanes.offerRoomLocked(l)
	return q != nil && err == nil && s.shouldLoadLocked(l)
}

// dropInheritedStampsLocked risks duplicates rather than put a stamp on other records than its own.
func (s *spooler) dropInheritedStampsLocked(l *lane, now time.Time) {
	if l.window.Flying() > 0 {
		s.links.resetLocked(l.link, errWithdrawn, now)
	}
	l.disk.resume, l.window = nil, sender.NewWindow(s.config.Acks == AcksAll)
}
