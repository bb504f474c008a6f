package consumer

import (
	"time"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// Stats is a snapshot of a consumer. Package evenkeel documents the figures.
type Stats struct {
	Group      string
	Counts     dispatch.Counts
	Outage     time.Duration
	Outages    int64
	Partitions []PartitionStats
}

// PartitionStats is the state of one assignment.
type PartitionStats struct {
	Topic     string
	Partition int32
	dispatch.State
	Committed, Lag int64
}

// Stats may be called at any time, also before and after Run.
func (c *Consumer) Stats() Stats {
	stats := Stats{Group: c.config.Group, Counts: c.held.pool.Counts()}
	stats.Outage, stats.Outages = c.runner.Outages()
	for _, a := range c.held.all() {
		p := PartitionStats{Topic: a.topic, Partition: a.partition, State: a.queue.State(), Committed: -1}
		if c.config.Group != "" {
			p.Committed = a.committed.Load()
		}
		if p.Frontier.Offset >= 0 {
			p.Lag = max(a.logEnd.Load()-p.Frontier.Offset, 0)
		}
		stats.Partitions = append(stats.Partitions, p)
	}
	return stats
}
