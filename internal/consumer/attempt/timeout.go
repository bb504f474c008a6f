package attempt

import (
	"context"
	"errors"
	"fmt"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// maxOverdueCalls, beyond Concurrency, bounds the goroutines that handlers
// which ignore their context can leak.
const maxOverdueCalls = 1000

// overdueKey is what a call that is still running keeps from running: its key,
// or only its own record if that is not ordered.
type overdueKey struct {
	ordered bool
	id      uint64
}

func (r *Runner) callWithTimeout(s *spell, t dispatch.Task) error {
	ctx, cancel := context.WithTimeout(s.ctx, r.config.Timeout)
	defer cancel()
	key := overdueKey{t.Ordered, t.Key}
	if !t.Ordered {
		key.id = uint64(t.Record.Offset)
	}
	if earlier, ok := s.overdue.Load(key); ok {
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
			return fmt.Errorf("an earlier call for this key timed out and is still running: %w", ctx.Err())
		}
	}

	err := errors.New("the handler ended its goroutine")
	returned := make(chan struct{})
	r.host.Go(func() {
		defer close(returned)
		err = r.call(ctx, t)
	})
	select {
	case <-returned:
		if ctx.Err() == nil { // a handler that is cut short may well return nil
			return err
		}
	case <-ctx.Done():
		r.trackOverdue(s, key, returned)
	}
	return fmt.Errorf("the handler took more than %v: %w", r.config.Timeout, ctx.Err())
}

func (r *Runner) trackOverdue(s *spell, key overdueKey, returned chan struct{}) {
	s.overdue.Store(key, returned)
	if n := r.overdue.Add(1); n > int64(r.config.Concurrency+maxOverdueCalls) {
		r.host.Fail(fmt.Errorf("%d calls of the handler have timed out and not returned: it must heed its context", n))
	}
	r.host.Go(func() {
		select {
		case <-returned:
			s.overdue.CompareAndDelete(key, returned)
			r.overdue.Add(-1)
		case <-r.host.Life.Done():
		}
	})
}
