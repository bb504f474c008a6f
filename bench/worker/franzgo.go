package main

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

func franzCodec(j job.Job) kgo.CompressionCodec {
	return map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[j.Codec].WithLevel(j.Level)
}

func openFranz(j job.Job, o *outcomes) (producer, error) {
	options := []kgo.Opt{
		kgo.SeedBrokers(j.Brokers...), kgo.DefaultProduceTopic(j.Topic),
		kgo.ProducerBatchCompression(franzCodec(j)),
	}
	if j.Tuned {
		options = append(options, kgo.ProducerLinger(j.Linger()), kgo.DisableClientMetrics())
	}
	if j.BatchBytes > 0 {
		options = append(options, kgo.ProducerBatchMaxBytes(int32(j.BatchBytes)), kgo.MaxBufferedRecords(j.BufferRecords))
	}
	if j.DeliveryTimeout > 0 {
		options = append(options, kgo.RecordDeliveryTimeout(j.DeliveryTimeout), kgo.AllowIdempotentProduceCancellation(),
			kgo.ProduceRequestTimeout(j.DeliveryTimeout/4), kgo.RequestTimeoutOverhead(j.DeliveryTimeout/4),
			kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
			kgo.MetadataMinAge(100*time.Millisecond))
	}
	client, err := kgo.NewClient(options...)

	ctx := context.Background()
	pool := sync.Pool{New: func() any { return new(kgo.Record) }}
	promise := func(r *kgo.Record, err error) {
		o.done(r.Value, err)
		if j.Reuse == job.Pool {
			pool.Put(r)
		}
	}
	sender := func() send {
		var window []kgo.Record
		if j.Reuse == job.Window {
			window = make([]kgo.Record, max(1, j.BufferRecords/j.Senders))
		}
		used := 0
		return func(records []job.Record, first int) {
			var now time.Time
			if j.Tuned {
				now = time.Now() // or the client reads the clock for each record
			}
			for i := range records {
				var record *kgo.Record
				switch j.Reuse {
				case job.Pool:
					record = pool.Get().(*kgo.Record)
				case job.Window:
					if used == len(window) {
						_, used = client.Flush(ctx), 0 // the context never ends
					}
					record, used = &window[used], used+1
				default:
					record = new(kgo.Record)
				}
				*record = kgo.Record{Key: records[i].Key, Value: records[i].Write(record.Value, first+i), Timestamp: now}
				if j.Sync {
					promise(record, client.ProduceSync(ctx, record).FirstErr())
				} else {
					client.Produce(ctx, record, promise)
				}
			}
		}
	}
	return producer{sender, func() error { return client.Flush(ctx) }, client.Close}, err
}
