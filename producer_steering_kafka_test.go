//go:build kafka && unix

package evenkeel_test

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/workload"
	"github.com/evenkeel/evenkeel/route"
)

// steering is three brokers in three racks, and a producer in each rack.
type steering struct {
	testing.TB
	cluster   *kafkatest.Cluster
	producers []*evenkeel.Producer // by broker
}

func startSteering(tb testing.TB, useSlow bool) steering {
	rack := func(id int32) string { return fmt.Sprint("zone-", id) }
	s := steering{TB: tb, cluster: kafkatest.New(tb, kafkatest.Config{Proxied: true, BrokerProperties: func(id int32) map[string]string {
		return map[string]string{"broker.rack": rack(id)}
	}})}
	mustSucceed(tb, s.cluster.CreateTopic(rigTopic, 12, 3, nil))
	for id := range int32(3) {
		s.producers = append(s.producers, startProducer(tb, evenkeel.ProducerConfig{
			Brokers: s.cluster.Addrs(), Rack: rack(id), PreferRack: true, UseSlowBrokers: useSlow,
			Logger: slog.New(slog.NewTextHandler(tb.Output(), nil)),
		}))
	}
	return s
}

// bytesTo returns the bytes that each producer has stored on each partition.
func (s steering) bytesTo() (stored [3][12]int64) {
	for i, p := range s.producers {
		mustSucceed(s, p.Flush(s.Context()))
		for _, partition := range p.Stats().Partitions {
			stored[i][partition.Partition] = partition.AcknowledgedBytes
		}
	}
	return stored
}

// run has the first few producers send 2,000 keyless log lines a second each. It returns the
// part of the bytes that stayed in their zone, the imbalance of bytes, and each broker's part.
func (s steering) run(producers, seconds int) (stayed, imbalance float64, shares [3]float64) {
	before, lines, ticker := s.bytesTo(), workload.New(1), time.NewTicker(10*time.Millisecond)
	defer ticker.Stop()
	for range seconds * 100 {
		for i := range 20 * producers {
			_, line := lines.Next()
			mustSucceed(s, s.producers[i%producers].Send(s.Context(), evenkeel.Record{Topic: rigTopic, Value: line}))
		}
		<-ticker.C
	}
	after, loads, total := s.bytesTo(), make([]int64, 12), 0.0
	for _, partition := range s.producers[0].Stats().Partitions {
		for zone := range producers {
			sent := after[zone][partition.Partition] - before[zone][partition.Partition]
			loads[partition.Partition] += sent
			shares[partition.Leader] += float64(sent)
			if total += float64(sent); int32(zone) == partition.Leader {
				stayed += float64(sent)
			}
		}
	}
	for id := range shares {
		shares[id] /= total
	}
	return stayed / total, route.Imbalance(loads), shares
}

func TestFreeRecordsPreferTheirRackOnKafka(t *testing.T) {
	s := startSteering(t, true) // on a loaded machine any broker may be slow
	for range 20 {
		if stayed, imbalance, _ := s.run(3, 2); stayed >= 0.9 && imbalance <= 1.05 {
			return
		}
	}
	t.Error("in no two seconds did 90% stay in their zone with the topic even")
}

// BenchmarkZones counts from the producers' first records. It then slows one zone's broker, heals it, and stops two producers.
func BenchmarkZones(b *testing.B) {
	s := startSteering(b, false)
	report := func(name string, producers, seconds int) {
		stayed, imbalance, shares := s.run(producers, seconds)
		b.Logf("%s, %d s: %.1f%% stayed, imbalance %.3f, brokers' shares %.3f", name, seconds, 100*stayed, imbalance, shares)
	}
	report("three producers", 3, 30)
	s.cluster.Slow(1, 20*time.Millisecond)
	report("broker 1 turns slow", 3, 2)
	report("it is slow", 3, 8)
	s.cluster.Heal(1)
	report("it heals", 3, 3)
	report("it has healed", 3, 10)
	report("two producers stop", 1, 5)
	report("one producer", 1, 10)
}

// BenchmarkSpreading sends skewed keys to 12 partitions, hashed and with their hot keys spread.
func BenchmarkSpreading(b *testing.B) {
	cluster := kafkatest.New(b, kafkatest.Config{Brokers: 1, FullJIT: true, Properties: map[string]string{
		"log.retention.check.interval.ms": "1000", "log.initial.task.delay.ms": "1000",
	}})
	mustSucceed(b, cluster.CreateTopic(rigTopic, 12, 1, map[string]string{"retention.bytes": "1", "segment.bytes": "30000000", "file.delete.delay.ms": "0"}))
	// The records lie in a row, or waiting for their memory would hide what spreading costs.
	inARow := func(valueOf func(line []byte) []byte) (records []evenkeel.Record) {
		text := make([]byte, 0, 32<<20)
		for requests := workload.New(1); len(records) < 50_000; {
			key, line := requests.Next()
			at := len(text)
			text = append(append(text, key...), valueOf(line)...)
			records = append(records, evenkeel.Record{Topic: rigTopic, Key: text[at : at+len(key)], Value: text[at+len(key):]})
		}
		return records
	}
	whole := inARow(func(line []byte) []byte { return line })
	cut := inARow(func(line []byte) []byte { return slices.Repeat(line, 2)[:100] })
	for _, c := range []struct {
		name    string
		records []evenkeel.Record
		codec   evenkeel.Compression
	}{{"lines-snappy", whole, evenkeel.CompressionDefault}, {"100B-uncompressed", cut, evenkeel.CompressionNone}} {
		b.Run(c.name, func(b *testing.B) {
			var producers []*evenkeel.Producer
			for _, spread := range []route.Spread{route.SpreadNone, route.SpreadHot} {
				producers = append(producers, startProducer(b, evenkeel.ProducerConfig{
					Brokers: cluster.Addrs(), Compression: c.codec, Routing: route.Config{Spread: spread}, Logger: slog.New(slog.DiscardHandler),
				}))
			}
			const records = 1_000_000
			inTurns(b, records, []string{"hashed", "spread"}, func(way int) time.Duration {
				ctx, start := b.Context(), consumeBenchCPU()
				for i := range records {
					mustSucceed(b, producers[way].Send(ctx, c.records[i%len(c.records)]))
				}
				mustSucceed(b, producers[way].Flush(ctx))
				return consumeBenchCPU() - start
			})
			stats := producers[1].Stats()
			b.ReportMetric(float64(stats.Moved)/float64(stats.Accepted), "moved")
		})
	}
}
