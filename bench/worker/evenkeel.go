package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/bench/internal/job"
)

func openEvenkeel(j job.Job, o *outcomes) (producer, error) {
	report := func(r evenkeel.Result) { o.done(r.Record.Value, r.Err) }
	config := evenkeel.ProducerConfig{
		Brokers: j.Brokers, OnFailure: report, Logger: slog.New(slog.DiscardHandler),
		Compression: map[string]evenkeel.Compression{
			"none": evenkeel.CompressionNone, "snappy": evenkeel.CompressionSnappy, "lz4": evenkeel.CompressionLZ4, "zstd": evenkeel.CompressionZstd,
		}[j.Codec],
		OnStall: map[string]evenkeel.StallPolicy{
			"wait": evenkeel.StallWait, "reroute": evenkeel.StallReroute, "spool": evenkeel.StallSpool,
		}[j.OnStall],
	}
	err := config.Routing.Spread.UnmarshalText([]byte(cmp.Or(j.Spread, "none")))
	if err == nil && config.OnStall == evenkeel.StallSpool {
		config.SpoolDir, err = os.MkdirTemp(".", "spool")
	}
	if err != nil {
		return producer{}, err
	}
	if j.Timed && !j.Sync {
		config.OnSuccess = report
	}
	if j.Tuned {
		config.Linger, config.BatchBytes, config.MemoryBytes = cmp.Or(j.Linger(), -1), j.BatchBytes, j.BufferBytes
	}
	ctx := context.Background()
	p, err := evenkeel.NewProducer(ctx, config)
	sender := func() send {
		if j.Lend {
			return lender(j, p, o)
		}
		var value []byte
		return func(records []job.Record, first int) {
			for i := range records {
				value = records[i].Write(value, first+i)
				record := evenkeel.Record{Topic: j.Topic, Key: records[i].Key, Value: value}
				if j.Sync {
					_, err := p.SendSync(ctx, record)
					o.done(value, err)
				} else if err := p.Send(ctx, record); err != nil {
					o.fail(err)
				}
			}
		}
	}
	return producer{sender, func() error { return p.Flush(ctx) }, func() { _ = p.Close(ctx) }}, err // nothing is unsent at Close
}

// lender reuses a [job.Window] of values, which the producer keeps until their outcome.
func lender(j job.Job, p *evenkeel.Producer, o *outcomes) send {
	ctx, window, used := context.Background(), make([][]byte, j.BufferRecords), 0
	return func(records []job.Record, first int) {
		for i := range records {
			if used == len(window) {
				_, used = p.Flush(ctx), 0 // OnFailure hears of each failure
			}
			window[used] = records[i].Write(window[used], first+i)
			if err := p.Send(ctx, evenkeel.Record{Topic: j.Topic, Key: records[i].Key, Value: window[used], Lent: true}); err != nil {
				o.fail(err)
			}
			used++
		}
	}
}

// consume stops the clocks when the last record has been handled.
func consume(j job.Job) (result job.Result, err error) {
	var (
		handled, disordered, began atomic.Int64
		nextOffset                 = make([]int64, job.Keys)
	)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	watch := awaitStart(j)
	err = evenkeel.Consume(ctx, evenkeel.ConsumerConfig{
		Brokers: j.Brokers, Topics: []string{j.Topic}, Group: j.Group, Logger: slog.New(slog.DiscardHandler),
		Concurrency: j.Concurrency,
	}, func(_ context.Context, m evenkeel.Message) error {
		if began.Load() == 0 {
			began.Store(int64(watch.elapsed()))
		}
		next := &nextOffset[job.Number(m.Key)]
		if m.Offset < *next {
			disordered.Add(1)
		}
		*next = m.Offset + 1
		time.Sleep(j.Handling)
		if handled.Add(1) == int64(j.Records) {
			result = watch.stop(j.Records)
			result.Wall -= time.Duration(began.Load()) // joining the group
			stop()
		}
		return nil
	})
	if n := disordered.Load(); n > 0 {
		err = fmt.Errorf("%d records were handled twice or out of order", n)
	}
	return result, err
}
