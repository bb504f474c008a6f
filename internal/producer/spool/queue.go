package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

const (
	segmentSuffix  = "seg"
	damagedSuffix  = ".damaged"
	unfinishedFile = "unfinished"
)

// Queue is one partition's batches on disk. A batch is appended, then taken by
// the sender, then acknowledged; only the last removes it.
//
// It keeps no file open and nothing in memory for a batch that is not taken,
// so neither thousands of partitions nor a long outage run out of either.
type Queue struct {
	ID ID
	// Oldest and Handover are as of opening.
	Oldest   time.Time
	Handover batch.Handover

	spool      *Spool
	dir        string
	segments   []*segment
	nextNumber uint64
	taken      []frameEnd
	lost       int
}

type segment struct {
	path    string
	size    int
	synced  int // as found on opening; past size if the file ends in damage
	acked   int // offsets: acked <= read
	read    int
	records int  // not yet taken
	closed  bool // to appends
	damaged bool
	torn    bool // the file goes on past size with an unfinished write
}

type frameEnd struct {
	segment *segment
	offset  int
}

func (q *Queue) path(number uint64) string {
	return filepath.Join(q.dir, fmt.Sprintf("%016d.%s", number, segmentSuffix))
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

// Append makes batches durable, all or none. The first held of them count as
// taken already, which requires that nothing is unread.
func (q *Queue) Append(batches []batch.Plain, held int) error {
	s, fresh := q.writable()
	write := s.extend
	if fresh {
		write = s.create
	}
	if err := write(batches); err != nil {
		s.closed = true // after a failed sync, nothing more is known about the file
		return err
	}
	if fresh {
		q.segments = append(q.segments, s)
		q.nextNumber++
		q.spool.used.Add(headerSize)
	}
	for i, b := range batches {
		s.size += frameHeaderSize + len(b)
		s.records += b.Count()
		q.spool.used.Add(int64(frameHeaderSize + len(b)))
		if i < held {
			q.take(s, b)
		}
	}
	return nil
}

func (q *Queue) writable() (s *segment, fresh bool) {
	if len(q.segments) > 0 {
		last := q.segments[len(q.segments)-1]
		if !last.closed && int64(last.size) < min(largestSegment, q.spool.limit/16) {
			return last, false
		}
	}
	return emptySegment(q.path(q.nextNumber)), true
}

func emptySegment(path string) *segment {
	return &segment{path: path, size: headerSize, acked: headerSize, read: headerSize}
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
		q.lost += lost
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

// peek returns nil if there is no intact frame at the read offset.
func (s *segment) peek(scratch *[]byte) (batch.Plain, error) {
	f, err := os.Open(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	read := func(n int) ([]byte, error) {
		*scratch = slices.Grow((*scratch)[:0], n)[:n]
		n, err := f.ReadAt(*scratch, int64(s.read))
		if errors.Is(err, io.EOF) {
			err = nil // a short frame is damage, not a failure to read
		}
		return (*scratch)[:n], err
	}
	data, err := read(frameHeaderSize)
	if err == nil && len(data) == frameHeaderSize && frameSize(data) <= int64(s.size-s.read) {
		data, err = read(int(frameSize(data)))
	}
	if err != nil {
		return nil, err
	}
	return intactFrame(data, s.read), nil
}

// skipDamage moves on to the next intact frame, and counts the records anew.
func (s *segment) skipDamage() (lost int, err error) {
	file, err := os.ReadFile(s.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	file = file[:min(len(file), s.size)]
	at, frame := nextFrame(file, s.read)
	s.read = s.size
	if frame != nil {
		s.read = at
	}
	left := 0
	for ; frame != nil; at, frame = nextFrame(file, at+frameHeaderSize+len(frame)) {
		left += frame.Count()
	}
	lost = s.records - left
	s.records, s.damaged, s.closed = left, s.damaged || lost > 0, true
	return lost, nil
}

// Take moves past the batch that Peek has just returned.
func (q *Queue) Take(b batch.Plain) { q.take(q.reading(), b) }

func (q *Queue) take(s *segment, b batch.Plain) {
	s.read += frameHeaderSize + len(b)
	s.records -= b.Count()
	q.taken = append(q.taken, frameEnd{segment: s, offset: s.read})
}

// Ack removes the n oldest taken batches and gives back the space that it can.
// It does not sync: a crash that undoes it only repeats records.
func (q *Queue) Ack(n int) error {
	for _, end := range q.taken[:n] {
		end.segment.acked = end.offset
	}
	q.taken = slices.Delete(q.taken, 0, n)
	for len(q.segments) > 0 {
		s := q.segments[0]
		if s == q.reading() || len(q.taken) > 0 && q.taken[0].segment == s {
			if n == 0 {
				return nil
			}
			return s.rewriteHeader(s.header(), false)
		}
		if err := s.remove(); err != nil {
			return err
		}
		q.segments = slices.Delete(q.segments, 0, 1)
		q.spool.used.Add(-int64(s.size))
	}
	for dir := q.dir; dir != filepath.Clean(q.spool.dir) && os.Remove(dir) == nil; { // stops at the first that is not empty
		dir = filepath.Dir(dir)
	}
	return nil
}

// ReplaceTaken puts batches in the place of all that are taken, of which there
// must be some. Only Finish may follow it.
func (q *Queue) ReplaceTaken(batches []batch.Plain) error {
	last := q.taken[len(q.taken)-1].segment
	for q.reading() == last {
		frame, err := q.Peek(new([]byte))
		if err != nil {
			return err
		}
		if q.reading() == last {
			batches = append(batches, frame)
			q.Take(frame)
		}
	}
	if last.damaged {
		return fmt.Errorf("%s is damaged, so it is kept as it is", last.path)
	}
	fresh := emptySegment(last.path)
	if err := fresh.create(batches); err != nil {
		return err
	}
	for _, b := range batches {
		fresh.size += frameHeaderSize + len(b)
	}
	q.spool.used.Add(int64(fresh.size - last.size))
	*last, q.taken = *fresh, nil
	return q.Ack(0)
}

// Finish records durably where the next process is to start.
func (q *Queue) Finish(handover batch.Handover) error {
	if len(q.segments) == 0 {
		return nil
	}
	h := q.segments[0].header()
	h.First = handover.First
	copy(h.InDoubt[:], handover.Records)
	return errors.Join(q.segments[0].rewriteHeader(h, true), syncDir(q.dir))
}
