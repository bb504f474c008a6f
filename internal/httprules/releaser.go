package httprules

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/evenkeel/evenkeel"
)

const (
	releasesAtOnce  = 32
	releasesWaiting = 1024
)

// releaser stores rules in the background, so that extraction goes on while the
// releases topic is slow or down. The keys just stay pinned for longer.
type releaser struct {
	releases *evenkeel.Releases
	ended    func(l *learner, released bool, err error)

	offers    chan *learner
	life      context.Context
	end       context.CancelFunc
	workers   sync.WaitGroup
	abandoned atomic.Int64
}

func startReleaser(releases *evenkeel.Releases, ended func(*learner, bool, error)) *releaser {
	r := &releaser{releases: releases, ended: ended, offers: make(chan *learner, releasesWaiting)}
	r.life, r.end = context.WithCancel(context.Background())
	for range releasesAtOnce {
		r.workers.Go(r.work)
	}
	return r
}

// offer reports false if too many rules are waiting already.
func (r *releaser) offer(l *learner) bool {
	select {
	case r.offers <- l:
		return true
	default:
		return false
	}
}

func (r *releaser) work() {
	for l := range r.offers {
		released, err := r.releases.TryRelease(r.life, []byte(l.key), l.rule.payload())
		switch {
		case err == nil || errors.Is(err, evenkeel.ErrTooLarge): // a monstrous key just stays pinned
			r.ended(l, released, nil)
		case r.life.Err() != nil:
			r.abandoned.Add(1)
		default:
			r.ended(l, false, fmt.Errorf("releasing a key: %w", err))
		}
	}
}

func (r *releaser) close(ctx context.Context, last []*learner) error {
	defer r.end()
	defer context.AfterFunc(ctx, r.end)()
	for _, l := range last {
		r.offers <- l // workers drain the queue at once when life ends
	}
	close(r.offers)
	r.workers.Wait()
	if n := r.abandoned.Load(); n > 0 {
		return fmt.Errorf("the releases topic did not take %d of the rules in time; their keys will be learned again", n)
	}
	return nil
}
