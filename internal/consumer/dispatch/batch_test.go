package dispatch

import (
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

// handover is a log that one owner after another works on, in batches. Each
// inherits what the one before had finished, or a first part of that.
type handover struct {
	keys    string // by offset; ' ' is a gap
	limits  BatchLimits
	byKey   bool
	done    map[int64]bool // by any owner
	settled map[int64]bool // this owner need not run these

	window  window
	fetched int
	running []*Batch
}

func (h *handover) begin(frontier int64, f Finished) {
	quota := int64(math.MaxInt64)
	h.window, h.fetched, h.running, h.settled = newWindow(byFirstByte, &quota), int(frontier), nil, map[int64]bool{}
	h.window.add(Chunk{End: Mark{Offset: frontier}})
	h.window.heritage = inherit(f)
	skipped := h.skippedBy(f, frontier)
	for offset := range int64(len(h.keys)) {
		h.settled[offset] = offset < frontier || skipped[offset] || h.keys[offset] == ' '
	}
}

func (h *handover) records(from, to int) (records []*kgo.Record) {
	for offset := from; offset < to; offset++ {
		r := &kgo.Record{Offset: int64(offset), LeaderEpoch: int32(offset / 9)}
		if h.keys[offset] != '-' {
			r.Key = []byte{h.keys[offset]}
		}
		if h.keys[offset] != ' ' {
			records = append(records, r)
		}
	}
	return records
}

func (h *handover) skippedBy(f Finished, frontier int64) map[int64]bool {
	next, skipped := window{heritage: inherit(f)}, map[int64]bool{}
	for _, r := range h.records(int(frontier), len(h.keys)) {
		skipped[r.Offset] = next.wasFinished(r)
	}
	return skipped
}

func (h *handover) fetch(t *rapid.T) {
	to := min(h.fetched+rapid.IntRange(1, 12).Draw(t, "records"), len(h.keys))
	if records := h.records(h.fetched, to); len(records) > 0 {
		h.window.add(NewChunk(records))
	}
	h.fetched = to
}

// free reports whether every earlier record of a key is settled, or in the batch.
func (h *handover) free(offset int64, batch []int64) bool {
	for earlier := range offset {
		if h.keys[earlier] == h.keys[offset] && h.keys[offset] != '-' && !h.settled[earlier] && !slices.Contains(batch, earlier) {
			return false
		}
	}
	return true
}

func offsetsOf(batches ...*Batch) (offsets []int64) {
	for _, b := range batches {
		for _, r := range b.Records {
			offsets = append(offsets, r.Offset)
		}
	}
	return offsets
}

func (h *handover) start(t *rapid.T) {
	due, busy := rapid.Bool().Draw(t, "due"), offsetsOf(h.running...)
	if !h.window.hasBatch(h.limits, due) {
		for offset := range int64(h.fetched) {
			if due && !h.settled[offset] && !slices.Contains(busy, offset) && h.free(offset, nil) {
				t.Fatalf("no batch, though %d could start", offset)
			}
		}
		return
	}
	b := h.window.startBatch(h.limits)
	offsets := offsetsOf(b)
	if len(offsets) == 0 || len(offsets) > h.limits.Records || !slices.IsSorted(offsets) || b.payload > h.limits.Bytes {
		t.Fatalf("the batch is %v, of %d bytes", offsets, b.payload)
	}
	for _, offset := range offsets {
		if h.settled[offset] || slices.Contains(busy, offset) || !h.free(offset, offsets) {
			t.Fatalf("%d of the batch %v may not run", offset, offsets)
		}
	}
	h.running = append(h.running, b)
}

func (h *handover) end(t *rapid.T) *Batch {
	if len(h.running) == 0 {
		t.Skip()
	}
	i := rapid.IntRange(0, len(h.running)-1).Draw(t, "which")
	b := h.running[i]
	h.running = slices.Delete(h.running, i, i+1)
	return b
}

// check holds a commit made now to the rules of Finished.
func (h *handover) check(t *rapid.T) {
	frontier := h.window.frontier().Offset
	skipped, repeated := h.skippedBy(h.window.finished(h.byKey), frontier), map[byte]bool{}
	for _, r := range h.records(0, len(h.keys)) {
		passed, key := r.Offset < frontier || skipped[r.Offset], h.keys[r.Offset]
		switch {
		case passed && !h.done[r.Offset]:
			t.Fatalf("%d would be lost", r.Offset)
		case passed && repeated[key]:
			t.Fatalf("%d would be skipped, and an earlier record of its key repeated", r.Offset)
		case !passed && h.settled[r.Offset]:
			t.Fatalf("%d would be repeated", r.Offset)
		}
		repeated[key] = !passed && key != '-'
	}
}

func TestBatchesAndHandoversLoseNothingAndKeepEachKeyInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := &handover{
			keys:   rapid.StringMatching(`[aabcd -]{20,60}`).Draw(t, "keys"),
			limits: BatchLimits{Records: rapid.IntRange(1, 6).Draw(t, "most"), Bytes: rapid.IntRange(2, 9).Draw(t, "bytes")},
			byKey:  rapid.Bool().Draw(t, "by key"), done: map[int64]bool{},
		}
		h.begin(0, Finished{})
		finish := func(t *rapid.T) {
			b := h.end(t)
			for _, offset := range offsetsOf(b) {
				h.done[offset], h.settled[offset] = true, true
			}
			h.window.finishBatch(b)
		}
		t.Repeat(map[string]func(*rapid.T){
			"fetch": h.fetch, "start": h.start, "start 2": h.start, "start 3": h.start, "finish": finish, "finish 2": finish, "": h.check,
			"narrow": func(t *rapid.T) {
				b := h.end(t)
				h.window.tighten()
				h.window.putBack(b, (len(b.Records)+1)/2)
			},
			"hand over": func(t *rapid.T) {
				f := h.window.finished(h.byKey)
				f.End -= rapid.SampledFrom([]int64{0, 0, 0, 3}).Draw(t, "cut")
				h.begin(h.window.frontier().Offset, f)
			},
		})
	})
}

func TestNothingIsSkippedInALogThatWasWrittenAgain(t *testing.T) {
	w := window{heritage: inherit(Finished{End: 9, Entries: []Entry{{Run, 0, 1}, {Epoch, 0, 4}}})}
	for offset, epoch := range []int32{4, 4, 5, 4} {
		if got := w.wasFinished(&kgo.Record{Offset: int64(offset), LeaderEpoch: epoch}); got != (offset == 1) {
			t.Errorf("offset %d: finished is %v", offset, got)
		}
	}
}

func TestWhatWasFinishedIsForgottenWhenTheLogIsCut(t *testing.T) {
	quota := int64(math.MaxInt64)
	w := newWindow(byFirstByte, &quota)
	w.add(chunkAt(0, "abcd"))
	var jobs []*job
	for w.hasReady() {
		jobs = append(jobs, w.start())
	}
	w.finish(jobs[2])
	w.add(chunkAt(1, "xyz"))
	for _, j := range []*job{jobs[3], jobs[1], jobs[0]} {
		for w.hasReady() {
			w.start()
		}
		w.finish(j)
		if f := w.finished(true); f.End != 0 {
			t.Errorf("got %+v, though nothing of the new log is finished", f)
		}
	}
}
