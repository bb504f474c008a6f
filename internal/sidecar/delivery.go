package sidecar

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evenkeel/evenkeel"
)

// fate is what is known of a delivery.
type fate int8

const (
	unsettled fate = iota
	stored         // Kafka has all its records
	spooled        // Kafka or the disk has each of them
	unwritten      // Kafka has none, and never will
	doubtful       // it failed, but Kafka may have some
)

func (f fate) failed() bool { return f == unwritten || f == doubtful }

// delivery is a batch that the producer has taken. Its retries share it.
type delivery struct {
	taken   time.Time
	told    atomic.Bool // its result has been written to a client
	spoiled atomic.Bool // it was in a reply with an error, for which its client may take its numbers back
	awaited atomic.Bool // it counts in [Server.awaited]

	// unreported is an earlier delivery of the stream that failed. It is set before this one is settled.
	unreported atomic.Pointer[delivery]
	// dismissed means that a failure is in a reply, or that no retry can ask for it any more.
	dismissed atomic.Bool

	mu      sync.Mutex
	pending *pending // nil once it is settled
	settled fate
	result  result
}

// pending is what a delivery needs only until it is settled.
type pending struct {
	receipt *evenkeel.Receipt
	before  *delivery // the stream's previous one
	home    int32
	moves   bool // its records may have left home
}

// ended makes await look without waiting.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

func (d *delivery) fate() fate {
	_, f := d.await(ended)
	return f
}

// hidesFailure reports whether the client still expects an earlier batch that has failed.
func (d *delivery) hidesFailure() bool {
	earlier := d.unreported.Load()
	return earlier != nil && !earlier.dismissed.Load()
}

// hurry ends the batch's linger.
func (d *delivery) hurry() {
	d.mu.Lock()
	p := d.pending
	d.mu.Unlock()
	if p != nil {
		_ = p.receipt.Wait(ended) // await takes the result
	}
}

// await waits until ctx ends for this delivery and all before it in its stream.
func (d *delivery) await(ctx context.Context) (result, fate) {
	d.mu.Lock()
	p, r, f := d.pending, d.result, d.settled
	d.mu.Unlock()
	if p == nil {
		return r, f
	}
	if p.before != nil {
		switch _, f := p.before.await(ctx); {
		case f == unsettled:
			return result{}, unsettled
		case f.failed() && !p.before.dismissed.Load():
			d.unreported.Store(p.before)
		case p.before.hidesFailure():
			d.unreported.Store(p.before.unreported.Load())
		}
	}
	err := p.receipt.Wait(ctx)
	if err != nil && ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return result{}, unsettled
	}
	if err == nil {
		r, f = p.success()
	} else {
		r, f = p.failure(err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pending, d.result, d.settled = nil, r, f
	return r, f
}

// success gives the batch's offset only if every record is where a client would count it to be.
func (p *pending) success() (result, fate) {
	n := p.receipt.Len()
	base, _ := p.receipt.Outcome(0) // the loop sees its error
	step := max(n-1, 1)             // a batch that was kept whole needs only its ends checked
	if p.moves {
		step = 1
	}
	for i := 0; i < n; i += step {
		at, err := p.receipt.Outcome(i)
		if err != nil {
			return result{offset: noOffset(n)}, spooled
		}
		if at.Partition != p.home || base.Offset < 0 || at.Offset != base.Offset+int64(i) {
			return result{offset: noOffset(n)}, stored
		}
	}
	return result{offset: base.Offset}, stored
}

// noOffset is the base offset of a batch that has none. librdkafka and sarama
// count up from it, so from -1 their second record would seem to be at 0.
func noOffset(records int) int64 {
	if records == 1 {
		return -1
	}
	return -1 << 40
}

// failure is always final. Later batches may have been stored meanwhile, so a retry would be out of order.
func (p *pending) failure(err error) (result, fate) {
	for i := range p.receipt.Len() {
		if _, outcome := p.receipt.Outcome(i); !errors.Is(outcome, evenkeel.ErrNotWritten) {
			return unknownOutcome(err.Error()), doubtful
		}
	}
	return refusalFor(err).final(), unwritten
}
