package spool

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

const (
	segmentSuffix  = ".seg"
	largestSegment = 8 << 20
)

// Queue is one partition's batches on disk. A batch is appended, then taken by
// the sender, then acknowledged; only the last removes it.
//
// It keeps no file open and nothing in memory for a batch that is not taken,
// so neither thousands of partitions nor a long outage run out of either.
type Queue struct {
	ID ID
	// Oldest and Newest are the times of the first and last batch. They and Handover are as of opening.
	Oldest, Newest time.Time
	Handover       batch.Handover

	spool      *Spool
	aside      bool // It holds the records that were set aside from the queue of this ID.
	segments   []*segment
	nextNumber uint64 // of a file; past any that a pack or the resume file has passed
	taken      []takenFrame
	lost       int
	used       bool // It has had a segment since opening.
	moved      bool // since opening, so that Handover no longer fits
	// unsyncedRemoval means that a power cut might bring back a drained file.
	unsyncedRemoval bool
}

type takenFrame struct {
	frameID
	segment *segment
	end     int
}

func (q *Queue) name() queueName { return queueName{q.ID, q.aside} }

func (q *Queue) dir() string { return filepath.Join(q.spool.clusterDir(), q.name().String()) }

func numbered(dir string, number uint64, suffix string) string {
	return filepath.Join(dir, fmt.Sprintf("%016d%s", number, suffix))
}

func (q *Queue) emptySegment(at place, path string) *segment {
	return &segment{place: at, files: &q.spool.files, path: path, size: headerSize, acked: headerSize, read: headerSize}
}

// Unread is what has been appended and not taken.
func (q *Queue) Unread() (records int, bytes int64) {
	for _, s := range q.segments {
		records += s.records
		bytes += int64(max(s.size-s.read, 0))
	}
	return records, bytes
}

// Lost returns how many records have turned out unreadable since the last
// call, beyond the Damage that was found on opening.
func (q *Queue) Lost() int {
	lost := q.lost
	q.lost = 0
	return lost
}

// Cost is the disk space that one Append of so many frames, with so many bytes in all, would take.
func (q *Queue) Cost(frames, bytes int) int64 {
	bytes += frames * frameHeaderSize
	if s := q.writable(); s != nil {
		return fileCost(s.size+bytes) - fileCost(s.size)
	}
	return fileCost(headerSize+bytes) + q.spool.missingDirs(q.dir())
}

// Append makes frames durable, all or none. The first held of them count as
// taken already, which requires that nothing is unread. It does not check the cap.
func (q *Queue) Append(frames []batch.Plain, held int) error {
	s := q.writable()
	if s == nil {
		s = q.emptySegment(place{Number: q.nextNumber}, numbered(q.dir(), q.nextNumber, segmentSuffix))
		if err := s.create(frames); err != nil {
			return err
		}
		q.nextNumber, q.unsyncedRemoval = q.nextNumber+1, false
		q.push(s)
	} else if err := s.extend(frames); err != nil {
		s.closed = true // After a failed sync, nothing more is known about the file.
		return err
	}
	s.count(frames)
	for _, frame := range frames[:held] {
		q.take(s, frame)
	}
	return nil
}

func (q *Queue) push(s *segment) {
	q.segments, q.used = append(q.segments, s), true
	q.spool.segmentCount(q).Add(1)
}

// writable returns nil if the next frames need a new file.
func (q *Queue) writable() *segment {
	if len(q.segments) > 0 {
		last := q.segments[len(q.segments)-1]
		if !last.closed && last.size < q.spool.segmentSize {
			return last
		}
	}
	return nil
}

// Peek returns the oldest batch that is not taken, or nil. It reads into
// *scratch, which it may grow, and passes over damage.
func (q *Queue) Peek(scratch *[]byte) (batch.Plain, error) {
	for s := q.reading(); s != nil; s = q.reading() {
		if frame, err := s.peek(scratch); frame != nil || err != nil {
			return frame, err
		}
		lost, err := s.skipDamage()
		if err != nil {
			return nil, err
		}
		q.lost, q.moved = q.lost+lost, q.moved || lost > 0
	}
	return nil, nil
}

func (q *Queue) reading() *segment {
	for _, s := range q.segments {
		if s.read < s.size || s.records > 0 {
			return s
		}
	}
	return nil
}

// Take moves past the batch that Peek has just returned.
func (q *Queue) Take(frame batch.Plain) { q.take(q.reading(), frame) }

func (q *Queue) take(s *segment, frame batch.Plain) {
	s.read += frameHeaderSize + len(frame)
	s.records -= frame.Count()
	q.taken = append(q.taken, takenFrame{frameID: identify(frame), segment: s, end: s.read})
}

// Rewind makes every taken batch unread again, so that its memory can be given back.
func (q *Queue) Rewind() {
	for _, frame := range q.taken {
		frame.segment.read = frame.segment.acked
		frame.segment.records += int(frame.records)
	}
	q.taken = nil
}

// Ack removes the n oldest taken batches and gives back the space that it can.
// A power cut may undo it, which only repeats records. After an error they
// still count as acknowledged, and the next call tries the disk again.
func (q *Queue) Ack(n int) error {
	q.pass(n)
	if err := q.retireDrained(); err != nil || n == 0 || len(q.segments) == 0 {
		return err
	}
	return q.segments[0].writeHeader(q.segments[0].header())
}

// pass is the part of Ack that stays in memory.
func (q *Queue) pass(n int) {
	for _, frame := range q.taken[:n] {
		frame.segment.acked, q.moved = frame.end, true
	}
	q.taken = slices.Delete(q.taken, 0, n)
}

// first returns the index of the first segment that has something to deliver,
// or the number of segments.
func (q *Queue) first() int {
	reading := q.reading()
	for i, s := range q.segments {
		if s == reading || len(q.taken) > 0 && q.taken[0].segment == s {
			return i
		}
	}
	return len(q.segments)
}

func (q *Queue) retireDrained() error {
	for range q.first() {
		s := q.segments[0]
		// If an earlier file came back and this one did not, the gap would be reported as damage.
		if s.pack == nil && q.unsyncedRemoval {
			if err := q.spool.disk.SyncDir(q.dir()); err != nil {
				return err
			}
		}
		if err := s.retire(); err != nil {
			return err
		}
		q.unsyncedRemoval = q.unsyncedRemoval || s.pack == nil
		q.segments = slices.Delete(q.segments, 0, 1)
		q.spool.segmentCount(q).Add(-1)
	}
	return nil
}

// Drop forgets the queue and removes its directories, if it is empty. Until
// then they stay, so that a queue that fills again has only a file to make.
func (q *Queue) Drop() {
	if len(q.segments) > 0 {
		return
	}
	s, cluster := q.spool, q.spool.clusterDir()
	for dir := q.dir(); dir != cluster && s.cost(dir) > 0 && s.remove(dir) == nil; {
		dir = filepath.Dir(dir)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// The numbers of a directory that stays must go on, since its old files could come back.
	if s.queues[q.name()] == q && !s.pinned[q.name()] && s.cost(filepath.Join(cluster, q.name().String())) == 0 {
		delete(s.queues, q.name())
	}
}
