package top

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
)

// Collector exports the snapshot that it returns. A figure that is not known has no series.
type Collector func() Snapshot

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("evenkeel_cluster_"+name, help, labels, nil)
}

var (
	recordsMetric    = describe("partition_records_total", "The partition's end offset.", "topic", "partition")
	rateMetric       = describe("topic_records_per_second", "Growth of the topic's end offsets between the latest readings.", "topic")
	imbalanceMetric  = describe("topic_imbalance", "The busiest partition's rate divided by the mean.", "topic")
	lagMetric        = describe("lag_records", "Records that the partition holds past the group's commit.", "group", "topic", "partition")
	lagSecondsMetric = describe("lag_seconds", "Age of the oldest record past the group's commit.", "group", "topic", "partition")
	lostMetric       = describe("lost_records", "Records that were deleted before the group had committed them.", "group", "topic", "partition")
	problemsMetric   = describe("problems", "Warnings that top would show, such as a broker or group that cannot be read.")
)

// Describe implements [prometheus.Collector].
func (Collector) Describe(out chan<- *prometheus.Desc) {
	for _, metric := range []*prometheus.Desc{recordsMetric, rateMetric, imbalanceMetric, lagMetric, lagSecondsMetric, lostMetric, problemsMetric} {
		out <- metric
	}
}

// Collect implements [prometheus.Collector].
func (latest Collector) Collect(out chan<- prometheus.Metric) {
	s := latest()
	export(out, problemsMetric, prometheus.GaugeValue, new(int64(len(s.Problems))))
	for _, t := range s.Topics {
		complete := true
		for _, p := range t.Partitions {
			export(out, recordsMetric, prometheus.CounterValue, p.End, t.Name, strconv.Itoa(int(p.Partition)))
			complete = complete && p.Rate != nil
		}
		if complete {
			export(out, rateMetric, prometheus.GaugeValue, t.Rate, t.Name)
		}
		export(out, imbalanceMetric, prometheus.GaugeValue, t.Imbalance, t.Name)
	}
	for _, g := range s.Groups {
		for _, at := range g.Positions {
			labels := []string{g.Name, at.Topic, strconv.Itoa(int(at.Partition))}
			export(out, lagMetric, prometheus.GaugeValue, at.Lag, labels...)
			export(out, lagSecondsMetric, prometheus.GaugeValue, at.LagSeconds, labels...)
			export(out, lostMetric, prometheus.GaugeValue, at.Lost, labels...)
		}
	}
}

func export[T int64 | float64](out chan<- prometheus.Metric, metric *prometheus.Desc, kind prometheus.ValueType, figure *T, labels ...string) {
	if figure == nil {
		return
	}
	for i, label := range labels {
		labels[i] = strings.ToValidUTF8(label, "\uFFFD")
	}
	out <- prometheus.MustNewConstMetric(metric, kind, float64(*figure), labels...)
}
