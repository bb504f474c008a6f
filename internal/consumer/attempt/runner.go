package attempt

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// failureLogInterval keeps many failures from writing a line each.
const failureLogInterval = time.Minute

// Config is what the root has checked and filled in.
type Config struct {
	// One of these is the user's code. attempt counts from 1.
	Handle      func(ctx context.Context, record *kgo.Record, attempt int) error
	HandleBatch func(context.Context, *dispatch.Batch) error

	Concurrency   int
	MaxAttempts   int
	Backoff       time.Duration
	Timeout       time.Duration // of one call; zero means none
	OutageTimeout time.Duration // none unless positive
	BlameRecords  bool
}

// Host is what attempts need of the consumer.
type Host struct {
	Pool *dispatch.Pool
	Life context.Context // ends once the consumer has drained
	Go   func(func())    // starts a goroutine that the consumer waits for
	Fail func(error)     // stops the consumer
	Log  *slog.Logger
}

// Runner makes the attempts of one consumer.
type Runner struct {
	// DeadLetters, if there is such a topic, is set before the first attempt.
	DeadLetters *DeadLetters

	config  Config
	host    Host
	overdue atomic.Int64 // calls that have outlived their timeout
	paused  atomic.Bool  // outage is not nil

	mu       sync.Mutex // guards what follows
	judge    judge
	outage   *outage // nil unless there is one
	outages  int64
	loggedAt time.Time // when an outage was last logged
}

// NewRunner returns a runner.
func NewRunner(config Config, host Host) *Runner {
	return &Runner{config: config, host: host, judge: newJudge(config)}
}

// spell is what a runner keeps for one assignment of a partition.
type spell struct {
	ctx                       context.Context // of its handlers
	retryLogged, giveUpLogged atomic.Int64    // when, in Unix nanoseconds
	overdue                   sync.Map        // of dispatch.Claim to a channel that closes when the call returns

	waiting map[*time.Timer]kept // for a retry; guarded by Runner.mu
}

// For returns the function that runs the tasks of one queue, and reports whether
// it finished them. ctx ends when their results no longer count. A task that
// fails is dealt with later, so that its waits do not use up the concurrency.
func (r *Runner) For(ctx context.Context) func(dispatch.Task) bool {
	s := &spell{ctx: ctx, waiting: map[*time.Timer]kept{}}
	context.AfterFunc(ctx, func() { r.dropRetries(s) })
	return func(t dispatch.Task) bool {
		var err error
		if r.config.Timeout > 0 {
			err = r.callWithTimeout(s, t)
		} else {
			err = r.call(ctx, &t)
		}
		switch {
		case err != nil:
			r.failed(s, t, err)
		case t.Attempt > 1 || r.paused.Load():
			r.succeeded(s, t)
		}
		return err == nil
	}
}

func (r *Runner) call(ctx context.Context, t *dispatch.Task) (err error) {
	returned := false
	defer func() {
		if returned {
			return
		}
		if value := recover(); value != nil {
			err = &handlerPanic{value, debug.Stack()}
		} else {
			r.host.Fail(recordErrorOf(*t, errors.New("the handler ended its goroutine")))
		}
	}()
	if t.Batch == nil {
		err = r.config.Handle(ctx, t.Record, t.Attempt)
	} else {
		err = r.config.HandleBatch(ctx, t.Batch)
	}
	returned = true
	return err
}

// failed carries out the judge's verdict. Once the assignment has ended there is
// none: the next owner starts the record afresh.
func (r *Runner) failed(s *spell, t dispatch.Task, cause error) {
	if s.ctx.Err() != nil {
		return
	}
	switch verdict, wait := r.decide(s, t, cause); verdict {
	case hold:
	case narrow:
		t.Narrow()
	case retry:
		r.logFailure(s, t, cause, true)
		k := kept{s, t.Detached().Resting(), cause}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.retryAfterLocked(wait, k)
	case stop:
		r.stopAt(s, t, cause)
	case giveUp:
		r.logFailure(s, t, cause, false)
		if r.DeadLetters == nil {
			r.stopAt(s, t, cause)
		} else if r.DeadLetters.enqueue(kept{s, t.Detached(), cause}) {
			r.host.Go(r.writeDeadLetters)
		}
	}
}

// kept is a task that has failed, and waits.
type kept struct {
	spell *spell
	task  dispatch.Task
	cause error
}

func (k kept) ended() bool { return k.spell.ctx.Err() != nil }

// retryAfterLocked uses a timer. Whole windows can fail, and a goroutine takes ten
// times the memory of a record.
func (r *Runner) retryAfterLocked(wait time.Duration, k kept) {
	if k.ended() {
		return
	}
	waiting := k.spell.waiting
	var timer *time.Timer
	timer = time.AfterFunc(wait, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		due, ok := waiting[timer]
		switch delete(waiting, timer); {
		case !ok:
		case r.outage != nil:
			r.holdLocked(due)
		default:
			due.task.Retry()
		}
	})
	waiting[timer] = k
}

// dropRetries follows the end of an assignment. A task keeps its whole window alive, and may have hours to wait.
func (r *Runner) dropRetries(s *spell) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for timer := range s.waiting {
		timer.Stop()
	}
	clear(s.waiting)
}

func (r *Runner) stopAt(s *spell, t dispatch.Task, cause error) {
	if s.ctx.Err() == nil {
		r.host.Fail(recordErrorOf(t, cause))
		t.Abandon()
	}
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
