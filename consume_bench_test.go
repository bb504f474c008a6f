//go:build unix

package evenkeel_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/keeltest"
)

const slowHandlerTime = 5 * time.Millisecond

// consumeBench reads one partition of 100-byte records with 1,000 keys. Rates
// run from the first record to the last, which leaves out joining the group.
type consumeBench struct {
	brokers   []string
	groups    int
	meanSleep time.Duration // of the latest measurement
}

const consumeBenchRecords = 3_000_000

func newConsumeBench(b *testing.B, brokers []string) *consumeBench {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic("bench"))
	if err != nil {
		b.Fatal(err)
	}
	defer client.Close()
	first := kgo.AbortingFirstErrPromise(client)
	for i := range uint64(consumeBenchRecords) {
		mixed := i * 0x9e3779b97f4a7c15
		mixed = (mixed ^ mixed>>31) * 0xbf58476d1ce4e5b9
		client.Produce(b.Context(), kgo.KeySliceRecord(fmt.Appendf(nil, "key-%d", mixed>>32%1000), fmt.Appendf(nil, "%0100x", mixed)), first.Promise())
	}
	if err := first.Err(); err != nil {
		b.Fatal(err)
	}
	return &consumeBench{brokers: brokers}
}

func (c *consumeBench) run(b *testing.B) {
	b.Run("5ms/poll-loop", func(b *testing.B) { c.measure(b, 400, slowHandlerTime, c.pollLoop) })
	for _, concurrency := range []int{16, 64, 512} {
		slow := func(read benchReader) func(*testing.B) {
			return func(b *testing.B) {
				rate := c.measure(b, int64(concurrency)*500, slowHandlerTime, read)
				b.ReportMetric(100*rate*slowHandlerTime.Seconds()/float64(concurrency), "%-of-ideal")
				b.ReportMetric(c.meanSleep.Seconds()*1000, "ms/handler")
			}
		}
		b.Run(fmt.Sprint("5ms/concurrency=", concurrency), slow(c.consume(concurrency)))
		b.Run(fmt.Sprint("5ms/no-kafka=", concurrency), slow(bareWorkers(concurrency)))
	}
	b.Run("empty/poll-loop", func(b *testing.B) { c.measure(b, consumeBenchRecords, 0, c.pollLoop) })
	b.Run("batches/poll-loop", func(b *testing.B) { c.measure(b, consumeBenchRecords, 0, c.pollBatches(false)) })
	b.Run("batches/poll-loop-fetch=8MiB", func(b *testing.B) {
		c.measure(b, consumeBenchRecords, 0, c.pollBatches(false, kgo.FetchMaxPartitionBytes(8<<20)))
	})
	b.Run("batches/poll-loop-pooled", func(b *testing.B) {
		c.measure(b, consumeBenchRecords, 0, c.pollBatches(true, kgo.WithPools(new(recordPool))))
	})
	b.Run("batches/poll-loop-pooled-fetch=8MiB", func(b *testing.B) {
		c.measure(b, consumeBenchRecords, 0, c.pollBatches(true, kgo.WithPools(new(recordPool)), kgo.FetchMaxPartitionBytes(8<<20)))
	})
	b.Run("batches/evenkeel", func(b *testing.B) { c.measure(b, consumeBenchRecords, 0, c.consumeBatches) })
	for _, concurrency := range []int{1, 64, 512} {
		b.Run(fmt.Sprint("empty/concurrency=", concurrency), func(b *testing.B) { c.measure(b, consumeBenchRecords, 0, c.consume(concurrency)) })
	}
}

// benchReader calls work for each record, or with the number in each batch, until ctx ends.
type benchReader func(ctx context.Context, group string, work func(int)) error

// bareWorkers read nothing. They show how much of the ideal a late timer takes.
func bareWorkers(concurrency int) benchReader {
	return func(ctx context.Context, _ string, work func(int)) error {
		var workers sync.WaitGroup
		for range concurrency {
			workers.Go(func() {
				for ctx.Err() == nil {
					work(1)
				}
			})
		}
		workers.Wait()
		return nil
	}
}

func (c *consumeBench) pollLoop(ctx context.Context, group string, work func(int)) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.brokers...), kgo.ConsumerGroup(group), kgo.ConsumeTopics("bench"))
	if err != nil {
		return err
	}
	defer client.Close()
	for ctx.Err() == nil {
		for records := client.PollFetches(ctx).RecordIter(); !records.Done() && ctx.Err() == nil; records.Next() {
			work(1)
		}
	}
	return nil
}

// recordPool lets franz-go use its records' memory again.
type recordPool struct{ slabs sync.Pool }

func (p *recordPool) GetRecords(n int) []kgo.Record {
	if slab, ok := p.slabs.Get().(*[]kgo.Record); ok && cap(*slab) >= n {
		return *slab
	}
	return make([]kgo.Record, n)
}

func (p *recordPool) PutRecords(slab []kgo.Record) { p.slabs.Put(&slab) }

// pollBatches only counts what each poll returns.
func (c *consumeBench) pollBatches(recycle bool, options ...kgo.Opt) benchReader {
	return func(ctx context.Context, group string, work func(int)) error {
		client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.brokers...), kgo.ConsumerGroup(group), kgo.ConsumeTopics("bench"))...)
		if err != nil {
			return err
		}
		defer client.Close()
		for ctx.Err() == nil {
			client.PollFetches(ctx).EachPartition(func(p kgo.FetchTopicPartition) {
				if len(p.Records) > 0 {
					work(len(p.Records))
				}
				if recycle {
					p.EachRecord((*kgo.Record).Recycle)
				}
			})
		}
		return nil
	}
}

func (c *consumeBench) consumeBatches(ctx context.Context, group string, work func(int)) error {
	return evenkeel.ConsumeBatches(ctx, evenkeel.ConsumerConfig{
		Brokers: c.brokers, Group: group, Topics: []string{"bench"}, Logger: slog.New(slog.DiscardHandler),
	}, func(_ context.Context, batch []evenkeel.Message) error { work(len(batch)); return nil })
}

func (c *consumeBench) consume(concurrency int) benchReader {
	return func(ctx context.Context, group string, work func(int)) error {
		return evenkeel.Consume(ctx, evenkeel.ConsumerConfig{
			Brokers: c.brokers, Group: group, Topics: []string{"bench"}, Concurrency: concurrency, Logger: slog.New(slog.DiscardHandler),
		}, func(context.Context, evenkeel.Message) error { work(1); return nil })
	}
}

func (c *consumeBench) measure(b *testing.B, records int64, handlerTime time.Duration, read benchReader) (rate float64) {
	var wall, cpu time.Duration
	for b.Loop() {
		ctx, stop := context.WithCancel(b.Context())
		var began time.Time
		var beganCPU time.Duration
		begin := sync.OnceFunc(func() { began, beganCPU = time.Now(), consumeBenchCPU() })
		var done, slept, late atomic.Int64
		c.groups++
		err := read(ctx, fmt.Sprint("bench-", c.groups), func(n int) {
			begin()
			if handlerTime > 0 {
				// Timers fire up to a millisecond late, so it asks for less by the mean so far.
				start, asked := time.Now(), handlerTime-time.Duration(late.Load()/(done.Load()+1))
				time.Sleep(asked)
				took := time.Since(start)
				slept.Add(int64(took))
				late.Add(int64(took - asked))
			}
			if done.Add(int64(n)) == records {
				wall, cpu = wall+time.Since(began), cpu+consumeBenchCPU()-beganCPU
				c.meanSleep = time.Duration(slept.Load() / records)
				stop()
			}
		})
		stop()
		if err != nil {
			b.Fatal(err)
		}
	}
	total := float64(records) * float64(b.N)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(total/wall.Seconds(), "records/s")
	b.ReportMetric(total/cpu.Seconds(), "records/cpu-s")
	return total / wall.Seconds()
}

func consumeBenchCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkConsume counts the embedded cluster's CPU time with the consumer's.
func BenchmarkConsume(b *testing.B) {
	cluster := keeltest.New(b, keeltest.Config{Brokers: 1, Topics: map[string]int32{"bench": 1}})
	newConsumeBench(b, cluster.Addrs()).run(b)
}
