package metrics_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/metrics"
)

// scrape returns each series by its name, less the prefix, and its label values.
func scrape(t testing.TB, collector prometheus.Collector) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	series := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name := strings.SplitN(family.GetName(), "_", 3)[2]
			for _, label := range m.GetLabel() {
				name += " " + label.GetValue()
			}
			if strings.HasSuffix(family.GetName(), "_total") {
				series[name] = m.GetCounter().GetValue()
			} else {
				series[name] = m.GetGauge().GetValue()
			}
		}
	}
	return series
}

func producerStats() evenkeel.Stats {
	return evenkeel.Stats{
		SetAside: 20, Stranded: 21, Accepted: 1, Recovered: 2, Acknowledged: 3, Spooled: 4, NotWritten: 5, Unknown: 6, Pending: 7,
		Rejected: 8, Moved: 9, Stalls: 10, SpoolDamage: 11, MemoryBytes: 12, SpoolBytes: 13,
		Partitions: []evenkeel.PartitionStats{{
			Topic: "t", Partition: 0, Leader: 14, Acknowledged: 15, AcknowledgedBytes: 16,
			Spooled: 17, Pending: 18, MemoryBytes: 19, Stalled: errors.New("silent"),
		}},
	}
}

func consumerStats() evenkeel.ConsumerStats {
	return evenkeel.ConsumerStats{
		Group: "g\xff", Outage: time.Second, Outages: 11,
		ConsumerCounts: evenkeel.ConsumerCounts{Handled: 2, Retried: 3, DeadLettered: 4},
		Partitions: []evenkeel.ConsumerPartitionStats{{
			Topic: "t", Partition: 9, ConsumerCounts: evenkeel.ConsumerCounts{Handled: 5},
			WindowRecords: 6, WindowBytes: 7, Paused: true, Lag: 8, InFlight: 10,
		}},
	}
}

// Users' dashboards and alerts depend on these names.
func TestEverySeries(t *testing.T) {
	if got, want := scrape(t, metrics.NewProducerCollector(producerStats)), map[string]float64{
		"accepted_records_total": 1, "recovered_records_total": 2, "acknowledged_records_total": 3, "spooled_records": 4,
		"not_written_records_total": 5, "unknown_records_total": 6, "pending_records": 7, "rejected_records_total": 8,
		"moved_records_total": 9, "stalls_total": 10, "spool_damage_total": 11, "memory_bytes": 12, "spool_bytes": 13,
		"partition_leader 0 t": 14, "partition_acknowledged_records_total 0 t": 15, "partition_acknowledged_bytes_total 0 t": 16,
		"partition_spooled_records 0 t": 17, "partition_pending_records 0 t": 18, "partition_memory_bytes 0 t": 19,
		"partition_stalled 0 t": 1, "imbalance t": 1, "set_aside_records": 20, "stranded_records": 21,
	}; !maps.Equal(got, want) {
		t.Errorf("producer: got %v\nwant %v", got, want)
	}
	const g = " g\uFFFD"
	if got, want := scrape(t, metrics.NewConsumerCollector(consumerStats)), map[string]float64{
		"assigned_partitions" + g: 1, "handled_records_total" + g: 2, "retries_total" + g: 3, "dead_lettered_records_total" + g: 4,
		"partition_handled_records_total" + g + " 9 t": 5, "partition_window_records" + g + " 9 t": 6,
		"partition_window_bytes" + g + " 9 t": 7, "partition_lag_records" + g + " 9 t": 8, "partition_paused" + g + " 9 t": 1,
		"partition_in_flight_records" + g + " 9 t": 10, "outage" + g: 1, "outages_total" + g: 11,
	}; !maps.Equal(got, want) {
		t.Errorf("consumer: got %v\nwant %v", got, want)
	}
}

func TestManualListsEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../docs/operating.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, collector := range []prometheus.Collector{metrics.NewProducerCollector(producerStats), metrics.NewConsumerCollector(consumerStats)} {
		for series := range scrape(t, collector) {
			if name := strings.Fields(series)[0]; !strings.Contains(string(manual), "`"+name+"`") {
				t.Errorf("the manual lacks %s", name)
			}
		}
	}
}

func statsOf(counts []int64) evenkeel.Stats {
	var stats evenkeel.Stats
	for p, count := range counts {
		stats.Partitions = append(stats.Partitions, evenkeel.PartitionStats{Topic: "t", Partition: int32(p), Acknowledged: count})
	}
	return stats
}

func TestImbalanceIsRecentHoweverOftenScraped(t *testing.T) {
	for _, every := range []time.Duration{time.Second, 15 * time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			counts := []int64{1e9, 1e9}
			collector := metrics.NewProducerCollector(func() evenkeel.Stats { return statsOf(counts) })
			after := func(span time.Duration, want float64, gains ...int64) {
				t.Helper()
				var got float64
				for range span / every {
					time.Sleep(every)
					for p, gain := range gains {
						counts[p] += gain
					}
					got = scrape(t, collector)["imbalance t"]
				}
				if got != want {
					t.Errorf("scraped every %v, gaining %v: imbalance %v, want %v", every, gains, got, want)
				}
			}
			after(every, 1, 5, 5)
			after(2*time.Minute, 1.5, 30, 10)
			counts = append(counts, 0, 0) // grown
			after(2*time.Minute, 4, 0, 0, 0, 10)
			after(2*time.Minute, 1)
			counts = []int64{0, 0} // made anew
			after(every, 2, 7, 0)
		})
	}
}

func BenchmarkScrape(b *testing.B) {
	for _, partitions := range []int{12, 1200, 12_000} {
		b.Run(fmt.Sprint(partitions), func(b *testing.B) {
			stats := statsOf(make([]int64, partitions))
			registry := prometheus.NewRegistry()
			registry.MustRegister(metrics.NewProducerCollector(func() evenkeel.Stats { return stats }))
			for b.Loop() {
				if _, err := registry.Gather(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
