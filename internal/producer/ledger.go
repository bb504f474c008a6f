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

	failures failureTally
	flushed  failureTally // as the last Flush left them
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
	}
}

// inherit makes Flush and the delivery deadline follow records from one batch to another.
func (lg *ledger) inherit(taker, giver *queued) {
	if giver.opened.Before(taker.opened) {
		taker.opened, taker.due = giver.opened, giver.opened
	}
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

// count notes the outcome of some records.
func (lg *ledger) count(records int64, err error) {
	switch f := &lg.failures; {
	case err == nil:
		lg.totals.Acknowledged += records
	case errors.Is(err, outcome.ErrUnknown):
		f.unknown, f.lastUnknown = f.unknown+records, err
	default:
		f.notWritten, f.lastNotWritten = f.notWritten+records, err
	}
}

// failureTally counts what Flush and Close must own up to.
type failureTally struct {
	notWritten, unknown int64
	gaps                int64 // times that a leader lacked acknowledged records

	lastNotWritten, lastUnknown error
}

func (t failureTally) since(earlier failureTally) error {
	var errs []error
	if n := t.notWritten - earlier.notWritten; n > 0 {
		errs = append(errs, fmt.Errorf("%s %w", countRecords(n), t.lastNotWritten))
	}
	if n := t.unknown - earlier.unknown; n > 0 {
		errs = append(errs, fmt.Errorf("%s %w", countRecords(n), t.lastUnknown))
	}
	if t.gaps > earlier.gaps {
		errs = append(errs, errGap)
	}
	return errors.Join(errs...)
}

var errGap = errors.New("a partition's leader lacks records that were acknowledged, as after an unclean election")

func countRecords(n int64) string {
	if n == 1 {
		return "1 record"
	}
	return fmt.Sprintf("%d records", n)
}
