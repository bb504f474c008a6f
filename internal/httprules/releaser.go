package httprules

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/route"
)

const (
	releasesAtOnce  = 32
	releasesWaiting = 64 // for each worker
)

// storage says where a rule went.
type storage int

const (
	notStored storage = iota
	withKey           // which is now released
	underName         // since the key has another method's rule
)

// releaser stores rules in the background, so that extraction goes on while the
// releases topic is slow or down. The keys just stay pinned for longer.
type releaser struct {
	releases *evenkeel.Releases
	ended    func(l *learner, kept storage, err error)

	// All rules of a key go to one worker, or two methods could both take the key.
	offers    [releasesAtOnce]chan *learner
	life      context.Context
	end       context.CancelFunc
	workers   sync.WaitGroup
	abandoned atomic.Int64
}

func startReleaser(releases *evenkeel.Releases, ended func(*learner, storage, error)) *releaser {
	r := &releaser{releases: releases, ended: ended}
	r.life, r.end = context.WithCancel(context.Background())
	for i := range r.offers {
		r.offers[i] = make(chan *learner, releasesWaiting)
		r.workers.Go(func() { r.work(r.offers[i]) })
	}
	return r
}

func (r *releaser) queueOf(l *learner) chan<- *learner {
	return r.offers[route.Murmur2.Partition(l.key(), releasesAtOnce)]
}

// offer reports false if too many rules are waiting already.
func (r *releaser) offer(l *learner) bool {
	select {
	case r.queueOf(l) <- l:
		return true
	default:
		return false
	}
}

func (r *releaser) work(offers <-chan *learner) {
	for l := range offers {
		kept, err := r.store(l)
		switch {
		case err == nil || errors.Is(err, evenkeel.ErrTooLarge): // a monstrous key just stays pinned
			r.ended(l, kept, nil)
		case r.life.Err() != nil:
			r.abandoned.Add(1)
		default:
			r.ended(l, notStored, fmt.Errorf("releasing a key: %w", err))
		}
	}
}

func (r *releaser) store(l *learner) (storage, error) {
	if released, err := r.releases.TryRelease(r.life, l.key(), l.rule.payload()); released {
		return withKey, nil
	} else if err != nil {
		return notStored, err
	}
	payload, _ := r.releases.Lookup(l.key())
	if first, isRule := ParseRule(payload); !isRule || first.covers(l.rule.Method) {
		return notStored, nil
	}
	if stored, err := r.releases.TryRelease(r.life, []byte(l.name), l.rule.payload()); !stored {
		return notStored, err
	}
	return underName, nil
}

func (r *releaser) close(ctx context.Context, last []*learner) error {
	defer r.end()
	defer context.AfterFunc(ctx, r.end)()
	for _, l := range last {
		r.queueOf(l) <- l // workers drain the queue at once when life ends
	}
	for _, offers := range r.offers {
		close(offers)
	}
	r.workers.Wait()
	if n := r.abandoned.Load(); n > 0 {
		return fmt.Errorf("the releases topic did not take %d of the rules in time; their keys will be learned again", n)
	}
	return nil
}
