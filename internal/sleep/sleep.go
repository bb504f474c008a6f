// Package sleep waits for a time that a context can cut short.
package sleep

import (
	"context"
	"time"
)

// Within reports whether the time passed before ctx ended.
func Within(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
