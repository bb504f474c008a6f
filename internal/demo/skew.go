package demo

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/httprules"
	"github.com/evenkeel/evenkeel/route"
)

const (
	// HotShare is the part of the traffic that puts a key on the round-robin list.
	HotShare = 0.02

	// Samples is how many records the extractor learns a rule from.
	Samples = 50

	// lead is how far the producer may run ahead of the extractor, so that a slow
	// machine plays the same story more slowly.
	lead = 2000
)

// Skew is what four ways of sending the same traffic left on the partitions.
type Skew struct {
	Hashed, RoundRobin, Sidecar, Evenkeel []int64 // records read back from each partition

	HotKeys   int // that were sent round-robin
	Extracted httprules.Counts
}

// CompareSkew sends the traffic four ways. evenkeel's run is paced to last for
// the given time, since its loop learns while the records flow.
func CompareSkew(ctx context.Context, traffic *Traffic, over time.Duration) (Skew, error) {
	var skew Skew
	hot := map[string]bool{}
	for key, n := range traffic.counts {
		if float64(n) > HotShare*float64(traffic.Len()) {
			hot[key] = true
		}
	}
	skew.HotKeys = len(hot)
	for _, run := range []struct {
		loads *[]int64
		send  func(stage) error
	}{
		{&skew.Hashed, func(s stage) error { return s.sendStock(ctx, traffic) }},
		{&skew.RoundRobin, func(s stage) error { return s.sendStock(ctx, traffic, kgo.RecordPartitioner(rotating(hot))) }},
		{&skew.Sidecar, func(s stage) error { return s.sendThroughSidecar(ctx, traffic) }},
		{&skew.Evenkeel, func(s stage) (err error) {
			skew.Extracted, err = s.learnThenRelease(ctx, traffic, over)
			return err
		}},
	} {
		err := onStage(func(s stage) (err error) {
			if err = run.send(s); err == nil {
				*run.loads, err = s.loads(ctx, traffic.Len())
			}
			return err
		})
		if err != nil {
			return skew, err
		}
	}
	return skew, nil
}

func (s stage) loads(ctx context.Context, sent int) ([]int64, error) {
	loads, stored := make([]int64, Partitions), 0
	err := s.readBack(ctx, func(r *kgo.Record) {
		loads[r.Partition]++
		stored++
	})
	if err == nil && stored != sent {
		err = fmt.Errorf("sent %d records and read back %d", sent, stored)
	}
	return loads, err
}

// rotating is the usual workaround: listed keys take the partitions in turn, and the rest are hashed.
func rotating(hot map[string]bool) kgo.Partitioner {
	return kgo.BasicConsistentPartitioner(func(topic string) func(*kgo.Record, int) int {
		hashing, turn := kgo.StickyKeyPartitioner(nil).ForTopic(topic), 0
		return func(r *kgo.Record, partitions int) int {
			if !hot[string(r.Key)] {
				return hashing.Partition(r, partitions)
			}
			turn++
			return turn % partitions
		}
	})
}

func (s stage) sendStock(ctx context.Context, traffic *Traffic, options ...kgo.Opt) error {
	client, err := s.Client(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	records := make([]*kgo.Record, traffic.Len())
	for i, r := range traffic.records {
		records[i] = &kgo.Record{Topic: topic, Key: r.key, Value: r.value}
	}
	// A service's keys come mixed. All at once, they would come sorted into a batch for each partition.
	for burst := range slices.Chunk(records, 250) {
		if err := client.ProduceSync(ctx, burst...).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

// learnThenRelease runs a producer and an extractor that share nothing but the cluster.
func (s stage) learnThenRelease(ctx context.Context, traffic *Traffic, over time.Duration) (counts httprules.Counts, err error) {
	var handled atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		counts, err = s.extract(ctx, traffic.Len(), &handled)
		return err
	})
	group.Go(func() error { return s.ship(ctx, traffic, over, &handled) })
	err = group.Wait()
	return counts, err
}

func (s stage) openReleases(ctx context.Context) (*evenkeel.Releases, error) {
	return evenkeel.OpenReleases(ctx, evenkeel.ReleasesConfig{Brokers: s.Addrs(), Connection: s.connection(), Topic: topic, Logger: quiet})
}

func (s stage) extract(ctx context.Context, records int, handled *atomic.Int64) (httprules.Counts, error) {
	releases, err := s.openReleases(ctx)
	if err != nil {
		return httprules.Counts{}, err
	}
	defer releases.Close()
	extractor := httprules.NewExtractor(httprules.ExtractConfig{
		Releases: releases, Samples: Samples,
		Write: func(context.Context, []byte, []byte) error { return nil }, // only counted
	})
	err = evenkeel.Consume(ctx, evenkeel.ConsumerConfig{
		Brokers: s.Addrs(), Connection: s.connection(), Logger: quiet,
		Group: "extractors", Topics: []string{topic}, StopAfter: int64(records),
		Concurrency: 1, BeforeCommit: extractor.Flush,
	}, func(ctx context.Context, m evenkeel.Message) error {
		handled.Add(1)
		return evenkeel.Fatal(extractor.Handle(ctx, m))
	})
	err = errors.Join(err, extractor.Close(ctx))
	return extractor.Counts(), err
}

func (s stage) ship(ctx context.Context, traffic *Traffic, over time.Duration, handled *atomic.Int64) (err error) {
	releases, err := s.openReleases(ctx)
	if err != nil {
		return err
	}
	defer releases.Close()
	config := s.producerConfig()
	config.Routing = route.Config{Spread: route.SpreadReleased, Released: releases.Released}
	producer, err := evenkeel.NewProducer(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, producer.Close(ctx)) }()

	start := time.Now()
	for i, r := range traffic.records {
		// The rate rises steadily from nothing, as it does when a service is rolled out.
		due := start.Add(time.Duration(math.Sqrt(float64(i)/float64(traffic.Len())) * float64(over)))
		for time.Now().Before(due) || int64(i)-handled.Load() > lead {
			if err := ctx.Err(); err != nil {
				return err
			}
			time.Sleep(tick)
		}
		if err := producer.Send(ctx, evenkeel.Record{Topic: topic, Key: r.key, Value: r.value}); err != nil {
			return err
		}
	}
	return nil
}
