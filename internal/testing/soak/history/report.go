package history

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/evenkeel/evenkeel/internal/logcheck"
)

// Violation is a way to break a guarantee.
type Violation string

const (
	NoOutcome       Violation = "accepted, and given no outcome"
	TwoOutcomes     Violation = "given a second outcome"
	Miscounted      Violation = "spool miscounted"
	Lost            Violation = "acknowledged or spooled, and lost"
	Forbidden       Violation = "not written, and stored"
	Invented        Violation = "damaged or never sent"
	Duplicated      Violation = "stored again, with no kill to explain it"
	Reordered       Violation = "stored out of its key's order"
	Misreported     Violation = "not where it was said to be"
	AwayFromHome    Violation = "away from home without the header"
	MovedUnasked    Violation = "moved without leave"
	OverBudget      Violation = "memory over the budget"
	NotHandled      Violation = "never handled"
	HandledEarly    Violation = "handled out of its key's order"
	CommittedEarly  Violation = "committed past unfinished work"
	ClientCrashed   Violation = "a client failed or hung"
	SpoolNotDrained Violation = "left in a spool at the end"
	WrongReceipt    Violation = "a receipt and a callback disagree"
	FailureHidden   Violation = "Flush returned nil after a failure"
	SidecarFailed   Violation = "a sidecar failed a record that its client would have retried"
	WrongLetter     Violation = "a dead letter that fits no record"
	GivenUpWrongly  Violation = "a good record was given up"
	NotRedriven     Violation = "a dead letter was not sent back"
	RedrivenTwice   Violation = "sent back more often than given up"
	HeldUp          Violation = "healthy partitions stood still during a fault"
	NoStart         Violation = "spooled nothing after a start during an outage"
	NotDrained      Violation = "stood still after the last fault"
)

// Counts says how much a history put to the test.
type Counts struct {
	Accepted, Refused int

	// These four add up to Accepted. Unanswered records were with a producer
	// when it was killed.
	Acknowledged, NotWritten, Unknown, Unanswered int

	Recovered int // from spools, by later lives
	Stored    int // copies too
	Copies    int // after the first
	Missing   int // of the unanswered
	Late      int // in doubt when their life ended, and stored behind a later life's records

	Receipts int // records that a receipt told of
	Relayed  int // accepted by stock clients
	Large    int // stored, with over 60 KB

	SpreadReleased, SpreadHot, Rerouted int

	DeadLetters, GoodLetters, Redriven int

	Watches      int // faults during which some partitions had to keep moving
	OutageStarts int

	Handled, HandledAgain int
	Commits               int
	Releases              int

	Partitions int
}

// Report is the verdict on a history.
type Report struct {
	Counts
	Violations map[Violation]logcheck.Finding
}

func (r *Report) note(v Violation, format string, args ...any) {
	finding := r.Violations[v]
	finding.Note(format, args...)
	r.Violations[v] = finding
}

func (r *Report) include(v Violation, more logcheck.Finding) {
	if more.Count > 0 {
		had := r.Violations[v]
		r.Violations[v] = logcheck.Finding{Count: had.Count + more.Count, Examples: append(had.Examples, more.Examples...)}
	}
}

// Err describes every violation, or is nil.
func (r Report) Err() error {
	var errs []error
	for _, v := range slices.Sorted(maps.Keys(r.Violations)) {
		finding := r.Violations[v]
		errs = append(errs, fmt.Errorf("%s: %d, such as\n  %s", v, finding.Count, strings.Join(finding.Examples, "\n  ")))
	}
	return errors.Join(errs...)
}
