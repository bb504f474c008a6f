package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/evenkeel/evenkeel/internal/outcome"
)

// Position says where a record is stored.
type Position struct {
	Partition int32
	Offset    int64
}

func positionOf(partition int32, firstOffset int64, index int) Position {
	if firstOffset < 0 {
		return Position{Partition: partition, Offset: -1}
	}
	return Position{Partition: partition, Offset: firstOffset + int64(index)}
}

// Receipt is the outcomes of one caller's records. The records that share a
// batch are a part, and have one outcome between them, so an acknowledgement
// costs a receipt the same however many records it holds.
//
// The producer's lock guards it until it is finished. Then nothing changes.
type Receipt struct {
	links    *linkSet
	records  int
	pending  int  // records without an outcome
	together bool // a refusal of one record fails the others of its batch too

	parts []*fate
	// slots says where each record is. It is nil while they are all in parts[0],
	// in order from the index first.
	slots []slot
	first int

	failures *failureTally // nil while there are none
	waiters  waitList
	finished atomic.Bool
	onePart  [1]*fate // spares most receipts an allocation
}

// fate is what becomes of one batch. All receipts that have a part in it share it.
type fate struct {
	// Until the outcome, these say whose linger Wait has to end.
	lane  *lane // nil if it does not linger
	batch *queued

	partition int32
	offset    int64 // of the batch's first record, or -1
	err       error
}

type slot struct{ part, index int32 }

// claim is a batch's note of the part of a receipt that it holds.
type claim struct {
	receipt       *Receipt
	part, records int32
}

var errOnItsWay = outcome.Unknown(errors.New("the record is still on its way"))

// Len is the number of records.
func (r *Receipt) Len() int { return r.records }

// Wait ends the records' linger, and waits for their outcomes.
func (r *Receipt) Wait(ctx context.Context) error {
	if !r.finished.Load() {
		r.links.mu.Lock()
		r.hurryLocked()
		var finished <-chan struct{}
		if r.pending > 0 && ctx.Err() == nil {
			finished = r.waiters.join()
		}
		r.links.mu.Unlock()
		if err := r.await(ctx, finished); err != nil {
			return err
		}
	}
	if r.failures == nil {
		return nil
	}
	return r.failures.err()
}

func (r *Receipt) hurryLocked() {
	now := time.Now()
	for _, p := range r.parts {
		if p.lane != nil && p.batch.due.After(now) {
			p.batch.due = now
			r.links.offerLocked(p.lane, now)
		}
	}
	r.links.dispatchLocked(now)
}

// errWaitCanceled is made once, since some callers poll with an ended context.
var errWaitCanceled = outcome.Unknown(context.Canceled)

// await takes a nil channel if the receipt is finished or ctx has ended.
func (r *Receipt) await(ctx context.Context, finished <-chan struct{}) error {
	if finished != nil {
		select {
		case <-finished:
		case <-ctx.Done():
		}
	}
	switch err := ctx.Err(); {
	case r.finished.Load():
		return nil
	case errors.Is(err, context.Canceled):
		return errWaitCanceled
	default:
		return outcome.Unknown(err)
	}
}

func (r *Receipt) repay() {
	r.links.mu.Lock()
	defer r.links.mu.Unlock()
	for _, p := range r.parts {
		if p.batch != nil {
			p.batch.repay()
		}
	}
}

// Outcome says what became of one record.
func (r *Receipt) Outcome(record int) (Position, error) {
	if !r.finished.Load() {
		r.links.mu.Lock()
		defer r.links.mu.Unlock()
	}
	if record < 0 || record >= r.records {
		panic(fmt.Sprintf("evenkeel: a receipt of %d records has none at index %d", r.records, record))
	}
	s := slot{index: int32(r.first + record)}
	if r.slots != nil {
		s = r.slots[record]
	}
	p := r.parts[s.part]
	if p.batch != nil {
		return nowhere, errOnItsWay
	}
	return positionOf(p.partition, p.offset, int(s.index)), p.err
}

var nowhere = Position{Partition: -1, Offset: -1}

// start readies a new receipt for this many records, in about this many batches.
func (r *Receipt) start(links *linkSet, records, batches int) {
	r.links, r.records, r.pending, r.parts = links, records, records, r.onePart[:0]
	if batches > 1 {
		r.parts, r.slots = make([]*fate, 0, batches), make([]slot, records)
	}
	r.finished.Store(records == 0)
}

// claim adds a part for records that are in q, and returns its number. The lane may be nil.
func (r *Receipt) claim(l *lane, q *queued, records int) int32 {
	if q.fate == nil {
		q.fate = &fate{lane: l, batch: q}
	}
	number := int32(len(r.parts))
	r.parts = append(r.parts, q.fate)
	q.claims = append(q.claims, claim{receipt: r, part: number, records: int32(records)})
	return number
}

// answer tells the batch's receipts its outcome, and returns how many records they had in it.
func (q *queued) answer(partition int32, offset int64, err error) (claimed int64) {
	if q.fate == nil {
		return 0
	}
	*q.fate = fate{partition: partition, offset: offset, err: err}
	failed := err != nil && !errors.Is(err, outcome.ErrSpooled)
	for _, c := range q.claims {
		r := c.receipt
		if failed {
			r.failures = cmp.Or(r.failures, new(failureTally))
			r.failures.add(int64(c.records), err)
		}
		if r.pending -= int(c.records); r.pending == 0 {
			r.finished.Store(true)
			r.waiters.wake()
		}
		claimed += int64(c.records)
	}
	q.fate, q.claims = nil, nil
	return claimed
}

// holder names a record of a receipt. The zero value is for a record without one.
type holder struct {
	receipt *Receipt
	record  int
	claim   *claim
}

// holders lists whose each record of the batch is.
func (q *queued) holders() []holder {
	holders := make([]holder, q.Count())
	for i, c := range q.claims {
		r := c.receipt
		if r.slots == nil {
			r.slots = make([]slot, r.records)
			for i := range r.slots {
				r.slots[i].index = int32(r.first + i)
			}
		}
		for record, s := range r.slots {
			if s.part == c.part {
				holders[s.index] = holder{receipt: r, record: record, claim: &q.claims[i]}
			}
		}
	}
	return holders
}

// follow notes that the record has just been appended to another batch.
func (h holder) follow(taker *queued) {
	r := h.receipt
	s := &r.slots[h.record]
	h.claim.records--
	if last := len(taker.claims) - 1; last >= 0 && taker.claims[last].receipt == r {
		s.part = taker.claims[last].part
		taker.claims[last].records++
	} else {
		s.part = r.claim(nil, taker, 1)
	}
	s.index = int32(taker.Count() - 1)
}
