package dispatch

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Mark is a position to commit: the first offset that is not finished.
type Mark = kgo.EpochOffset

// NoMark is the frontier of a window that does not know its position yet.
var NoMark = Mark{Epoch: -1, Offset: -1}

// KeyFunc names the sequence that a record belongs to, if it is ordered at all.
// Two keys with one hash are ordered together, which is safe.
type KeyFunc func(*kgo.Record) (key uint64, ordered bool)

// job is an unfinished record that the cursor has passed.
type job struct {
	record       *kgo.Record
	older, newer *job // all jobs, in order of arrival
	successor    *job // the next job with this key
	key          uint64
	ordered      bool
	parked       bool  // it is some job's successor
	serial       int64 // counts arrivals; offsets can go back, see window.add
	era          int64 // see window.copyOut
	bytes        int
	attempt      int
	history      *History // nil until it has failed

	batch *Batch // the one that has taken it
	limit int    // the size of the batches that it may join after a failure, or zero
}

// phase says which records of a window may start.
type phase uint8

const (
	flowing  phase = iota // all
	filling               // those before one that already has, so that no holes are left
	stopping              // none
)

// window holds one partition's unfinished records.
type window struct {
	keyOf KeyFunc
	freed func(*kgo.Record) bool // may be nil; see Config.Freed
	quota *int64                 // records that cursors may still pass; shared between windows

	fetched []Chunk // ahead of the cursor; none is empty
	end     Mark    // just past everything added

	oldest, newest *job
	lastOfKey      map[uint64]*job
	// ready is a stack, so that a key with a backlog, which is the longest
	// path through the window, gets the next turn.
	ready []*job
	spare *job // finished jobs for reuse, linked by successor

	added, passed int64 // serials given out, and passed by the cursor
	started       int64 // one more than the highest serial ever started
	phase         phase
	crowded       bool // the cursor must wait; see Queue.rest
	complete      bool // nothing more will be added

	loose    *Batch // running without jobs; the window then has none
	forming  *Batch // taken and not started
	narrowed int    // jobs with a limit

	top      int64  // just past the highest offset that is known to be finished
	epochs   []Mark // where each leader epoch begins among the records added
	heritage heritage

	rewound       Mark  // caps the frontier...
	rewoundSerial int64 // ...while any record before this serial is unfinished

	records, jobs, bytes int
}

func newWindow(keyOf KeyFunc, quota *int64) window {
	return window{keyOf: keyOf, quota: quota, end: NoMark, lastOfKey: map[uint64]*job{}}
}

// add appends a chunk, and returns the bytes that it kept. Its offsets are below
// earlier ones if the log was cut back, and the frontier must then pass neither
// the old records nor the new.
func (w *window) add(b Chunk) (bytes int) {
	if first := b.first(); first.Offset < w.end.Offset {
		if w.oldestSerial() >= w.rewoundSerial || first.Offset < w.rewound.Offset {
			w.rewound = first
		}
		w.rewoundSerial = w.added
		w.top, w.epochs, w.heritage = 0, nil, heritage{} // they describe the log as it was
	}
	w.end, w.complete = b.End, b.Last
	for _, first := range b.epochs {
		if n := len(w.epochs); n == 0 || w.epochs[n-1].Epoch != first.Epoch {
			w.epochs = append(w.epochs, first)
		}
	}
	if b.first().Offset < w.heritage.End {
		b.drop(w.wasFinished)
	}
	if len(b.records) == 0 {
		return 0
	}
	w.fetched = append(w.fetched, b)
	w.added += int64(len(b.records))
	w.records += len(b.records)
	w.bytes += b.bytes
	return b.bytes
}

// hasReady moves the cursor until a job can start, and reports whether one can.
func (w *window) hasReady() bool {
	switch w.phase {
	case stopping:
		return false
	case filling:
		for len(w.ready) > 0 && w.ready[len(w.ready)-1].serial >= w.started {
			w.ready = w.ready[:len(w.ready)-1]
		}
	case flowing:
		for len(w.ready) == 0 && w.canPass() {
			if j := w.pass(); w.link(j) == nil {
				w.ready = append(w.ready, j)
			}
		}
	}
	return len(w.ready) > 0
}

func (w *window) canPass() bool { return len(w.fetched) > 0 && *w.quota > 0 && !w.crowded }

// pass turns the record at the cursor into a job.
func (w *window) pass() *job {
	j := w.newJob(w.fetched[0].records[0], w.fetched[0].era, w.passed)
	w.advance(1)
	return j
}

// advance moves the cursor over the first n records of the first chunk.
func (w *window) advance(n int) {
	b := &w.fetched[0]
	clear(b.records[:n])
	if b.records = b.records[n:]; len(b.records) == 0 {
		*b = Chunk{}
		w.fetched = w.fetched[1:]
	}
	w.passed += int64(n)
	w.jobs += n
	*w.quota -= int64(n)
}

func (w *window) newJob(record *kgo.Record, era, serial int64) *job {
	j := w.spare
	if j == nil {
		j = new(job)
	}
	w.spare, j.successor = j.successor, nil
	j.record, j.era, j.serial, j.attempt, j.bytes = record, era, serial, 0, footprint(record)

	if j.older = w.newest; j.older == nil {
		w.oldest = j
	} else {
		j.older.newer = j
	}
	w.newest = j
	return j
}

// link parks a job behind the last one of its key, which it returns, if any.
func (w *window) link(j *job) (last *job) {
	if j.key, j.ordered = w.keyOf(j.record); j.ordered {
		if last = w.lastOfKey[j.key]; last != nil {
			last.successor, j.parked = j, true
		}
		w.lastOfKey[j.key] = j
	}
	return last
}

// start takes the next job. hasReady must have just returned true.
func (w *window) start() *job {
	j := w.ready[len(w.ready)-1]
	w.ready = w.ready[:len(w.ready)-1]
	w.started = max(w.started, j.serial+1)
	j.attempt++
	return j
}

// retry makes a started job ready again. Its key has stayed busy.
func (w *window) retry(j *job) { w.ready = append(w.ready, j) }

func (w *window) finish(j *job) {
	switch next := j.successor; {
	case next == nil:
		if j.ordered {
			delete(w.lastOfKey, j.key)
		}
	case next.batch != nil: // it finishes with this one
	case w.freed != nil && w.freed(next.record):
		w.unlink(next)
	default:
		next.parked = false
		w.ready = append(w.ready, next)
	}
	if j.limit > 0 {
		w.narrowed--
	}
	if j.serial >= w.rewoundSerial {
		w.top = max(w.top, j.record.Offset+1)
	}
	if j.older == nil {
		w.oldest = j.newer
	} else {
		j.older.newer = j.newer
	}
	if j.newer == nil {
		w.newest = j.older
	} else {
		j.newer.older = j.older
	}
	w.records--
	w.jobs--
	w.bytes -= j.bytes
	*j = job{successor: w.spare}
	w.spare = j
}

// unlink makes a key's whole backlog ready, with its oldest job on top.
func (w *window) unlink(first *job) {
	delete(w.lastOfKey, first.key)
	from := len(w.ready)
	for j := first; j != nil; {
		w.ready = append(w.ready, j)
		next := j.successor
		j.successor, j.ordered, j.parked = nil, false, false
		j = next
	}
	slices.Reverse(w.ready[from:])
}

// slowTo ends the flowing phase for good.
func (w *window) slowTo(p phase) {
	if w.phase = p; w.forming != nil {
		w.putBack(w.forming, 0)
		w.forming = nil
	}
}

// abandon fills up to j, so that the commit comes to stand at it.
func (w *window) abandon(j *job) {
	w.started = min(w.started, j.serial)
	w.slowTo(filling)
}

// cursor is the position before which every unfinished record has a job.
func (w *window) cursor() Mark {
	switch {
	case w.loose != nil:
		return markAt(w.loose.Records[0])
	case len(w.fetched) > 0:
		return w.fetched[0].first()
	}
	return w.end
}

func (w *window) frontier() Mark {
	mark := w.cursor()
	if w.oldest != nil {
		mark = markAt(w.oldest.record)
	}
	if w.oldestSerial() < w.rewoundSerial && w.rewound.Offset < mark.Offset {
		return w.rewound
	}
	return mark
}

func (w *window) oldestSerial() int64 {
	switch {
	case w.oldest != nil:
		return w.oldest.serial
	case w.loose != nil:
		return w.loose.serial
	}
	return w.passed
}
