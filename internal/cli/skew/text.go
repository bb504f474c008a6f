package skew

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/skew"
)

const (
	partitionRowsShown = 48
	skewBarCells       = 16
	leastBarCells      = 4
	leastKeyCells      = 16
)

func writeSkewText(w io.Writer, result skewResult) error {
	width := 1 << 16 // a pipe gets each sentence and key on one line
	if term.IsTerminal(w) {
		width = term.Width(w)
	}
	var out strings.Builder
	say := func(text string) {
		if text != "" {
			out.WriteString(ansi.Wrap(text, width, "") + "\n")
		}
	}
	r := result.Report
	for _, sentence := range result.Verdict {
		say(sentence)
	}
	out.WriteString("\n")
	say(skewScope(r))
	if placedRecords(r) > 0 {
		for _, t := range []skewTable{partitionsWithBars(r, width), topKeysTable(r), splitKeysTable(r), whatIfTable(r)} {
			if len(t.Rows) > 0 {
				out.WriteString("\n" + t.Title + "\n" + t.fitted(width).String())
				say(t.Note)
			}
		}
	}
	for _, a := range result.Advice {
		out.WriteString("\n")
		say(a.Goal + ":")
		for _, step := range a.Steps {
			fmt.Fprintf(&out, "  %-11s %s\n", step.For+":", step.Text) // It is never wrapped, so that it can be pasted.
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// partitionsWithBars gives the bars the room that the numbers and short keys leave.
func partitionsWithBars(r *skew.Report, width int) skewTable {
	shown, load := r.Partitions, partitionRecords
	if r.ByteImbalance > skew.Even*r.Imbalance {
		load = partitionBytes // The bars show whichever is the trouble.
	}
	if len(shown) > partitionRowsShown {
		shown = slices.SortedStableFunc(slices.Values(shown), func(a, b skew.Partition) int { return cmp.Compare(load(b), load(a)) })
		shown = shown[:partitionRowsShown/2]
	}
	t := partitionsTable(r, shown)
	if len(shown) < len(r.Partitions) {
		t.Title = fmt.Sprintf("The %d busiest partitions (--json and --html have all)", len(shown))
	}
	for _, cells := range t.fitted(0).Widths() {
		width -= cells + len("  ")
	}
	if width < leastBarCells {
		return t
	}
	most := float64(load(partitionWithMost(r, load)))
	t.Columns = slices.Insert(t.Columns, 1, "")
	for i := range t.Numeric[1:] {
		t.Numeric[1+i]++
	}
	for i, p := range shown {
		t.Rows[i] = slices.Insert(t.Rows[i], 1, term.Bar(float64(load(p)), most, min(width, skewBarCells)))
	}
	return t
}

// fitted shortens the keys, if that is what it takes to fit the width.
func (t skewTable) fitted(width int) *term.Table {
	out := term.NewTable(t.Columns...).AlignRight(t.Numeric...)
	for _, row := range t.Rows {
		out.Row(row...)
	}
	keys := slices.IndexFunc(t.Columns, func(title string) bool { return strings.HasSuffix(title, "key") })
	if keys < 0 {
		return out
	}
	for column, cells := range out.Widths() {
		if column != keys {
			width -= cells + len("  ")
		}
	}
	for _, row := range out.Rows {
		if keys < len(row) {
			row[keys] = term.Shortened(row[keys], max(width, leastKeyCells))
		}
	}
	return out
}
