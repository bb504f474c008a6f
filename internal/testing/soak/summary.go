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

	line(fmt.Sprintf("faults in %v", r.Elapsed.Round(time.Second)), faults)
	for _, share := range mix {
		line("  "+string(share.kind), r.Faults[share.kind])
	}
	line("records refused by Send", r.Refused)
	line("records accepted", r.Accepted)
	line("  acknowledged", r.Acknowledged)
	line("  not written", r.NotWritten)
	line("  unknown", r.Unknown)
	line("  unanswered when their producer was killed", r.Unanswered)
	line("    and missing", r.Missing)
	line("records recovered from spools", r.Recovered)
	line(fmt.Sprintf("records stored, on %d partitions", r.Partitions), r.Stored)
	line("  copies", r.Copies)
	line("  in doubt, and behind a later life's records", r.Late)
	line("  spread as released", r.SpreadReleased)
	line("  rerouted", r.Rerouted)
	line("records handled", r.Handled)
	line("  repeats", r.HandledAgain)
	line("offsets sent for commit", r.Commits)
	line("releases", r.Releases)
	line(fmt.Sprintf("bytes in a producer's memory at most, of %s", humanize.Comma(memoryBytes)), r.MostMemory)
	line("violations", violations)
	return text.String()
}
