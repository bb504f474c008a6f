package health

import (
	"slices"
	"time"
)

const (
	// A broker is slow if it takes slowRatio times as long as the others, and
	// slowMargin more. The margin is beyond what lies between a region's zones.
	slowRatio  = 2
	slowMargin = 5 * time.Millisecond

	// A verdict rests on a spell of this length.
	spell = 100 * time.Millisecond
	// slowReplies in a row make a broker slow, over at least slowSpells. A busy
	// broker often lags for less, and avoiding it would only make the topic uneven.
	slowReplies = 8
	slowSpells  = 5

	// A slow broker keeps 1/64 of its share, which is how its healing is noticed.
	mostHalvings = 6
)

// Speed judges a broker that answers, but more slowly than the others. It goes
// by the quickest reply of each spell, which neither a pause nor a queue of our
// own making can raise. The zero value has seen no reply.
type Speed struct {
	began    time.Time // the present spell, with its first reply
	quickest time.Duration
	replies  int

	takes    time.Duration // in the last spell
	endedAt  time.Time
	slow     int // replies in the slow spells since the last that was not
	spells   int // of those
	halvings int
}

// Add notes a reply, and reports whether the spell is over. The caller then calls Judge.
func (s *Speed) Add(now time.Time, latency time.Duration) (over bool) {
	if s.replies == 0 {
		s.began, s.quickest = now, latency
	}
	s.replies, s.quickest = s.replies+1, min(s.quickest, latency)
	return now.Sub(s.began) >= spell
}

// Takes returns how long the broker took in its last spell, and false if that is too old to go by.
func (s *Speed) Takes(now time.Time) (time.Duration, bool) {
	return s.takes, !s.endedAt.IsZero() && now.Sub(s.endedAt) < time.Minute
}

// Judge ends the spell, given what the other brokers take, which it sorts. Their
// upper median is the measure, so that at most half of the brokers are slow.
func (s *Speed) Judge(now time.Time, others []time.Duration) {
	slices.Sort(others)
	replies := s.replies
	s.takes, s.endedAt, s.replies = s.quickest, now, 0
	if len(others) == 0 || s.takes <= slowRatio*others[len(others)/2]+slowMargin {
		s.slow, s.spells, s.halvings = 0, 0, max(s.halvings-2, 0)
		return
	}
	if s.slow, s.spells = s.slow+replies, s.spells+1; s.slow >= slowReplies && s.spells >= slowSpells {
		s.halvings = min(s.halvings+3, mostHalvings)
	}
}

// Weight is the part of its normal share of optional traffic that the broker should get.
func (s *Speed) Weight() float64 { return 1 / float64(int(1)<<s.halvings) }
