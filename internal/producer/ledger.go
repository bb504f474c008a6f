package producer

import (
	"errors"
	"fmt"
	"time"

	"github.com/evenkeel/evenkeel/internal/outcome"
)

// ledger counts outcomes, and tells Flush when the batches before it have theirs.
// It knows nothing of the lock, which its callers hold.
type ledger struct {
	totals     Stats
	progressAt time.Time // of the latest acknowledgement

	// Each Flush starts a generation, and waits for the batches of earlier ones.
	generation int
	unsettled  map[int]int // how many batches each generation has; never zero

	flushers waitList // woken when the oldest generation is settled

	setAside        error // why spooled records were last set aside
	setAsideRecords int64 // by this producer
	failures        failureTally
	untold          failureTally // those of failures that no receipt tells of
}

// open makes Flush wait for a batch of the given generation.
func (lg *ledger) open(q *queued, generation int) {
	q.generation, q.settled = generation, false
	lg.unsettled[generation]++
}

// settle tells Flush that the batch's records need no more waiting for.
func (lg *ledger) settle(q *queued) {
	if q.settled {
		return
	}
	q.settled = true
	if lg.unsettled[q.generation]--; lg.unsettled[q.generation] == 0 {
		delete(lg.unsettled, q.generation)
		if lg.flushers.joined() && !lg.unsettledThrough(q.generation) {
			lg.flushers.wake()
		}
	}
}

// inherit makes Flush and the delivery deadline follow records from one batch to another.
func (lg *ledger) inherit(taker, giver *queued) {
	if giver.opened.Before(taker.opened) {
		taker.opened = giver.opened
	}
	taker.due = taker.opened
	if giver.generation < taker.generation {
		lg.settle(taker)
		lg.open(taker, giver.generation)
	}
}

func (lg *ledger) unsettledThrough(generation int) bool {
	for g := range lg.unsettled {
		if g <= generation {
			return true
		}
	}
	return false
}

// count notes the outcome of some records, of which some have a receipt.
func (lg *ledger) count(records, withReceipt int64, err error) {
	if err == nil {
		lg.totals.Acknowledged += records
		return
	}
	lg.failures.add(records, err)
	lg.untold.add(records-withReceipt, err)
}

func (lg *ledger) countSetAside(records int64, cause error) {
	lg.totals.SetAside += records
	lg.setAsideRecords, lg.setAside = lg.setAsideRecords+records, cause
}

// closingError is all that Close must own up to.
func (lg *ledger) closingError() error {
	if lg.setAside == nil {
		return lg.failures.err()
	}
	return errors.Join(lg.failures.err(), fmt.Errorf("%s set aside in the spool: %w", countRecords(lg.setAsideRecords), outcome.Classify(lg.setAside)))
}

// countLoss notes that a leader lacks acknowledged records, which no receipt can tell.
func (lg *ledger) countLoss() { lg.failures.lost, lg.untold.lost = true, true }

// failureTally counts what Flush, Close or a receipt must own up to.
type failureTally struct {
	notWritten, unknown         int64
	lastNotWritten, lastUnknown error
	lost                        bool
}

func (t *failureTally) add(records int64, err error) {
	switch {
	case records == 0:
	case errors.Is(err, outcome.ErrUnknown):
		t.unknown, t.lastUnknown = t.unknown+records, err
	default:
		t.notWritten, t.lastNotWritten = t.notWritten+records, err
	}
}

func (t *failureTally) err() error {
	var errs []error
	if t.notWritten > 0 {
		errs = append(errs, fmt.Errorf("%s %w", countRecords(t.notWritten), t.lastNotWritten))
	}
	if t.unknown > 0 {
		errs = append(errs, fmt.Errorf("%s %w", countRecords(t.unknown), t.lastUnknown))
	}
	if t.lost {
		errs = append(errs, outcome.ErrLost)
	}
	return errors.Join(errs...)
}

func countRecords(n int64) string {
	if n == 1 {
		return "1 record"
	}
	return fmt.Sprintf("%d records", n)
}
