package term

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Table lines up rows of text. Every cell goes through printable.
type Table struct {
	Rows  [][]string
	right []int
}

// NewTable starts a table, with a header row if there are titles.
func NewTable(titles ...string) *Table {
	t := new(Table)
	if len(titles) > 0 {
		t.Row(titles...)
	}
	return t
}

// AlignRight is for columns of numbers, counted from 0.
func (t *Table) AlignRight(columns ...int) *Table {
	t.right = columns
	return t
}

func (t *Table) Row(cells ...string) {
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = Printable(cell)
	}
	t.Rows = append(t.Rows, safe)
}

func (t *Table) String() string {
	widths := t.Widths()
	var out strings.Builder
	for _, row := range t.Rows {
		padded := make([]string, len(row))
		for i, cell := range row {
			gap := strings.Repeat(" ", widths[i]-ansi.StringWidth(cell))
			if slices.Contains(t.right, i) {
				padded[i] = gap + cell
			} else {
				padded[i] = cell + gap
			}
		}
		out.WriteString(strings.TrimRight(strings.Join(padded, "  "), " ") + "\n")
	}
	return out.String()
}

func (t *Table) Widths() []int {
	var widths []int
	for _, row := range t.Rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	return widths
}
