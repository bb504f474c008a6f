// Package dispatch runs a partition's records concurrently, keeps each key's
// records in order, and knows which offset is safe to commit.
//
// A cursor moves through the fetched records in offset order. A record whose
// key is free becomes ready; one whose key is busy is parked behind that key's
// last record. With A1 running and A2 B1 C1 fetched, A2 is parked, B1 and C1
// run, and A2 becomes ready when A1 finishes. The frontier is A1 until then.
//
// Only unfinished records are kept. A ring from the frontier to the newest
// record would be simpler, but one slow record would fill it with finished
// ones and so hold up every other key.
package dispatch

import (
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
	serial       int64 // counts arrivals; offsets can go back, see window.add
	era          int64 // see window.copyOut
	bytes        int
	attempt      int
}

// window holds one partition's unfinished records. It has no lock and no clock.
type window struct {
	keyOf KeyFunc
	quota *int64 // records that cursors may still pass; shared between windows

	fetched []Batch // ahead of the cursor; none is empty
	end     Mark    // just past everything added

	oldest, newest *job
	lastOfKey      map[uint64]*job
	// ready is a stack, so that a key with a backlog, which is the longest
	// path through the window, gets the next turn.
	ready []*job
	spare *job // finished jobs for reuse, linked by successor

	added, passed int64 // serials given out, and passed by the cursor
	started       int64 // one more than the highest serial ever started
	draining      bool

	rewound       Mark  // caps the frontier...
	rewoundSerial int64 // ...while any record before this serial is unfinished

	records, jobs, bytes int
}

func newWindow(keyOf KeyFunc, quota *int64) window {
	return window{keyOf: keyOf, quota: quota, end: NoMark, lastOfKey: map[uint64]*job{}}
}

// add appends a batch. Its offsets are below earlier ones if the log was cut
// back, and the frontier must then pass neither the old records nor the new.
func (w *window) add(b Batch) {
	if first := b.first(); first.Offset < w.end.Offset {
		if w.oldestSerial() >= w.rewoundSerial || first.Offset < w.rewound.Offset {
			w.rewound = first
		}
		w.rewoundSerial = w.added
	}
	w.end = b.End
	if len(b.records) == 0 {
		return
	}
	w.fetched = append(w.fetched, b)
	w.added += int64(len(b.records))
	w.records += len(b.records)
	w.bytes += b.bytes
}

// hasReady moves the cursor until a job can start, and reports whether one can.
func (w *window) hasReady() bool {
	if w.draining {
		for len(w.ready) > 0 && w.ready[len(w.ready)-1].serial >= w.started {
			w.ready = w.ready[:len(w.ready)-1]
		}
		return len(w.ready) > 0
	}
	for len(w.ready) == 0 && len(w.fetched) > 0 && *w.quota > 0 {
		w.schedule(w.pass())
	}
	return len(w.ready) > 0
}

// pass turns the record at the cursor into a job.
func (w *window) pass() *job {
	j := w.spare
	if j == nil {
		j = new(job)
	}
	w.spare, j.successor = j.successor, nil

	b := &w.fetched[0]
	j.record, j.era, j.serial, j.attempt = b.records[0], b.era, w.passed, 0
	j.bytes = footprint(j.record)
	b.records[0] = nil
	if b.records = b.records[1:]; len(b.records) == 0 {
		*b = Batch{}
		w.fetched = w.fetched[1:]
	}
	w.passed++
	w.jobs++
	*w.quota--

	if j.older = w.newest; j.older == nil {
		w.oldest = j
	} else {
		j.older.newer = j
	}
	w.newest = j
	return j
}

func (w *window) schedule(j *job) {
	if j.key, j.ordered = w.keyOf(j.record); j.ordered {
		last := w.lastOfKey[j.key]
		w.lastOfKey[j.key] = j
		if last != nil {
			last.successor = j
			return
		}
	}
	w.ready = append(w.ready, j)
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
	if j.successor != nil {
		w.ready = append(w.ready, j.successor)
	} else if j.ordered {
		delete(w.lastOfKey, j.key)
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
	j.record, j.older, j.newer = nil, nil, nil
	j.successor, w.spare = w.spare, j
}

// drain lets only those records start that lie before one that already has.
// Once they finish there are no holes, so the next owner repeats nothing.
func (w *window) drain() { w.draining = true }

// abandon drains up to j. Later records would only have to be repeated.
func (w *window) abandon(j *job) {
	w.draining, w.started = true, min(w.started, j.serial)
}

func (w *window) frontier() Mark {
	mark := w.end
	if w.oldest != nil {
		mark = markAt(w.oldest.record)
	} else if len(w.fetched) > 0 {
		mark = w.fetched[0].first()
	}
	if w.oldestSerial() < w.rewoundSerial && w.rewound.Offset < mark.Offset {
		return w.rewound
	}
	return mark
}

func (w *window) oldestSerial() int64 {
	if w.oldest != nil {
		return w.oldest.serial
	}
	return w.passed
}
