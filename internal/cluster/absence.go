package cluster

import "time"

const (
	// TopicGrace is the usual grace of an [Absence].
	TopicGrace = 3 * time.Second

	absentAnswers = 3
)

// Absence decides when a topic is really missing. Brokers hear of a new topic
// at slightly different times, and one that has just started may lack an old
// one. So we believe it only after three answers in a row, which callers take
// from different brokers where they can, and after a grace since the first.
//
// The zero value has heard no such answer.
type Absence struct {
	since   time.Time
	answers int
}

// Confirm notes one more answer that lacks the topic, and reports whether the
// topic is now really missing. A caller for whom a missing topic is the normal
// case, and who cannot wait, gives no grace.
func (a *Absence) Confirm(now time.Time, grace time.Duration) bool {
	if a.answers == 0 {
		a.since = now
	}
	a.answers++
	return a.answers >= absentAnswers && now.Sub(a.since) >= grace
}

// Suspected reports whether the latest answer lacked the topic.
func (a *Absence) Suspected() bool { return a.answers > 0 }

// Refute notes an answer that has the topic.
func (a *Absence) Refute() { *a = Absence{} }
