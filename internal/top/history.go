package top

import (
	"math"
	"slices"
	"sort"
	"time"
)

// A history says when a partition reached its offsets, which turns lag into
// seconds without reading a record. Each reading of the end adds a mark. For
// the time before those, the broker is asked which offset it had at a moment,
// and each answer halves the stretch in which the record can lie.
//
// Invariant: the marks are in order of time, and their offsets never fall.
type history []mark

// A mark says that offset is the first one from that moment on.
type mark struct{ millis, offset int64 }

const (
	// An age is known well enough within this share of itself, or the resolution.
	agePrecision = 0.05

	recentMarks = 64
)

// after is the index of the first mark that was made once the record existed.
func (h history) after(offset int64) int {
	return sort.Search(len(h), func(i int) bool { return h[i].offset > offset })
}

// around gives the marks between which a record came. The earlier is zero if there is none.
func (h history) around(offset int64) (before, after mark, written bool) {
	i := h.after(offset)
	if i == len(h) {
		return before, after, false
	}
	if i > 0 {
		before = h[i-1]
	}
	return before, h[i], true
}

// question gives the moment to ask the broker about, unless the record's age is known well enough.
func (h history) question(offset int64, now time.Time, resolution time.Duration) (millis int64, open bool) {
	before, after, written := h.around(offset)
	most, least := float64(now.UnixMilli()-before.millis), float64(now.UnixMilli()-after.millis)
	step := float64(resolution.Milliseconds())
	if !written || most-least <= max(step, agePrecision*least) {
		return 0, false
	}
	// Precision is relative, so the middle is the geometric one.
	return now.UnixMilli() - int64(math.Sqrt(most*max(least, step/4))), true
}

// age is how long a record has been in the partition, or nil if that is not known yet.
func (h history) age(offset int64, now time.Time, resolution time.Duration) *float64 {
	before, after, written := h.around(offset)
	if _, open := h.question(offset, now, resolution); open || !written || before.millis == 0 {
		return nil
	}
	part := (float64(offset-before.offset) + 0.5) / float64(after.offset-before.offset)
	came := float64(before.millis) + part*float64(after.millis-before.millis)
	return new(math.Round(max(float64(now.UnixMilli())-came, 0)) / 1000)
}

// add takes a negative offset for "no record since". Records' timestamps may
// disagree with our own readings, which then win.
func (h *history) add(m mark) {
	i := sort.Search(len(*h), func(i int) bool { return (*h)[i].millis > m.millis })
	if i < len(*h) && (m.offset < 0 || m.offset > (*h)[i].offset) {
		m.offset = (*h)[i].offset
	}
	if i > 0 {
		m.offset = max(m.offset, (*h)[i-1].offset)
	}
	*h = slices.Insert(*h, i, m)
}

// keep drops the older marks, but for those around the given offsets.
func (h *history) keep(offsets []int64) {
	if len(*h) <= 2*recentMarks {
		return
	}
	needed := map[int]bool{}
	for _, offset := range offsets {
		i := h.after(offset)
		needed[i-1], needed[i] = true, true
	}
	kept := (*h)[:0]
	for i, m := range *h {
		if needed[i] || i >= len(*h)-recentMarks {
			kept = append(kept, m)
		}
	}
	*h = kept
}
