package demo

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
)

const (
	sickBroker = 1
	valueBytes = 200
	outageKeys = 9973 // evenly used, so that skew plays no part

	// patience is how late a record may be before its sender gives it up, as a
	// service does whose producer blocks.
	patience = time.Second
)

// Outage is a load during which one broker is silent and stays leader.
type Outage struct {
	Rate             int // records offered a second
	From, Until, End time.Duration
	Step             time.Duration // of the timeline
}

// Timeline is how one client fared.
type Timeline struct {
	// Stored is the records acknowledged a second, in each step.
	Stored []float64

	// Accepted is how many of the offered records the client took in time.
	Offered, Accepted int64

	// ReadBack is how many the topic held in the end, and Faults says whether any
	// accepted record was lost, repeated or out of its key's order.
	ReadBack int64
	Faults   error
}

// client is what an outage needs of a producer.
type client struct {
	send   func(key, value []byte) error
	stored func() int64
	close  func() error
}

// Timelines are of stock franz-go, of the same through the sidecar, and of evenkeel. The last two have a spool.
type Timelines struct{ Stock, Sidecar, Evenkeel Timeline }

// Compare plays the outage to each client at the same time.
func (o Outage) Compare(ctx context.Context) (all Timelines, err error) {
	spool, err := os.MkdirTemp("", "evenkeel-demo")
	if err != nil {
		return all, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(spool)) }()
	group, ctx := errgroup.WithContext(ctx)
	play := func(into *Timeline, open func(stage) (client, error)) {
		group.Go(func() error {
			return onStage(func(s stage) error {
				c, err := open(s)
				if err == nil {
					*into, err = o.play(ctx, s, c)
				}
				return err
			})
		})
	}
	play(&all.Stock, func(s stage) (client, error) { return s.stockClient(ctx) })
	play(&all.Sidecar, func(s stage) (client, error) { return s.sidecarClient(ctx, filepath.Join(spool, "sidecar")) })
	play(&all.Evenkeel, func(s stage) (client, error) { return s.spoolingClient(ctx, filepath.Join(spool, "library")) })
	err = group.Wait()
	return all, err
}

func (s stage) stockClient(ctx context.Context, options ...kgo.Opt) (client, error) {
	producer, err := s.Client(options...)
	if err != nil {
		return client{}, err
	}
	var stored atomic.Int64
	acknowledged := func(_ *kgo.Record, err error) {
		if err == nil {
			stored.Add(1)
		}
	}
	return client{
		send: func(key, value []byte) error {
			producer.Produce(ctx, &kgo.Record{Topic: topic, Key: key, Value: value}, acknowledged)
			return ctx.Err()
		},
		stored: stored.Load,
		close: func() error {
			defer producer.Close()
			return producer.Flush(ctx)
		},
	}, nil
}

func (s stage) spoolingClient(ctx context.Context, spool string) (client, error) {
	config := s.producerConfig()
	config.SpoolDir = spool
	producer, err := evenkeel.NewProducer(ctx, config)
	if err != nil {
		return client{}, err
	}
	return client{
		send: func(key, value []byte) error {
			return producer.Send(ctx, evenkeel.Record{Topic: topic, Key: key, Value: value})
		},
		stored: func() int64 { return producer.Stats().Acknowledged },
		close:  func() error { return producer.Close(ctx) },
	}, nil
}

func (o Outage) play(ctx context.Context, s stage, c client) (t Timeline, err error) {
	start := time.Now()
	var watching sync.WaitGroup
	var stored []float64
	watching.Go(func() { stored = o.watch(ctx, s, c, start) })
	t.Offered = o.offeredBy(o.End)
	t.Accepted, err = o.offer(ctx, c, start)
	watching.Wait()
	if t.Stored, err = stored, errors.Join(err, c.close()); err != nil {
		return t, err
	}
	checker := logcheck.NewChecker(logcheck.Mode{})
	checker.RequireRange(0, uint64(t.Accepted))
	err = s.readBack(ctx, checker.Add)
	report := checker.Report()
	t.ReadBack, t.Faults = int64(report.Records), report.Err()
	return t, err
}

func (o Outage) offeredBy(d time.Duration) int64 { return int64(d.Seconds() * float64(o.Rate)) }

func (o Outage) offer(ctx context.Context, c client, start time.Time) (accepted int64, err error) {
	for next, total := int64(0), o.offeredBy(o.End); next < total && err == nil; {
		elapsed := time.Since(start)
		if next = max(next, o.offeredBy(elapsed-patience)); next >= min(o.offeredBy(elapsed), total) {
			time.Sleep(tick)
			err = ctx.Err()
			continue
		}
		id := uint64(accepted)
		if err = c.send(strconv.AppendUint(nil, id%outageKeys, 10), logcheck.Value(nil, id, id, valueBytes)); err == nil {
			accepted++
			next++
		}
	}
	return accepted, err
}

// watch silences and heals the broker on time, and takes the rate of each step.
func (o Outage) watch(ctx context.Context, s stage, c client, start time.Time) (rates []float64) {
	defer s.Heal(sickBroker)
	before, since := int64(0), start
	for at := o.Step; at <= o.End && ctx.Err() == nil; at += o.Step {
		time.Sleep(time.Until(start.Add(at)))
		stored, now := c.stored(), time.Now()
		rates = append(rates, float64(stored-before)/max(now.Sub(since), o.Step/2).Seconds())
		before, since = stored, now
		switch at {
		case o.From:
			s.BlackHole(sickBroker)
		case o.Until:
			s.Heal(sickBroker)
		}
	}
	return rates
}

// WorstSecond is the fewest records stored in any one second of the outage.
func (o Outage) WorstSecond(t Timeline) float64 {
	steps, worst := int(time.Second/o.Step), math.Inf(1)
	for silent := t.Stored[o.From/o.Step : o.Until/o.Step]; len(silent) >= steps; silent = silent[1:] {
		var sum float64
		for _, rate := range silent[:steps] {
			sum += rate
		}
		worst = min(worst, sum/float64(steps))
	}
	return worst
}
