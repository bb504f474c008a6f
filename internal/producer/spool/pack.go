package spool

import (
	"bufio"
	"errors"
	"io/fs"
	"sync"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/storage"
)

const packSuffix = ".pack"

// pack is one file with the segments that Close saved for many queues. They are
// replayed from where they lie, so that a spool on a full disk still opens.
//
// The file is an index, the segments, the index again, and the index's size.
// Only the index says whose a segment is, which is why there are two.
type pack struct {
	mu      sync.Mutex // Its segments belong to different queues.
	live    map[*segment]bool
	damaged bool
}

// packEntry describes one segment in the index.
type packEntry struct {
	Queue  queueName `json:"queue"`
	Head   bool      `json:"head,omitempty"`
	Number uint64    `json:"number"`
	Size   int       `json:"size"`
}

// packOverhead is the most that a segment adds to a pack beside its frames.
func packOverhead(q *Queue) int { return headerSize + 2*(len(q.name().String())+80) }

// writePack returns where the first segment starts.
func (f *files) writePack(path string, entries []packEntry, segments [][]batch.Plain) (int, error) {
	index := encodeNote(entries)
	size := 2*len(index) + 4
	for _, entry := range entries {
		size += entry.Size
	}
	return len(index), f.writeWhole(path, size, func(out *bufio.Writer) {
		_, _ = out.Write(index)
		for _, frames := range segments {
			writeSegment(out, frames)
		}
		_, _ = out.Write(order.AppendUint32(index, uint32(len(index))))
	})
}

// packedSegments lays out a pack's segments, of which the first starts at base.
func (s *Spool) packedSegments(path string, number uint64, base int, entries []packEntry) []*segment {
	p, segments := &pack{live: map[*segment]bool{}}, make([]*segment, len(entries))
	for i, entry := range entries {
		packed := s.queue(entry.Queue).emptySegment(place{entry.Head, entry.Number, number}, path)
		packed.pack, packed.base, packed.synced, packed.closed = p, base, entry.Size, true
		segments[i], p.live[packed] = packed, true
		base += entry.Size
	}
	return segments
}

// readPack gives each queue its segments of a pack, still to be scanned.
func (s *Spool) readPack(path string, number uint64, found map[*Queue][]*segment) error {
	data, err := s.read(path, 0, storage.ToTheEnd)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // A running producer has just drained it.
	} else if err != nil {
		return err
	}
	entries, base := decodeNote[[]packEntry](data)
	if end := len(data) - 4; base == 0 && end > 0 {
		entries, base = decodeNote[[]packEntry](data[max(int64(end)-int64(order.Uint32(data[end:])), 0):])
	}
	if base == 0 {
		s.Damage = append(s.Damage, Damage{File: path, Bytes: len(data)})
		s.repairs = append(s.repairs, func() error { return s.discard(path, true) })
	}
	for i, packed := range s.packedSegments(path, number, base, entries) {
		q := s.queue(entries[i].Queue)
		found[q], s.pinned[q.name()] = append(found[q], packed), true
	}
	return nil
}
