package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/evenkeel/evenkeel"
)

type producerCollector struct {
	stats      func() evenkeel.Stats
	totals     scope[evenkeel.Stats]
	partitions scope[evenkeel.PartitionStats]
	imbalance  *prometheus.Desc
	recent     recentLoad
}

// NewProducerCollector returns the metrics evenkeel_producer_*. Give it a
// producer's Stats method.
func NewProducerCollector(stats func() evenkeel.Stats) prometheus.Collector {
	return &producerCollector{
		stats: stats, totals: producerTotals(), partitions: producerPartitions(),
		imbalance: prometheus.NewDesc("evenkeel_producer_imbalance",
			"Busiest partition over the mean, in records acknowledged in the last minute or two; 1 is even.", []string{"topic"}, nil),
	}
}

func producerTotals() scope[evenkeel.Stats] {
	type S = evenkeel.Stats
	s := scope[S]{prefix: "evenkeel_producer_"}
	s.add("accepted_records_total", "Records that Send accepted.", func(s *S) int64 { return s.Accepted })
	s.add("recovered_records_total", "Records found in the spool at the start.", func(s *S) int64 { return s.Recovered })
	s.add("acknowledged_records_total", "Records that Kafka acknowledged.", func(s *S) int64 { return s.Acknowledged })
	s.add("not_written_records_total", "Accepted records that failed, and that Kafka does not have.", func(s *S) int64 { return s.NotWritten })
	s.add("unknown_records_total", "Accepted records that failed, and that Kafka may have.", func(s *S) int64 { return s.Unknown })
	s.add("rejected_records_total", "Records that Send refused.", func(s *S) int64 { return s.Rejected })
	s.add("moved_records_total", "Accepted records that were free to leave their key's partition.", func(s *S) int64 { return s.Moved })
	s.add("stalls_total", "Times that a partition stalled.", func(s *S) int64 { return s.Stalls })
	s.add("spool_damage_total", "Places where the spool could not be read.", func(s *S) int64 { return s.SpoolDamage })
	s.add("pending_records", "Records that are only in memory.", func(s *S) int64 { return s.Pending })
	s.add("spooled_records", "Records that are in the spool.", func(s *S) int64 { return s.Spooled })
	s.add("set_aside_records", "Spooled records that Kafka refused, which are kept on disk.", func(s *S) int64 { return s.SetAside })
	s.add("stranded_records", "Spooled records whose topic was deleted, which are kept on disk.", func(s *S) int64 { return s.Stranded })
	s.add("memory_bytes", "Memory that holds records.", func(s *S) int64 { return int64(s.MemoryBytes) })
	s.add("spool_bytes", "Size of the spool's contents.", func(s *S) int64 { return s.SpoolBytes })
	return s
}

func producerPartitions() scope[evenkeel.PartitionStats] {
	type S = evenkeel.PartitionStats
	s := scope[S]{prefix: "evenkeel_producer_partition_", labels: []string{"topic", "partition"}}
	s.add("acknowledged_records_total", "Records that Kafka acknowledged.", func(s *S) int64 { return s.Acknowledged })
	s.add("acknowledged_bytes_total", "Bytes that Kafka acknowledged, before compression.", func(s *S) int64 { return s.AcknowledgedBytes })
	s.add("pending_records", "Records that are only in memory.", func(s *S) int64 { return s.Pending })
	s.add("spooled_records", "Records that are in the spool.", func(s *S) int64 { return s.Spooled })
	s.add("memory_bytes", "Memory that holds records.", func(s *S) int64 { return int64(s.MemoryBytes) })
	s.add("stalled", "1 while the partition is stalled, else 0.", func(s *S) int64 { return oneIf(s.Stalled != nil) })
	s.add("leader", "The leader's broker id, or -1 for none.", func(s *S) int64 { return int64(s.Leader) })
	return s
}

func (c *producerCollector) Describe(out chan<- *prometheus.Desc) {
	c.totals.describe(out)
	c.partitions.describe(out)
	out <- c.imbalance
}

func (c *producerCollector) Collect(out chan<- prometheus.Metric) {
	stats := c.stats()
	c.totals.collect(out, &stats)
	acknowledged := loads{}
	for i := range stats.Partitions {
		p := &stats.Partitions[i]
		topic := label(p.Topic)
		c.partitions.collect(out, p, topic, number(p.Partition))
		acknowledged[topic] = append(acknowledged[topic], p.Acknowledged)
	}
	for topic, imbalance := range c.recent.imbalances(acknowledged, time.Now()) {
		out <- prometheus.MustNewConstMetric(c.imbalance, prometheus.GaugeValue, imbalance, topic)
	}
}
