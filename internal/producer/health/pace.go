package health

import (
	"slices"
	"time"
)

// Pace is how long a broker's replies have been taking. It rises at once and
// falls slowly, so that a cluster that turns slow everywhere is believed at once.
type Pace time.Duration

// Add notes one reply's latency.
func (p *Pace) Add(latency time.Duration) {
	*p = max(Pace(latency), *p+(Pace(latency)-*p)/4)
}

// Patience is how long to wait for a lane when normal replies take this long.
func Patience(normal time.Duration) time.Duration {
	return min(max(slowFactor*normal, MinPatience), maxPatience)
}

// Peers holds, sorted, how long each broker takes: its Pace, or its present
// silence if that is longer.
type Peers []time.Duration

// Patience is how long to wait for the broker that takes own, judged by the
// median of the others. With 2 ms, 3 ms and 2 s, the slow one gets 750 ms; with
// 2 s everywhere, each gets 8 s.
func (p Peers) Patience(own time.Duration) time.Duration {
	if len(p) < 2 {
		return maxPatience // nothing to compare with
	}
	median := (len(p) - 2) / 2
	if at, _ := slices.BinarySearch(p, own); at <= median {
		median++
	}
	return Patience(p[median])
}
