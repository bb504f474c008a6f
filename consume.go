package evenkeel

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/consumer"
	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
)

// Consume calls handle for every record of the topics, at least once. An offset
// is committed only when everything before it in its partition is finished.
//
// handle is called from many goroutines. One key's records are handled in
// order, one at a time. Records without a key, and those with [MovedHeader],
// are handled in any order. An error or a panic is retried with backoff while
// other keys go on. After the last attempt, or at once for a [Permanent] error,
// the record goes to the dead-letter topic or, without one, stops Consume with
// a [RecordError].
//
// When ctx ends, Consume lets started work finish for up to DrainTimeout,
// commits, leaves the group and returns nil. It returns an error if that commit
// fails, unless the group has dropped this member. The handler's own context is
// cancelled only when its result no longer counts: after that deadline, after
// HandlerTimeout, or when its partition is lost.
func Consume(ctx context.Context, config ConsumerConfig, handle func(context.Context, Message) error) error {
	config = config.withDefaults()
	err := config.validate()
	if handle == nil {
		err = errors.Join(err, errors.New("the handler is nil"))
	}
	if err != nil {
		return err
	}
	engine := config.forEngine()
	engine.Attempts.Handle = func(ctx context.Context, r *kgo.Record, nth int) error { return handle(ctx, messageOf(r, nth)) }
	c := consumer.New(ctx, engine)
	if config.Monitor != nil {
		config.Monitor.consumer.Store(c)
	}
	err = c.Run(ctx)
	if stopped, ok := errors.AsType[*attempt.RecordError](err); ok {
		return (*RecordError)(stopped)
	}
	return err
}

func (c ConsumerConfig) forEngine() consumer.Config {
	return consumer.Config{
		Brokers: c.Brokers, Connection: cluster.Connection(c.Connection), Logger: c.Logger, Monitored: c.Monitor != nil,
		Group: c.Group, InstanceID: c.InstanceID, SessionTimeout: c.SessionTimeout,
		Topics: c.Topics, SkipLost: c.SkipLost, ReadUncommitted: c.ReadUncommitted,
		StartAtEnd: c.StartAtEnd, StopAtEnd: c.StopAtEnd, StopAfter: c.StopAfter,
		PartitionOrder: c.PartitionOrder, WindowRecords: c.WindowRecords, MemoryBytes: c.MemoryBytes,
		Attempts:        attempt.Config{Concurrency: c.Concurrency, MaxAttempts: c.MaxAttempts, Backoff: c.Backoff, Timeout: c.HandlerTimeout},
		DeadLetterTopic: c.DeadLetterTopic, OpenDeadLetters: c.openDeadLetters,
		BeforeCommit: c.BeforeCommit, CommitInterval: c.CommitInterval, DrainTimeout: c.DrainTimeout,
	}
}

// deadLetterWriter is the producer that a consumer gives records up to.
type deadLetterWriter struct {
	*Producer
	topic string
}

func (c ConsumerConfig) openDeadLetters(ctx context.Context, seeds []string) (attempt.Writer, error) {
	producer, err := NewProducer(ctx, ProducerConfig{Brokers: seeds, Connection: c.Connection, Logger: c.Logger})
	if err != nil {
		return nil, err
	}
	return deadLetterWriter{producer, c.DeadLetterTopic}, nil
}

func (w deadLetterWriter) Write(ctx context.Context, r *kgo.Record) error {
	_, err := w.SendSync(ctx, Record{Topic: w.topic, Key: r.Key, Value: r.Value, Headers: r.Headers})
	return err
}
