package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/storage"
)

// Damage is a part of a file that could not be read back.
type Damage struct {
	File   string
	Offset int
	Bytes  int
	// Torn means that a crash cut off a write before it counted as spooled.
	Torn bool
}

func (d Damage) String() string {
	switch {
	case d.Torn:
		return fmt.Sprintf("%s: a crash cut off the last write (%d bytes at %d)", d.File, d.Bytes, d.Offset)
	case d.Bytes == 0:
		return d.File + ": missing or cut short"
	default:
		return fmt.Sprintf("%s: %d bytes at %d are damaged or missing", d.File, d.Bytes, d.Offset)
	}
}

// scanCluster finds the queues of the spool's cluster, and checks every frame
// that they still have to deliver.
func (s *Spool) scanCluster() error {
	top := s.clusterDir()
	found, marks := map[*Queue][]*segment{}, map[*Queue]*mark{}
	data, err := s.read(filepath.Join(top, resumeFile), 0, storage.ToTheEnd)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err // To go on would number new files so that the marks pass them.
	}
	note, _ := decodeNote[resumeNote](data)
	s.closing = note.Closing
	for i, m := range note.Marks {
		q := s.queue(m.Queue)
		marks[q], q.nextNumber, s.pinned[m.Queue] = &note.Marks[i], m.nextNumber(), true
	}
	err = s.walk(top, func(dir string, names []string) error {
		var q *Queue
		if name := new(queueName); name.UnmarshalText([]byte(filepath.ToSlash(strings.TrimPrefix(dir, top+string(filepath.Separator))))) == nil {
			q = s.queue(*name)
		}
		for _, name := range names {
			path := filepath.Join(dir, name)
			if name == unfinishedFile {
				s.repairs = append(s.repairs, func() error { return s.remove(path) })
			} else if number, ok := parseNumbered(name, segmentSuffix); ok && q != nil {
				found[q] = append(found[q], q.emptySegment(place{Number: number}, path))
			} else if number, ok := parseNumbered(name, packSuffix); ok && dir == top {
				s.closing = max(s.closing, number)
				if err := s.readPack(path, number, found); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, q := range s.sortedQueues() {
		scan := queueScan{Queue: q, mark: marks[q], closing: note.Closing}
		if err := scan.run(found[q]); err != nil {
			return err
		}
	}
	return nil
}

type queueScan struct {
	*Queue
	mark    *mark // or nil
	closing uint64

	damage   []Damage
	handover batch.Handover
	match    *matcher // nil until the first frame
	wantSum  *uint32
}

func (q *queueScan) run(segments []*segment) error {
	slices.SortFunc(segments, func(a, b *segment) int { return a.compare(b.place) })
	var previous *segment // file that has something to deliver
	for _, s := range segments {
		if err := q.scanSegment(s); errors.Is(err, fs.ErrNotExist) {
			previous = nil // A running producer has just drained it.
			continue
		} else if err != nil {
			return err
		}
		q.push(s)
		if q.nextNumber = max(q.nextNumber, s.Number); s.pack != nil {
			continue
		}
		if previous != nil && s.Number != previous.Number+1 {
			q.damage = append(q.damage, Damage{File: numbered(q.dir(), previous.Number+1, segmentSuffix)})
		}
		if q.nextNumber = max(q.nextNumber, s.Number+1); previous != nil || s.records > 0 {
			previous = s
		}
	}
	q.unsyncedRemoval = len(segments) > 0 && !slices.ContainsFunc(segments, func(s *segment) bool { return s.place == place{} })
	// A stamp on other records than it was made for would lose them as duplicates.
	if len(q.damage) == 0 && q.match != nil && q.match.matched() && (q.wantSum == nil || *q.wantSum == q.match.sum) {
		q.Handover = q.handover
	}
	q.spool.Damage = append(q.spool.Damage, q.damage...)
	return nil
}

func (q *queueScan) scanSegment(s *segment) error {
	length := storage.ToTheEnd
	if s.pack != nil {
		length = s.synced
	}
	data, err := q.spool.read(s.path, s.base, length)
	if err != nil {
		return err
	}
	h, ok := decodeHeader(data)
	if !ok {
		h = header{Acked: headerSize, Synced: uint32(len(data))}
	}
	s.closed, s.synced, s.acked = true, max(s.synced, int(h.Synced)), int(h.Acked)
	if q.mark != nil {
		s.acked = max(s.acked, min(q.mark.passed(s, q.closing), max(len(data), s.synced)))
	}
	q.scanFrames(s, data, h)
	s.damaged = s.damaged || !intactUpTo(data, s.acked) // An earlier run has reported it, and gone past.
	if len(data) > s.synced {
		q.spool.repairs = append(q.spool.repairs, s.trim)
	}
	return nil
}

func (q *queueScan) scanFrames(s *segment, data []byte, h header) {
	report := func(from, to int) {
		damage := Damage{File: s.path, Offset: s.base + from, Bytes: to - from, Torn: from >= s.synced && to > from}
		q.damage, s.damaged = append(q.damage, damage), s.damaged || !damage.Torn
	}
	s.read = s.acked
	for offset := s.read; ; {
		at, frame := nextFrame(data, offset)
		// A power cut can keep the end of a write and lose its middle. What follows
		// such a hole was never called safe, and would overtake the lost records.
		if frame == nil || at > offset && offset >= s.synced {
			if end := max(len(data), s.synced); end > offset || len(data) < headerSize && s.pack == nil {
				report(min(offset, end), end)
			}
			s.size = offset
			return
		}
		if at > offset {
			report(offset, at)
		}
		if q.match == nil {
			q.begin(s, h, frame)
		}
		q.match.add(identify(frame))
		s.records, q.Newest = s.records+frame.Count(), time.UnixMilli(frame.Base())
		offset = at + frameHeaderSize + len(frame)
	}
}

// begin finds the handover, given the queue's first frame to deliver.
func (q *queueScan) begin(s *segment, h header, frame batch.Plain) {
	q.Oldest = time.UnixMilli(frame.Base())
	switch {
	case q.mark != nil && q.mark.isAt(s):
		if q.handover = q.mark.InDoubt.handover(); q.mark.InDoubt != nil {
			q.wantSum = &q.mark.InDoubt.Frames
		}
	case h.InDoubt[0] > 0 && int(h.Acked) == s.acked:
		q.handover = batch.Handover{First: h.First, Records: slices.DeleteFunc(h.InDoubt[:], func(n int32) bool { return n == 0 })}
	}
	q.match = newMatcher(q.handover)
}
