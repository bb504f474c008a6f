package releases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

func (v *View) publish(change func(*progress)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change(&v.progress)
	close(v.changed)
	v.changed = make(chan struct{})
}

var errStuck = fmt.Errorf("no answer from its leader in %v", patience)

// await waits until reached, or until the follower has got nowhere for a while.
func (v *View) await(ctx context.Context, reached func(progress) bool) error {
	stuck := time.NewTimer(patience)
	defer stuck.Stop()
	for {
		v.mu.Lock()
		now, changed := v.progress, v.changed
		v.mu.Unlock()
		if reached(now) {
			return nil
		}
		select {
		case v.wanted <- struct{}{}:
		default:
		}
		switch {
		case needsOperator(now.err):
			return now.err
		case now.err == nil && !now.loaded:
			stuck.Reset(patience)
		}
		select {
		case <-changed:
		case <-stuck.C:
			return cmp.Or(now.err, errStuck)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (v *View) awaitLoad(ctx context.Context) error {
	err := v.await(ctx, func(p progress) bool { return p.loaded })
	if err == nil {
		return nil
	}
	if needsOperator(err) || ctx.Err() != nil {
		return v.readError(err)
	}
	v.log.Warn("releases have not loaded; every key is pinned until they have", "cause", err)
	return nil
}

func (v *View) readError(cause error) error {
	return fmt.Errorf("reading topic %q: %w", v.topic, cause)
}

// Sync returns once the view holds every release and pin that had been stored
// when it was called. It waits out an outage for as long as ctx allows.
func (v *View) Sync(ctx context.Context) error { return v.call(ctx, v.sync) }

func (v *View) sync(ctx context.Context) error {
	for failures := 1; ; failures++ {
		err := v.catchUp(ctx)
		if err == nil {
			return nil
		}
		if needsOperator(err) || errors.Is(err, context.Cause(ctx)) {
			return v.readError(err)
		}
		if !sleep.Within(ctx, pauseAfter(min(failures, 10), rand.Float64())) {
			return v.readError(fmt.Errorf("%w; before that: %w", context.Cause(ctx), err))
		}
		v.control.Rotate()
	}
}

// catchUp asks for the log's end instead of trusting a fetch: a new leader may
// show fetches an older end than the last one did, but refuses to name it.
func (v *View) catchUp(ctx context.Context) error {
	log, err := v.locate(ctx, true)
	if errors.Is(err, errNoTopic) {
		return v.await(ctx, func(p progress) bool { return p.loaded && p.next == 0 })
	}
	if err != nil {
		return err
	}
	end, err := v.offset(ctx, log, cluster.End)
	if err != nil {
		return err
	}
	return v.await(ctx, func(p progress) bool { return p.loaded && p.id == log.id && p.next >= end })
}
