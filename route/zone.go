package route

import "slices"

// Three producers in three zones can each keep all of their free records at
// home, and the topic is even. One alone would fill a third of it. A producer
// cannot tell these apart by its own records, so it watches the topic's end
// offsets, and gives up its preference as a local partition runs ahead of the mean.
//
// The preference acts as a weight, so free records still fill the valleys of
// pinned keys. With none left, the producer spreads as if there were no zones.

// ZoneImbalance is the most that a partition gets, relative to the topic's mean
// and in the long run, because free records prefer their zone.
const ZoneImbalance = 1.03

const (
	// A local partition's lead ends the preference once it is as much as the
	// preference can add in leadSamples, or leastLead records if that is more.
	// Fewer samples would overshoot, since the figures are a sample late.
	leadSamples = 2
	leastLead   = 256

	// Brokers tell their offsets at different moments, so figures are off by a
	// part of a sample. So much of a lead is overlooked, and the others' traffic
	// is taken to be so much larger.
	slack = 1.0 / 3

	trafficGain = 1.0 / 4 // the part of a new sample in each running mean
)

type zone struct {
	partitions []zonePartition // nil while there are no figures
	pace       samplePace

	// Running means of records a partition a sample.
	arrivals, own, ownFree float64

	stay  float64 // from 0, for no preference, to 1
	until int64   // the router's records at which that lapses, unless a sample comes first
}

type zonePartition struct {
	local        bool
	end          int64
	pinned, free int64   // the router's records, at the last sample
	lead         float64 // in records, beyond ZoneImbalance
}

// SetZone makes free records prefer the partitions that are local, which are
// those whose leader is in the producer's zone, within [ZoneImbalance]. Call it
// at a steady pace, about once a second, with each partition's end offset, or a
// negative one if that is unknown. It acts from the second call on. Without an
// entry for each partition, as with SetZone(nil, nil), there is no preference.
//
// The preference shrinks with the local partitions' weights, so free records
// leave a zone that is sick. [RoundRobin] and [Random] ignore zones.
func (r *Router) SetZone(local []bool, ends []int64) {
	if r.rehearsal != nil {
		r.rehearsal.SetZone(local, ends)
	}
	z, s := &r.zone, &r.spreader
	if len(local) != len(s.loads) || len(ends) != len(s.loads) || !slices.Contains(local, true) {
		*z = zone{}
		z.setPulls(s)
		return
	}
	z.pace.sample(r, z.partitions == nil)
	if z.partitions == nil {
		z.partitions = slices.Repeat([]zonePartition{{end: unknown}}, len(local))
	}
	z.observe(s, local, ends)
	z.until = r.records + int64(float64(len(local))*max(z.arrivals, leastLead/2))
	for p := range z.partitions {
		zp, l := &z.partitions[p], &s.loads[p]
		zp.local, zp.end, zp.pinned, zp.free = local[p], ends[p], l.pinned.records, l.free.records
	}
	z.setPulls(s)
}

// observe sets stay from what has arrived since the last sample.
func (z *zone) observe(s *spreader, local []bool, ends []int64) {
	known := func(p int) bool {
		return z.partitions[p].end >= 0 && ends[p] >= z.partitions[p].end && s.loads[p].weight > 0
	}
	var n, weights, locals, arrived, pinned, free float64
	for p, zp := range z.partitions {
		if known(p) {
			n, locals, arrived = n+1, locals+float64(oneIf(local[p])), arrived+float64(ends[p]-zp.end)
			weights += s.loads[p].weight
			pinned += float64(s.loads[p].pinned.records - zp.pinned)
			free += float64(s.loads[p].free.records - zp.free)
		}
	}
	if z.stay = 0; locals == 0 || locals == n {
		return
	}
	z.arrivals += trafficGain * (arrived/n - z.arrivals)
	z.own += trafficGain * ((pinned+free)/n - z.own)
	z.ownFree += trafficGain * (free/n - z.ownFree)

	gain := n/locals - 1 // what full preference adds to a local partition, in fair shares
	full := max(leadSamples*gain*max(z.arrivals, arrived/n), leastLead)
	var lead float64
	for p := range z.partitions {
		zp := &z.partitions[p]
		if !known(p) {
			continue
		}
		zp.lead = min(max(zp.lead+float64(ends[p]-zp.end)-ZoneImbalance*arrived*s.loads[p].weight/weights, 0), 1.25*full)
		if local[p] && (free == 0 || s.loads[p].free.records > zp.free) { // or its lead is none of our doing
			lead = max(lead, zp.lead-slack*z.arrivals)
		}
	}
	// The others can make room only by keeping their own records away. So a
	// producer that is alone need not find out by overloading its zone.
	most := 1.0
	if room := (1+slack)*max(z.arrivals-z.own, 0) + (ZoneImbalance-1)*z.arrivals; room < gain*z.ownFree {
		most = room / (gain * z.ownFree)
	}
	z.stay = max(most-lead/full, 0)
}

// review ends the preference during a burst that is more than the whole topic
// usually gets in a sample, since the figures would tell of it too late.
func (z *zone) review(s *spreader, records int64) {
	if z.stay > 0 && records > z.until {
		z.stay = 0
		z.setPulls(s)
	}
}

// weighed follows a change in a partition's weight.
func (z *zone) weighed(s *spreader, p int32) {
	if z.stay > 0 && z.partitions[p].local {
		z.setPulls(s)
	}
}

// setPulls gives the local partitions what it takes from the others.
func (z *zone) setPulls(s *spreader) {
	var locals, near, far float64
	for p, zp := range z.partitions {
		if zp.local {
			locals, near = locals+1, near+s.loads[p].weight
		} else {
			far += s.loads[p].weight
		}
	}
	nearPull, farPull := 1.0, 1.0
	if near > 0 {
		farPull = max(1-z.stay*near/locals, minWeight)
		nearPull += (1 - farPull) * far / near
	}
	for p := range s.loads {
		l := &s.loads[p]
		if l.pull = farPull; z.partitions != nil && z.partitions[p].local {
			l.pull = nearPull
		}
		l.price()
	}
}
