package evenkeel

import (
	"sync/atomic"
	"time"

	"github.com/evenkeel/evenkeel/internal/consumer"
)

// ConsumerMonitor gives snapshots of the consumer whose config last held it,
// also after [Consume] has returned. The zero value is ready, and it is safe
// for concurrent use.
type ConsumerMonitor struct {
	consumer atomic.Pointer[consumer.Consumer]
}

// ConsumerStats is a snapshot of a consumer.
type ConsumerStats struct {
	Group string

	// The counts cover the whole run, partitions that have since moved included.
	ConsumerCounts

	// Outage is how long the handler's failures have been general, and zero if they
	// are not. Outages counts such times, the present one included.
	Outage  time.Duration
	Outages int64

	// Partitions are those assigned now, in order.
	Partitions []ConsumerPartitionStats
}

// ConsumerCounts says what has become of records.
type ConsumerCounts struct {
	Handled      int64 // the handler returned nil
	Retried      int64 // attempts after a record's first
	DeadLettered int64
}

// ConsumerPartitionStats is the state of one assigned partition.
type ConsumerPartitionStats struct {
	Topic     string
	Partition int32

	// The counts start at zero each time that the partition is assigned.
	ConsumerCounts

	// InFlight is how many records are in the handler, between attempts or on
	// their way to the dead-letter topic.
	InFlight int

	// WindowRecords and WindowBytes are fetched and not finished.
	WindowRecords int
	WindowBytes   int

	// Paused means that the window is full.
	Paused bool

	// Committed is the group's offset, or -1.
	Committed int64

	// Lag is the distance from the first unfinished offset to the partition's
	// end as last seen.
	Lag int64
}

// Stats returns a snapshot without asking the cluster.
func (m *ConsumerMonitor) Stats() ConsumerStats {
	c := m.consumer.Load()
	if c == nil {
		return ConsumerStats{}
	}
	now := c.Stats()
	stats := ConsumerStats{Group: now.Group, ConsumerCounts: ConsumerCounts(now.Counts), Outage: now.Outage, Outages: now.Outages}
	for _, p := range now.Partitions {
		stats.Partitions = append(stats.Partitions, ConsumerPartitionStats{
			Topic: p.Topic, Partition: p.Partition, ConsumerCounts: ConsumerCounts(p.Counts),
			InFlight: p.Active, WindowRecords: p.Records, WindowBytes: p.Bytes, Paused: p.Full, Committed: p.Committed, Lag: p.Lag,
		})
	}
	return stats
}
