package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/evenkeel/evenkeel"
)

type consumerCollector struct {
	stats      func() evenkeel.ConsumerStats
	totals     scope[evenkeel.ConsumerStats]
	partitions scope[evenkeel.ConsumerPartitionStats]
}

// NewConsumerCollector returns the metrics evenkeel_consumer_*. Give it the
// Stats method of the [evenkeel.ConsumerMonitor] in a consumer's config.
func NewConsumerCollector(stats func() evenkeel.ConsumerStats) prometheus.Collector {
	return &consumerCollector{stats: stats, totals: consumerTotals(), partitions: consumerPartitions()}
}

func consumerTotals() scope[evenkeel.ConsumerStats] {
	type S = evenkeel.ConsumerStats
	s := scope[S]{prefix: "evenkeel_consumer_", labels: []string{"group"}}
	s.add("handled_records_total", "Records that the handler finished.", func(s *S) int64 { return s.Handled })
	s.add("retries_total", "Attempts after a record's first.", func(s *S) int64 { return s.Retried })
	s.add("dead_lettered_records_total", "Records written to the dead-letter topic.", func(s *S) int64 { return s.DeadLettered })
	s.add("outage", "1 while the handler's failures are general and work is paused, else 0.", func(s *S) int64 { return oneIf(s.Outage > 0) })
	s.add("outages_total", "Times that work was paused because the handler's failures were general.", func(s *S) int64 { return s.Outages })
	s.add("assigned_partitions", "Partitions that this consumer has.", func(s *S) int64 { return int64(len(s.Partitions)) })
	return s
}

func consumerPartitions() scope[evenkeel.ConsumerPartitionStats] {
	type S = evenkeel.ConsumerPartitionStats
	s := scope[S]{prefix: "evenkeel_consumer_partition_", labels: []string{"group", "topic", "partition"}}
	s.add("handled_records_total", "Records that the handler finished, since the partition was assigned.", func(s *S) int64 { return s.Handled })
	s.add("lag_records", "Offsets from the first unfinished record to the partition's end as last seen.", func(s *S) int64 { return s.Lag })
	s.add("in_flight_records", "Records in the handler, between attempts or on their way to the dead-letter topic.", func(s *S) int64 { return int64(s.InFlight) })
	s.add("window_records", "Records that are fetched and not finished.", func(s *S) int64 { return int64(s.WindowRecords) })
	s.add("window_bytes", "Bytes that are fetched and not finished.", func(s *S) int64 { return int64(s.WindowBytes) })
	s.add("paused", "1 while the window is full, else 0.", func(s *S) int64 { return oneIf(s.Paused) })
	return s
}

func (c *consumerCollector) Describe(out chan<- *prometheus.Desc) {
	c.totals.describe(out)
	c.partitions.describe(out)
}

func (c *consumerCollector) Collect(out chan<- prometheus.Metric) {
	stats := c.stats()
	group := label(stats.Group)
	c.totals.collect(out, &stats, group)
	for i := range stats.Partitions {
		p := &stats.Partitions[i]
		c.partitions.collect(out, p, group, label(p.Topic), number(p.Partition))
	}
}
