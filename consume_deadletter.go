package evenkeel

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
)

// The producers of large dead letters take the largest record that any producer
// can. Their memory is only a limit, and is not set aside.
const (
	largestDeadLetter = 96 << 20
	largeLetterMemory = 4 * largestDeadLetter
)

// largeLetterCodecs are tried in order, by the codec that a record came in. Its
// producer may have used a higher level than ours, which zstd makes up for.
var largeLetterCodecs = map[kgo.CompressionCodecType][]Compression{
	kgo.CodecNone:   {CompressionSnappy},
	kgo.CodecSnappy: {CompressionSnappy, CompressionZstd},
	kgo.CodecLz4:    {CompressionLZ4, CompressionZstd},
	kgo.CodecGzip:   {CompressionGzip, CompressionZstd},
	kgo.CodecZstd:   {CompressionZstd},
}

// deadLetterWriter is the producer that a consumer gives records up to.
type deadLetterWriter struct {
	*Producer
	config ProducerConfig
	topic  string
	large  chan struct{} // holds a value while a large record is written
}

func (c ConsumerConfig) openDeadLetters(ctx context.Context, seeds []string) (attempt.Writer, error) {
	config := ProducerConfig{Brokers: seeds, Connection: c.Connection, Logger: c.Logger, OnFailure: func(Result) {}} // SendSync returns it
	producer, err := NewProducer(ctx, config)
	if err != nil {
		return nil, err
	}
	return deadLetterWriter{producer, config, c.DeadLetterTopic, make(chan struct{}, 1)}, nil
}

// Write leaves it to the broker whether a record is too large. It may have
// fitted its own topic only when packed, and more tightly than we usually do.
func (w deadLetterWriter) Write(ctx context.Context, r *kgo.Record) error {
	record := Record{Topic: w.topic, Key: r.Key, Value: r.Value, Headers: r.Headers}
	_, err := w.SendSync(ctx, record)
	for _, codec := range largeLetterCodecs[kgo.CompressionCodecType(r.Attrs.CompressionType())] {
		if errors.Is(err, ErrTooLarge) {
			err = w.writeLarge(ctx, record, codec)
		}
	}
	return err
}

// writeLarge opens a producer for one record. Such records are rare, and go one at a time.
func (w deadLetterWriter) writeLarge(ctx context.Context, record Record, codec Compression) error {
	select {
	case w.large <- struct{}{}:
		defer func() { <-w.large }()
	case <-ctx.Done():
		return ctx.Err()
	}
	config := w.config
	config.Compression, config.MaxRecordBytes, config.MemoryBytes = codec, largestDeadLetter, largeLetterMemory
	producer, err := NewProducer(ctx, config)
	if err != nil {
		return err
	}
	_, err = producer.SendSync(ctx, record)
	_ = producer.Close(ctx) // its only record has had its outcome
	return err
}
