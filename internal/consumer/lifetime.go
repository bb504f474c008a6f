package consumer

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
)

// lifetime is how the parts stop together.
type lifetime struct {
	// running ends when the consumer should stop, and life once it has drained.
	running, life context.Context
	stop, end     context.CancelFunc
	helpers       sync.WaitGroup // end with life, unless the user's code hangs
	log           *slog.Logger

	firstFailure atomic.Pointer[error]
}

func newLifetime(ctx context.Context, log *slog.Logger) *lifetime {
	l := &lifetime{log: log}
	l.running, l.stop = context.WithCancel(ctx)
	l.life, l.end = context.WithCancel(context.WithoutCancel(ctx))
	return l
}

// fail stops the consumer, which returns the first such error.
func (l *lifetime) fail(err error) {
	l.firstFailure.CompareAndSwap(nil, &err)
	l.stop()
}

func (l *lifetime) failure() error {
	if err := l.firstFailure.Load(); err != nil {
		return *err
	}
	return nil
}
