package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
	"github.com/evenkeel/evenkeel/route"
)

var errFirstAttempt = errors.New("this record always fails once")

func (c *child) consume(ctx context.Context) error {
	var releasing sync.WaitGroup
	defer releasing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	releasing.Go(func() { c.releaseAndPin(ctx) })

	return evenkeel.Consume(ctx, evenkeel.ConsumerConfig{
		Brokers: c.Brokers, Group: group, Topics: []string{topic},
		Connection:     evenkeel.Connection{Dial: tapCommits(func(partition int32, offset int64) { c.noteAt(history.Committing, 0, partition, offset) })},
		SessionTimeout: 6 * time.Second,
		DrainTimeout:   500 * time.Millisecond,
		CommitInterval: 500 * time.Millisecond,
		Backoff:        50 * time.Millisecond,
	}, c.handle)
}

// handle is now and then slow or fails, so that records finish out of order.
func (c *child) handle(ctx context.Context, m evenkeel.Message) error {
	id := history.IDOf(m.Value)
	switch draw := c.scenario.Draw(id) >> 40; {
	case draw%10_000 == 0 && m.Attempt == 1:
		return errFirstAttempt
	case draw%10_000 == 1 && !sleep.Within(ctx, 100*time.Millisecond), draw%100_000 == 2 && !sleep.Within(ctx, time.Second):
		return nil // unfinished: the result of a cancelled handler must not count
	}
	if reason, _ := m.Moved(); reason == route.Released {
		payload, err := c.releases.Fetch(ctx, m.Key)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil || !bytes.Equal(payload, m.Key) {
			return evenkeel.Fatal(errors.Join(fmt.Errorf("the spread key %q has the payload %q", m.Key, payload), err))
		}
	}
	c.noteAt(history.Handled, uint64(id), m.Partition, m.Offset)
	return nil
}

// releaseAndPin plays with some busy keys of every producer, and leaves the rest pinned.
func (c *child) releaseAndPin(ctx context.Context) {
	random := rand.New(rand.NewPCG(c.Seed, uint64(history.NewID(c.Client, c.Life, 0))))
	for sleep.Within(ctx, time.Second) {
		key := history.NewKey(random.IntN(len(producers)), 1+2*random.IntN(4))
		var err error
		if name := key.Append(nil); c.releases.Released(name) {
			err = c.releases.Pin(ctx, name)
		} else {
			c.note(history.Releasing, uint64(key))
			err = c.releases.Release(ctx, name, name)
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("a release or a pin has failed", "cause", err)
		}
	}
}
