package skew

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/testing/logsamples"
	"github.com/evenkeel/evenkeel/internal/workload"
)

// BenchmarkLayouts does what the command does with a file, for the same requests in each layout.
// The first is the combined log, and the others give their time for a line as a multiple of its time.
func BenchmarkLayouts(b *testing.B) {
	const lines, passes = 20_000, 10
	var combined float64
	for _, s := range logsamples.All {
		b.Run(s.Name, func(b *testing.B) {
			text, keys := bytes.NewBufferString(s.Header), workload.New(1)
			for range lines {
				key := keys.NextKey()
				text.WriteString(strings.ReplaceAll(s.Line, logsamples.Path, string(key[bytes.IndexByte(key, '/'):])) + "\n")
			}
			path := filepath.Join(b.TempDir(), "access.log")
			if err := os.WriteFile(path, bytes.Repeat(text.Bytes(), passes), 0o600); err != nil {
				b.Fatal(err)
			}
			b.SetBytes(int64(text.Len() * passes))
			for b.Loop() {
				counter, err := NewCounter(12, Options{Top: 10})
				if err != nil {
					b.Fatal(err)
				}
				reader, err := input.Open([]string{path}, input.Config{Want: input.WantKeys, LogFormat: s.LogFormat})
				if err != nil {
					b.Fatal(err)
				}
				if err := counter.AddAll(b.Context(), reader); err != nil || reader.Unkeyed().Count > 0 {
					b.Fatal(err, reader.Unkeyed())
				}
			}
			perLine := float64(b.Elapsed()) / float64(b.N*lines*passes)
			if b.ReportMetric(perLine, "ns/line"); s.Name == "combined" {
				combined = perLine
			} else if combined > 0 {
				b.ReportMetric(perLine/combined, "x-combined")
			}
		})
	}
}
