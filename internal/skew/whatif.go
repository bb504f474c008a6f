package skew

import (
	"math/rand/v2"
	"slices"

	"github.com/evenkeel/evenkeel/route"
)

// Change is what a prediction supposes.
type Change string

// The changes.
const (
	ChangeNothing    Change = "none"       // every key pinned, at the present partition count
	ChangePartitions Change = "partitions" // every key pinned, at another count
	ChangeRelease    Change = "release"    // the busiest keys released
	ChangeSpreadHot  Change = "spread-hot"
)

// Even is the imbalance that is not worth acting on.
const Even = 1.10

// WhatIf predicts a producer's loads. They include keyless records, which it spreads.
type WhatIf struct {
	Change       Change  `json:"change"`
	Partitions   int     `json:"partitions"`
	Imbalance    float64 `json:"imbalance"`
	BusiestShare float64 `json:"busiest_share"` // of all records

	// Keys give up their order, and MovedShare of all records are free to leave home.
	Keys       int     `json:"keys"`
	MovedShare float64 `json:"moved_share"`

	Loads []int64 `json:"loads"`
}

// trial runs records through the producer's own router.
type trial struct {
	router *route.Router
	loads  []int64
	moved  int64
}

// newTrial seeds the router alike each time, so that a report can be repeated.
func newTrial(config route.Config, partitions int32) trial {
	router, _ := route.New(config, partitions, rand.New(rand.NewPCG(1, 2))) // NewCounter has checked both
	return trial{router: router, loads: make([]int64, partitions)}
}

func (t *trial) route(key []byte, size int) (moved bool) {
	at, _ := t.router.Route(key, size) // fails only under policies that no trial has
	t.loads[at.Partition]++
	if at.Reason != route.NotMoved {
		t.moved++
	}
	return at.Reason != route.NotMoved
}

// pin is route for a pinned key whose home is known.
func (t *trial) pin(home int32) {
	t.router.Count(home)
	t.loads[home]++
}

// outcome scales the trial's loads so that they add up to records.
func (t *trial) outcome(change Change, keys int, records int64) WhatIf {
	var tried int64
	for _, load := range t.loads {
		tried += load
	}
	w := WhatIf{
		Change: change, Partitions: len(t.loads), Keys: keys,
		Imbalance:    route.Imbalance(t.loads),
		BusiestShare: float64(slices.Max(t.loads)) / float64(tried),
		MovedShare:   float64(t.moved) / float64(tried),
	}
	for _, load := range t.loads {
		w.Loads = append(w.Loads, (scale(records) / scale(tried)).of(load))
	}
	return w
}

func (c *Counter) whatIfs(busiest []*keyCount, by scale) []WhatIf {
	if c.records == 0 {
		return []WhatIf{}
	}
	records := by.of(c.records + c.unkeyed)
	whatIfs := []WhatIf{c.layouts[0].outcome(ChangeNothing, 0, records)}
	for _, layout := range c.layouts[1:] {
		whatIfs = append(whatIfs, layout.outcome(ChangePartitions, 0, records))
	}
	counts := []int{1, min(c.top, len(busiest)), c.fewestToRelease(busiest)}
	slices.Sort(counts)
	for _, keys := range slices.Compact(counts) {
		replay := c.timeline.release(busiest[:keys], c.partitions)
		whatIfs = append(whatIfs, replay.outcome(ChangeRelease, keys, records))
	}
	return append(whatIfs, c.hot.outcome(ChangeSpreadHot, c.hotKeys, records))
}

// fewestToRelease is how many of the busiest keys must go before no partition's
// pinned records are well over the mean, or 1 if MaxTop are not enough.
func (c *Counter) fewestToRelease(busiest []*keyCount) int {
	limit := (1 + (Even-1)/2) * float64(c.records+c.unkeyed) / float64(len(c.partitions))
	excess := map[int32]float64{}
	for p, partition := range c.partitions {
		if float64(partition.Records) > limit {
			excess[int32(p)] = float64(partition.Records) - limit
		}
	}
	for i, key := range busiest[:min(len(busiest), MaxTop)] {
		home := key.places[0].partition
		if excess[home] -= float64(key.records); excess[home] <= 0 {
			delete(excess, home)
		}
		if len(excess) == 0 {
			return i + 1
		}
	}
	return 1
}
