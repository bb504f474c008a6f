package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// BatchLimits say how many records run together. The zero value means that each
// runs by itself.
type BatchLimits struct {
	Records int
	Bytes   int           // of keys, values and headers; one record may pass it
	Wait    time.Duration // for a batch to fill
}

// Batch is records that run together, in offset order.
type Batch struct {
	Records []*kgo.Record

	attempts []int  // by record; nil if all are first attempts
	jobs     []*job // by record; nil while it is loose
	payload  int    // what BatchLimits.Bytes counts
	limit    int    // that of each of its jobs
	full     bool   // it has had to leave a job out

	// These matter while it is loose.
	serial, era int64
	bytes       int
}

// Attempt says how often record i has been started.
func (b *Batch) Attempt(i int) int {
	if b.attempts == nil {
		return 1
	}
	return b.attempts[i]
}

func payloadOf(r *kgo.Record, footprint int) int {
	return footprint - recordOverhead - len(r.Headers)*headerOverhead
}

// hasBatch moves the cursor until a batch can start, and reports whether one
// can. A batch that could still grow starts only if it is due.
func (w *window) hasBatch(limits BatchLimits, due bool) bool {
	due = due || w.complete || w.phase != flowing
	if w.jobs == 0 {
		payload := w.bytes - w.records*recordOverhead
		return w.phase == flowing && w.canPass() &&
			(due || int64(w.records) >= min(int64(limits.Records), *w.quota) || payload >= limits.Bytes)
	}
	if w.loose != nil {
		if w.phase != flowing || !w.canPass() {
			return false
		}
		w.tighten()
	}
	if (w.forming == nil || !w.forming.full) && w.form(limits) {
		w.forming.full = true
	}
	return w.forming != nil && (w.forming.full || due || w.forming.limit > 0 || *w.quota == 0)
}

// waiting reports whether records could start if their batch were due.
func (w *window) waiting() bool {
	return w.forming != nil || w.jobs == 0 && w.phase == flowing && w.canPass()
}

// form adds what it can to the forming batch, and reports whether that is full.
// A key's jobs join in their order, so those in a batch are always its first.
func (w *window) form(limits BatchLimits) (full bool) {
	for {
		if len(w.ready) == 0 && w.phase == flowing && w.canPass() {
			j := w.pass()
			if last := w.link(j); last == nil {
				w.ready = append(w.ready, j)
			} else if last.batch != nil && last.batch == w.forming && !w.join(j, limits) {
				return true
			}
			continue
		}
		if !w.hasReady() {
			return w.forming != nil && len(w.forming.jobs) >= limits.Records
		}
		j := w.ready[len(w.ready)-1]
		if !w.join(j, limits) {
			return true
		}
		w.ready = w.ready[:len(w.ready)-1]
		for j = j.successor; j != nil && j.limit == w.forming.limit && (w.phase == flowing || j.serial < w.started); j = j.successor {
			if !w.join(j, limits) {
				return true
			}
		}
	}
}

// join reports false if the forming batch cannot take the job. Jobs that have
// failed do not mix with fresh ones, which would share their fate.
func (w *window) join(j *job, limits BatchLimits) bool {
	b, payload := w.forming, payloadOf(j.record, j.bytes)
	if b == nil {
		b = &Batch{limit: j.limit}
		w.forming = b
	} else if j.limit != b.limit || len(b.jobs) >= cmp.Or(b.limit, limits.Records) || b.payload+payload > limits.Bytes {
		return false
	}
	b.jobs, b.payload, j.batch = append(b.jobs, j), b.payload+payload, b
	return true
}

// startBatch takes the next batch. hasBatch must have just returned true.
func (w *window) startBatch(limits BatchLimits) *Batch {
	if w.forming == nil {
		return w.startLoose(limits)
	}
	b := w.forming
	w.forming = nil
	slices.SortFunc(b.jobs, func(x, y *job) int { return cmp.Compare(x.serial, y.serial) })
	b.Records = make([]*kgo.Record, len(b.jobs))
	if b.limit > 0 {
		b.attempts = make([]int, len(b.jobs))
	}
	for i, j := range b.jobs {
		j.attempt++
		if b.Records[i] = j.record; b.attempts != nil {
			b.attempts[i] = j.attempt
		}
	}
	w.started = max(w.started, b.jobs[len(b.jobs)-1].serial+1)
	return b
}

func (w *window) startLoose(limits BatchLimits) *Batch {
	most := int(min(int64(min(limits.Records, w.records)), *w.quota))
	b := &Batch{Records: make([]*kgo.Record, 0, most), serial: w.passed, era: copied}
	for full := false; !full && len(w.fetched) > 0; {
		chunk, n := &w.fetched[0], 0
		for _, r := range chunk.records {
			bytes, taken := footprint(r), len(b.Records)+n
			payload := payloadOf(r, bytes)
			if full = taken == most || taken > 0 && b.payload+payload > limits.Bytes; full {
				break
			}
			n, b.bytes, b.payload = n+1, b.bytes+bytes, b.payload+payload
		}
		b.Records, b.era = append(b.Records, chunk.records[:n]...), min(b.era, chunk.era)
		w.advance(n)
	}
	w.loose, w.started = b, w.passed
	return b
}

// tighten gives the loose batch, if there is one, its jobs.
func (w *window) tighten() {
	b := w.loose
	if b == nil {
		return
	}
	w.loose, b.jobs = nil, make([]*job, len(b.Records))
	for i, r := range b.Records {
		j := w.newJob(r, b.era, b.serial+int64(i))
		w.link(j)
		j.attempt, j.batch, b.jobs[i] = 1, b, j
	}
}

func (w *window) finishBatch(b *Batch) {
	if w.loose == b {
		w.loose = nil
		w.records, w.jobs, w.bytes = w.records-len(b.Records), 0, w.bytes-b.bytes
		return
	}
	for _, j := range b.jobs {
		w.finish(j)
	}
}

// putBack breaks a batch up, so that its jobs form others of at most limit
// records. The oldest goes first.
func (w *window) putBack(b *Batch, limit int) {
	for _, j := range slices.Backward(b.jobs) {
		if j.limit == 0 && limit > 0 {
			w.narrowed++
		}
		j.batch, j.limit = nil, cmp.Or(limit, j.limit)
		if !j.parked {
			w.ready = append(w.ready, j)
		}
	}
}
