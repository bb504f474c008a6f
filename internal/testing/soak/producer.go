package soak

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
	"github.com/evenkeel/evenkeel/route"
)

// memoryBytes is the least that a producer allows, so that seconds of a fault use it up.
const memoryBytes = 1 << 20

// producers differ, so that one run meets every policy. Shares are of the traffic.
var producers = []struct {
	share   float64
	spreads bool
	config  evenkeel.ProducerConfig
}{
	{0.3, true, evenkeel.ProducerConfig{OnStall: evenkeel.StallSpool}},
	{0.2, false, evenkeel.ProducerConfig{OnStall: evenkeel.StallSpool, SpoolBytes: 1 << 20, Compression: evenkeel.CompressionNone}},
	{0.2, true, evenkeel.ProducerConfig{OnStall: evenkeel.StallReject, DeliveryTimeout: 8 * time.Second, RequestTimeout: 3 * time.Second}},
	{0.2, false, evenkeel.ProducerConfig{OnStall: evenkeel.StallReroute, DeliveryTimeout: 10 * time.Second, Compression: evenkeel.CompressionLZ4}},
	{0.1, true, evenkeel.ProducerConfig{OnStall: evenkeel.StallWait, RequestTimeout: 5 * time.Second, Compression: evenkeel.CompressionZstd}},
}

func scenario(seed uint64) history.Scenario {
	s := history.Scenario{Seed: seed, FirstPartitions: partitions}
	for _, p := range producers {
		s.Producers = append(s.Producers, history.Producer{
			MemoryBytes: memoryBytes, Spreads: p.spreads,
			Spools: p.config.OnStall == evenkeel.StallSpool, Reroutes: p.config.OnStall == evenkeel.StallReroute,
		})
	}
	return s
}

// sender is a child that produces.
type sender struct {
	*child
	producer *evenkeel.Producer
	sent     atomic.Int64 // calls of Send that have returned
	accepted int64
	told     map[history.Kind]int64
}

func (c *child) produce(ctx context.Context) (err error) {
	s := &sender{child: c, told: map[history.Kind]int64{}}
	if s.producer, err = evenkeel.NewProducer(context.Background(), s.config()); err != nil {
		return err
	}
	c.note(history.Opened, uint64(s.producer.Stats().Recovered))

	working, ctx := errgroup.WithContext(ctx)
	working.Go(func() error { return s.sendAll(ctx) })
	working.Go(func() error { s.flushRegularly(ctx); return nil })
	working.Go(func() error { s.watchMemory(ctx); return nil })
	if err := working.Wait(); err != nil {
		return err
	}
	return s.close()
}

func (s *sender) config() evenkeel.ProducerConfig {
	config := producers[s.Client].config
	config.Brokers, config.MemoryBytes = s.Brokers, memoryBytes
	config.OnSuccess, config.OnFailure = s.noteOutcome, s.noteOutcome
	config.Linger = 200 * time.Millisecond // five brokers on one machine cannot take the default's requests
	if config.OnStall == evenkeel.StallSpool {
		config.SpoolDir = filepath.Join(s.Dir, fmt.Sprintf("spool-%d", s.Client))
	}
	if producers[s.Client].spreads {
		config.Routing = route.Config{Spread: route.SpreadReleased, Released: s.releases.Released}
	}
	return config
}

func (s *sender) noteOutcome(r evenkeel.Result) {
	kind := history.Acknowledged
	switch unwritten, unknown := errors.Is(r.Err, evenkeel.ErrNotWritten), errors.Is(r.Err, evenkeel.ErrUnknown); {
	case r.Err != nil && unwritten == unknown:
		panic(fmt.Sprintf("a failure must be either not written or unknown: %v", r.Err))
	case unwritten:
		kind = history.NotWritten
	case unknown:
		kind = history.Unknown
	}
	s.told[kind]++
	s.noteAt(kind, uint64(history.IDOf(r.Record.Value)), r.Position.Partition, r.Position.Offset)
}

// sendAll keeps to its rate, and makes up in a burst for any time that it was held up.
func (s *sender) sendAll(ctx context.Context) error {
	record, key := evenkeel.Record{Topic: topic}, make([]byte, 0, 16)
	start, rate := time.Now(), s.Rate*producers[s.Client].share
	for sleep.Within(ctx, 40*time.Millisecond) {
		for due := int64(time.Since(start).Seconds() * rate); s.sent.Load() < due && ctx.Err() == nil; s.sent.Add(1) {
			id := history.NewID(s.Client, s.Life, int(s.sent.Load()))
			record.Key, record.Value = s.scenario.Key(id).Append(key), s.scenario.Value(record.Value[:0], id)
			if err := s.send(ctx, id, record); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sender) send(ctx context.Context, id history.ID, record evenkeel.Record) error {
	if id.Number()%5000 == 4999 {
		s.sendSync(ctx, id, record)
		return nil
	}
	err := s.producer.Send(ctx, record)
	if err != nil && !errors.Is(err, evenkeel.ErrNotWritten) {
		return fmt.Errorf("an error from Send must mean not written: %w", err)
	}
	s.noteCall(id, err == nil)
	return nil
}

func (s *sender) sendSync(ctx context.Context, id history.ID, record evenkeel.Record) {
	ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	_, err := s.producer.SendSync(ctx, record)
	// "Not written" is a refusal or a later failure, and only the count tells which.
	s.noteCall(id, !errors.Is(err, evenkeel.ErrNotWritten) || s.producer.Stats().Accepted > s.accepted)
	if err == nil || errors.Is(err, evenkeel.ErrSpooled) {
		s.note(history.Secured, uint64(id))
	}
}

func (s *sender) noteCall(id history.ID, accepted bool) {
	if accepted {
		s.accepted++
		s.note(history.Accepted, uint64(id))
	} else {
		s.note(history.Refused, uint64(id))
	}
}

func (s *sender) flushRegularly(ctx context.Context) {
	for sleep.Within(ctx, time.Second) {
		if next := history.NewID(s.Client, s.Life, int(s.sent.Load())); s.producer.Flush(ctx) == nil {
			s.note(history.Flushed, uint64(next))
		}
	}
}

func (s *sender) watchMemory(ctx context.Context) {
	for most := 0; sleep.Within(ctx, 50*time.Millisecond); {
		if now := s.producer.Stats().MemoryBytes; now > most {
			most = now
			s.note(history.Holding, uint64(now))
		}
	}
}

// close fails if the producer's own account differs from what its callbacks said.
func (s *sender) close() error {
	ctx, cancel := context.WithDeadline(context.Background(), s.deadline)
	defer cancel()
	err := s.producer.Close(ctx)
	final := s.producer.Stats()
	s.note(history.Closed, uint64(final.Spooled))

	final.Partitions = nil
	agrees := final.Accepted == s.accepted && final.Acknowledged == s.told[history.Acknowledged] &&
		final.NotWritten == s.told[history.NotWritten] && final.Unknown == s.told[history.Unknown]
	if !agrees || final.Pending != 0 || final.MemoryBytes != 0 || final.SpoolDamage != 0 || (err != nil) != (final.NotWritten+final.Unknown > 0) {
		return errors.Join(fmt.Errorf("with %d accepted and the outcomes %v, Close ended with %+v", s.accepted, s.told, final), err)
	}
	return nil
}
