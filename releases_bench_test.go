//go:build kafka

package evenkeel_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/route"
)

// Each of these benchmarks is one long story. Run them with -benchtime 1x.

const benchPartitions = 12

type releaseBench struct {
	*testing.B
	cluster *kafkatest.Cluster
}

func startReleaseBench(b *testing.B, topics ...string) releaseBench {
	cluster := kafkatest.New(b, kafkatest.Config{})
	for _, topic := range topics {
		mustSucceed(b, cluster.CreateTopic(topic, benchPartitions, 3, map[string]string{"min.insync.replicas": "2"}))
	}
	return releaseBench{b, cluster}
}

func (b releaseBench) producer(config evenkeel.ProducerConfig) *evenkeel.Producer {
	config.Brokers, config.Logger = b.cluster.Addrs(), slog.New(slog.DiscardHandler)
	return startProducer(b, config)
}

func (b releaseBench) spreadingProducer(releases *evenkeel.Releases) *evenkeel.Producer {
	return b.producer(evenkeel.ProducerConfig{Routing: route.Config{Spread: route.SpreadReleased, Released: releases.Released}})
}

// BenchmarkReleases times a release from its call until a producer with a view
// of its own spreads the key, and then the loading of a million keys.
func BenchmarkReleases(tb *testing.B) {
	b, ctx := startReleaseBench(tb, "http"), tb.Context()
	learner, view := openRealReleases(b, b.cluster, "http"), openRealReleases(b, b.cluster, "http")
	p := b.spreadingProducer(view)
	var delays []time.Duration
	for i := range 201 {
		key, start := fmt.Append(nil, "key", i), time.Now()
		released := make(chan error, 1)
		go func() { released <- learner.Release(ctx, key, []byte("rule")) }()
		for p.Stats().Moved == int64(i) {
			mustSucceed(b, p.Send(ctx, evenkeel.Record{Topic: "http", Key: key}))
			time.Sleep(time.Millisecond)
		}
		delays = append(delays, time.Since(start))
		mustSucceed(b, <-released)
	}
	b.ReportMetric(delays[0].Seconds()*1000, "ms/first-release") // which creates the topic
	delays = slices.Sorted(slices.Values(delays[1:]))
	b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "ms/median-release")
	b.ReportMetric(slices.Max(delays).Seconds()*1000, "ms/slowest-release")
	learner.Close()
	view.Close()

	const keys = 1_000_000
	keyOf := func(i int) []byte { return fmt.Appendf(nil, "shop.example.com/products/%07d", i) }
	rule := strings.Repeat(`{"name":"query.page","type":"integer","always":true},`, 4)
	writer := b.producer(evenkeel.ProducerConfig{})
	for i := range keys {
		mustSucceed(b, writer.Send(ctx, evenkeel.Record{Topic: httpReleases, Key: keyOf(i), Value: []byte("v1 released " + rule)}))
	}
	mustSucceed(b, writer.Close(ctx))
	before, start := liveHeap(), time.Now()
	view = openRealReleases(b, b.cluster, "http")
	mustSucceed(b, view.Sync(ctx))
	b.ReportMetric(time.Since(start).Seconds(), "s/million-keys")
	b.ReportMetric(float64(liveHeap()-before)/keys, "heap-B/key")
	b.ReportMetric(float64(len(keyOf(0))+len(rule)), "own-B/key")
	for i := range keys {
		if !view.Released(keyOf(i)) {
			b.Fatalf("key %d did not load", i)
		}
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// slowGroup is twelve members of a group, each of which takes one record at a time.
type slowGroup struct {
	handled [benchPartitions]atomic.Int64
	open    chan struct{} // no record is handled until it is closed
}

// joinSlowly returns once each member has one partition. cost is a record's time on a partition.
func (b releaseBench) joinSlowly(topic string, cost func(partition int32) time.Duration) *slowGroup {
	g := &slowGroup{open: make(chan struct{})}
	ctx, stop := context.WithCancel(b.Context())
	var members sync.WaitGroup
	b.Cleanup(func() { stop(); members.Wait() })
	monitors := make([]evenkeel.ConsumerMonitor, benchPartitions)
	for i := range monitors {
		config := evenkeel.ConsumerConfig{
			Brokers: b.cluster.Addrs(), Group: topic, Topics: []string{topic}, Concurrency: 1, PartitionOrder: true,
			Monitor: &monitors[i], Logger: slog.New(slog.DiscardHandler),
		}
		var free time.Time
		members.Go(func() {
			err := evenkeel.Consume(ctx, config, func(_ context.Context, m evenkeel.Message) error {
				<-g.open
				// Working to a timetable keeps late wake-ups from adding up.
				if time.Since(free) > 200*time.Millisecond {
					free = time.Now()
				}
				free = free.Add(cost(m.Partition))
				time.Sleep(time.Until(free))
				g.handled[m.Partition].Add(1)
				return nil
			})
			if err != nil && ctx.Err() == nil {
				b.Error(err)
			}
		})
	}
	pollUntil(b, "the group to settle", func() bool {
		for i := range monitors {
			if len(monitors[i].Stats().Partitions) != 1 {
				return false
			}
		}
		return true
	})
	return g
}

// worstLag is the most records that one partition has stored and not handled.
func (g *slowGroup) worstLag(p *evenkeel.Producer) (worst int64) {
	for _, s := range p.Stats().Partitions {
		worst = max(worst, s.Acknowledged-g.handled[s.Partition].Load())
	}
	return worst
}

// BenchmarkDrain times twelve slow consumers on a backlog that was hashed, and on
// one whose keys were released after their first 100 records.
func BenchmarkDrain(tb *testing.B) {
	dir := os.Getenv("EVENKEEL_TRACES")
	if dir == "" {
		tb.Skip("set EVENKEEL_TRACES to the directory of the traces")
	}
	b := startReleaseBench(tb, "erddap-hashed", "erddap-released", "wikipedia-hashed", "wikipedia-released")
	for _, trace := range []struct {
		name, file string
		fields     []string
		cost       time.Duration
	}{
		{"erddap", "erddap-2024.nginx-combined.log.gz", nil, 5 * time.Millisecond},
		{"wikipedia", "wikipedia-edits-2015-09-12.jsonl.gz", []string{"channel"}, 2 * time.Millisecond},
	} {
		drain := func(topic string, samples int) float64 {
			group := b.joinSlowly(topic, func(int32) time.Duration { return trace.cost })
			reader, err := input.Open([]string{filepath.Join(dir, trace.file)}, input.Config{KeyFields: trace.fields})
			mustSucceed(b, err)
			defer reader.Close()
			p := b.fill(topic, reader, samples)
			start := time.Now()
			close(group.open)
			for group.worstLag(p) > 0 {
				time.Sleep(5 * time.Millisecond)
			}
			b.ReportMetric(time.Since(start).Seconds(), "s/"+topic)
			return time.Since(start).Seconds()
		}
		b.ReportMetric(drain(trace.name+"-hashed", -1)/drain(trace.name+"-released", 100), "speedup/"+trace.name)
	}
}

func (b releaseBench) fill(topic string, reader *input.Reader, samples int) *evenkeel.Producer {
	releases := openRealReleases(b, b.cluster, topic)
	p, seen := b.spreadingProducer(releases), map[string]int{}
	for reader.Scan() {
		if key := reader.Key(); key != nil {
			mustSucceed(b, p.Send(b.Context(), evenkeel.Record{Topic: topic, Key: key, Value: reader.Value()}))
			if seen[string(key)]++; seen[string(key)] == samples {
				mustSucceed(b, releases.Release(b.Context(), key, nil))
			}
		}
	}
	mustSucceed(b, reader.Err())
	mustSucceed(b, p.Flush(b.Context()))
	return p
}

// BenchmarkFollowLag offers twelve consumers three quarters of what they can do,
// for a minute. Partition 0 is consumed at half speed, or starts 4,000 records
// behind. The worst lag is that of the second half, since every policy starts as far behind.
func BenchmarkFollowLag(tb *testing.B) {
	topics := []string{"half-speed-round-robin", "half-speed-followed", "behind-round-robin", "behind-followed"}
	b := startReleaseBench(tb, topics...)
	const cost, rate, duration = 5 * time.Millisecond, 1800, time.Minute
	var groups []*slowGroup
	var producers []*evenkeel.Producer
	for _, topic := range topics {
		groups = append(groups, b.joinSlowly(topic, func(partition int32) time.Duration {
			if partition == 0 && strings.HasPrefix(topic, "half-speed") {
				return 2 * cost
			}
			return cost
		}))
		config := evenkeel.ProducerConfig{Routing: route.Config{Strategy: route.RoundRobin}, Linger: 100 * time.Millisecond}
		if strings.HasSuffix(topic, "followed") {
			config.Routing, config.FollowLag = route.Config{Spread: route.SpreadAll}, topic
		}
		producers = append(producers, b.producer(config))
	}
	var runs sync.WaitGroup
	worst := make([]int64, len(topics))
	for i, topic := range topics {
		runs.Go(func() {
			p := producers[i]
			if strings.HasPrefix(topic, "behind") { // from another producer, so that counts know nothing of it
				groups[i].handled[0].Store(-b.preload(topic, 4000))
			}
			close(groups[i].open)
			for start, sent := time.Now(), 0; time.Since(start) < duration; time.Sleep(20 * time.Millisecond) {
				for ; sent < int(time.Since(start).Seconds()*rate); sent++ {
					if err := p.Send(b.Context(), evenkeel.Record{Topic: topic, Key: []byte("k")}); err != nil {
						b.Error(err)
						return
					}
				}
				if time.Since(start) > duration/2 {
					worst[i] = max(worst[i], groups[i].worstLag(p))
				}
			}
		})
	}
	runs.Wait()
	for i, topic := range topics {
		b.ReportMetric(float64(worst[i]), "lag/"+topic)
	}
}

func (b releaseBench) preload(topic string, records int64) int64 {
	p := b.producer(evenkeel.ProducerConfig{})
	for range records {
		_ = p.Send(b.Context(), evenkeel.Record{Topic: topic, Partition: evenkeel.To(0)}) // counted below
	}
	if err := p.Close(b.Context()); err != nil {
		b.Error(err)
	}
	return p.Stats().Acknowledged
}
