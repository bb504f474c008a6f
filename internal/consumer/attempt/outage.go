package attempt

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

const (
	// probeInterval gives a dead dependency two or three calls a second. Probes
	// do not wait for each other, as one may hang long after the repair.
	probeInterval = 400 * time.Millisecond

	// An outage that closely follows another is logged only once it has lasted
	// this long.
	briefOutage = 5 * time.Second
)

// outage is a time in which the pool is paused.
type outage struct {
	since  time.Time
	cause  error  // the latest
	held   []kept // in the order that they are probed
	logged bool
	over   chan struct{}
}

// Outages returns how long the present outage has lasted, which is more than
// zero if there is one, and how many there have been.
func (r *Runner) Outages() (present time.Duration, all int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.outage != nil {
		present = max(time.Since(r.outage.since), 1)
	}
	return present, r.outages
}

// decide asks the judge, and holds the task if that is the verdict.
func (r *Runner) decide(s *spell, t dispatch.Task, cause error) (verdict, time.Duration) {
	f := failureOf(t, cause)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.judge.observe(r.host.Pool.Outcomes())
	verdict, wait := r.judge.failed(f, t.History, time.Now(), rand.Float64())
	if verdict == hold {
		if r.outage == nil {
			r.beginOutageLocked()
		} else if f.wait > 0 {
			r.host.Pool.Pause(true) // this takes back a permit that no record has used yet
		}
		r.outage.cause = cause
		r.logOutageLocked()
		r.holdLocked(kept{s, t.Detached().Resting(), cause})
	}
	return verdict, wait
}

func (r *Runner) holdLocked(k kept) {
	k.task.History().Held = true
	r.outage.held = append(r.outage.held, k)
}

// succeeded weighs a success that may be news. The pool has not counted it yet.
func (r *Runner) succeeded(s *spell, t dispatch.Task) {
	if s.ctx.Err() != nil {
		return // a cancelled handler may well return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	outcomes := r.host.Pool.Outcomes()
	outcomes.Handled, outcomes.LatestGood = outcomes.Handled+int64(t.Len()), max(outcomes.LatestGood, t.Call)
	r.judge.observe(outcomes)
	if t.Attempt > 1 {
		r.judge.recovered(t.Call, t.History())
	}
	if now := time.Now(); r.outage != nil && !r.reviewLocked(now) && !now.Before(r.judge.quietUntil) {
		r.host.Pool.Permit() // only failures need to be rare
	}
}

func (r *Runner) beginOutageLocked() {
	o := &outage{since: time.Now(), over: make(chan struct{})}
	r.outage = o
	r.outages++
	r.paused.Store(true)
	r.host.Pool.Pause(true)
	r.host.Go(func() {
		next := time.NewTimer(min(r.config.Backoff, probeInterval))
		defer next.Stop()
		for turn := 0; ; turn++ {
			select {
			case <-next.C:
				r.probe(o, turn%2 == 1)
				next.Reset(probeInterval)
			case <-o.over:
				return
			case <-r.host.Life.Done():
				return
			}
		}
	})
}

// probe lets one call through: of a fresh record, or of the held one whose turn it is.
func (r *Runner) probe(o *outage, fresh bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.outage != o {
		return
	}
	now := time.Now()
	quiet := now.Before(r.judge.quietUntil)
	o.held = slices.DeleteFunc(o.held, kept.ended)
	if r.judge.observe(r.host.Pool.Outcomes()); !quiet && len(o.held) == 0 && !r.host.Pool.Troubled() {
		r.judge.dismiss()
	}
	if r.reviewLocked(now) {
		return
	}
	r.logOutageLocked()
	switch limit := r.config.OutageTimeout; {
	case limit > 0 && now.Sub(o.since) >= limit:
		r.host.Fail(fmt.Errorf("%w in %v; the last: %w", ErrOutage, limit, o.cause))
	case quiet:
	case fresh || len(o.held) == 0:
		r.host.Pool.Permit()
	default:
		o.held[0].task.Probe()
		o.held[0], o.held = kept{}, o.held[1:]
	}
}

// reviewLocked ends the outage if the judge agrees, and reports whether it did.
func (r *Runner) reviewLocked(now time.Time) (ended bool) {
	if r.judge.review(now); r.judge.outage {
		return false
	}
	o := r.outage
	r.outage = nil
	r.paused.Store(false)
	close(o.over)
	if o.logged {
		r.host.Log.Info("the outage is over; work has resumed", "lasted", now.Sub(o.since).Round(time.Millisecond))
	}
	for _, k := range slices.Backward(o.held) {
		if rest := r.judge.restAfterOutage(k.task.History(), rand.Float64()); rest > 0 {
			r.retryAfterLocked(rest, k)
		} else {
			k.task.Retry()
		}
	}
	r.host.Pool.Pause(false)
	return true
}

func (r *Runner) logOutageLocked() {
	o := r.outage
	if !o.logged && (time.Since(r.loggedAt) >= failureLogInterval || time.Since(o.since) >= briefOutage) {
		o.logged, r.loggedAt = true, time.Now()
		r.host.Log.Warn("outage: the handler's failures are general; pausing, probing and giving no record up", "error", o.cause,
			"hint", "if the records are at fault, return Permanent for them, or set BlameRecords (--blame-records)")
	}
}
