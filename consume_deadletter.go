package evenkeel

import (
	"context"
	"errors"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
	"github.com/evenkeel/evenkeel/internal/producer/codec"
)

// The producers of large dead letters take the largest record that any producer
// can. Their memory is only a limit, and is not set aside.
const (
	largestDeadLetter = 96 << 20
	largeLetterMemory = 4 * largestDeadLetter
)

// packing is a codec at some level.
type packing struct {
	Compression
	compressor kgo.Compressor
}

// packingsFor lists what to try on a large record, by the codec that it came in.
// Its producer may have used any level. Each of zstd's packs some records most tightly.
func packingsFor(ctx context.Context, source kgo.CompressionCodecType) (packings []packing) {
	if source == kgo.CodecNone {
		return []packing{{CompressionSnappy, codec.Snappy()}}
	}
	same := map[kgo.CompressionCodecType]Compression{kgo.CodecSnappy: CompressionSnappy, kgo.CodecLz4: CompressionLZ4, kgo.CodecGzip: CompressionGzip}
	if c, ok := same[source]; ok {
		packings = append(packings, packing{c, c.compressor()})
	}
	for _, zstdLevel := range []kgo.Compressor{CompressionZstd.compressor(), codec.Zstd(zstd.SpeedDefault), codec.BestZstd(ctx)} {
		packings = append(packings, packing{CompressionZstd, zstdLevel})
	}
	return packings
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
	if !errors.Is(err, ErrTooLarge) {
		return err
	}
	for _, p := range packingsFor(ctx, kgo.CompressionCodecType(r.Attrs.CompressionType())) {
		if err = w.writeLarge(ctx, record, p); !errors.Is(err, ErrTooLarge) {
			break
		}
	}
	return err
}

// writeLarge opens a producer for one record. Such records are rare, and go one at a time.
func (w deadLetterWriter) writeLarge(ctx context.Context, record Record, p packing) error {
	select {
	case w.large <- struct{}{}:
		defer func() { <-w.large }()
	case <-ctx.Done():
		return ctx.Err()
	}
	config := w.config
	config.Compression, config.MaxRecordBytes, config.MemoryBytes = p.Compression, largestDeadLetter, largeLetterMemory
	producer, err := openProducer(ctx, config.withDefaults(), p.compressor)
	if err != nil {
		return err
	}
	_, err = producer.SendSync(ctx, record)
	_ = producer.Close(ctx) // its only record has had its outcome
	return err
}
