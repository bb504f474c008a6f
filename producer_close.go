package evenkeel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// savingTime is the part of Close's deadline that is kept for writing the spool.
const savingTime = 500 * time.Millisecond

// Flush sends at once what has been accepted so far, and waits until each of
// those records is acknowledged, spooled or failed, and its callback has run.
// It returns an error if any record has failed since the previous Flush
// returned, whichever goroutine sent it.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	before, generation := p.flushed, p.generation
	p.generation++
	p.endLinger()
	for p.unsettledThrough(generation) {
		if err := p.await(ctx); err != nil {
			return fmt.Errorf("records are still on their way: %w", err)
		}
	}
	p.flushed = p.failures
	return p.failures.since(before)
}

func (p *Producer) unsettledThrough(generation int) bool {
	for g := range p.unsettled {
		if g <= generation {
			return true
		}
	}
	return false
}

func (p *Producer) endLinger() {
	now := time.Now()
	for _, l := range p.lanes {
		p.hurry(l, now)
	}
	p.dispatch(now)
}

// Close refuses new records and delivers the rest, those in the spool too,
// until ctx ends. What is left then goes to the spool, or fails. With a spool,
// it stops sending a little before ctx's deadline so as to meet it. It
// always waits for the callbacks, so slow ones can make it late.
//
// It returns an error if any record that this producer accepted was neither
// acknowledged nor spooled. [Producer.Stats] gives the final counts.
func (p *Producer) Close(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && p.disk != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-min(savingTime, time.Until(deadline)/2)))
		defer cancel()
	}
	p.mu.Lock()
	p.refuse(ErrClosed)
	p.endLinger()
	p.progressAt = time.Now()
	var err error
	for err == nil && p.delivering() {
		err = p.await(ctx)
	}
	p.mu.Unlock()

	p.stop(ErrClosed)
	<-p.done
	return p.failures.since(failureTally{})
}

func (p *Producer) refuse(cause error) {
	if p.refusal == nil {
		p.refusal, p.recent = cause, nil
		p.announce()
	}
}

func (p *Producer) delivering() bool {
	switch {
	case p.stopped:
		return false
	case p.disk == nil:
		return len(p.unsettled) > 0
	case time.Since(p.progressAt) >= p.config.DeliveryTimeout:
		return false
	default:
		return p.claimingSpool() || slices.ContainsFunc(p.lanes, (*laneQueue).hasWork)
	}
}

// halt stops the producer for a cause that no retry can cure.
func (p *Producer) halt(cause error) {
	if !p.stopped {
		p.logError("the producer has stopped", "cause", cause)
		p.refuse(cause)
		p.stopped = true
		go p.stop(cause) // Close waits for it through p.done
	}
}

// stop ends all sending and gives every remaining record its outcome.
func (p *Producer) stop(cause error) {
	p.stopOnce.Do(func() {
		p.mu.Lock()
		p.stopped = true
		for _, b := range p.brokers {
			p.resetLinks(b, errWithdrawn, time.Now())
		}
		p.mu.Unlock()
		p.cancel()
		p.workers.Wait()
		p.control.Close()

		if p.disk != nil {
			p.closeSpool()
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, l := range p.lanes {
			p.abandonLane(l, cause)
		}
		p.pool.Clear()
		p.reports.last = true
		p.wakeReport.raise()
		p.announce()
	})
}

// failureTally counts what Flush and Close must own up to.
type failureTally struct {
	notWritten, unknown int64
	gaps                int64 // times that a leader lacked acknowledged records

	lastNotWritten, lastUnknown error
}

func (t failureTally) since(earlier failureTally) error {
	var errs []error
	if n := t.notWritten - earlier.notWritten; n > 0 {
		errs = append(errs, fmt.Errorf("%s %w", countRecords(n), t.lastNotWritten))
	}
	if n := t.unknown - earlier.unknown; n > 0 {
		errs = append(errs, fmt.Errorf("%s %w", countRecords(n), t.lastUnknown))
	}
	if t.gaps > earlier.gaps {
		errs = append(errs, errGap)
	}
	return errors.Join(errs...)
}

var errGap = errors.New("a partition's leader lacks records that were acknowledged, as after an unclean election")

func countRecords(n int64) string {
	if n == 1 {
		return "1 record"
	}
	return fmt.Sprintf("%d records", n)
}
