package route_test

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/route"
)

// source gives the next record's key and size.
type source func() (key []byte, size int)

// sizedOutcome is where a stretch of traffic went, in records and in bytes.
type sizedOutcome struct{ records, bytes outcome }

// sendSized gives each record to a producer drawn at random, on 12 partitions.
func sendSized(tb testing.TB, config route.Config, producers, records int, seed uint64, next source) sizedOutcome {
	routers, rng := make([]*route.Router, producers), seeded(seed+99)
	for i := range routers {
		routers[i] = newSeededRouter(tb, config, 12, rng.Uint64())
	}
	o := sizedOutcome{outcome{make([]int64, 12), map[string]int{}}, outcome{loads: make([]int64, 12)}}
	for range records {
		key, size := next()
		p, err := routers[rng.IntN(producers)].Route(key, size)
		if err != nil {
			tb.Fatal(err)
		}
		o.records.loads[p.Partition]++
		o.bytes.loads[p.Partition] += int64(size)
		if p.Reason != route.NotMoved {
			o.records.moved[string(key)]++
		}
	}
	return o
}

// heavyTenant has one key with 0.4% of the records and 30% of the bytes, among 100,000 others.
func heavyTenant(rng *rand.Rand) source {
	heavy, cold := []byte("heavy"), uniform(rng, numberedKeys("tenant", 100_000))
	return func() ([]byte, int) {
		if rng.Float64() < 0.004 {
			return heavy, 21_343
		}
		return cold(), 200
	}
}

// longTailed has a median of 200, and one size in a thousand is over 4,400.
func longTailed(rng *rand.Rand) int { return int(200 * math.Exp(rng.NormFloat64())) }

func TestKeyThatIsHotInBytesMoves(t *testing.T) {
	for _, producers := range []int{1, 50} {
		o := sendSized(t, spreadHot, producers, 1_000_000, 1, heavyTenant(seeded(1)))
		o.records.requireMoved(t, "heavy")
		o.records.requireEven(t, 1.02)
		o.bytes.requireEven(t, 1.05)
	}
}

func TestFreeRecordsFillBothValleys(t *testing.T) {
	rng := seeded(1)
	large, small := homedOn(0, 1)[0], homedOn(1, 1)[0]
	o := sendSized(t, route.Config{}, 1, 300_000, 1, func() ([]byte, int) {
		switch draw := rng.Float64(); {
		case draw < 0.01:
			return large, 1600
		case draw < 0.07:
			return small, 50
		}
		return nil, longTailed(rng)
	})
	o.records.requireEven(t, 1.02)
	o.bytes.requireEven(t, 1.05)
}

func TestPartitionThatIsFullOfBytesLeavesTheRestEven(t *testing.T) {
	rng, large, small := seeded(1), homedOn(0, 1)[0], homedOn(1, 1)[0]
	o := sendSized(t, route.Config{}, 1, 1_000_000, 1, func() ([]byte, int) {
		switch draw := rng.Float64(); {
		case draw < 0.01:
			return large, 10_000
		case draw < 0.06:
			return small, 100
		}
		return nil, 100
	})
	outcome{loads: o.records.loads[1:]}.requireEven(t, 1.02)
}

func TestChanceSizesMoveNoKey(t *testing.T) {
	var busy [][]byte
	for p := range int32(12) {
		busy = append(busy, homedOn(p, 1)...)
	}
	for seed := range uint64(5) {
		rng := seeded(seed)
		for _, key := range []func() []byte{
			uniform(rng, busy),
			mix(rng, 0.1, uniform(rng, homedOn(0, 200)), distinct()), // cold keys on an overloaded partition
		} {
			sendSized(t, spreadHot, 1, 100_000, seed, func() ([]byte, int) { return key(), longTailed(rng) }).records.requireMoved(t)
		}
	}
}

func TestOneGiantRecordMovesNoKey(t *testing.T) {
	rng, n := seeded(1), 0
	key := uniform(rng, numberedKeys("k", 2000))
	o := sendSized(t, spreadHot, 1, 200_000, 1, func() ([]byte, int) {
		if n++; n%20_000 == 0 {
			return key(), 1_000_000
		}
		return key(), 100
	})
	o.records.requireMoved(t)
}

func readTrace(tb testing.TB, path, fields string) (keys [][]byte, sizes []int) {
	config := input.Config{KeyFields: strings.Fields(fields), StripQuery: fields != ""}
	reader, err := input.Open([]string{path}, config)
	if err != nil {
		tb.Fatal(err)
	}
	defer reader.Close()
	for reader.Scan() {
		if key := reader.Key(); key != nil {
			keys, sizes = append(keys, bytes.Clone(key)), append(sizes, len(key)+len(reader.Value()))
		}
	}
	if err := reader.Err(); err != nil {
		tb.Fatal(err)
	}
	return keys, sizes
}

// BenchmarkEvenness routes a million lines of each trace, drawn at random and
// repeated in order, and reports the worst of five seeds.
func BenchmarkEvenness(b *testing.B) {
	dir := os.Getenv("EVENKEEL_TRACES")
	if dir == "" {
		b.Skip("set EVENKEEL_TRACES to the directory of the traces")
	}
	sources := map[string]func(*rand.Rand) source{"heavy-tenant": heavyTenant}
	for _, trace := range []struct{ name, file, fields string }{
		{"semicomplete", "semicomplete-2015.apache-combined.log.gz", ""},
		{"erddap", "erddap-2024.nginx-combined.log.gz", ""},
		{"nasa", "nasa-1995-08-01.tsv.gz", "url"},
		{"rubygems", "rubygems-2017.fastly.jsonl.gz", "request_host request_path"},
		{"wikipedia-channel", "wikipedia-edits-2015-09-12.jsonl.gz", "channel"},
		{"wikipedia-user", "wikipedia-edits-2015-09-12.jsonl.gz", "user"},
		{"wikipedia-page", "wikipedia-edits-2015-09-12.jsonl.gz", "page"},
	} {
		keys, sizes := readTrace(b, filepath.Join(dir, trace.file), trace.fields)
		sources[trace.name+"/drawn"] = func(rng *rand.Rand) source {
			return func() ([]byte, int) { i := rng.IntN(len(keys)); return keys[i], sizes[i] }
		}
		sources[trace.name+"/in-order"] = func(*rand.Rand) source {
			i := -1
			return func() ([]byte, int) { i = (i + 1) % len(keys); return keys[i], sizes[i] }
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		for _, producers := range []int{1, 50} {
			b.Run(fmt.Sprintf("%s/%d", name, producers), func(b *testing.B) {
				var inRecords, inBytes, keys float64
				for seed := range uint64(5) {
					o := sendSized(b, spreadHot, producers, 1_000_000, seed, sources[name](seeded(seed)))
					inRecords, inBytes = max(inRecords, route.Imbalance(o.records.loads)), max(inBytes, route.Imbalance(o.bytes.loads))
					keys = max(keys, float64(len(o.records.moved)))
				}
				b.ReportMetric(inRecords, "records")
				b.ReportMetric(inBytes, "bytes")
				b.ReportMetric(keys, "keys")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}
