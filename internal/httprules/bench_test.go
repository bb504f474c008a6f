package httprules

import (
	"bytes"
	"testing"

	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/workload"
)

func benchmarkLines() (lines [][]byte) {
	generator := workload.New(1)
	for range 10_000 {
		_, line := generator.Next()
		lines = append(lines, bytes.Clone(line))
	}
	return lines
}

func BenchmarkShip(b *testing.B) {
	lines, encoder := benchmarkLines(), NewEncoder(EncodeConfig{})
	parser, _ := input.NewRequestParser(input.Config{})
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		encoder.Encode(parser.Parse(lines[i%len(lines)]))
	}
}

func BenchmarkExtract(b *testing.B) {
	var records []stored
	var request shipped
	var seen evidence
	encoder := NewEncoder(EncodeConfig{})
	parser, _ := input.NewRequestParser(input.Config{})
	for _, line := range benchmarkLines() {
		encoder.Encode(parser.Parse(line))
		records = append(records, stored{key: bytes.Clone(encoder.Key()), value: string(encoder.Value())})
		request.parse(string(encoder.Value()))
		seen.add(request.fields)
	}
	rule, out := seen.rule(), typist{}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		record := records[i%len(records)]
		request.parse(record.value)
		out.write(record, &request, rule, false)
	}
}
