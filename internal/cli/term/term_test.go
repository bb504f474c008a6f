package term

import (
	"errors"
	"math"
	"strings"
	"testing"
)

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		`/a b/"é"/日本'`:         `/a b/"é"/日本'`,
		"\x1b]0;x\a\n\t":       `\x1b]0;x\a\n\t`,
		"\xff\u009b\u202e\x7f": `\xff\u009b\u202e\x7f`,
	} {
		if got := Printable(text); got != want {
			t.Errorf("printable(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestTableAlignsByCellsAndEscapes(t *testing.T) {
	table := NewTable("KEY", "N").AlignRight(1)
	table.Row("日本", "100")
	table.Row("a\n", "2")
	if want := "KEY     N\n日本  100\na\\n     2\n"; table.String() != want {
		t.Errorf("got\n%swant\n%s", table, want)
	}
}

func TestJSONCannotDriveTheTerminal(t *testing.T) {
	var out strings.Builder
	err := WriteJSON(&out, []string{"é<\n\x7f\u009b\u202e\U000e0001"})
	if want := "[\n  " + `"é<\n\u007f\u009b\u202e\udb40\udc01"` + "\n]\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", out.String(), err, want)
	}
}

func TestBar(t *testing.T) {
	for value, want := range map[float64]string{0: "", math.NaN(): "", 0.001: "▏", 5: "█▌", 10: "███", 99: "███"} {
		if got := Bar(value, 10, 3); got != want {
			t.Errorf("bar(%v) = %q, want %q", value, got, want)
		}
	}
}

func TestLoggerSpeaksPlainly(t *testing.T) {
	var out strings.Builder
	logger := NewLogger(&out).With("topic", "a\x1b")
	logger.Debug("hidden")
	logger.Warn("lane stalled", "partition", 3)
	if want := "warning: lane stalled (topic a\\x1b, partition 3)\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestErrorsCannotDriveTheTerminal(t *testing.T) {
	var out strings.Builder
	PrintError(&out, errors.New("key \x1b[2J\r\nevenkeel: done"))
	if want := "evenkeel: key \\x1b[2J\\r\n  evenkeel: done\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
