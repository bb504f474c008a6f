package route_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/evenkeel/evenkeel/route"
)

var strategies = []route.Strategy{route.ByKey, route.RoundRobin, route.Random}

func TestFreeRecordsFillValleys(t *testing.T) {
	r := newRouter(t, route.Config{}, 3)
	for partition, records := range []int{50, 20, 0} {
		for range records {
			r.CountSized(int32(partition), recordSize)
		}
	}
	if got := send(t, r, 3, 80, keyless).loads; !slices.Equal(got, []int64{0, 30, 50}) {
		t.Errorf("loads %v, want 0, 30 and 50", got)
	}
}

func TestShortAndLongJobsAreEven(t *testing.T) {
	for _, c := range []struct {
		partitions int32
		records    int
	}{{12, 120}, {12, 10_000}, {12, 500_000}, {2000, 500_000}} {
		send(t, newRouter(t, route.Config{}, c.partitions), c.partitions, c.records, keyless).requireEven(t, 1.01)
	}
}

func TestReleasingOneKeyEvensTheTopic(t *testing.T) {
	rng, free := seeded(1), false
	traffic := mix(rng, 0.6, always("big"), uniform(rng, numberedKeys("small", 100)))
	r := newRouter(t, route.Config{
		Spread:   route.SpreadReleased,
		Released: func(key []byte) bool { return free && bytes.Equal(key, []byte("big")) },
	}, 12)
	if before := send(t, r, 12, 500_000, traffic); len(before.moved) > 0 {
		t.Fatalf("moved before the release: %v", before.moved)
	}
	free = true
	// The old home is 300,000 records ahead, of which little is held against it.
	send(t, r, 12, 100_000, traffic)
	after := send(t, r, 12, 500_000, traffic)
	after.requireEven(t, 1.025) // as its lead in bytes fades, it gets back the records that this cost it
	if low := slices.Min(after.loads); low < 40_000 || len(after.moved) != 1 {
		t.Errorf("loads %v, moved %v; want all near 41,667 and one key", after.loads, after.moved)
	}
}

// runLengths returns the lengths of the stretches that stay on one partition.
func runLengths(t *testing.T, r *route.Router, records, size int) (runs []int) {
	last := int32(-1)
	for range records {
		p, err := r.Route(nil, size)
		if err != nil {
			t.Fatal(err)
		}
		if p.Partition != last {
			runs, last = append(runs, 0), p.Partition
		}
		runs[len(runs)-1]++
	}
	slices.Sort(runs)
	return runs
}

func TestRunsGrowToFillBatches(t *testing.T) {
	r := newRouter(t, route.Config{}, 12)
	send(t, r, 12, 1_000_000, keyless)
	runs := runLengths(t, r, 100_000, recordSize)
	if median := runs[len(runs)/2]; median < 256 || runs[len(runs)/4] == runs[len(runs)*3/4] {
		t.Errorf("runs %v, want them long and unequal", runs)
	}
	runs = runLengths(t, r, 100_000, 32<<10)
	if median := runs[len(runs)/2]; median > 4 {
		t.Errorf("32 KiB records go in runs of %d", median)
	}
}

func TestProducersStartApart(t *testing.T) {
	for _, strategy := range strategies {
		first := outcome{loads: make([]int64, 12)}
		for seed := range uint64(1200) {
			first.loads[place(t, newSeededRouter(t, route.Config{Strategy: strategy}, 12, seed), nil).Partition]++
		}
		first.requireEven(t, 1.35)
	}
}

func TestWeightScalesTheShareOfFreeRecords(t *testing.T) {
	for _, strategy := range strategies {
		r := newRouter(t, route.Config{Strategy: strategy}, 4)
		r.SetWeight(0, 0)
		r.SetWeight(1, 0.25)
		loads := send(t, r, 4, 100_000, keyless).loads
		requireNear(t, fmt.Sprint(strategy, " at weight 0"), float64(loads[0]), 0, 0)
		requireNear(t, fmt.Sprint(strategy, " at weight 0.25"), float64(loads[1])/float64(loads[2]), 0.25, 0.02)
	}
}

func TestReturningPartitionIsNotFlooded(t *testing.T) {
	for name, comeBack := range map[string]func(*route.Router){
		"from weight 0":   func(r *route.Router) { r.SetWeight(3, 0); send(t, r, 4, 100_000, keyless); r.SetWeight(3, 1) },
		"from weight 0.1": func(r *route.Router) { r.SetWeight(3, 0.1); send(t, r, 4, 100_000, keyless); r.SetWeight(3, 1) },
		"new":             func(r *route.Router) { r.Resize(3); send(t, r, 3, 100_000, keyless); r.Resize(4) },
	} {
		r := newRouter(t, route.Config{}, 4)
		comeBack(r)
		requireNear(t, name, float64(send(t, r, 4, 4000, keyless).loads[3]), 1000, 300)
	}
}

func TestFreeRecordsGoSomewhereWhenAllIsDown(t *testing.T) {
	for _, strategy := range strategies {
		r := newRouter(t, route.Config{Strategy: strategy}, 3)
		for p := range int32(3) {
			r.SetWeight(p, 0)
		}
		send(t, r, 3, 9000, keyless).requireEven(t, 1.05)
	}
}

func TestElsewhereMovesTheCount(t *testing.T) {
	r := newRouter(t, route.Config{}, 3)
	var loads [3]int64
	for i := range 3000 {
		p := place(t, r, nil).Partition
		if p == 0 && i < 1000 {
			p, _ = r.Elsewhere(0, recordSize)
		}
		loads[p]++
	}
	outcome{loads: loads[:]}.requireEven(t, 1.01)
}

func TestStandInsShareTheHealthyPartitions(t *testing.T) {
	for _, hash := range []route.Hash{route.Murmur2, route.CRC32} {
		r := newRouter(t, route.Config{Hash: hash}, 16)
		for p := int32(0); p < 16; p += 2 {
			r.SetWeight(p, 0)
		}
		healthy := outcome{loads: make([]int64, 8)}
		for _, key := range numberedKeys("k", 100_000) {
			if hash.Partition(key, 16) == 0 {
				p, _ := r.StandIn(key, 0)
				healthy.loads[p/2]++
			}
		}
		healthy.requireEven(t, 1.15)
	}
}
