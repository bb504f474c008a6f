package skew

import (
	"cmp"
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
	ChangeRelease    Change = "release"    // the largest keys released
	ChangeSpreadHot  Change = "spread-hot"
	ChangePreferZone Change = "prefer-zone" // hot keys spread by a producer in each zone, which prefers its own
)

// Even is the imbalance that is not worth acting on.
const Even = 1.10

// WhatIf predicts a producer's loads. They include keyless records, which it spreads.
type WhatIf struct {
	Change        Change  `json:"change"`
	Partitions    int     `json:"partitions"`
	Imbalance     float64 `json:"imbalance"`
	ByteImbalance float64 `json:"byte_imbalance"`
	BusiestShare  float64 `json:"busiest_share"` // of all records

	// Keys give up their order, and MovedShare of all records are free to leave home.
	Keys       int     `json:"keys"`
	MovedShare float64 `json:"moved_share"`
	Released   []Name  `json:"released,omitempty"` // the keys, for ChangeRelease

	// CrossZoneShare of the bytes go to a leader outside their producer's zone,
	// if each zone produces equally much. It is nil without zones.
	CrossZoneShare *float64 `json:"cross_zone_share,omitempty"`

	Loads     []int64 `json:"loads"`
	ByteLoads []int64 `json:"byte_loads"`
}

// Worst is the greater of the two imbalances.
func (w WhatIf) Worst() float64 { return max(w.Imbalance, w.ByteImbalance) }

// trial runs records through the producer's own router.
type trial struct {
	router       *route.Router
	loads, sizes []int64
	moved        int64
}

// newRouter takes a seed, so that a report can be repeated.
func newRouter(config route.Config, partitions int32, seed uint64) *route.Router {
	router, _ := route.New(config, partitions, rand.New(rand.NewPCG(1, 2+seed))) // NewCounter has checked both
	return router
}

func newTrial(config route.Config, partitions int32) trial {
	return trial{router: newRouter(config, partitions, 0), loads: make([]int64, partitions), sizes: make([]int64, partitions)}
}

func (t *trial) route(key []byte, size int) route.Placement {
	at, _ := t.router.Route(key, size) // fails only under policies that no trial has
	t.loads[at.Partition]++
	t.sizes[at.Partition] += int64(size)
	if at.Reason != route.NotMoved {
		t.moved++
	}
	return at
}

// pin is route for a pinned key whose home is known.
func (t *trial) pin(home int32, size int) {
	t.router.CountSized(home, size)
	t.loads[home]++
	t.sizes[home] += int64(size)
}

// outcome scales the trial's loads so that they add up to the given totals.
func (t *trial) outcome(change Change, keys int, records, bytes int64) WhatIf {
	tried := sum(t.loads)
	w := WhatIf{
		Change: change, Partitions: len(t.loads), Keys: keys,
		Imbalance: route.Imbalance(t.loads), ByteImbalance: route.Imbalance(t.sizes),
		BusiestShare: float64(slices.Max(t.loads)) / float64(tried),
		MovedShare:   float64(t.moved) / float64(tried),
	}
	perRecord, perByte := scale(records)/scale(tried), scale(bytes)/scale(max(sum(t.sizes), 1))
	for p := range t.loads {
		w.Loads, w.ByteLoads = append(w.Loads, perRecord.of(t.loads[p])), append(w.ByteLoads, perByte.of(t.sizes[p]))
	}
	return w
}

func sum(loads []int64) (total int64) {
	for _, load := range loads {
		total += load
	}
	return total
}

func (c *Counter) whatIfs(keys []*keyCount, by scale) []WhatIf {
	if c.records == 0 {
		return []WhatIf{}
	}
	allRecords, allBytes := c.records+c.unkeyed, sum(c.hot.sizes)
	records, bytes := by.of(allRecords), by.of(allBytes)
	whatIfs := []WhatIf{c.layouts[0].outcome(ChangeNothing, 0, records, bytes)}
	for _, layout := range c.layouts[1:] {
		whatIfs = append(whatIfs, layout.outcome(ChangePartitions, 0, records, bytes))
	}
	// A key is as large as the greater of its two shares.
	size := func(k *keyCount) float64 {
		return max(float64(k.records)/float64(allRecords), float64(k.bytes)/float64(max(allBytes, 1)))
	}
	largest := slices.SortedStableFunc(slices.Values(keys), func(a, b *keyCount) int { return cmp.Compare(size(b), size(a)) })
	counts := []int{1, min(c.top, len(largest)), c.fewestToRelease(largest, allRecords, allBytes)}
	slices.Sort(counts)
	for _, n := range slices.Compact(counts) {
		replay := c.timeline.release(largest[:n], c.partitions, allBytes)
		w := replay.outcome(ChangeRelease, n, records, bytes)
		for _, key := range largest[:n] {
			w.Released = append(w.Released, key.name())
		}
		whatIfs = append(whatIfs, w)
	}
	whatIfs = append(whatIfs, c.hot.outcome(ChangeSpreadHot, c.hotKeys, records, bytes))
	if c.zoned == nil {
		return whatIfs
	}
	for i := range whatIfs {
		whatIfs[i].CrossZoneShare = new(c.zoned.blindShare())
	}
	w := c.zoned.outcome(ChangePreferZone, c.zoned.keys, records, bytes)
	w.CrossZoneShare = new(float64(c.zoned.crossed) / float64(max(allBytes, 1)))
	return append(whatIfs, w)
}

// fewestToRelease is how many of the largest keys must go before no partition's
// pinned records or bytes are well over the mean, or 1 if MaxTop are not enough.
func (c *Counter) fewestToRelease(largest []*keyCount, records, bytes int64) int {
	limit := scale(1+(Even-1)/2) / scale(len(c.partitions))
	over := func(p Partition) bool { return p.Records > limit.of(records) || p.Bytes > limit.of(bytes) }
	excess := map[int32]*Partition{}
	for p, partition := range c.partitions {
		if over(partition) {
			excess[int32(p)] = &partition
		}
	}
	for i, key := range largest[:min(len(largest), MaxTop)] {
		home := key.places[0].partition
		if left := excess[home]; left != nil {
			if left.Records, left.Bytes = left.Records-key.records, left.Bytes-key.bytes; !over(*left) {
				delete(excess, home)
			}
		}
		if len(excess) == 0 {
			return i + 1
		}
	}
	return 1
}
