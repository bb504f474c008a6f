package spool

import (
	"bufio"
	"cmp"
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/storage"
)

// place orders a queue's segments. The heads come first, the newest in front.
// Then come the numbered files, each after the packed segments of its number.
type place struct {
	Head   bool
	Number uint64
	Pack   uint64 // zero for a file of its own
}

func (p place) compare(other place) int {
	switch {
	case p.Head && other.Head:
		return cmp.Compare(other.Pack, p.Pack)
	case p.Head:
		return -1
	case other.Head:
		return 1
	}
	return cmp.Or(cmp.Compare(p.Number, other.Number), cmp.Compare(cmp.Or(p.Pack, math.MaxUint64), cmp.Or(other.Pack, math.MaxUint64)))
}

// segment is a header and frames, in a file of its own or in a pack. Its
// offsets count from its own start.
type segment struct {
	place
	files *files
	path  string
	pack  *pack // or nil
	base  int   // where it starts in the file

	size    int
	synced  int // past size if the segment ends in damage
	acked   int // Invariant: acked <= read.
	read    int
	records int  // not yet taken
	closed  bool // to appends
	damaged bool
}

// header never lowers Synced, or damage at the end would pass for an unfinished write.
func (s *segment) header() header {
	return header{Acked: uint32(s.acked), Synced: uint32(max(s.size, s.synced))}
}

func (s *segment) create(frames []batch.Plain) error {
	return s.files.writeWhole(s.path, headerSize+framesSize(frames), func(out *bufio.Writer) { writeSegment(out, frames) })
}

// extend adds frames to the file and syncs it, or leaves it as it was.
func (s *segment) extend(frames []batch.Plain) error {
	file, err := s.files.disk.Open(s.path, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // The sync has reported on the frames.
	size := framesSize(frames)
	if err = writeAt(file, s.size, size, func(out *bufio.Writer) { writeFrames(out, s.size, frames) }); err == nil {
		err = file.Sync()
	}
	if err != nil {
		// The caller may now report these records as not written, so they must not come back.
		return errors.Join(err, file.Truncate(int64(s.size)), file.Sync())
	}
	s.synced = s.size + size
	s.files.charge(s.path, fileCost(s.synced))
	_, _ = file.WriteAt(s.header().encode(), 0) // The frames are safe without it.
	return nil
}

// count notes that frames have been written.
func (s *segment) count(frames []batch.Plain) {
	s.size += framesSize(frames)
	for _, frame := range frames {
		s.records += frame.Count()
	}
}

// writeHeader does not sync: a power cut that undoes it only repeats records.
func (s *segment) writeHeader(h header) error {
	return s.files.with(s.path, os.O_WRONLY, func(file storage.File) error {
		_, err := file.WriteAt(h.encode(), int64(s.base))
		return err
	})
}

// trim cuts an unfinished write off the file. Whole frames that a killed
// process did not get to sync become durable, as the header will now claim.
func (s *segment) trim() error {
	err := s.files.with(s.path, os.O_WRONLY, func(file storage.File) error {
		if !s.damaged { // A damaged file is kept as it was found.
			if err := file.Truncate(int64(s.size)); err != nil {
				return err
			}
		}
		return file.Sync()
	})
	if err != nil {
		return err
	}
	return s.writeHeader(s.header())
}

// peek returns nil if there is no intact frame at the read offset.
func (s *segment) peek(scratch *[]byte) (frame batch.Plain, err error) {
	err = s.files.with(s.path, os.O_RDONLY, func(file storage.File) error {
		read := func(n int) ([]byte, error) {
			*scratch = slices.Grow((*scratch)[:0], n)[:n]
			return storage.ReadAt(file, *scratch, s.base+s.read)
		}
		data, err := read(frameHeaderSize)
		if err == nil && len(data) == frameHeaderSize && frameSize(data) <= int64(s.size-s.read) {
			data, err = read(int(frameSize(data)))
		}
		frame = intactFrame(data, s.read)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return frame, nil
}

// skipDamage moves on to the next intact frame, and counts the records anew.
func (s *segment) skipDamage() (lost int, err error) {
	data, err := s.files.read(s.path, s.base, s.size)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	at, frame := nextFrame(data, s.read)
	s.read = s.size
	if frame != nil {
		s.read = at
	}
	left := 0
	for ; frame != nil; at, frame = nextFrame(data, at+frameHeaderSize+len(frame)) {
		left += frame.Count()
	}
	lost = s.records - left
	s.records, s.damaged, s.closed = left, s.damaged || lost > 0, true
	return lost, nil
}

// retire gives back a drained segment's space. A pack goes with its last segment.
func (s *segment) retire() error {
	s.closed, s.acked = true, max(s.size, s.synced)
	if s.pack == nil {
		return s.files.discard(s.path, s.damaged)
	}
	s.pack.mu.Lock()
	s.pack.damaged = s.pack.damaged || s.damaged
	delete(s.pack.live, s)
	last, damaged := len(s.pack.live) == 0, s.pack.damaged
	s.pack.mu.Unlock()
	if last {
		return s.files.discard(s.path, damaged)
	}
	if err := s.writeHeader(s.header()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
