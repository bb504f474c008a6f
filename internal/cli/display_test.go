package cli

import (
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
		if got := printable(text); got != want {
			t.Errorf("printable(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestTableAlignsByCellsAndEscapes(t *testing.T) {
	table := newTable("KEY", "N").alignRight(1)
	table.row("日本", "100")
	table.row("a\n", "2")
	if want := "KEY     N\n日本  100\na\\n     2\n"; table.String() != want {
		t.Errorf("got\n%swant\n%s", table, want)
	}
}

func TestJSONCannotDriveTheTerminal(t *testing.T) {
	var out strings.Builder
	err := writeJSON(&out, []string{"é<\n\x7f\u009b\u202e\U000e0001"})
	if want := "[\n  " + `"é<\n\u007f\u009b\u202e\udb40\udc01"` + "\n]\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", out.String(), err, want)
	}
}

func TestBar(t *testing.T) {
	for value, want := range map[float64]string{0: "", math.NaN(): "", 0.001: "▏", 5: "█▌", 10: "███", 99: "███"} {
		if got := bar(value, 10, 3); got != want {
			t.Errorf("bar(%v) = %q, want %q", value, got, want)
		}
	}
}

func TestLoggerSpeaksPlainly(t *testing.T) {
	var out strings.Builder
	logger := newLogger(&out).With("topic", "a\x1b")
	logger.Debug("hidden")
	logger.Warn("lane stalled", "partition", 3)
	if want := "warning: lane stalled (topic a\\x1b, partition 3)\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestSizesAndRates(t *testing.T) {
	for text, want := range map[string]byteRate{"4096": 4096, "64MiB": 64 << 20, "1.5 GB/s": 1.5e9, "50mb/s": 50e6, "2k": 2000} {
		var got byteRate
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("%s: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1MB", "1,5GB", "100Mb/s", "1Gbps", "5MB/h", "99999PB"} {
		if err := new(byteRate).Set(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
