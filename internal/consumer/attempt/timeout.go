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

func (r *Runner) callWithTimeout(s *spell, t dispatch.Task) error {
	ctx, cancel := context.WithTimeout(s.ctx, r.config.Timeout)
	defer cancel()
	if r.overdue.Load() > 0 && !s.awaitOverdue(ctx, t.Claims()) {
		return fmt.Errorf("an earlier call for this key timed out and is still running: %w", ctx.Err())
	}

	err := errors.New("the handler ended its goroutine")
	returned := make(chan struct{})
	r.host.Go(func() {
		defer close(returned)
		err = r.call(ctx, &t)
	})
	select {
	case <-returned:
		if ctx.Err() == nil { // a handler that is cut short may well return nil
			return err
		}
	case <-ctx.Done():
		r.trackOverdue(s, t.Claims(), returned)
	}
	return fmt.Errorf("the handler took more than %v: %w", r.config.Timeout, ctx.Err())
}

func (r *Runner) trackOverdue(s *spell, claims []dispatch.Claim, returned chan struct{}) {
	for _, claim := range claims {
		s.overdue.Store(claim, returned)
	}
	if n := r.overdue.Add(1); n > int64(r.config.Concurrency+maxOverdueCalls) {
		r.host.Fail(fmt.Errorf("%d calls of the handler have timed out and not returned: it must heed its context", n))
	}
	r.host.Go(func() {
		select {
		case <-returned:
			for _, claim := range claims {
				s.overdue.CompareAndDelete(claim, returned)
			}
			r.overdue.Add(-1)
		case <-r.host.Life.Done():
		}
	})
}

// awaitOverdue reports false if ctx ends before the calls that hold the claims.
func (s *spell) awaitOverdue(ctx context.Context, claims []dispatch.Claim) bool {
	for _, claim := range claims {
		if earlier, ok := s.overdue.Load(claim); ok {
			select {
			case <-earlier.(chan struct{}):
			case <-ctx.Done():
				return false
			}
		}
	}
	return true
}
