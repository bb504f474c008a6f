package soak

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
	"github.com/evenkeel/evenkeel/route"
)

const (
	groupRecords = 48
	groupBytes   = 64 << 10 // well under an eighth of the least memory
)

func spoolDir(dir string, client int) string { return filepath.Join(dir, fmt.Sprint("spool-", client)) }

// sender is a child that produces with the library.
type sender struct {
	*child
	producer *evenkeel.Producer
	sent     atomic.Int64 // records whose call has returned
	accepted int64
	told     map[history.Kind]int64

	group    [groupRecords]evenkeel.Record
	keys     [groupRecords][16]byte
	values   [groupRecords][]byte
	loans    loans
	receipts []receipt // of this burst
	waiting  sync.WaitGroup
}

type receipt struct {
	*evenkeel.Receipt
	first history.ID
}

func (c *child) produce(ctx context.Context) (err error) {
	s := &sender{child: c, told: map[history.Kind]int64{}}
	if c.Client == lender {
		s.loans.values = map[history.ID][]byte{}
	}
	plan := c.setup.producers()[c.Client]
	config := plan.config
	config.Brokers, config.Connection = c.Access.Brokers, c.Access.connection()
	config.MemoryBytes, config.Linger = plan.MemoryBytes, c.setup.linger()
	config.OnSuccess, config.OnFailure = s.noteOutcome, s.noteOutcome
	if plan.Spools {
		config.SpoolDir = spoolDir(c.Dir, c.Client)
	}
	if plan.Spreads {
		releases, err := c.openReleases(config.SpoolDir)
		if err != nil {
			return err
		}
		defer releases.Close()
		config.Routing = route.Config{Spread: route.SpreadReleased, Released: releases.Released}
	}
	if plan.SpreadsHot {
		config.Routing.Spread = route.SpreadHot
	}
	s.producer, err = persist(plan.Spools && c.Life > 0, func() (*evenkeel.Producer, error) { return evenkeel.NewProducer(context.Background(), config) })
	if err != nil {
		return err
	}
	c.note(history.Opened, uint64(s.producer.Stats().Recovered))

	working, ctx := errgroup.WithContext(ctx)
	working.Go(func() error {
		return c.pace(ctx, func(first history.ID, due int) (int, error) { return s.sendSome(ctx, first, due) }, s.awaitReceipts)
	})
	working.Go(func() error { s.flushRegularly(ctx); return nil })
	working.Go(func() error { s.watchMemory(ctx); return nil })
	if err := working.Wait(); err != nil {
		return err
	}
	return s.close()
}

// kindOf returns the first, second or third kind for a success, a record that
// is not written and an unknown one.
func kindOf(err error, success, notWritten, unknown history.Kind) history.Kind {
	switch isNotWritten := errors.Is(err, evenkeel.ErrNotWritten); {
	case err == nil:
		return success
	case isNotWritten == errors.Is(err, evenkeel.ErrUnknown):
		panic(fmt.Sprintf("a failure must be either not written or unknown: %v", err))
	case isNotWritten:
		return notWritten
	}
	return unknown
}

func (s *sender) noteOutcome(r evenkeel.Result) {
	kind := kindOf(r.Err, history.Acknowledged, history.NotWritten, history.Unknown)
	s.told[kind]++
	id := history.IDOf(r.Record.Value)
	s.loans.reclaim(id)
	s.noteAt(kind, uint64(id), r.Position.Partition, r.Position.Offset)
}

func (s *sender) noteReceipt(id history.ID, at evenkeel.Position, err error) {
	kind := history.ReceiptSpooled
	if !errors.Is(err, evenkeel.ErrSpooled) {
		kind = kindOf(err, history.ReceiptAcknowledged, history.ReceiptNotWritten, history.ReceiptUnknown)
	}
	s.loans.reclaim(id)
	s.noteAt(kind, uint64(id), at.Partition, at.Offset)
}

// sendSome gives a few records to Submit, to Send or, rarely, to SendSync.
func (s *sender) sendSome(ctx context.Context, first history.ID, due int) (int, error) {
	draw := s.scenario.Draw(^first)
	if draw>>32%1000 == 0 {
		s.sendSync(ctx, first, s.fill(first, 1)[0])
		return 1, nil
	}
	group := s.fill(first, min(due, 1+int(draw%groupRecords)))
	if draw>>32%2 == 0 {
		s.note(history.Offered, uint64(len(group)))
		got, err := s.producer.Submit(ctx, group...)
		if err == nil {
			s.receipts = append(s.receipts, receipt{got, first})
		}
		return len(group), s.noteCall(first, len(group), err)
	}
	for i, record := range group {
		if err := s.noteCall(first+history.ID(i), 1, s.producer.Send(ctx, record)); err != nil {
			return 0, err
		}
	}
	return len(group), nil
}

// fill writes over the last group, whose bytes the producer must have copied.
func (s *sender) fill(first history.ID, most int) []evenkeel.Record {
	bytes := 0
	for i := range most {
		id := first + history.ID(i)
		if bytes += s.scenario.ValueSize(id); bytes > groupBytes && i > 0 {
			return s.group[:i]
		}
		s.values[i] = s.scenario.Value(s.values[i][:0], id)
		s.group[i] = s.loans.lend(id, evenkeel.Record{Topic: topic, Key: s.scenario.Key(id).Append(s.keys[i][:0]), Value: s.values[i]})
	}
	return s.group[:most]
}

func (s *sender) sendSync(ctx context.Context, id history.ID, record evenkeel.Record) {
	ctx, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	s.note(history.Offered, 1)
	at, err := s.producer.SendSync(ctx, record)
	// "Not written" is a refusal or a later failure, and only the count tells which.
	if errors.Is(err, evenkeel.ErrNotWritten) && s.producer.Stats().Accepted == s.accepted {
		_ = s.noteCall(id, 1, err)
		return
	}
	_ = s.noteCall(id, 1, nil)
	if ctx.Err() == nil || !errors.Is(err, evenkeel.ErrUnknown) {
		s.noteReceipt(id, at, err)
	}
}

func (s *sender) noteCall(first history.ID, records int, err error) error {
	kind := history.Refused
	if err == nil {
		kind = history.Accepted
		s.accepted += int64(records)
	} else if !errors.Is(err, evenkeel.ErrNotWritten) {
		return fmt.Errorf("an error from Send or Submit must mean not written: %w", err)
	}
	for i := range history.ID(records) {
		if s.note(kind, uint64(first+i)); err != nil {
			s.loans.reclaim(first + i)
		}
	}
	s.sent.Add(int64(records))
	return nil
}

// awaitReceipts first lets the records linger, since a wait would end that.
func (s *sender) awaitReceipts() error {
	receipts := s.receipts
	s.receipts = nil
	s.waiting.Go(func() {
		time.Sleep(s.setup.linger())
		for _, r := range receipts {
			waitErr, failed := r.Wait(context.Background()), false
			for i := range r.Len() {
				at, err := r.Outcome(i)
				failed = failed || err != nil && !errors.Is(err, evenkeel.ErrSpooled)
				s.noteReceipt(r.first+history.ID(i), at, err)
			}
			if failed != (waitErr != nil) {
				panic(fmt.Sprintf("Wait returned %v for the group of %d, against its outcomes", waitErr, r.first))
			}
		}
	})
	return nil
}

func (s *sender) flushRegularly(ctx context.Context) {
	for sleep.Within(ctx, 3*s.setup.linger()) {
		next := history.NewID(s.Client, s.Life, int(s.sent.Load()))
		kind := history.Flushed
		if err := s.producer.Flush(ctx); err != nil && ctx.Err() != nil {
			return
		} else if err != nil {
			kind = history.FlushFailed
		}
		s.loans.reclaimBefore(next)
		s.note(kind, uint64(next))
	}
}

func (s *sender) watchMemory(ctx context.Context) {
	for most := 0; sleep.Within(ctx, 200*time.Millisecond); {
		if now := s.producer.Stats().MemoryBytes; now > most {
			most = now
			s.note(history.Holding, uint64(now))
		}
	}
}

// close fails if the producer's own account differs from what its callbacks
// said, and hangs if a receipt stays open.
func (s *sender) close() error {
	ctx, cancel := context.WithDeadline(context.Background(), s.deadline)
	defer cancel()
	err := s.producer.Close(ctx)
	s.waiting.Wait()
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
