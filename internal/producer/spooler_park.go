package producer

import (
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/health"
)

// A stalled lane keeps its oldest batches in memory, to try them again, although
// they are on disk too. With many such lanes that would take the memory of the
// healthy ones. So past a quarter of it we park lanes: they drop those copies and
// keep only their stamps, just as a restarted producer would. A probe of the
// broker ends their stall, and they load the batches again.

// copies returns the memory that a stalled lane could give back, and whether any of it is an overdraft.
func (l *lane) copies() (bytes int, overdrawn bool) {
	if l.health.State() != health.Stalled {
		return 0, false
	}
	for _, q := range l.front {
		if q.saved == onDisk {
			bytes, overdrawn = bytes+q.Cap(), overdrawn || q.overdraft > 0
		}
	}
	return bytes, overdrawn
}

// countCopiesLocked reports whether any lane should be parked.
func (s *spooler) countCopiesLocked() (park bool) {
	s.copies = 0
	for _, l := range s.lanes.all {
		bytes, overdrawn := l.copies()
		s.copies, park = s.copies+bytes, park || overdrawn
	}
	return park || s.copies > s.memory.budget.Limit/4
}

// park goes on until an eighth of the memory is left in copies, which is as much as stalled lanes may load.
func (s *spooler) park() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped || !s.countCopiesLocked() {
		return
	}
	now := time.Now()
	for _, l := range s.lanes.all {
		bytes, overdrawn := l.copies()
		if bytes == 0 || !overdrawn && s.copies <= s.memory.budget.Limit/8 {
			continue
		}
		if l.canPark() && l.window.Flying() > 0 && s.links.quietLocked(l.link, now) >= quietThreshold {
			s.links.resetLocked(l.link, errWithdrawn, now)
		}
		if l.canPark() && l.window.Flying() == 0 {
			s.parkLocked(l)
			s.copies -= bytes
		}
	}
	s.links.dispatchLocked(now)
}

// canPark reports whether the front is exactly the frames that the lane has taken from its queue.
func (l *lane) canPark() bool {
	return l.disk.acked == 0 && len(l.disk.refused) == 0 &&
		!slices.ContainsFunc(l.front, func(q *queued) bool { return q.saved != onDisk || q.edited })
}

// parkLocked needs the round too.
func (s *spooler) parkLocked(l *lane) {
	parked := l.front
	l.front, l.disk.resume, l.disk.nextLoad = nil, l.window.Sizes(), 0
	l.disk.queue.Rewind()
	l.disk.unread, l.disk.unreadBytes = l.disk.queue.Unread()
	l.clearTrouble()
	for _, q := range parked {
		s.lanes.releaseLocked(l, q)
	}
}
