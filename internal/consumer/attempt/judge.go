package attempt

import (
	"cmp"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

const (
	maxBackoff = 30 * time.Second

	// fewSuspects may be given up with no sign that other records succeed.
	// manySuspects begin an outage at once.
	fewSuspects  = 3
	manySuspects = 8

	// A first failure raises the score by failureWeight. An outage begins at
	// outageScore, and can end below half of that.
	failureWeight = 2
	outageScore   = 32
)

// failure is a call that returned an error, and the marks on that.
type failure struct {
	call    int64
	records int

	fatal, permanent, unavailable, later bool
	wait                                 time.Duration // if later
}

// verdict is what to do with a task that has failed.
type verdict uint8

const (
	retry  verdict = iota // after a wait
	narrow                // at once, in halves
	hold                  // until a probe, or the end of the outage
	giveUp
	stop
)

// judge tells bad records from outages.
type judge struct {
	maxAttempts  int
	backoff      time.Duration
	blameRecords bool

	seen     dispatch.Outcomes
	suspects []int64 // each is cleared by the success of a later call than this
	score    int64
	unaided  int64 // the score that plain errors alone would give
	era      int   // a History of another era is void

	outage     bool
	alarm      int64     // the latest call that said Unavailable
	declared   bool      // the outage rests on that call's word
	rebuttals  int       // probes since then that have failed with a plain error
	quietUntil time.Time // the dependency has asked for no call before
}

func newJudge(config Config) judge {
	return judge{maxAttempts: config.MaxAttempts, backoff: config.Backoff, blameRecords: config.BlameRecords, era: 1}
}

// observe takes note of the successes so far.
func (j *judge) observe(now dispatch.Outcomes) {
	// Bad records can take longer than good ones, and so fail together after them.
	// Hence successes also count in advance, for those that are still undecided.
	least := -failureWeight * int64(now.Undecided)
	handled := max(now.Handled-j.seen.Handled, 0)
	j.score, j.unaided = max(j.score-handled, least), max(j.unaided-handled, 0)
	j.seen = dispatch.Outcomes{Handled: max(j.seen.Handled, now.Handled), LatestGood: max(j.seen.LatestGood, now.LatestGood)}
	j.suspects = slices.DeleteFunc(j.suspects, func(call int64) bool { return call < j.seen.LatestGood })
}

// failed decides about a failure, and may begin an outage. history is called
// only for a failure that may be part of one. random is in [0, 1).
func (j *judge) failed(f failure, history func() *dispatch.History, now time.Time, random float64) (_ verdict, wait time.Duration) {
	switch {
	case f.fatal:
		return stop, 0
	case f.unavailable:
		j.alarmed(f, history(), now)
		return hold, 0
	case f.later && !f.permanent:
		return retry, cmp.Or(f.wait, backoff(j.backoff, 1, random))
	case f.records > 1:
		return narrow, 0
	case f.permanent:
		return giveUp, 0
	}
	h := history()
	parted := h.Parted
	if h.Era != j.era {
		*h = dispatch.History{Era: j.era, Alarms: h.Alarms}
	}
	if !h.Suspect {
		j.suspect(cmp.Or(parted, f.call))
		h.Suspect = true
	}
	if j.declared && h.Held && f.call > j.alarm {
		j.rebuttals++
	}
	if !j.outage {
		if h.Held { // or a few successes would condemn any number of held records
			h.Held, j.score = false, min(j.score+failureWeight, outageScore)
		}
		h.Strikes++
		exhausted, suspects := h.Strikes >= j.maxAttempts, len(j.suspects)
		j.outage = j.score >= outageScore || suspects >= manySuspects || exhausted && suspects > fewSuspects
	}
	switch {
	case j.outage:
		return hold, 0
	case h.Strikes < j.maxAttempts:
		return retry, backoff(j.backoff, h.Strikes, random)
	}
	return giveUp, 0
}

func (j *judge) suspect(call int64) {
	if j.blameRecords {
		return
	}
	j.score, j.unaided = min(j.score+failureWeight, outageScore), min(j.unaided+failureWeight, outageScore)
	if call >= j.seen.LatestGood {
		if j.suspects = append(j.suspects, call); len(j.suspects) > manySuspects {
			j.suspects = j.suspects[1:]
		}
	}
}

func (j *judge) alarmed(f failure, h *dispatch.History, now time.Time) {
	if h.Era != j.era {
		*h = dispatch.History{Era: j.era, Alarms: h.Alarms}
	}
	if !j.outage {
		h.Alarms++
	}
	j.outage, j.score, j.alarm = true, outageScore, max(j.alarm, f.call)
	j.declared, j.rebuttals = true, 0
	if until := now.Add(f.wait); until.After(j.quietUntil) {
		j.quietUntil = until
	}
}

// recovered notes the success, in a call, of a record that had failed.
func (j *judge) recovered(call int64, h *dispatch.History) {
	switch {
	case h.Era != j.era:
	case h.Held && call > j.alarm:
		j.era, j.score, j.unaided, j.suspects = j.era+1, 0, 0, nil
	default:
		j.score -= failureWeight
	}
}

// review ends the outage if the evidence allows.
func (j *judge) review(now time.Time) {
	switch {
	case now.Before(j.quietUntil):
	case j.score < outageScore/2 && len(j.suspects) <= fewSuspects && j.seen.LatestGood > j.alarm:
		j.outage = false
	case j.declared && j.rebuttals >= j.maxAttempts:
		j.declared, j.score, j.outage = false, j.unaided, j.unaided >= outageScore/2 || len(j.suspects) > fewSuspects
	}
	j.declared = j.declared && j.outage
}

// dismiss ends an outage of which no failed record is left.
func (j *judge) dismiss() { j.outage, j.score, j.unaided, j.suspects = false, 0, 0, nil }

// restAfterOutage is how much longer a held record waits. If no held record has
// succeeded, fresh ones get a start in which to lower the score. One that begins
// outage after outage, while others succeed, must not keep them all paused.
func (j *judge) restAfterOutage(h *dispatch.History, random float64) time.Duration {
	switch {
	case h.Alarms >= 2:
		return backoff(j.backoff, h.Alarms, random)
	case h.Era == j.era:
		return min(j.backoff, probeInterval)
	}
	return 0
}

// backoff is the wait after a failed attempt. random is in [0, 1).
func backoff(first time.Duration, attempt int, random float64) time.Duration {
	wait := first
	for ; attempt > 1 && wait < maxBackoff; attempt-- {
		wait = min(2*wait, maxBackoff)
	}
	return time.Duration(float64(wait) * (0.8 + 0.4*random))
}
