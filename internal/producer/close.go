package producer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/outcome"
)

// savingTime is the part of Close's deadline that is kept for writing the spool.
const savingTime = 500 * time.Millisecond

// Flush waits until each record accepted so far has its outcome.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	generation := p.ledger.generation
	p.ledger.generation++
	p.lanes.endLingerLocked()
	for p.ledger.unsettledThrough(generation) {
		if err := p.awaitLocked(ctx, &p.ledger.flushers); err != nil {
			return fmt.Errorf("records are still on their way: %w", err)
		}
	}
	return p.ledger.untold.err()
}

// Close delivers what it can until ctx ends, and gives the rest their outcomes.
func (p *Producer) Close(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && p.config.spools() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-min(savingTime, time.Until(deadline)/2)))
		defer cancel()
	}
	p.mu.Lock()
	p.refuseLocked(outcome.ErrClosed)
	p.lanes.endLingerLocked()
	p.ledger.progressAt = time.Now()
	var err error
	for err == nil && p.deliveringLocked() {
		err = p.awaitLocked(ctx, &p.ledger.flushers)
	}
	p.mu.Unlock()

	p.shutDown(outcome.ErrClosed)
	<-p.reporter.done
	return p.ledger.closingError()
}

func (p *Producer) deliveringLocked() bool {
	switch {
	case p.stopped:
		return false
	case !p.config.spools():
		return len(p.ledger.unsettled) > 0
	case time.Since(p.ledger.progressAt) >= p.config.DeliveryTimeout:
		return false
	default:
		return p.disk.claimingLocked() || slices.ContainsFunc(p.lanes.all, func(l *lane) bool { return l.hasWork() && l.topic.gone == nil })
	}
}

// shutDown ends all sending and gives every remaining record its outcome.
func (p *Producer) shutDown(cause error) {
	p.stopOnce.Do(func() {
		p.mu.Lock()
		p.stopped = true
		for _, b := range p.links.brokers {
			p.links.resetBrokerLocked(b, errWithdrawn, time.Now())
		}
		p.mu.Unlock()
		p.cancel()
		p.workers.Wait()
		p.control.Close()

		if p.config.spools() {
			p.disk.close()
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, l := range p.lanes.all {
			p.lanes.abandonLocked(l, cause)
		}
		p.memory.pool.Limit = 0 // the reporter has yet to give some buffers back
		p.memory.pool.Clear()
		p.reporter.last = true
		p.wakeReport.raise()
		p.announceLocked()
	})
}
