package sender

import (
	"math"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

const (
	// MaxInFlight is how many batches a broker remembers for each producer and partition.
	MaxInFlight = 5

	// lastSequence leaves room for a full window below 2^31, where sequences wrap.
	lastSequence = 2_000_000_000

	// A broker that has forgotten a producer takes any sequence, so a batch
	// could overtake a lost one. It forgets (by default) a day after the newest
	// record's own timestamp; we overlap batches only well inside that.
	trustFor = 10 * time.Minute
)

// slot is the state of a batch that has been sent at least once.
type slot struct {
	records int32
	newest  int64
	stamp   batch.Stamp
	stamped bool

	flying bool
	alone  bool   // the latest attempt had none before it in flight
	reply  *Reply // a failure that Step has yet to act on

	doubt  bool // some attempt may have been stored
	stored bool
	offset int64
	doom   error // it will fail for this reason when it reaches the head
}

// Window is the sending state of one partition. Its slots stand for the first
// batches of the caller's queue, in order.
//
// Up to MaxInFlight batches overlap. After any failure it waits for all of them,
// then goes back to the head and sends that alone.
type Window struct {
	idempotent bool
	next       batch.Stamp // for the next new batch, if hasID
	hasID      bool

	slots  []slot
	head   Ticket
	flying int

	trustedUntil time.Time // until when the leader surely knows this producer
	retryAt      time.Time
	failures     int   // in a row
	resequenced  int   // times in a row
	probe        int   // the slot to send next; see onOutOfOrder
	skipped      bool  // a sequence error may be of our own making; see skipHead
	lastOffset   int64 // of the last acknowledged record, or -1
}

// Ticket names a batch in flight.
type Ticket int64

// NewWindow returns the state of a partition that has sent nothing.
func NewWindow(idempotent bool) Window { return Window{idempotent: idempotent, lastOffset: -1} }

// Len is how many of the queue's first batches must stay as they are.
func (w *Window) Len() int { return len(w.slots) }

// Sizes lists how many records each of those batches has.
func (w *Window) Sizes() []int32 {
	sizes := make([]int32, len(w.slots))
	for i, s := range w.slots {
		sizes[i] = s.records
	}
	return sizes
}

// Needs reports whether nothing can go before the queue has a batch at this position.
func (w *Window) Needs(index int) bool { return index <= w.probe }

// Flying is the number of attempts that await Report.
func (w *Window) Flying() int { return w.flying }

// NeedsID reports whether SetID must be called before a new batch can go.
func (w *Window) NeedsID() bool { return w.idempotent && !w.hasID }

// SetID gives the partition a producer id that it has never been sent under.
func (w *Window) SetID(id int64, epoch int16) {
	w.next, w.hasID = batch.Stamp{ProducerID: id, Epoch: epoch}, true
}

// NewLeader ends the backoff. The next batch goes alone, since this leader may
// not know the producer.
func (w *Window) NewLeader() { w.retryAt, w.trustedUntil = time.Time{}, time.Time{} }

// Hurry ends the backoff, because what the last attempt waited for has changed.
func (w *Window) Hurry() { w.retryAt = time.Time{} }

// Next returns the queue position that may be sent now, if any.
func (w *Window) Next(queued int, now time.Time) (index int, ok bool) {
	index = w.probe
	for index < len(w.slots) && (w.slots[index].flying || w.slots[index].stored) {
		index++
	}
	if index >= queued || now.Before(w.retryAt) || slices.ContainsFunc(w.slots, slot.undecided) {
		return 0, false
	}
	if overlaps := w.flying > 0 || index > w.probe; overlaps && (index >= MaxInFlight || !now.Before(w.trustedUntil)) {
		return 0, false
	}
	if index < len(w.slots) && w.slots[index].stamped || !w.idempotent {
		return index, true
	}
	return index, w.hasID && w.next.Sequence < lastSequence
}

func (s slot) undecided() bool { return s.reply != nil || s.doom != nil }

// Send notes that the batch at the position from Next is being sent.
func (w *Window) Send(index, records int, newestMillis int64) (Ticket, batch.Stamp) {
	if index == len(w.slots) {
		w.slots = append(w.slots, slot{stamp: batch.NoStamp})
	}
	s := &w.slots[index]
	s.records, s.newest = int32(records), newestMillis
	if w.idempotent && !s.stamped {
		s.stamp, s.stamped = w.next, true
		w.next.Sequence += s.records
	}
	s.flying, s.alone = true, w.flying == 0
	w.flying++
	return w.head + Ticket(index), s.stamp
}

// Report notes what came of an attempt. Call Step afterwards.
func (w *Window) Report(t Ticket, r Reply) {
	index := int(t - w.head)
	s := &w.slots[index]
	s.flying = false
	w.flying--
	if !r.Stored() {
		failure := r // copied here so that a success allocates nothing
		s.reply, s.doubt = &failure, s.doubt || r.outcome().doubt
		w.trustedUntil = time.Time{}
		return
	}
	s.stored, s.offset = true, r.Offset
	if r.Code != 0 {
		s.offset = -1
	}
	if w.probe > 0 {
		w.storedThrough(index)
	}
}

// storedThrough ends a probe that found the batch at index in the log.
func (w *Window) storedThrough(index int) {
	for i := range w.slots[:index] {
		if earlier := &w.slots[i]; !earlier.stored {
			earlier.stored, earlier.offset = true, -1
		}
	}
	w.probe = 0
}

// Withdraw empties the window if nothing in it can have been stored, so that
// its batches may be changed or sent elsewhere, and reports whether it did.
func (w *Window) Withdraw() bool {
	if w.flying > 0 || w.inDoubt() || slices.ContainsFunc(w.slots, slot.undecided) {
		return false
	}
	w.rewind()
	return true
}

// rewind takes back the sequences of a window that is not in doubt.
func (w *Window) rewind() {
	if len(w.slots) > 0 && w.slots[0].stamped {
		w.next.Sequence = w.slots[0].stamp.Sequence
	}
	w.slots = w.slots[:0]
	w.avoidWrap()
}

func (w *Window) avoidWrap() {
	if len(w.slots) == 0 && w.next.Sequence >= lastSequence {
		w.bump()
	}
}

func (w *Window) inDoubt() bool { return w.lastInDoubt() >= 0 }

func (w *Window) lastInDoubt() int {
	for i, s := range slices.Backward(w.slots) {
		if s.doubt || s.stored {
			return i
		}
	}
	return -1
}

// bump starts a new epoch. Once a batch of it is stored, the broker shuts out
// late copies from the old one, which a new producer id would not do.
func (w *Window) bump() {
	w.hasID = w.hasID && w.next.Epoch < math.MaxInt16-1
	w.next.Epoch++
	w.next.Sequence = 0
	w.trustedUntil, w.probe, w.skipped = time.Time{}, 0, false
	for i := range w.slots {
		w.slots[i].stamped = false
	}
}

// Handover describes the window, once nothing is in flight. It is empty if a
// fresh start is just as good.
func (w *Window) Handover() batch.Handover {
	var h batch.Handover
	for _, s := range w.slots[:w.lastInDoubt()+1] {
		if !s.stamped {
			break
		}
		h.First, h.Records = w.slots[0].stamp, append(h.Records, s.records)
	}
	return h
}

// Resume starts a new window from a Handover. The old id serves only those
// batches: the same handover may be resumed again after a crash.
func (w *Window) Resume(h batch.Handover) {
	if !w.idempotent {
		return
	}
	stamp := h.First
	for _, records := range h.Records {
		w.slots = append(w.slots, slot{records: records, stamp: stamp, stamped: true, doubt: true})
		stamp.Sequence += records
	}
}

// Doubted returns the producer id under which batches are in doubt, if any are.
func (w *Window) Doubted() (id int64, ok bool) {
	if last := w.lastInDoubt(); last >= 0 && w.slots[last].stamped {
		return w.slots[last].stamp.ProducerID, true
	}
	return 0, false
}

// MayBeStored reports whether the batch at a queue position may be in the log.
func (w *Window) MayBeStored(index int) bool {
	return index < len(w.slots) && (w.slots[index].doubt || w.slots[index].stored)
}
