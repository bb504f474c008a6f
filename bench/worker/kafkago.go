package main

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/semaphore"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

// openKafkaGo cannot match the others' durability: kafka-go has no idempotence.
func openKafkaGo(j job.Job, o *outcomes) (producer, error) {
	transport := new(kafka.Transport) // the shared one would keep the last job's topics
	w := &kafka.Writer{
		Addr: kafka.TCP(j.Brokers...), Topic: j.Topic, Transport: transport,
		RequiredAcks: kafka.RequireAll, Balancer: kafka.Murmur2Balancer{}, Async: !j.Sync,
	}
	if j.Tuned {
		w.BatchTimeout = max(j.Linger(), time.Nanosecond) // zero means a second
	}
	if j.Sync {
		w.BatchSize = 1
	}
	if j.BatchBytes > 0 {
		// It allocates BatchSize messages for each batch, so that must not be needlessly large.
		w.BatchBytes, w.BatchSize = int64(j.BatchBytes), max(1, j.BufferRecords*j.BatchBytes/j.BufferBytes)
	}

	// An asynchronous writer queues without limit, so a sender that never
	// pauses has to hold itself back.
	unfinished := int64(max(cmp.Or(j.BufferRecords, 50_000), j.Chunk))
	if j.Rate > 0 {
		unfinished = int64(j.Records)
	}
	room := semaphore.NewWeighted(unfinished)
	values := sync.Pool{New: func() any { return new([]byte) }}
	w.Completion = func(messages []kafka.Message, err error) {
		for i := range messages {
			o.done(messages[i].Value, err)
			if j.Reuse != "" {
				values.Put(messages[i].WriterData)
			}
		}
		room.Release(int64(len(messages)))
	}

	ctx := context.Background()
	sender := func() send {
		var messages []kafka.Message
		return func(records []job.Record, first int) {
			_ = room.Acquire(ctx, int64(len(records))) // the context never ends
			messages = messages[:0]
			for i := range records {
				m := kafka.Message{Key: records[i].Key}
				if j.Reuse == "" {
					m.Value = records[i].Write(nil, first+i)
				} else {
					value := values.Get().(*[]byte)
					*value = records[i].Write(*value, first+i)
					m.Value, m.WriterData = *value, value
				}
				messages = append(messages, m)
			}
			if err := w.WriteMessages(ctx, messages...); err != nil && w.Async {
				w.Completion(messages, err)
			}
		}
	}
	flush := func() error { // it has none, so this waits out the linger
		defer room.Release(unfinished)
		return room.Acquire(ctx, unfinished)
	}
	return producer{sender, flush, func() {
		_ = w.Close() // nothing is unsent
		transport.CloseIdleConnections()
	}}, w.Compression.UnmarshalText([]byte(j.Codec))
}
