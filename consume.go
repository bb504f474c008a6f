package evenkeel

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer"
	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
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
// When records fail in general, that is taken for an outage of what the handler
// needs. Consume then gives nothing up: it pauses, tries two or three records a
// second, and resumes when they succeed. See also [Unavailable] and [RetryAfter].
//
// When ctx ends, Consume lets running calls finish for up to DrainTimeout,
// commits, leaves the group and returns nil. It returns an error if that commit
// fails, unless the group has dropped this member. The handler's own context is
// cancelled only when its result no longer counts: after that deadline, after
// HandlerTimeout, or when its partition is lost.
func Consume(ctx context.Context, config ConsumerConfig, handle func(context.Context, Message) error) error {
	engine, err := config.check(handle != nil)
	if err != nil {
		return err
	}
	engine.Attempts.Handle = func(ctx context.Context, r *kgo.Record, nth int) error { return handle(ctx, messageOf(r, nth)) }
	return runConsumer(ctx, engine, config.Monitor)
}

// ConsumeBatches is [Consume] for a handler that takes many records at once. A
// batch holds records of one partition, in offset order. A key is in one running
// batch at a time, so its order holds within batches and across them.
//
// An error fails the whole batch, which is tried again in halves until the bad
// records are alone. Only then do their failures count, or [Permanent] apply.
// So the handler must be able to take a record again that it has already stored.
//
// The slice is emptied and used again after the call. Copy the messages to keep them.
func ConsumeBatches(ctx context.Context, config ConsumerConfig, handle func(context.Context, []Message) error) error {
	config.Concurrency = cmp.Or(config.Concurrency, 8)
	config = config.withDefaults()
	engine, err := config.check(handle != nil)
	if err != nil {
		return err
	}
	engine.Batch = dispatch.BatchLimits{Records: config.BatchRecords, Bytes: config.BatchBytes, Wait: config.BatchWait}
	spare := sync.Pool{New: func() any { return new([]Message) }}
	engine.Attempts.HandleBatch = func(ctx context.Context, b *dispatch.Batch) error {
		buffer := spare.Get().(*[]Message)
		*buffer = slices.Grow((*buffer)[:0], len(b.Records))
		messages := (*buffer)[:len(b.Records):len(b.Records)]
		for i, r := range b.Records {
			messages[i].set(r, b.Attempt(i))
		}
		err := handle(ctx, messages)
		clear(messages)
		spare.Put(buffer)
		return err
	}
	return runConsumer(ctx, engine, config.Monitor)
}

func (c ConsumerConfig) check(hasHandler bool) (consumer.Config, error) {
	c = c.withDefaults()
	err := c.validate()
	if !hasHandler {
		err = errors.Join(err, errors.New("the handler is nil"))
	}
	if err != nil {
		return consumer.Config{}, err
	}
	return c.forEngine(), nil
}

func runConsumer(ctx context.Context, engine consumer.Config, monitor *ConsumerMonitor) error {
	c := consumer.New(ctx, engine)
	if monitor != nil {
		monitor.consumer.Store(c)
	}
	err := c.Run(ctx)
	if stopped, ok := errors.AsType[*attempt.RecordError](err); ok {
		return (*RecordError)(stopped)
	}
	return err
}
