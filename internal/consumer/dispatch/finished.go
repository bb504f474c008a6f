package dispatch

import (
	"cmp"
	"hash/crc32"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Finished says which records past the frontier are finished: all before End,
// but for the exceptions. It may call a finished record unfinished, which only
// repeats work, and never the reverse.
//
// Invariant: if it calls a record unfinished, it says the same of each later
// record that is ordered with it. Otherwise a repeat would undo their work.
// Lowering End keeps both rules.
type Finished struct {
	End     int64
	Entries []Entry // in order of offset

	// Partial means that records from End on are finished too.
	Partial bool
}

// Entry is one statement about the records from Offset on.
type Entry struct {
	Kind   EntryKind
	Offset int64
	Value  int64
}

// EntryKind says what an entry's Value is.
type EntryKind uint8

const (
	// Run says that Value offsets in a row are unfinished.
	Run EntryKind = iota

	// Backlog says that each record whose key has the checksum Value is
	// unfinished. It describes a slow key's backlog of any length.
	Backlog

	// Epoch says that the records have the leader epoch Value. An offset and an
	// epoch name one record for good, where an offset alone is used again after
	// an unclean election.
	Epoch
)

// mostEntries is more than a commit's metadata can hold.
const mostEntries = 4096

func checksum(key []byte) int64 { return int64(crc32.ChecksumIEEE(key)) }

// heritage is what an earlier owner had finished, read as the records come.
type heritage struct {
	Finished
	read     int // entries
	runEnd   int64
	backlogs map[int64]bool
	epoch    int64
}

func inherit(f Finished) heritage {
	return heritage{Finished: f, backlogs: map[int64]bool{}, epoch: math.MinInt64}
}

// wasFinished must be asked about records in order.
func (w *window) wasFinished(r *kgo.Record) bool {
	h := &w.heritage
	if r.Offset >= h.End {
		return false
	}
	for ; h.read < len(h.Entries) && h.Entries[h.read].Offset <= r.Offset; h.read++ {
		switch e := h.Entries[h.read]; e.Kind {
		case Run:
			h.runEnd = max(h.runEnd, e.Offset+e.Value)
		case Backlog:
			h.backlogs[e.Value] = true
		case Epoch:
			h.epoch = e.Value
		}
	}
	if int64(r.LeaderEpoch) != h.epoch {
		h.End = r.Offset // from here on this is not the log that was read
		return false
	}
	if r.Offset < h.runEnd || len(h.backlogs) > 0 && h.backlogs[checksum(r.Key)] {
		return false
	}
	w.top = max(w.top, r.Offset+1)
	return true
}

// finished describes the window: from its jobs up to the cursor, and from its
// heritage beyond. byKey promises that records are ordered by their Kafka key.
func (w *window) finished(byKey bool) Finished {
	frontier, cursor := w.frontier().Offset, w.cursor().Offset
	f := Finished{End: min(w.top, cursor)}
	if w.heritage.End > cursor {
		f.End = w.heritage.End
	}
	if f.End <= frontier || w.oldestSerial() < w.rewoundSerial {
		return Finished{}
	}
	w.describeJobs(&f, byKey)
	for len(w.epochs) > 1 && w.epochs[1].Offset <= frontier {
		w.epochs = w.epochs[1:]
	}
	for _, first := range w.epochs {
		if from := max(first.Offset, frontier); from < min(f.End, cursor) {
			f.Entries = append(f.Entries, Entry{Epoch, from, int64(first.Epoch)})
		}
	}
	if f.End > cursor {
		f.Entries = w.heritage.appendFrom(f.Entries, cursor)
	}
	slices.SortStableFunc(f.Entries, func(a, b Entry) int { return cmp.Compare(a.Offset, b.Offset) })
	return f
}

func (w *window) describeJobs(f *Finished, byKey bool) {
	for j := w.oldest; j != nil && j.record.Offset < f.End; j = j.newer {
		offset, n := j.record.Offset, len(f.Entries)
		switch {
		case byKey && j.parked: // the entry of its key's first job covers it
		case n == mostEntries:
			f.End, f.Partial = offset, true
		case byKey && j.successor != nil && j.successor.record.Offset < f.End:
			f.Entries = append(f.Entries, Entry{Backlog, offset, checksum(j.record.Key)})
		case n > 0 && f.Entries[n-1].Kind == Run && f.Entries[n-1].Offset+f.Entries[n-1].Value == offset:
			f.Entries[n-1].Value++
		default:
			f.Entries = append(f.Entries, Entry{Run, offset, 1})
		}
	}
}

// appendFrom appends what the heritage says of the records from an offset on.
func (h *heritage) appendFrom(entries []Entry, from int64) []Entry {
	listed := map[int64]bool{}
	for _, e := range entries {
		if e.Kind == Backlog {
			listed[e.Value] = true
		}
	}
	epochAt := -1
	for _, e := range h.Entries {
		if e.Offset >= h.End {
			break
		}
		passed := max(from-e.Offset, 0)
		e.Offset += passed
		switch e.Kind {
		case Run:
			if e.Value -= passed; e.Value <= 0 {
				continue
			}
		case Backlog:
			if listed[e.Value] {
				continue
			}
		case Epoch:
			if e.Offset == from && epochAt >= 0 {
				entries[epochAt] = e // it outdates the one before
				continue
			}
			epochAt = len(entries)
		}
		entries = append(entries, e)
	}
	return entries
}
