package spool

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

// mostDirsCleared keeps Close quick. A drained spool with more leaves its directories to the next Open.
const mostDirsCleared = 500

// Rest is what a producer still has in memory for a queue when it closes.
type Rest struct {
	Queue *Queue
	// Head, unless it is empty, replaces the frames that are taken and not acknowledged.
	Head []batch.Plain
	// Unsaved go behind all that the queue holds.
	Unsaved []batch.Plain
	// Handover counts from the queue's head. Close keeps its first batches, as far as they fit
	// whole frames that are saved.
	Handover batch.Handover

	// Close sets Saved to how many of Unsaved are durable, and Err to why the others are not.
	Saved int
	Err   error

	replaced bool
}

// Close saves the rests as far as the cap allows, records where the next
// producer is to start, and lets it open the directory. However many queues
// there are, it writes two files. If every rest is saved, an error means only
// that records may be repeated.
func (s *Spool) Close(rests ...*Rest) error {
	s.closing++
	packErr := s.savePack(rests)
	var err error
	if s.holdsRecords() || s.Used() > mostDirsCleared*dirCost {
		err = s.saveMarks(rests)
	} else if err = s.clearDrained(); err == nil {
		err = s.disk.SyncDir(s.root)
	}
	return errors.Join(packErr, err, s.lock.Close())
}

func (s *Spool) savePack(rests []*Rest) error {
	var entries []packEntry
	var contents [][]batch.Plain
	var owners []*Rest
	room := s.Room() - s.missingDirs(s.clusterDir()) - fileCost(1) - blockSize
	// add takes the first of frames, as far as they fit, but no fewer than least.
	add := func(r *Rest, head bool, frames []batch.Plain, least int) (n int) {
		cost := int64(packOverhead(r.Queue) + entryCost)
		for ; n < len(frames) && cost+int64(frameHeaderSize+len(frames[n])) <= room; n++ {
			cost += int64(frameHeaderSize + len(frames[n]))
		}
		if n == 0 || n < least {
			return 0
		}
		entries = append(entries, packEntry{r.Queue.name(), head, r.Queue.nextNumber, headerSize + framesSize(frames[:n])})
		room, contents, owners = room-cost, append(contents, frames[:n]), append(owners, r)
		return n
	}
	for _, r := range rests {
		if r.Saved = add(r, false, r.Unsaved, 1); r.Saved < len(r.Unsaved) {
			r.Err = outcome.ErrSpoolFull
		}
	}
	for _, r := range rests { // Heads come second, since their records are on disk already.
		add(r, true, r.Head, len(r.Head))
	}
	if len(entries) == 0 {
		return nil
	}
	path := numbered(s.clusterDir(), s.closing, packSuffix)
	base, err := s.writePack(path, entries, contents)
	if err != nil {
		for _, r := range rests {
			if r.Saved > 0 {
				r.Saved, r.Err = 0, err
			}
		}
		return err
	}
	for i, packed := range s.packedSegments(path, s.closing, base, entries) {
		if r := owners[i]; packed.Head {
			r.Queue.pass(len(r.Queue.taken))
			r.replaced = true
			s.segmentCount(r.Queue).Add(1)
		} else {
			packed.count(contents[i])
			r.Queue.push(packed)
		}
	}
	return nil
}

func (s *Spool) saveMarks(rests []*Rest) error {
	byQueue := make(map[*Queue]*Rest, len(rests))
	for _, r := range rests {
		byQueue[r.Queue] = r
	}
	note := resumeNote{Closing: s.closing}
	var scratch []byte
	var unread error
	for _, q := range s.sortedQueues() {
		r := byQueue[q]
		if r == nil {
			if r = (&Rest{Queue: q}); !q.moved {
				r.Handover = q.Handover
			}
		}
		if q.used {
			m, err := r.mark(&scratch)
			note.Marks, unread = append(note.Marks, m), cmp.Or(unread, err)
		}
	}
	path := filepath.Join(s.clusterDir(), resumeFile)
	err := s.writeNote(path, encodeNote(note))
	for _, r := range rests {
		if q := r.Queue; r.replaced && len(q.segments) > 0 {
			// This frees the replaced frames' space, and passes them even without the marks.
			if err = errors.Join(err, q.Ack(0)); len(q.segments) > 0 {
				err = errors.Join(err, q.segments[0].writeHeader(q.segments[0].header()))
			}
		}
	}
	if err != nil {
		return errors.Join(err, s.markInPlace(note.Marks))
	}
	return unread
}

func (r *Rest) mark(scratch *[]byte) (mark, error) {
	q := r.Queue
	m := mark{Queue: q.name(), Heads: map[uint64]int{}, Number: q.nextNumber}
	if r.replaced {
		m.Heads[q.spool.closing] = headerSize
	}
	for _, s := range slices.Backward(q.segments[q.first():]) {
		switch {
		case s.acked >= s.size:
		case s.Head:
			m.Heads[s.Pack] = s.acked
		default:
			m.Number, m.Pack, m.Offset = s.Number, s.Pack, s.acked
		}
	}
	if len(r.Handover.Records) == 0 || len(r.Head) > 0 && !r.replaced {
		return m, nil
	}
	match := newMatcher(r.Handover)
	for _, frame := range r.Head {
		match.add(identify(frame))
	}
	for _, frame := range q.taken {
		match.add(frame.frameID)
	}
	for match.wantsMore() {
		lost := q.lost
		frame, err := q.Peek(scratch)
		if err != nil || q.lost > lost {
			return m, err
		} else if frame == nil {
			break // the rest did not fit
		}
		match.add(identify(frame))
		q.Take(frame)
	}
	if first := r.Handover.First; match.batches > 0 {
		m.InDoubt = &handoverNote{first.ProducerID, first.Epoch, first.Sequence, r.Handover.Records[:match.batches], match.sum}
	}
	return m, nil
}

// markInPlace serves a disk that is too full for the resume file. It puts each
// handover into its segment's header, as far as its batches are in that segment.
func (s *Spool) markInPlace(marks []mark) (err error) {
	for _, m := range marks {
		q, handover := s.queue(m.Queue), m.InDoubt.handover()
		if m.InDoubt == nil || m.Heads[s.closing] > 0 || len(handover.Records) > handoverBatches {
			continue
		}
		first, match := q.taken[0].segment, newMatcher(handover)
		for _, frame := range q.taken {
			if frame.segment == first {
				match.add(frame.frameID)
			}
		}
		if h := first.header(); match.batches > 0 {
			h.First = handover.First
			clear(h.InDoubt[copy(h.InDoubt[:], handover.Records[:match.batches]):])
			err = errors.Join(err, first.writeHeader(h))
		}
	}
	return err
}

func (s *Spool) sortedQueues() []*Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	queues := make([]*Queue, 0, len(s.queues))
	for _, q := range s.queues {
		queues = append(queues, q)
	}
	slices.SortFunc(queues, func(a, b *Queue) int { return a.name().compare(b.name()) })
	return queues
}
