package producer

import (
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
	if s.stopped {
		return unsaved && l.disk.err == nil
	}
	return unsaved && l.wantsDisk() && (l.disk.pressed || now.Sub(l.disk.savedAt) >= saveInterval)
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
			job.err = job.lane.disk.queue.Append(job.frames, job.held)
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
		if left.round <= 0 {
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
	stamped := min(l.window.Len(), len(l.front))
	for i, q := range l.inMemory() {
		if q.saved != inMemory {
			continue
		}
		cost := spool.Cost(q.Size())
		if left.round <= 0 || cost > left.disk {
			l.disk.pressed = left.round <= 0
			break
		}
		left.round, left.disk = left.round-cost, left.disk-cost
		if q == l.open {
			l.closeOpen()
		}
		q.saved, q.frames, q.edited = beingSaved, 1, false
		if i < stamped {
			job.held, job.frames = job.held+1, append(job.frames, s.copyOf(q))
		} else {
			job.spill = append(job.spill, q)
		}
	}
	if job.held == 0 && len(job.spill) == 0 {
		s.failSaveLocked(l, outcome.ErrSpoolFull)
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
		s.failSaveLocked(l, job.err)
		return
	}
	if l.disk.records == 0 {
		s.logLaneLocked(l, slog.LevelInfo, "spooling the partition's records")
	}
	for _, q := range l.inMemory() {
		if q.saved == beingSaved {
			q.saved = onDisk
			l.disk.records += int64(q.Count())
			q.answer(l.partition, -1, outcome.ErrSpooled)
			s.ledger.settle(q)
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

// close saves what is still in memory. The workers have ended.
func (s *spooler) close() {
	s.removeDelivered()
	s.mu.Lock()
	for _, l := range s.lanes.all {
		l.disk.err = nil // each gets a last try
	}
	s.mu.Unlock()
	for s.save() { // each round takes a bounded amount
	}
	for _, l := range s.lanes.all {
		s.ack(l, 0)
		err := l.handOver()
		s.mu.Lock()
		s.noteErrorLocked(err)
		s.mu.Unlock()
	}
	_ = s.spool.Close() // the lock ends with the process at the latest
}

// handOver leaves on disk what the next producer needs to repeat nothing.
func (l *lane) handOver() (err error) {
	var saved []*queued
	for _, q := range l.front {
		if q.saved == onDisk {
			saved = append(saved, q)
		}
	}
	if slices.ContainsFunc(saved, func(q *queued) bool { return q.edited }) {
		frames := make([]batch.Plain, len(saved))
		for i, q := range saved {
			frames[i] = q.AppendPlain(nil)
		}
		err = l.disk.queue.ReplaceTaken(frames)
	}
	handover := l.window.Handover()
	if err != nil || len(handover.Records) > len(saved) && len(l.disk.resume) == 0 {
		handover.Records = nil
	}
	return errors.Join(err, l.disk.queue.Finish(handover))
}
