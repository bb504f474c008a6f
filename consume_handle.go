package evenkeel

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	maxHandlerBackoff = 30 * time.Second

	// maxOverdueCalls, beyond Concurrency, bounds the goroutines that handlers
	// which ignore their context can leak.
	maxOverdueCalls = 1000

	// failureLogInterval keeps an outage behind the handler from writing a
	// line for every record.
	failureLogInterval = time.Minute
)

// Permanent marks a handler's error as one that no retry will cure. It returns
// nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Fatal marks a handler's error as no fault of the record, such as a full disk.
// [Consume] stops with a [RecordError], and neither retries the record nor
// sends it to the dead-letter topic. It returns nil for nil.
func Fatal(err error) error {
	if err == nil {
		return nil
	}
	return fatalError{err}
}

type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// RecordError names the record that stopped [Consume]. Nothing at or after it
// in its partition was committed, so the group will meet it again.
type RecordError struct {
	Topic     string
	Partition int32
	Offset    int64
	Attempts  int
	Err       error
}

func (e *RecordError) Error() string {
	return fmt.Sprintf("topic %q partition %d offset %d failed on attempt %d: %v", e.Topic, e.Partition, e.Offset, e.Attempts, e.Err)
}

// Unwrap returns the handler's last error.
func (e *RecordError) Unwrap() error { return e.Err }

type handlerPanic struct {
	value any
	stack []byte
}

func (p *handlerPanic) Error() string { return fmt.Sprintf("panic: %v", p.value) }

// attempt reports whether the record is finished. A failed one is dealt with
// later, so that its waits do not use up the concurrency.
func (c *consumer) attempt(a *assignment, t dispatch.Task) bool {
	var err error
	if c.config.HandlerTimeout > 0 {
		err = c.callWithTimeout(a, t)
	} else {
		err = c.call(a.ctx, t)
	}
	if err != nil {
		c.recoverLater(a, t, err)
	}
	return err == nil
}

func (c *consumer) call(ctx context.Context, t dispatch.Task) (err error) {
	returned := false
	defer func() {
		if returned {
			return
		}
		if value := recover(); value != nil {
			err = &handlerPanic{value, debug.Stack()}
		} else {
			c.fail(recordErrorOf(t, errors.New("the handler ended its goroutine")))
		}
	}()
	err = c.handle(ctx, messageOf(t.Record, t.Attempt))
	returned = true
	return err
}

// overdueKey is what a call that is still running keeps from running: its key,
// or only its own record if that is not ordered.
type overdueKey struct {
	ordered bool
	id      uint64
}

func (c *consumer) callWithTimeout(a *assignment, t dispatch.Task) error {
	ctx, cancel := context.WithTimeout(a.ctx, c.config.HandlerTimeout)
	defer cancel()
	key := overdueKey{t.Ordered, t.Key}
	if !t.Ordered {
		key.id = uint64(t.Record.Offset)
	}
	if earlier, ok := a.overdue.Load(key); ok {
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
			return fmt.Errorf("an earlier call for this key timed out and is still running: %w", ctx.Err())
		}
	}

	err := errors.New("the handler ended its goroutine")
	returned := make(chan struct{})
	c.helpers.Go(func() {
		defer close(returned)
		err = c.call(ctx, t)
	})
	select {
	case <-returned:
		if ctx.Err() == nil { // a handler that is cut short may well return nil
			return err
		}
	case <-ctx.Done():
		c.trackOverdue(a, key, returned)
	}
	return fmt.Errorf("the handler took more than %v: %w", c.config.HandlerTimeout, ctx.Err())
}

func (c *consumer) trackOverdue(a *assignment, key overdueKey, returned chan struct{}) {
	a.overdue.Store(key, returned)
	if n := c.overdue.Add(1); n > int64(c.config.Concurrency+maxOverdueCalls) {
		c.fail(fmt.Errorf("%d calls of the handler have timed out and not returned: it must heed its context", n))
	}
	c.helpers.Go(func() {
		select {
		case <-returned:
			a.overdue.CompareAndDelete(key, returned)
			c.overdue.Add(-1)
		case <-c.life.Done():
		}
	})
}

// recoverLater retries a record or gives it up. Once the assignment has ended
// it does neither: the next owner starts the record afresh.
func (c *consumer) recoverLater(a *assignment, t dispatch.Task, cause error) {
	if a.ctx.Err() != nil {
		return
	}
	if _, fatal := errors.AsType[fatalError](cause); fatal {
		c.stopAt(a, t, cause)
		return
	}
	_, permanent := errors.AsType[permanentError](cause)
	again := !permanent && t.Attempt < c.config.MaxAttempts
	c.logFailure(a, t, cause, again)
	// An outage behind the handler fails whole windows, so a record that waits
	// must not have a goroutine, which takes ten times its memory.
	t = t.Detached()
	switch {
	case again:
		time.AfterFunc(handlerBackoff(c.config.Backoff, t.Attempt, rand.Float64()), t.Retry)
	case c.deadLetters == nil:
		c.stopAt(a, t, cause)
	case c.deadLetters.enqueue(givenUp{a, t, cause}):
		c.helpers.Go(c.writeDeadLetters)
	}
}

func (c *consumer) writeDeadLetters() {
	for g, ok := c.deadLetters.next(); ok; g, ok = c.deadLetters.next() {
		if err := c.deadLetters.write(g.assignment.ctx, messageOf(g.task.Record, g.task.Attempt), g.cause); err != nil {
			c.stopAt(g.assignment, g.task, fmt.Errorf("%w; and dead-letter topic %q did not take it: %w", g.cause, c.config.DeadLetterTopic, err))
		} else {
			g.task.DeadLettered()
		}
	}
}

func (c *consumer) stopAt(a *assignment, t dispatch.Task, cause error) {
	if a.ctx.Err() == nil {
		c.fail(recordErrorOf(t, cause))
		t.Abandon()
	}
}

func recordErrorOf(t dispatch.Task, cause error) *RecordError {
	r := t.Record
	return &RecordError{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Attempts: t.Attempt, Err: cause}
}

// handlerBackoff is the wait after a failed attempt. random is in [0, 1).
func handlerBackoff(first time.Duration, attempt int, random float64) time.Duration {
	wait := first
	for ; attempt > 1 && wait < maxHandlerBackoff; attempt-- {
		wait = min(2*wait, maxHandlerBackoff)
	}
	return time.Duration(float64(wait) * (0.8 + 0.4*random))
}

func (c *consumer) logFailure(a *assignment, t dispatch.Task, cause error, again bool) {
	message, logged := "the handler failed; retrying", &a.retryLogged
	if !again {
		message, logged = "the handler failed; giving the record up", &a.giveUpLogged
	}
	now, last := time.Now().UnixNano(), logged.Load()
	if now-last < int64(failureLogInterval) || !logged.CompareAndSwap(last, now) {
		return
	}
	log := c.log.With("topic", a.topic, "partition", a.partition, "offset", t.Record.Offset, "error", cause)
	if p, ok := errors.AsType[*handlerPanic](cause); ok {
		log = log.With("stack", string(p.stack))
	}
	log.Warn(message)
}

// logHeldRecords names, once, a record that is a partition's oldest unfinished
// one at two looks in a row. A handler that hangs would otherwise leave no trace.
func (c *consumer) logHeldRecords() {
	type held struct {
		assignment *assignment
		offset     int64
	}
	var before map[held]int
	for sleep.Within(c.running, time.Minute) {
		looks := map[held]int{}
		for _, a := range c.assignments() {
			state := a.queue.State()
			if state.Active == 0 {
				continue
			}
			record := held{a, state.Frontier.Offset}
			if looks[record] = before[record] + 1; looks[record] == 2 {
				c.log.Warn("a record has been unfinished for over a minute, and holds back its key and the commit",
					"topic", a.topic, "partition", a.partition, "offset", record.offset)
			}
		}
		before = looks
	}
}
