package evenkeel

import "time"

// WakeFromPause lets the producer find that its last tick was d ago, as after
// SIGSTOP. Fake time cannot stop some goroutines and run others.
func (p *Producer) WakeFromPause(d time.Duration) { p.tick(time.Now().Add(-d), shortestTick) }
