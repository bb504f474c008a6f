package skew

import (
	"testing"

	"github.com/evenkeel/evenkeel/route"
)

func TestAThinSamplePredictsTheWholeWindow(t *testing.T) {
	const partitions, oneIn = 48, 10
	keys := zipfKeys(200_000, 1)
	whole, _ := NewCounter(partitions, Options{Top: 1})
	s := sample{windows: make([]offsets, partitions), covered: make([]int64, partitions), rounds: rounds}
	for i, key := range keys {
		whole.Add(key, 100)
		home := route.Murmur2.Partition(key, partitions)
		if s.windows[home].end++; s.windows[home].end%oneIn == 0 {
			s.covered[home]++
			s.records = append(s.records, seen{key: key, size: 100, partition: home, when: rounds * float64(i) / float64(len(keys))})
		}
	}
	r, err := s.report(Topic{}, Options{Top: 1}, nil)
	if err != nil {
		t.Fatal(err)
	}
	truth := whole.Report().WhatIf
	if got, want := r.WhatIf[len(r.WhatIf)-1], truth[len(truth)-1]; !near(got.Imbalance, want.Imbalance, 0.02) || r.Records != int64(len(keys)) {
		t.Errorf("%s gives %.3f from a sample of %d records, and %.3f from all", got.Change, got.Imbalance, r.Records, want.Imbalance)
	}
}
