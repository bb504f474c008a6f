package doctor

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/evenkeel/evenkeel/internal/audit"
	"github.com/evenkeel/evenkeel/internal/cli/term"
)

// doctorRows is how many subjects of a group, or busy topics, are shown without --all.
const doctorRows = 5

func (d *diagnosis) write(w io.Writer, groups [][]audit.Finding, all, listPartitions bool) error {
	var out strings.Builder
	for _, group := range groups {
		writeFindingGroup(&out, group, all, min(term.Width(w), 110))
	}
	if listPartitions {
		writeFailure(&out, d.Failures[0])
	} else if len(d.Failures) > 0 {
		writeFailures(&out, d.Failures)
	}
	d.writeStalls(&out, all)
	out.WriteString(d.verdict(groups) + "\n")
	_, err := io.WriteString(w, out.String())
	return err
}

// writeFindingGroup never wraps a fix, so that it can be pasted.
func writeFindingGroup(out *strings.Builder, group []audit.Finding, all bool, width int) {
	first := group[0]
	fmt.Fprintf(out, "%s  %s\n", strings.ToUpper(string(first.Severity)), first.Check)
	fmt.Fprintf(out, "  %s\n", strings.ReplaceAll(ansi.Wordwrap(first.Message, width-2, ""), "\n", "\n  "))
	oneFix := !slices.ContainsFunc(group, func(f audit.Finding) bool { return f.Fix != first.Fix })
	for i, finding := range group {
		if i == doctorRows && !all {
			fmt.Fprintf(out, "  - and %d more (--all lists them)\n", len(group)-i)
			break
		}
		fmt.Fprintf(out, "  - %s: %s\n", term.Printable(finding.Subject), term.Printable(finding.Detail))
		if !oneFix {
			fmt.Fprintf(out, "    Fix: %s\n", term.Printable(finding.Fix))
		}
	}
	if oneFix {
		fmt.Fprintf(out, "  Fix: %s\n", term.Printable(first.Fix))
	}
	out.WriteString("\n")
}

func writeFailures(out *strings.Builder, failures []audit.Failure) {
	t := term.NewTable("BROKER", "LEADS", "GO OFFLINE", "REFUSE WRITES", "COULD LOSE DATA", "UNKNOWN").AlignRight(0, 1, 2, 3, 4, 5)
	for _, f := range failures {
		var cells []string
		for _, n := range []int{int(f.Broker), f.Leads, f.Offline.Len(), f.RefuseWrites.Len(), f.CouldLose.Len(), f.Unknown.Len()} {
			cells = append(cells, strconv.Itoa(n))
		}
		t.Row(cells...)
	}
	fmt.Fprintf(out, "Partitions that would suffer if one broker died now (--if-down lists them):\n%v\n", t)
}

func writeFailure(out *strings.Builder, f audit.Failure) {
	fmt.Fprintf(out, "If broker %d died now:\n", f.Broker)
	for _, outcome := range []struct {
		text string
		set  audit.PartitionSet
	}{
		{"would go offline", f.Offline},
		{"would refuse acks=all writes", f.RefuseWrites},
		{"could lose records acknowledged under acks=all", f.CouldLose},
		{"cannot be judged, since the minimum ISR could not be read", f.Unknown},
		{"that it leads could lose the latest records written with acks=1 or 0", nil},
	} {
		count := outcome.set.Len()
		if outcome.set == nil {
			count = f.Leads
		}
		fmt.Fprintf(out, "  %s %s\n", term.Count(count, "partition"), outcome.text)
		for _, topic := range slices.Sorted(maps.Keys(outcome.set)) {
			fmt.Fprintf(out, "  - %s: %s\n", term.Printable(topic), audit.Ranges(outcome.set[topic]))
		}
	}
	out.WriteString("\n")
}

func (d *diagnosis) writeStalls(out *strings.Builder, all bool) {
	if len(d.unmeasured) > 0 {
		fmt.Fprintf(out, "Traffic could not be measured on broker %s (no answer, or no Describe on the cluster).\n\n", audit.Ranges(d.unmeasured))
	}
	if len(d.Stalls) == 0 {
		return
	}
	t := term.NewTable("TOPIC", "RATE", "BUFFER", "BUSIEST BROKER", "IF UNREACHABLE", "IF FROZEN").AlignRight(1, 2, 3, 4, 5)
	for i, s := range d.Stalls {
		if i < doctorRows || all {
			t.Row(s.Topic, humanize.Bytes(uint64(s.BytesPerSecond))+"/s", humanize.IBytes(uint64(s.BufferBytes)),
				strconv.Itoa(int(s.Broker)), roughSeconds(s.Seconds), roughSeconds(s.FrozenSeconds))
		}
	}
	fmt.Fprintf(out, "Time until a keyed Java producer's buffer is full and every send blocks, if one broker stalls:\n%v\n", t)
}

func roughSeconds(seconds float64) string {
	switch {
	case seconds < 100:
		return fmt.Sprintf("%.1f s", seconds)
	case seconds < time.Hour.Seconds():
		return fmt.Sprintf("%.0f min", seconds/60)
	}
	return "over 1 h"
}

func (d *diagnosis) verdict(groups [][]audit.Finding) string {
	var checked, counts []string
	if d.Checked.Brokers > 0 {
		checked = []string{term.Count(d.Checked.Brokers, "broker"), term.Count(d.Checked.Topics, "topic"),
			term.Count(d.Checked.Partitions, "partition")}
	}
	if d.Checked.Groups > 0 {
		checked = append(checked, term.Count(d.Checked.Groups, "group"))
	}
	if d.Checked.Files > 0 {
		checked = append(checked, term.Count(d.Checked.Files, "file"))
	}
	scope := english.WordSeries(checked, "and")
	if len(groups) == 0 {
		return "No findings in " + scope + "."
	}
	bySeverity := make(map[audit.Severity]int)
	for _, group := range groups {
		bySeverity[group[0].Severity]++
	}
	for _, severity := range audit.Severities {
		if n := bySeverity[severity]; n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, severity))
		}
	}
	headline := map[audit.Severity]string{
		audit.Critical: "Data can be lost, or traffic stopped.",
		audit.Warning:  "A failure can do more harm than it need.",
		audit.Unknown:  "Not everything could be checked.",
	}[groups[0][0].Severity]
	return fmt.Sprintf("%s Findings in %s: %s.", headline, scope, strings.Join(counts, ", "))
}
