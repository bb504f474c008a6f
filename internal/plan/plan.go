// Package plan sizes topics, creates them with safe settings, and load-tests a
// cluster. The sizing is pure.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"
)

const (
	// Headroom is added to the least count, so that a consumer that has fallen
	// behind can catch up.
	Headroom = 0.25

	// LeastPerBroker and PerBroker are the partitions for when rates are unknown.
	LeastPerBroker = 2
	PerBroker      = 3

	// MostPartitions is far beyond any real topic: a plan that needs more has a wrong unit.
	MostPartitions = 1_000_000

	// segmentAge is the default of segment.ms, after which a segment rolls however small.
	segmentAge = 7 * 24 * time.Hour

	// DeletionDelay is how long an expired segment can stay on disk, by the defaults
	// of log.retention.check.interval.ms and file.delete.delay.ms.
	DeletionDelay = 6 * time.Minute
)

// Needs is what is known of a topic. Rates are in bytes a second, and zero
// means not known.
type Needs struct {
	Throughput    float64
	ConsumerRate  float64 // that one consumer can handle
	PartitionRate float64 // that can be written to one partition
	HotShare      float64 // of the traffic, that the hottest key has

	Brokers int
	Current int // partitions that the topic has now

	Replicas     int
	Retention    time.Duration
	SegmentBytes float64
}

// Plan is a partition count, and the figures that lead to it and follow from it.
type Plan struct {
	MinPartitions int `json:"min_partitions"`
	Partitions    int `json:"partitions"`

	// Each is zero if its step did not apply.
	ForConsumers int `json:"for_consumers,omitempty"`
	ForWrites    int `json:"for_writes,omitempty"`
	WithHeadroom int `json:"with_headroom,omitempty"`
	Rounded      int `json:"rounded,omitempty"`

	HotKey  *HotKey `json:"hot_key,omitempty"`
	Storage Storage `json:"storage"`
	Growth  Growth  `json:"growth"`
}

// HotKey is the limit that one pinned key sets.
type HotKey struct {
	// Useful is the count at which the key is a whole partition's fair share.
	Useful int `json:"useful_partitions"`

	// Ceiling is the throughput at which the key alone fills a partition.
	Ceiling float64 `json:"ceiling_bytes_per_second,omitempty"`

	// Partitions makes room for the key beside its share of the other keys.
	// It is zero if no count can, or if rates are not known.
	Partitions int  `json:"partitions,omitempty"`
	TooHot     bool `json:"too_hot"`
}

// Storage is what the topic takes once retention has set in.
type Storage struct {
	// Bytes is the most that the logs can take. Kafka deletes whole segments,
	// so that includes ExpiredBytes of records that are past their retention.
	ExpiredBytes   float64 `json:"expired_bytes,omitempty"`
	Bytes          float64 `json:"disk_bytes,omitempty"`
	BytesPerBroker float64 `json:"disk_bytes_per_broker,omitempty"`

	// A broker keeps each segment's log open, and maps its two indexes.
	SegmentsPerReplica float64 `json:"segments_per_replica"`
	OpenFiles          float64 `json:"open_files"`
	OpenFilesPerBroker float64 `json:"open_files_per_broker,omitempty"`
}

// Growth is the step to the plan from the current count or, if there is none
// to take, a later doubling.
type Growth struct {
	From  int     `json:"from"`
	To    int     `json:"to"`
	Moved float64 `json:"keys_moved"`
}

// ErrTooLittleKnown means that there is neither a rate nor a broker count to go on.
var ErrTooLittleKnown = errors.New("too little is known")

// Make works out a plan.
func Make(n Needs) (Plan, error) {
	var p Plan
	if n.HotShare > 0 {
		p.HotKey = &HotKey{Useful: count(1 / n.HotShare), Ceiling: n.Bottleneck() / n.HotShare}
	}
	switch {
	case n.Throughput > 0 && n.Bottleneck() > 0:
		p.countFromRates(n)
	case n.Brokers > 0:
		p.MinPartitions, p.Rounded = LeastPerBroker*n.Brokers, PerBroker*n.Brokers
	default:
		return p, ErrTooLittleKnown
	}
	p.Partitions = cmp.Or(p.Rounded, p.WithHeadroom)
	if n.Current >= p.MinPartitions {
		p.Partitions = n.Current // Kafka cannot shrink a topic, and growing it moves keys
	}
	if p.Partitions > MostPartitions {
		return p, fmt.Errorf("that takes over %d partitions: check the units", MostPartitions)
	}
	p.Storage = storage(n, p.Partitions)
	p.Growth = Growth{From: p.Partitions, To: 2 * p.Partitions}
	if 0 < n.Current && n.Current < p.Partitions {
		p.Growth = Growth{From: n.Current, To: p.Partitions}
	}
	p.Growth.Moved = MovedShare(p.Growth.From, p.Growth.To)
	return p, nil
}

// Bottleneck is the lower of the rates that one partition allows, or 0.
func (n Needs) Bottleneck() float64 {
	if n.ConsumerRate == 0 || n.PartitionRate == 0 {
		return max(n.ConsumerRate, n.PartitionRate)
	}
	return min(n.ConsumerRate, n.PartitionRate)
}

func (p *Plan) countFromRates(n Needs) {
	if n.ConsumerRate > 0 {
		p.ForConsumers = count(n.Throughput / n.ConsumerRate)
	}
	if n.PartitionRate > 0 {
		p.ForWrites = count(n.Throughput / n.PartitionRate)
	}
	p.MinPartitions = max(p.ForConsumers, p.ForWrites)
	if p.HotKey != nil {
		// The key's partition carries the key and an even share of the rest.
		hot := n.Throughput * n.HotShare
		if room := n.Bottleneck() - hot; room > 0 {
			p.HotKey.Partitions = count((n.Throughput - hot) / room)
		}
		p.HotKey.TooHot = p.HotKey.Partitions == 0
		p.MinPartitions = max(p.MinPartitions, p.HotKey.Partitions)
	}
	p.WithHeadroom = count(float64(p.MinPartitions) * (1 + Headroom))
	if b := n.Brokers; b > 0 {
		nearest := (p.WithHeadroom + b/2) / b
		p.Rounded = b * max(nearest, (p.MinPartitions+b-1)/b)
	}
}

// count rounds up, but not for an error in a float's last digits, and stops
// just past MostPartitions.
func count(x float64) int { return int(max(1, min(math.Ceil(x-1e-9), MostPartitions+1))) }

func storage(n Needs, partitions int) Storage {
	kept := n.Retention.Seconds() + DeletionDelay.Seconds()
	rate, replicas := n.Throughput/float64(partitions), float64(partitions)*float64(n.Replicas)
	closed := max(rate*kept/n.SegmentBytes, kept/segmentAge.Seconds())
	// The oldest segment stays until its newest record has expired.
	oldest := min(n.SegmentBytes, rate*segmentAge.Seconds())
	s := Storage{
		Bytes: replicas * (rate*kept + oldest), ExpiredBytes: replicas * (rate*DeletionDelay.Seconds() + oldest),
		SegmentsPerReplica: math.Ceil(closed) + 1,
	}
	s.OpenFiles = replicas * s.SegmentsPerReplica
	if n.Brokers > 0 {
		held := math.Ceil(replicas / float64(n.Brokers))
		s.BytesPerBroker, s.OpenFilesPerBroker = s.Bytes*held/replicas, held*s.SegmentsPerReplica
	}
	return s
}

// MovedShare is the share of keys whose home changes with the partition count.
// A hash has the same remainder by 12 and by 18 for 12 of every 36 values, their
// least common multiple, so two thirds move.
func MovedShare(from, to int) float64 {
	divisor := from
	for rest := to; rest != 0; {
		divisor, rest = rest, divisor%rest
	}
	return 1 - float64(divisor)/float64(max(from, to))
}
