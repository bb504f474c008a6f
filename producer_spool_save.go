package evenkeel

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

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
	lane   *laneQueue
	held   int       // the first frames are of batches that stay in the front, as they have a stamp
	spill  []*queued // the rest, from the start of the tail, leave memory
	frames []batch.Plain
	err    error
}

func (p *Producer) shouldSave(l *laneQueue, now time.Time) bool {
	unsaved := len(l.tail) > 0 || len(l.front) > 0 && l.front[len(l.front)-1].saved == inMemory
	if p.stopped {
		return unsaved && l.disk.err == nil
	}
	return unsaved && l.wantsDisk() && (l.disk.pressed || now.Sub(l.disk.savedAt) >= saveInterval)
}

// save writes one round of batches to disk, and reports whether there were any.
func (p *Producer) save() bool {
	jobs := p.planSaves()
	var group errgroup.Group
	group.SetLimit(savers)
	for _, job := range jobs {
		for _, q := range job.spill { // nothing else touches a tail that is being written
			job.frames = append(job.frames, p.disk.copyOf(q))
		}
		group.Go(func() error {
			job.err = job.lane.disk.queue.Append(job.frames, job.held)
			return nil
		})
	}
	_ = group.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, job := range jobs {
		p.commitSave(job, now)
	}
	p.dispatch(now)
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

func (p *Producer) planSaves() (jobs []*saveJob) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, left := time.Now(), allowance{round: roundBytes, disk: p.disk.spool.Room()}
	p.disk.saving = p.disk.saving[:0]
	for range p.lanes {
		if left.round <= 0 {
			p.disk.wake.raise()
			break
		}
		p.disk.turn = (p.disk.turn + 1) % len(p.lanes)
		if l := p.lanes[p.disk.turn]; p.shouldSave(l, now) {
			if job := p.planSave(l, &left, now); job != nil {
				jobs = append(jobs, job)
			}
		}
	}
	return jobs
}

// planSave picks the lane's oldest unsaved batches, or returns nil if none fits.
func (p *Producer) planSave(l *laneQueue, left *allowance, now time.Time) *saveJob {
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
			job.held, job.frames = job.held+1, append(job.frames, p.disk.copyOf(q))
		} else {
			job.spill = append(job.spill, q)
		}
	}
	if job.held == 0 && len(job.spill) == 0 {
		p.failSave(l, ErrSpoolFull)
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

func (p *Producer) failSave(l *laneQueue, err error) {
	l.disk.err, l.disk.pressed = err, false
	p.noteSpoolError(err)
	p.announce()
}

func (p *Producer) commitSave(job *saveJob, now time.Time) {
	l := job.lane
	acked := l.disk.ackedUnsure
	l.disk.writing, l.disk.ackedUnsure = false, 0
	defer p.offer(l, now)
	defer l.unspill()
	if job.err != nil {
		for _, q := range l.inMemory() {
			if q.saved == beingSaved {
				q.saved, q.frames = inMemory, 0
			}
		}
		p.failSave(l, job.err)
		return
	}
	if l.disk.records == 0 {
		p.logLane(l, levelInfo, "spooling the partition's records")
	}
	for _, q := range l.inMemory() {
		if q.saved == beingSaved {
			q.saved = onDisk
			l.disk.records += int64(q.Count())
			q.answerWaiters(l, -1, ErrSpooled)
			p.settle(q)
		}
	}
	for _, q := range job.spill {
		p.release(l, q)
	}
	l.tail = slices.Delete(l.tail, 0, len(job.spill))
	l.disk.acked += acked
	l.disk.unread, l.disk.unreadBytes = l.disk.queue.Unread()
	l.disk.err, p.disk.err = nil, nil
	if l.disk.pressed || acked > 0 {
		p.disk.wake.raise()
	}
	p.announce()
}

// closeSpool saves what is still in memory. The workers have ended.
func (p *Producer) closeSpool() {
	p.removeDelivered()
	p.mu.Lock()
	for _, l := range p.lanes {
		l.disk.err = nil // each gets a last try
	}
	p.mu.Unlock()
	for p.save() { // each round takes a bounded amount
	}
	for _, l := range p.lanes {
		p.ack(l, 0)
		err := l.handOver()
		p.mu.Lock()
		p.noteSpoolError(err)
		p.mu.Unlock()
	}
	_ = p.disk.spool.Close() // the lock ends with the process at the latest
}

// handOver leaves on disk what the next producer needs to repeat nothing.
func (l *laneQueue) handOver() (err error) {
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
