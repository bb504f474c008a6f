package producer

import (
	"errors"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel/internal/outcome"
)

func TestFlushFollowsRecordsIntoAYoungerBatch(t *testing.T) {
	lg := ledger{unsettled: map[int]int{}}
	giver, taker := &queued{opened: time.Unix(1, 0)}, &queued{opened: time.Unix(2, 0)}
	lg.open(giver, 0)
	lg.open(taker, 1)
	lg.inherit(taker, giver)
	lg.settle(giver)
	lg.settle(giver)
	if !lg.unsettledThrough(0) || !taker.opened.Equal(giver.opened) {
		t.Fatalf("the taker, opened at %v, does not stand for the records that it took: %v", taker.opened, lg.unsettled)
	}
	if lg.settle(taker); len(lg.unsettled) > 0 {
		t.Errorf("still unsettled: %v", lg.unsettled)
	}
}

func TestLedgerOwnsUpToEachKindOfFailure(t *testing.T) {
	var lg ledger
	lg.count(5, 0, nil)
	lg.count(1, 0, outcome.NotWritten(outcome.ErrTooLarge))
	lg.count(2, 2, outcome.Unknown(errSilent))
	err := lg.failures.err()
	if !errors.Is(err, outcome.ErrTooLarge) || !errors.Is(err, outcome.ErrUnknown) || lg.totals.Acknowledged != 5 {
		t.Errorf("%d acknowledged, and %v", lg.totals.Acknowledged, err)
	}
	if err := lg.untold.err(); !errors.Is(err, outcome.ErrTooLarge) || errors.Is(err, outcome.ErrUnknown) {
		t.Errorf("Flush would give %v", err)
	}
}
