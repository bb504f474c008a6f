package consumer

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// exitGrace bounds each wait at the very end, when nothing can be lost any
// more: for leaving the group, and for cancelled handlers to return.
const exitGrace = 2 * time.Second

// Consumer joins the parts together, and starts and stops them in order.
type Consumer struct {
	*lifetime
	config  *Config
	held    *holdings
	catalog *catalog
	fetcher *fetcher
	commits *committer
	lease   *lease
	group   *group
	runner  *attempt.Runner

	deadLetters attempt.Writer // nil without a dead-letter topic
}

// New returns a consumer that does nothing until Run, which must follow.
func New(ctx context.Context, config Config) *Consumer {
	log := config.Logger
	if config.Group != "" {
		log = log.With("group", config.Group)
	}
	l := newLifetime(ctx, log)
	c := &Consumer{lifetime: l, config: &config, catalog: &catalog{config: &config, log: log, ids: map[string]kadm.TopicID{}}}
	order := ordering{c.config, maphash.MakeSeed()}
	limits := dispatch.Config{
		Concurrency:   config.Attempts.Concurrency,
		WindowRecords: config.WindowRecords,
		MemoryBytes:   config.MemoryBytes,
		Batch:         config.Batch,
		Recycle:       config.Attempts.Timeout == 0, // a call that has timed out may yet read its records
		OnRoom:        func() { c.fetcher.interruptPoll() },
		Limit:         config.StopAfter,
		OnLimit:       l.stop,
	}
	order.apply(&limits)
	pool := dispatch.NewPool(limits)
	c.runner = attempt.NewRunner(config.Attempts, attempt.Host{Pool: pool, Life: l.life, Go: l.helpers.Go, Fail: l.fail, Log: log})
	c.held = &holdings{lifetime: l, pool: pool, runner: c.runner, assigned: map[topicPartition]*assignment{}}
	c.fetcher = &fetcher{lifetime: l, config: c.config, held: c.held, catalog: c.catalog, order: order, sizer: newFetchSizer(config.MemoryBytes, pool.SharedBytes)}
	c.commits = newCommitter(l, c.config, c.held, c.catalog)
	c.lease = &lease{lifetime: l, config: c.config, held: c.held}
	c.group = &group{lifetime: l, config: c.config, held: c.held, catalog: c.catalog, fetcher: c.fetcher, commits: c.commits, lease: c.lease}
	return c
}

// Run consumes until the context that New was given ends, or the work does.
func (c *Consumer) Run(caller context.Context) error {
	defer c.close()
	if err := c.connect(); err != nil {
		// A dial can fail at the deadline a moment before the context ends.
		if deadline, ok := caller.Deadline(); caller.Err() != nil || ok && !time.Now().Before(deadline) {
			return nil // stopped before any work began
		}
		return err
	}
	c.helpers.Go(c.commits.commitRegularly)
	c.helpers.Go(c.held.logHeldRecords)
	if c.config.Group != "" {
		c.helpers.Go(c.lease.keep)
	}
	c.helpers.Go((&topicWatch{lifetime: c.lifetime, config: c.config, held: c.held, catalog: c.catalog, group: c.group}).run)
	if c.config.stopsAtEnd() {
		c.helpers.Go((&endWatch{lifetime: c.lifetime, config: c.config, held: c.held, catalog: c.catalog}).run)
	}
	c.fetcher.run()

	last := c.held.all()
	c.group.drain(last)
	if c.config.BeforeCommit != nil && c.failure() == nil && caller.Err() == nil {
		c.commits.awaitOutput(caller)
	}
	if err := c.group.release(last); isDropped(err) {
		c.group.warnOfRepeats(err) // as harmless as when a heartbeat finds it out first
	} else if err != nil {
		c.fail(err)
	}
	return c.failure()
}

// connect checks all that can be checked, and only then joins the group.
func (c *Consumer) connect() error {
	seeds, err := cluster.Reach(c.running, c.config.Brokers, c.config.Connection)
	if err != nil {
		return err
	}
	// A seed has answered, so a broker that hangs up is an outage, and no mismatch of TLS or SASL.
	base := append(c.config.Connection.Options(seeds...), kgo.WithContext(c.life), kgo.MetadataMinAge(250*time.Millisecond), kgo.AlwaysRetryEOF())
	ctx, cancel := context.WithTimeout(c.running, lookupTimeout)
	defer cancel()
	topics, err := c.catalog.open(ctx, seeds, base)
	if err != nil {
		return err
	}
	if c.config.DeadLetterTopic != "" {
		if c.deadLetters, err = c.config.OpenDeadLetters(ctx, seeds); err != nil {
			return err
		}
		c.runner.DeadLetters = attempt.NewDeadLetters(c.deadLetters, c.config.DeadLetterTopic, c.config.Group, c.config.Logger)
	}
	client, err := kgo.NewClient(slices.Concat(base, c.fetcher.options(), c.group.options(c.catalog.names()))...)
	if err != nil {
		return err
	}
	c.fetcher.client, c.commits.client, c.lease.client, c.group.client = client, client, client, client
	if c.config.Group == "" {
		c.group.assignDirectly(topics)
	}
	return nil
}

func (c *Consumer) close() {
	c.stop()
	if c.group.client != nil {
		c.group.leave()
	}
	c.end()
	for _, client := range []*kgo.Client{c.group.client, c.catalog.client} {
		if client != nil {
			client.Close()
		}
	}
	if c.deadLetters != nil {
		_ = c.deadLetters.Close(c.life) // no commit counts on a write that is still unacknowledged
	}

	ended := make(chan struct{})
	go func() {
		c.held.pool.Close()
		c.helpers.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(exitGrace):
		c.log.Warn("a cancelled call is still running; its result will be ignored")
	}
}
