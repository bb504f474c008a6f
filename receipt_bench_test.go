//go:build kafka && unix

package evenkeel_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

// inTurns reports each way's median CPU time for an operation, and the median of its ratio to the first way's.
func inTurns(b *testing.B, operations int, names []string, run func(way int) time.Duration) {
	const rounds = 15
	costs, ratios := make([][]float64, len(names)), make([][]float64, len(names))
	for round := -1; round < rounds; round++ { // the first warms the broker
		for turn := range names {
			way := (turn + round + 1) % len(names)
			if cost := float64(run(way)) / float64(operations); round >= 0 {
				costs[way] = append(costs[way], cost)
			}
		}
	}
	for way, name := range names {
		for round := range rounds {
			ratios[way] = append(ratios[way], costs[way][round]/costs[0][round])
		}
		b.ReportMetric(slices.Sorted(slices.Values(costs[way]))[rounds/2], name+"-cpu-ns")
		b.ReportMetric(slices.Sorted(slices.Values(ratios[way]))[rounds/2], name+"-ratio")
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkReceipts sends 100 B records to 12 partitions with Send, and in groups
// whose receipts are each waited for some 100,000 records later.
func BenchmarkReceipts(b *testing.B) {
	cluster := kafkatest.New(b, kafkatest.Config{Brokers: 1, FullJIT: true, Properties: map[string]string{
		"log.retention.check.interval.ms": "1000", "log.initial.task.delay.ms": "1000",
	}})
	mustSucceed(b, cluster.CreateTopic(rigTopic, 12, 1, map[string]string{"retention.bytes": "1", "segment.bytes": "30000000", "file.delete.delay.ms": "0"}))
	p := startProducer(b, evenkeel.ProducerConfig{Brokers: cluster.Addrs(), Compression: evenkeel.CompressionNone, Logger: slog.New(slog.DiscardHandler)})
	keys, value := make([][]byte, 4096), noise(100)
	for i := range keys {
		keys[i] = fmt.Appendf(nil, "key-%d", i*7919)
	}
	const records = 2_000_000
	submit := func(size int) {
		group, open := make([]evenkeel.Record, size), make([]*evenkeel.Receipt, 100_000/size)
		for n := range records / size {
			for i := range group {
				group[i] = evenkeel.Record{Topic: rigTopic, Key: keys[(n*size+i)%len(keys)], Value: value}
			}
			receipt, err := p.Submit(b.Context(), group...)
			if at := n % len(open); err == nil {
				if receipt, open[at] = open[at], receipt; receipt != nil {
					err = receipt.Wait(b.Context())
				}
			}
			mustSucceed(b, err)
		}
	}
	sizes := []int{0, 1, 100, 1000}
	inTurns(b, records, []string{"send", "groups-of-1", "groups-of-100", "groups-of-1000"}, func(way int) time.Duration {
		ctx, start := b.Context(), consumeBenchCPU()
		if way > 0 {
			submit(sizes[way])
		}
		for i := 0; way == 0 && i < records; i++ {
			mustSucceed(b, p.Send(ctx, evenkeel.Record{Topic: rigTopic, Key: keys[i%len(keys)], Value: value}))
		}
		mustSucceed(b, p.Flush(ctx))
		return consumeBenchCPU() - start
	})
}

// BenchmarkWaitingSenders times SendSync to a healthy broker while none or 1,000 senders wait for a dead one.
func BenchmarkWaitingSenders(b *testing.B) {
	cluster := kafkatest.New(b, kafkatest.Config{Brokers: 2})
	mustSucceed(b, cluster.CreateTopic(rigTopic, 2, 1, nil))
	mustSucceed(b, cluster.Kill(1))
	p := startProducer(b, evenkeel.ProducerConfig{Brokers: cluster.Addrs(), OnStall: evenkeel.StallWait, Logger: slog.New(slog.DiscardHandler)})
	stuck := evenkeel.Record{Topic: rigTopic, Partition: evenkeel.To(1), Value: noise(10_000)}
	for p.Send(within(b, 2*time.Second), stuck) == nil { // until the lane is full
	}
	const records = 1000
	inTurns(b, records, []string{"none", "1000"}, func(way int) time.Duration {
		ctx, stop := context.WithCancel(b.Context())
		var waiters sync.WaitGroup
		defer waiters.Wait()
		defer stop()
		for range way * 1000 {
			waiters.Go(func() { _ = p.Send(ctx, stuck) })
		}
		time.Sleep(100 * time.Millisecond)
		start := consumeBenchCPU()
		for range records {
			_, err := p.SendSync(ctx, evenkeel.Record{Topic: rigTopic, Partition: evenkeel.To(0)})
			mustSucceed(b, err)
		}
		return consumeBenchCPU() - start
	})
}
