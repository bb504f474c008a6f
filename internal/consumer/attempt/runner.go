// Package attempt calls the handler, and decides what follows a failure: a
// retry, a dead letter or the end of the consumer. It knows nothing of groups,
// fetches or commits.
package attempt

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

const (
	maxHandlerBackoff = 30 * time.Second

	// failureLogInterval keeps an outage behind the handler from writing a
	// line for every record.
	failureLogInterval = time.Minute
)

// Handler is the user's code. attempt counts from 1.
type Handler func(ctx context.Context, record *kgo.Record, attempt int) error

// Config is what the root has checked and filled in.
type Config struct {
	Handle      Handler
	Concurrency int
	MaxAttempts int
	Backoff     time.Duration
	Timeout     time.Duration // of one call; zero means none
}

// Host is what attempts need of the consumer.
type Host struct {
	Life context.Context // ends once the consumer has drained
	Go   func(func())    // starts a goroutine that the consumer waits for
	Fail func(error)     // stops the consumer
	Log  *slog.Logger
}

// Runner makes the attempts of one consumer.
type Runner struct {
	config      Config
	host        Host
	deadLetters *DeadLetters // nil without a dead-letter topic
	overdue     atomic.Int64 // calls that have outlived their timeout
}

// NewRunner returns a runner. deadLetters may be nil.
func NewRunner(config Config, host Host, deadLetters *DeadLetters) *Runner {
	return &Runner{config: config, host: host, deadLetters: deadLetters}
}

// spell is what a runner keeps for one assignment of a partition.
type spell struct {
	ctx                       context.Context // of its handlers
	retryLogged, giveUpLogged atomic.Int64    // when, in Unix nanoseconds
	overdue                   sync.Map        // of overdueKey to a channel that closes when the call returns
}

// For returns the function that runs the tasks of one queue. ctx ends when
// their results no longer count.
func (r *Runner) For(ctx context.Context) func(dispatch.Task) bool {
	s := &spell{ctx: ctx}
	return func(t dispatch.Task) bool { return r.attempt(s, t) }
}

// attempt reports whether the record is finished. A failed one is dealt with
// later, so that its waits do not use up the concurrency.
func (r *Runner) attempt(s *spell, t dispatch.Task) bool {
	var err error
	if r.config.Timeout > 0 {
		err = r.callWithTimeout(s, t)
	} else {
		err = r.call(s.ctx, t)
	}
	if err != nil {
		r.recoverLater(s, t, err)
	}
	return err == nil
}

func (r *Runner) call(ctx context.Context, t dispatch.Task) (err error) {
	returned := false
	defer func() {
		if returned {
			return
		}
		if value := recover(); value != nil {
			err = &handlerPanic{value, debug.Stack()}
		} else {
			r.host.Fail(recordErrorOf(t, errors.New("the handler ended its goroutine")))
		}
	}()
	err = r.config.Handle(ctx, t.Record, t.Attempt)
	returned = true
	return err
}

// recoverLater retries a record or gives it up. Once the assignment has ended
// it does neither: the next owner starts the record afresh.
func (r *Runner) recoverLater(s *spell, t dispatch.Task, cause error) {
	if s.ctx.Err() != nil {
		return
	}
	if _, fatal := errors.AsType[fatalError](cause); fatal {
		r.stopAt(s, t, cause)
		return
	}
	_, permanent := errors.AsType[permanentError](cause)
	again := !permanent && t.Attempt < r.config.MaxAttempts
	r.logFailure(s, t, cause, again)
	// An outage behind the handler fails whole windows, so a record that waits
	// must not have a goroutine, which takes ten times its memory.
	t = t.Detached()
	switch {
	case again:
		time.AfterFunc(handlerBackoff(r.config.Backoff, t.Attempt, rand.Float64()), t.Retry)
	case r.deadLetters == nil:
		r.stopAt(s, t, cause)
	case r.deadLetters.enqueue(givenUp{s, t, cause}):
		r.host.Go(r.writeDeadLetters)
	}
}

func (r *Runner) stopAt(s *spell, t dispatch.Task, cause error) {
	if s.ctx.Err() == nil {
		r.host.Fail(recordErrorOf(t, cause))
		t.Abandon()
	}
}

// handlerBackoff is the wait after a failed attempt. random is in [0, 1).
func handlerBackoff(first time.Duration, attempt int, random float64) time.Duration {
	wait := first
	for ; attempt > 1 && wait < maxHandlerBackoff; attempt-- {
		wait = min(2*wait, maxHandlerBackoff)
	}
	return time.Duration(float64(wait) * (0.8 + 0.4*random))
}

func (r *Runner) logFailure(s *spell, t dispatch.Task, cause error, again bool) {
	message, logged := "the handler failed; retrying", &s.retryLogged
	if !again {
		message, logged = "the handler failed; giving the record up", &s.giveUpLogged
	}
	now, last := time.Now().UnixNano(), logged.Load()
	if now-last < int64(failureLogInterval) || !logged.CompareAndSwap(last, now) {
		return
	}
	log := r.host.Log.With("topic", t.Record.Topic, "partition", t.Record.Partition, "offset", t.Record.Offset, "error", cause)
	if p, ok := errors.AsType[*handlerPanic](cause); ok {
		log = log.With("stack", string(p.stack))
	}
	log.Warn(message)
}
