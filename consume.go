package evenkeel

import (
	"context"
	"errors"
	"hash/maphash"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// consumerExitGrace bounds each wait at the very end, when nothing can be lost
// any more: for leaving the group, and for cancelled handlers to return.
const consumerExitGrace = 2 * time.Second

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
	c := newConsumer(ctx, config, handle)
	defer c.close()
	if err := c.connect(); err != nil {
		if ctx.Err() != nil {
			return nil // stopped before any work began
		}
		return err
	}
	return c.run(ctx)
}

type consumer struct {
	config ConsumerConfig
	handle func(context.Context, Message) error
	log    *slog.Logger
	pool   *dispatch.Pool

	// running ends when the consumer should stop, and life once it has drained.
	running, life context.Context
	stop, end     context.CancelFunc
	helpers       sync.WaitGroup // end with life, unless the user's code hangs

	// Set by connect.
	admin       *kadm.Client // never joins the group
	adminClient *kgo.Client
	client      *kgo.Client
	deadLetters *deadLetterWriter
	topics      kadm.TopicDetails        // as at the start
	firsts      map[topicPartition]int64 // where StartAtEnd begins
	extents     map[topicPartition]logExtent

	commitTurn chan struct{} // holds a value during a commit
	commits    commitState   // guarded by commitTurn
	overdue    atomic.Int64  // calls that have outlived HandlerTimeout
	round      atomic.Pointer[pollRound]
	troubled   atomic.Bool // an interruption is logged, and its end is not
	sizer      fetchSizer

	mu       sync.Mutex
	assigned map[topicPartition]*assignment
	err      error // the first reason to fail
}

func newConsumer(ctx context.Context, config ConsumerConfig, handle func(context.Context, Message) error) *consumer {
	c := &consumer{
		config: config, handle: handle, log: config.Logger,
		commitTurn: make(chan struct{}, 1),
		assigned:   map[topicPartition]*assignment{},
	}
	if config.Group != "" {
		c.log = c.log.With("group", config.Group)
	}
	c.running, c.stop = context.WithCancel(ctx)
	c.life, c.end = context.WithCancel(context.WithoutCancel(ctx))
	c.pool = dispatch.NewPool(dispatch.Config{
		Concurrency:   config.Concurrency,
		WindowRecords: config.WindowRecords,
		MemoryBytes:   config.MemoryBytes,
		KeyOf:         orderingOf(config),
		OnRoom:        func() { c.interruptPoll() },
		Limit:         config.StopAfter,
		OnLimit:       c.stop,
	})
	if config.Monitor != nil {
		config.Monitor.consumer.Store(c)
	}
	return c
}

func orderingOf(config ConsumerConfig) dispatch.KeyFunc {
	if config.PartitionOrder {
		return func(*kgo.Record) (uint64, bool) { return 0, true }
	}
	seed := maphash.MakeSeed()
	return func(r *kgo.Record) (uint64, bool) {
		if _, moved := lastHeaderValue(r.Headers, MovedHeader); moved || r.Key == nil {
			return 0, false
		}
		return maphash.Bytes(seed, r.Key), true
	}
}

func (c *consumer) run(caller context.Context) error {
	c.helpers.Go(c.commitRegularly)
	c.helpers.Go(c.watchTopics)
	c.helpers.Go(c.logHeldRecords)
	if c.config.StopAtEnd {
		c.helpers.Go(c.watchEnd)
	}
	c.fetch()
	last := c.assignments()
	c.drain(last)
	if c.config.BeforeCommit != nil && c.failure() == nil && caller.Err() == nil {
		c.awaitOutput(caller)
	}
	if err := c.release(last); isDropped(err) {
		c.warnOfRepeats(err) // as harmless as when a heartbeat finds it out first
	} else if err != nil {
		c.fail(err)
	}
	return c.failure()
}

func (c *consumer) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// fail stops the consumer, which returns the first such error.
func (c *consumer) fail(err error) {
	c.mu.Lock()
	if c.err == nil {
		c.err = err
	}
	c.mu.Unlock()
	c.stop()
}

func (c *consumer) close() {
	c.stop()
	if c.client != nil {
		c.leave()
	}
	c.end()
	for _, client := range []*kgo.Client{c.client, c.adminClient} {
		if client != nil {
			client.Close()
		}
	}
	c.deadLetters.close(c.life)

	ended := make(chan struct{})
	go func() {
		c.pool.Close()
		c.helpers.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(consumerExitGrace):
		c.log.Warn("a cancelled call is still running; its result will be ignored")
	}
}
