package soak

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Summary gives the counts as a table.
func (r Result) Summary() string {
	var text strings.Builder
	line := func(name string, n int) { fmt.Fprintf(&text, "%12s  %s\n", humanize.Comma(int64(n)), name) }
	faults, violations := 0, 0
	for _, n := range r.Faults {
		faults += n
	}
	for _, finding := range r.Violations {
		violations += finding.Count
	}

	fmt.Fprintf(&text, "%+v\n", r.Setup)
	line(fmt.Sprintf("faults in %v", r.Elapsed.Round(time.Second)), faults)
	for _, share := range mix {
		line("  "+string(share.kind), r.Faults[share.kind])
	}
	line("faults that were kept up until healthy partitions had moved", r.Watches)
	line("records refused", r.Refused)
	line("records accepted", r.Accepted)
	line("  acknowledged", r.Acknowledged)
	line("  not written", r.NotWritten)
	line("  unknown", r.Unknown)
	line("  unanswered when their producer was killed", r.Unanswered)
	line("    and missing", r.Missing)
	line("records that a receipt told of", r.Receipts)
	line("records from stock clients", r.Relayed)
	line("records recovered from spools", r.Recovered)
	line(fmt.Sprintf("records stored, on %d partitions", r.Partitions), r.Stored)
	line("  copies", r.Copies)
	line("  in doubt, and behind a later life's records", r.Late)
	line("  over 60 KB", r.Large)
	line("  spread as hot", r.SpreadHot)
	line("  spread as released", r.SpreadReleased)
	line("  rerouted", r.Rerouted)
	line("records handled", r.Handled)
	line("  repeats", r.HandledAgain)
	line("dead letters", r.DeadLetters)
	line("  of good records", r.GoodLetters)
	line("records redriven", r.Redriven)
	line("offsets sent for commit", r.Commits)
	line("releases", r.Releases)
	line("violations", violations)
	return text.String()
}
