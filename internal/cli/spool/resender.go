package spool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
)

// roundBytes of frames are on their way at a time. A crash repeats at most those.
const roundBytes = 1 << 20

// move is a queue and where its records go.
type move struct {
	queue         *spool.Queue
	topic         string
	keepPartition bool
}

type resender struct {
	producer *evenkeel.Producer
	unpacker *batch.Unpacker
	newTime  bool

	stored, refused int64
	lastRefusal     error
}

// sentRecord has a receipt, or the error that kept it from getting one.
type sentRecord struct {
	batch.Record
	receipt *evenkeel.Receipt
	err     error
}

// send goes once through the records that a queue holds. Those that are refused
// again may join its end.
func (r *resender) send(ctx context.Context, m move) error {
	var scratch []byte
	for left, _ := m.queue.Unread(); left > 0; {
		var round [][]sentRecord
		for size := 0; size < roundBytes && left > 0; {
			frame, err := m.queue.Peek(&scratch)
			if lost := m.queue.Lost(); lost > 0 {
				err = errors.Join(err, fmt.Errorf("%s could not be read back", term.Count(lost, "record")))
			}
			var sent []sentRecord
			if err == nil {
				sent, err = r.submit(ctx, m, frame)
			}
			if err != nil {
				return errors.Join(r.settle(ctx, m.queue, round), err)
			}
			m.queue.Take(frame)
			round, size, left = append(round, sent), size+len(frame), left-frame.Count()
		}
		if err := r.settle(ctx, m.queue, round); err != nil {
			return err
		}
	}
	return nil
}

// submit gives each record a receipt of its own, so that one that is too large holds up no other.
func (r *resender) submit(ctx context.Context, m move, frame batch.Plain) (sent []sentRecord, err error) {
	frame, _ = m.queue.Split(frame)
	var records []batch.Record
	if err := r.unpacker.Each(frame, func(stored *batch.Record) { records = append(records, clone(*stored)) }); err != nil {
		r.refused, r.lastRefusal = r.refused+int64(frame.Count()), inQueue(m.queue, err)
		return nil, m.queue.SetAside(frame, err.Error())
	}
	for _, stored := range records {
		record := evenkeel.Record{Topic: m.topic, Key: stored.Key, Value: stored.Value, Headers: stored.Headers}
		if !r.newTime && stored.Millis >= 0 { // Kafka spells "no time" as -1.
			record.Time = time.UnixMilli(stored.Millis)
		}
		if m.keepPartition && stored.Moved == nil { // Only routing may mark a record as moved, so such a one goes home.
			record.Partition = evenkeel.To(m.queue.ID.Partition)
		}
		receipt, err := r.producer.Submit(ctx, record)
		if sent = append(sent, sentRecord{stored, receipt, err}); err != nil && !refusedForGood(err) {
			return nil, err
		}
	}
	return sent, nil
}

func clone(r batch.Record) batch.Record {
	r.Key, r.Value, r.Moved, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), bytes.Clone(r.Moved), slices.Clone(r.Headers)
	for i, h := range r.Headers {
		r.Headers[i] = evenkeel.Header{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
	}
	return r
}

func refusedForGood(err error) bool {
	return errors.Is(err, evenkeel.ErrRefused) || errors.Is(err, evenkeel.ErrTooLarge)
}

// settle removes the frames from the queue as far as each record is acknowledged or set aside anew.
func (r *resender) settle(ctx context.Context, q *spool.Queue, round [][]sentRecord) (err error) {
	var failed []sentRecord
	frames := 0
	for _, sent := range round {
		for i := 0; i < len(sent) && err == nil; i++ {
			if sent[i].receipt != nil {
				sent[i].err = sent[i].receipt.Wait(ctx)
			}
			if !refusedForGood(sent[i].err) {
				err = sent[i].err
			}
		}
		if err != nil {
			break
		}
		refused := slices.DeleteFunc(slices.Clone(sent), func(s sentRecord) bool { return s.err == nil })
		failed, frames, r.stored = append(failed, refused...), frames+1, r.stored+int64(len(sent)-len(refused))
	}
	if asideErr := r.setAside(q, failed); asideErr != nil {
		return errors.Join(err, asideErr)
	}
	return errors.Join(err, q.Ack(frames))
}

// setAside writes one frame for each run of records that have the same cause.
func (r *resender) setAside(q *spool.Queue, failed []sentRecord) error {
	for len(failed) > 0 {
		cause := failed[0].err
		b := batch.New(nil)
		for ; len(failed) > 0 && failed[0].err.Error() == cause.Error(); failed = failed[1:] {
			body := failed[0].BodySize()
			if need := b.SpaceWith(body); b.Count() == 0 {
				b = batch.New(make([]byte, need))
			} else if need > b.Cap() {
				b.Refit(make([]byte, 2*need))
			}
			b.Append(&failed[0].Record, body)
		}
		if err := q.SetAside(b.AppendPlain(nil), cause.Error()); err != nil {
			return err
		}
		r.refused, r.lastRefusal = r.refused+int64(b.Count()), cause
	}
	return nil
}
