package producer

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
)

const (
	// roundBytes caps the copy that one round of saving makes.
	roundBytes = 4 * mebibyte
	// roundLanes keeps a round short, since receipts and Close wait for its end.
	roundLanes = 256
	// savers overlap their syncs, which a file system then commits together.
	savers = 16
)

// saveJob is one lane's part of a round.
type saveJob struct {
	lane   *lane
	held   int       // the first frames are of batches that stay in the front, as they have a stamp
	spill  []*queued // the rest, from the start of the tail, leave memory
	frames []batch.Plain
	err    error
}

func (s *spooler) shouldSaveLocked(l *lane, now time.Time) bool {
	unsaved := len(l.tail) > 0 || len(l.front) > 0 && l.front[len(l.front)-1].saved == inMemory
	return unsaved && !s.stopped && l.wantsDisk() && (l.disk.pressed || now.Sub(l.disk.savedAt) >= saveInterval)
}

// save writes one round of batches to disk, and reports whether there were any.
func (s *spooler) save() bool {
	jobs := s.planSaves()
	var group errgroup.Group
	group.SetLimit(savers)
	for _, job := range jobs {
		for _, q := range job.spill { // nothing else touches a tail that is being written
			job.frames = append(job.frames, s.copyOf(q))
		}
		group.Go(func() error {
			if job.err = s.ctx.Err(); job.err == nil { // Close has a quicker way to save the rest
				job.err = job.lane.disk.queue.Append(job.frames, job.held)
			}
			return nil
		})
	}
	_ = group.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, job := range jobs {
		s.commitSaveLocked(job, now)
	}
	s.links.dispatchLocked(now)
	return len(jobs) > 0
}

func (s *spooler) copyOf(q *queued) batch.Plain {
	start := len(s.saving)
	if q.request != nil {
		s.saving = q.request.AppendPlain(s.saving, &q.Batch)
	} else {
		s.saving = q.AppendPlain(s.saving)
	}
	return s.saving[start:]
}

// allowance is what a round may still write.
type allowance struct{ round, disk int64 }

func (s *spooler) planSaves() (jobs []*saveJob) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, left := time.Now(), allowance{round: roundBytes, disk: s.spool.Room()}
	s.saving = s.saving[:0]
	for range s.lanes.all {
		if left.round <= 0 || len(jobs) == roundLanes {
			s.wake.raise()
			break
		}
		s.turn = (s.turn + 1) % len(s.lanes.all)
		if l := s.lanes.all[s.turn]; s.shouldSaveLocked(l, now) {
			if job := s.planSaveLocked(l, &left, now); job != nil {
				jobs = append(jobs, job)
			}
		}
	}
	return jobs
}

// planSaveLocked picks the lane's oldest unsaved batches, or returns nil if none fits.
func (s *spooler) planSaveLocked(l *lane, left *allowance, now time.Time) *saveJob {
	job := &saveJob{lane: l}
	l.disk.savedAt, l.disk.pressed = now, false
	stamped, room, bytes := min(l.window.Len(), len(l.front)), left.disk, 0
	for i, q := range l.inMemory() {
		if q.saved != inMemory {
			continue
		}
		bytes += q.Size()
		cost := l.disk.queue.Cost(job.held+len(job.spill)+1, bytes)
		if left.round <= 0 || cost > room {
			// Lanes each count the directories that they share, so the next round may find more room.
			l.disk.pressed = left.round <= 0 || cost <= s.spool.Room()
			break
		}
		left.round, left.disk = left.round-int64(q.Size()), room-cost
		if q == l.open() {
			l.closeOpen()
		}
		q.repay()
		q.saved, q.frames, q.edited = beingSaved, 1, false
		if i < stamped {
			job.held, job.frames = job.held+1, append(job.frames, s.copyOf(q))
		} else {
			job.spill = append(job.spill, q)
		}
	}
	if job.held == 0 && len(job.spill) == 0 {
		if l.disk.pressed {
			s.wake.raise()
		} else {
			s.failSaveLocked(l, outcome.ErrSpoolFull)
		}
		return nil
	}
	if len(job.spill) > 0 {
		if at := slices.Index(l.front, job.spill[0]); at >= 0 {
			l.tail = slices.Concat(l.front[at:], l.tail)
			l.front = slices.Delete(l.front, at, len(l.front))
		}
	}
	l.disk.writing = true
	return job
}

func (s *spooler) failSaveLocked(l *lane, err error) {
	l.disk.err, l.disk.pressed = err, false
	s.noteErrorLocked(err)
	l.room.wake()
}

func (s *spooler) commitSaveLocked(job *saveJob, now time.Time) {
	l := job.lane
	acked := l.disk.ackedUnsure
	l.disk.writing, l.disk.ackedUnsure = false, 0
	defer s.links.offerLocked(l, now)
	defer l.unspill()
	if job.err != nil {
		for _, q := range l.inMemory() {
			if q.saved == beingSaved {
				q.saved, q.frames = inMemory, 0
			}
		}
		if !errors.Is(job.err, context.Canceled) {
			s.failSaveLocked(l, job.err)
		}
		return
	}
	if l.disk.records == 0 {
		s.logLaneLocked(l, slog.LevelInfo, "spooling the partition's records")
	}
	for _, q := range l.inMemory() {
		if q.saved == beingSaved {
			s.savedLocked(l, q)
		}
	}
	for _, q := range job.spill {
		s.lanes.releaseLocked(l, q)
	}
	l.tail = slices.Delete(l.tail, 0, len(job.spill))
	l.disk.acked += acked
	l.disk.unread, l.disk.unreadBytes = l.disk.queue.Unread()
	l.disk.err, s.err = nil, nil
	if l.disk.pressed || acked > 0 {
		s.wake.raise()
	}
	s.lanes.offerRoomLocked(l)
}

// savedLocked is where a record becomes spooled: its batch has been synced.
func (s *spooler) savedLocked(l *lane, q *queued) {
	q.saved = onDisk
	l.disk.records += int64(q.Count())
	q.answer(l.partition, -1, outcome.ErrSpooled)
	s.ledger.settle(q)
}

// close saves what is still in memory, and what the next producer needs to
// repeat nothing. The workers have ended, so no batch is in flight.
func (s *spooler) close() {
	s.remember()
	s.removeDelivered()
	lanes := s.lanesWhere(func(l *lane) bool { return l.hasWork() || l.disk.acked > 0 })
	rests := make([]*spool.Rest, len(lanes))
	s.mu.Lock() // Reading a batch repays its loans, as a SendSync that stops waiting may be doing.
	for i, l := range lanes {
		rests[i] = l.rest()
	}
	s.mu.Unlock()
	err := s.spool.Close(rests...)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteErrorLocked(err)
	for i, l := range lanes {
		unsaved := slices.DeleteFunc(l.inMemory(), func(q *queued) bool { return q.saved == onDisk })
		for _, q := range unsaved[:rests[i].Saved] {
			s.savedLocked(l, q)
		}
		l.disk.err = rests[i].Err
		s.noteErrorLocked(l.disk.err)
	}
}

func (l *lane) rest() *spool.Rest {
	rest := &spool.Rest{Queue: l.disk.queue}
	// Frames that could not be removed are ahead of the window, which then describes other records.
	current := l.disk.acked == 0 && len(l.disk.refused) == 0
	if current {
		rest.Handover = l.window.Handover()
	}
	edited := slices.ContainsFunc(l.front, func(q *queued) bool { return q.saved == onDisk && q.edited })
	for _, q := range l.inMemory() {
		if q.saved != onDisk {
			rest.Unsaved = append(rest.Unsaved, q.AppendPlain(nil))
		} else if edited && current {
			rest.Head = append(rest.Head, q.AppendPlain(nil))
		}
	}
	return rest
}
