package spool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

// scan checks every frame that a queue's directory still has to deliver.
func (q *Queue) scan() error {
	entries, err := os.ReadDir(q.dir) // in order, as the names have a fixed width
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var found findings
	for _, entry := range entries {
		name, suffix, _ := strings.Cut(entry.Name(), ".")
		number, err := strconv.ParseUint(name, 10, 64)
		if err != nil {
			continue
		}
		if suffix == segmentSuffix {
			if len(q.segments) > 0 && number != q.nextNumber {
				found.damage = append(found.damage, Damage{File: q.path(q.nextNumber)})
			}
			if err := q.scanSegment(number, &found); err != nil {
				return err
			}
		}
		q.nextNumber = number + 1 // past kept damaged files too, which must not be overwritten
	}
	// A stamp on other records than it was made for would lose them as duplicates.
	if len(found.damage) == 0 && len(found.unmatched) == 0 {
		q.Handover = found.handover
	}
	q.spool.Damage = append(q.spool.Damage, found.damage...)
	return nil
}

type findings struct {
	damage    []Damage
	handover  batch.Handover
	unmatched []int32 // what is left of the handover's batches, each of which must be whole frames
}

func (f *findings) match(records int) {
	if len(f.unmatched) > 0 {
		if f.unmatched[0] -= int32(records); f.unmatched[0] == 0 {
			f.unmatched = f.unmatched[1:]
		}
	}
}

func (q *Queue) scanSegment(number uint64, found *findings) error {
	s := &segment{path: q.path(number), closed: true}
	file, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a running producer has just drained it
	} else if err != nil {
		return err
	}
	h, ok := decodeHeader(file)
	if !ok {
		h = header{Acked: headerSize, Synced: uint32(len(file))}
	}
	if len(q.segments) == 0 {
		found.handover.First = h.First
		found.handover.Records = slices.DeleteFunc(h.InDoubt[:], func(n int32) bool { return n == 0 })
		found.unmatched = slices.Clone(found.handover.Records)
	}
	s.synced, s.acked, s.read = int(h.Synced), int(h.Acked), int(h.Acked)
	report := func(from, to int) {
		damage := Damage{File: s.path, Offset: from, Bytes: to - from, Torn: from >= s.synced && to > from}
		found.damage, s.damaged = append(found.damage, damage), s.damaged || !damage.Torn
	}
	for offset := s.read; ; {
		at, frame := nextFrame(file, offset)
		if frame == nil {
			if end := max(len(file), s.synced); end > offset || len(file) < headerSize {
				report(min(offset, end), end)
				s.torn = !s.damaged
			}
			s.size = offset // the rest is not to be read
			break
		}
		if at > offset {
			report(offset, at)
		}
		if q.Oldest.IsZero() {
			q.Oldest = time.UnixMilli(frame.Base())
		}
		found.match(frame.Count())
		s.records += frame.Count()
		offset = at + frameHeaderSize + len(frame)
	}
	s.damaged = s.damaged || !intactUpTo(file, s.acked) // an earlier run has reported it, and gone past
	q.segments = append(q.segments, s)
	q.spool.used.Add(int64(s.size))
	return nil
}

// tidy removes what a crash left unfinished, which would be reported at every
// start and void every handover.
func (s *Spool) tidy() (err error) {
	for _, q := range s.Queues {
		for _, segment := range q.segments {
			if segment.torn {
				err = errors.Join(err, os.Truncate(segment.path, int64(segment.size)))
			}
		}
	}
	for _, path := range queueFiles(s.dir, unfinishedFile) {
		err = errors.Join(err, os.Remove(filepath.Join(s.dir, path)))
	}
	return err
}

// queueFiles lists the files of a spool's queues that match pattern.
func queueFiles(dir, pattern string) []string {
	paths, _ := fs.Glob(os.DirFS(dir), versionDir+"/*/*/*/*/"+pattern) // only a bad pattern fails
	return paths
}
