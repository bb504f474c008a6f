package soak

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"time"

	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

// tally counts one kind of event as the history grows.
type tally struct {
	journal     *history.Journal
	kind        history.Kind
	next, count int
	clients     uint64 // a bit for each that had such an event
}

// short says by how many events the count falls short.
func (t *tally) short(wanted int) func(context.Context) (int, error) {
	return func(context.Context) (int, error) {
		t.catchUp()
		return wanted - t.count, nil
	}
}

// shortOfClients says how many of the wanted clients have had no such event.
func (t *tally) shortOfClients(wanted int) func(context.Context) (int, error) {
	return func(context.Context) (int, error) {
		t.catchUp()
		return wanted - bits.OnesCount64(t.clients), nil
	}
}

func (t *tally) catchUp() {
	end := t.journal.Len()
	for e := range t.journal.Events(t.next, end) {
		if e.Kind == t.kind {
			t.count++
			t.clients |= 1 << e.Client
		}
	}
	t.next = end
}

var errStoodStill = fmt.Errorf("no progress in %v", patience)

// await polls until nothing is left, for as long as there is progress.
func await(ctx context.Context, what string, left func(context.Context) (int, error)) error {
	for least, movedAt := -1, time.Now(); ; {
		switch n, err := left(ctx); {
		case err == nil && n <= 0:
			return nil
		case err == nil && (least < 0 || n < least):
			least, movedAt = n, time.Now()
		case time.Since(movedAt) > patience:
			return errors.Join(fmt.Errorf("waiting for %s, with %d to go: %w", what, least, errStoodStill), err)
		}
		if !sleep.Within(ctx, 200*time.Millisecond) {
			return ctx.Err()
		}
	}
}
