package workload

import (
	"bytes"
	"math"
	"math/rand/v2"
	"net/url"
	"regexp"
	"testing"

	"github.com/evenkeel/evenkeel/route"
)

func TestSeedDecidesTheStream(t *testing.T) {
	stream := func(seed uint64) (all []byte) {
		g := New(seed)
		for range 2000 {
			_, line := g.Next()
			all = append(all, line...)
		}
		return all
	}
	if first := stream(1); !bytes.Equal(first, stream(1)) || bytes.Equal(first, stream(2)) {
		t.Error("the stream does not follow the seed")
	}
}

func TestHashingIsUneven(t *testing.T) {
	g, loads := New(1), make([]int64, 12)
	for range 200_000 {
		loads[route.Murmur2.Partition(g.NextKey(), 12)]++
	}
	if got := route.Imbalance(loads); got < 2.5 || got > 3.5 {
		t.Errorf("imbalance %.2f, want about 3: %v", got, loads)
	}
}

func TestLinesAreAccessLogsWithTypedFields(t *testing.T) {
	format := regexp.MustCompile(`^(\w+\.example\.com):443 [\d.]+ - - \[02/Mar/2026:09:00:\d\d \+0000\] "(?:GET|POST) (\S+) HTTP/1\.1" \d{3} \d+ "[^"]+" "[^"]+"$`)
	types := map[string]*regexp.Regexp{
		"page": regexp.MustCompile(`^\d+$`), "lat": regexp.MustCompile(`^\d+\.\d+$`),
		"open": regexp.MustCompile(`^(true|false)$`), "since": regexp.MustCompile(`^\d{4}-\d\d-\d\d$`),
		"visitor": regexp.MustCompile(`^\w{8}-\w{4}-4\w{3}-[89ab]\w{3}-\w{12}$`),
	}
	g, seen := New(1), map[string]bool{}
	for range 3000 {
		key, line := g.Next()
		parts := format.FindStringSubmatch(string(line))
		if parts == nil {
			t.Fatalf("malformed: %s", line)
		}
		target, err := url.ParseRequestURI(parts[2])
		if err != nil || parts[1]+target.Path != string(key) {
			t.Fatalf("key %s for %s (%v)", key, line, err)
		}
		for name, values := range target.Query() {
			if want := types[name]; want != nil {
				seen[name] = true
				if !want.MatchString(values[0]) {
					t.Fatalf("%s has the wrong type in %s", name, line)
				}
			}
		}
	}
	if len(seen) != len(types) {
		t.Errorf("saw only the fields %v", seen)
	}
}

func TestSamplerFollowsItsWeights(t *testing.T) {
	weights := []float64{50, 0, 25, 15, 9, 1}
	s, random, percent := newSampler(weights), rand.NewPCG(1, 1), make([]float64, len(weights))
	for range 200_000 {
		percent[s.draw(random.Uint64())] += 100.0 / 200_000
	}
	for i, want := range weights {
		if math.Abs(percent[i]-want) > 0.4 {
			t.Errorf("drew %.1f, want %v", percent, weights)
		}
	}
}

func BenchmarkNext(b *testing.B) {
	g := New(1)
	b.ReportAllocs()
	for b.Loop() {
		g.Next()
	}
}

func BenchmarkNextKey(b *testing.B) {
	g := New(1)
	for b.Loop() {
		g.NextKey()
	}
}
