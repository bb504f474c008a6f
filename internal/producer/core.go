package producer

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
)

// core is what every part of a producer shares.
type core struct {
	config  Config
	control *cluster.Control
	stop    func(cause error) // ends the producer; it takes the lock

	ctx     context.Context // of the workers; it ends when sending stops
	workers sync.WaitGroup

	wakeWatch, wakeRefresh, wakeReport signal

	// mu is the producer's lock. It guards what follows, every part, and every
	// topic, lane, batch and link.
	mu        sync.Mutex
	changed   waitList // for rare events: a change of health, of a topic, or of refusal
	clock     recordClock
	random    *rand.Rand
	notices   []notice  // for the reporter to log
	watching  bool      // the watcher is ticking, or has been woken
	resumedAt time.Time // when this process last woke from a pause
	refusal   error     // why Send accepts nothing more
	stopped   bool      // nothing more goes to a broker
}

// awaitLocked releases the lock until the given list is woken, one of the rare
// events happens, or ctx ends. Frequent events have lists of their own, so that
// senders who wait for a sick broker cost the healthy ones nothing.
func (c *core) awaitLocked(ctx context.Context, own *waitList) error {
	changed, woken := c.changed.join(), own.join()
	c.mu.Unlock()
	defer c.mu.Lock()
	select {
	case <-changed:
	case <-woken:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// announceLocked wakes everyone in awaitLocked.
func (c *core) announceLocked() { c.changed.wake() }

func (c *core) startWatchLocked() {
	if !c.watching {
		c.watching = true
		c.wakeWatch.raise()
	}
}

// waitedLocked is the time since start, without any that a quota or our own pause explains.
func (c *core) waitedLocked(b *broker, start, now time.Time) time.Duration {
	waited := min(now.Sub(start), now.Sub(c.resumedAt))
	if b != nil {
		waited = min(waited, now.Sub(b.excusedUntil))
	}
	return max(waited, 0)
}

func (c *core) refuseLocked(cause error) {
	if c.refusal == nil {
		c.refusal = cause
		c.announceLocked()
	}
}

// haltLocked stops the producer for a cause that no retry can cure.
func (c *core) haltLocked(cause error) {
	if !c.stopped {
		c.logErrorLocked("the producer has stopped", "cause", cause)
		c.refuseLocked(cause)
		c.stopped = true
		go c.stop(cause) // Close waits for it
	}
}

type notice struct {
	level   slog.Level
	message string
	args    []any
}

func (c *core) logLocked(level slog.Level, message string, args ...any) {
	c.notices = append(c.notices, notice{level: level, message: message, args: args})
	c.wakeReport.raise()
}

func (c *core) logErrorLocked(message string, args ...any) {
	c.logLocked(slog.LevelError, message, args...)
}

func (c *core) logLaneLocked(l *lane, level slog.Level, message string, args ...any) {
	c.logLocked(level, message, append([]any{"topic", l.topic.name, "partition", l.partition, "broker", l.state.Leader}, args...)...)
}
