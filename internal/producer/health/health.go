package health

import "time"

const (
	// MinPatience is the least time without progress that counts as a stall.
	MinPatience = 750 * time.Millisecond
	// maxPatience is the most, however slow the rest of the cluster is.
	maxPatience = 10 * time.Second
	// slowFactor is how much slower than the others a lane must be.
	slowFactor = 4

	firstHold   = time.Second
	longestHold = 30 * time.Second
	ramp        = 3 * time.Second
	// relapse is how soon after recovering a stall counts as flapping.
	relapse = 30 * time.Second
)

// State is a verdict on a lane.
type State int

const (
	// Healthy lanes make progress, if slowly.
	Healthy State = iota
	// Stalled lanes make none, or far less than the others.
	Stalled
	// Recovering lanes are moving again, but not yet trusted with their full share.
	Recovering
)

// Health is one lane's verdict. The zero value is healthy.
type Health struct {
	state State
	// failing grows while attempts fail and shrinks more slowly while they do
	// not, so that many short outages add up as one long one would.
	failing time.Duration
	hold    time.Duration // how long a recovering lane gets no optional traffic
	movedAt time.Time     // when it last began to recover
}

// Sample is what was seen of a lane since the last one.
type Sample struct {
	Elapsed  time.Duration
	Silence  time.Duration // how long its work has waited without progress
	Patience time.Duration // how long is too long; see Patience
	Failing  bool          // its latest attempt met an error, or it has no leader
}

// State is the current verdict.
func (h *Health) State() State { return h.state }

// Observe updates the verdict.
func (h *Health) Observe(now time.Time, s Sample) {
	if s.Failing {
		h.failing = min(h.failing+s.Elapsed, MinPatience)
	} else {
		h.failing = max(h.failing-s.Elapsed/slowFactor, 0)
	}
	switch {
	case h.state == Stalled:
	case h.failing >= MinPatience || s.Silence >= s.Patience:
		h.state = Stalled
		if now.Sub(h.movedAt) < h.hold+ramp+relapse {
			h.hold = min(2*h.hold, longestHold)
		} else {
			h.hold = firstHold
		}
	case h.state == Recovering && now.Sub(h.movedAt) >= h.hold+ramp:
		h.state = Healthy
	}
}

// Answered notes a good reply. Only a prompt one ends a stall: a broker that
// answers everything two seconds late is still sick.
func (h *Health) Answered(now time.Time, latency, patience time.Duration) {
	if h.state == Stalled && latency < patience {
		h.state, h.movedAt = Recovering, now
		h.failing = min(h.failing, MinPatience/2)
	}
}

// Weight is the part of its normal share of optional traffic that the lane should get.
func (h *Health) Weight(now time.Time) float64 {
	switch h.state {
	case Stalled:
		return 0
	case Recovering:
		return min(max(float64(now.Sub(h.movedAt)-h.hold)/float64(ramp), 0), 1)
	default:
		return 1
	}
}
