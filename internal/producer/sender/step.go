package sender

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	firstBackoff   = 10 * time.Millisecond
	longestBackoff = 250 * time.Millisecond
	// maxResequences stops a broker that refuses every sequence from holding a batch for ever.
	maxResequences = 3
)

// Kind says what the caller must do with the batch at the head of its queue.
type Kind int

const (
	// Wait means nothing until the next Report.
	Wait Kind = iota
	// Retry means keep it; Next says when to send it again.
	Retry
	// Stored means remove it as acknowledged.
	Stored
	// Failed means remove it as not written or, with Verdict.Unknown, as maybe written.
	Failed
	// Split means replace it by its first Verdict.Cut records and the rest.
	Split
	// Prune means fail Verdict.BadRecords, as for Failed, and keep the others.
	Prune
	// Stop means that the producer cannot go on.
	Stop
)

// Verdict is a decision about the head of the queue.
type Verdict struct {
	Kind       Kind
	Offset     int64 // of the first record, or -1
	Err        error
	Unknown    bool
	BadRecords []int32
	Cut        int32
	// PossibleLoss means that the leader lacks records that were acknowledged.
	PossibleLoss bool
}

// Step decides on the head of a queue that is not empty. Call it until it says
// Wait. A durable batch, one that is safe on disk, fails only for its own faults.
func (w *Window) Step(now time.Time, random *rand.Rand, durable bool) Verdict {
	if len(w.slots) == 0 {
		return Verdict{}
	}
	switch head := w.slots[0]; {
	case head.stored:
		w.acknowledge(now)
		return Verdict{Kind: Stored, Offset: head.offset}
	case head.doom != nil:
		w.pop()
		return Verdict{Kind: Failed, Err: head.doom, Unknown: head.doubt}
	}
	failed := w.slots[w.probe]
	if w.flying > 0 || failed.reply == nil {
		return Verdict{}
	}
	for i := range w.slots {
		w.slots[i].reply = nil // later batches failed because this one did
	}
	verdict := w.decide(*failed.reply, failed.alone, durable)
	if verdict.Kind == Retry {
		w.retryAt = now.Add(Backoff(w.failures, longestBackoff, random) + followerPause(*failed.reply, w.failures))
		w.failures++
	}
	return verdict
}

// followerPause spares a leader that waits for a follower from being sent a large
// batch, which it has already, every second. Small ones are cheap, and go on asking.
func followerPause(r Reply, failures int) time.Duration {
	const large, first, mostDoublings = 512 << 10, 500 * time.Millisecond, 3
	if !r.WaitsForFollower() {
		return 0
	}
	return first << min(failures, mostDoublings) * time.Duration(min(r.Bytes, large)) / large
}

// Backoff is a jittered, doubling wait after the given number of earlier failures.
func Backoff(failures int, longest time.Duration, random *rand.Rand) time.Duration {
	wait := min(firstBackoff<<min(failures, 16), longest)
	return wait/2 + time.Duration(random.Int64N(int64(wait/2)))
}

func (w *Window) acknowledge(now time.Time) {
	head := w.slots[0]
	w.pop()
	w.failures, w.resequenced, w.skipped = 0, 0, false
	if head.offset >= 0 {
		w.lastOffset = head.offset + int64(head.records) - 1
	}
	// Only a stamp of the present epoch shows that the leader knows that epoch.
	if head.stamped && w.hasID && head.stamp.ProducerID == w.next.ProducerID {
		w.trustedUntil = time.UnixMilli(min(head.newest, now.UnixMilli())).Add(trustFor)
	} else {
		w.trustedUntil = time.Time{}
	}
	w.avoidWrap()
}

func (w *Window) pop() {
	w.slots = slices.Delete(w.slots, 0, 1)
	w.head++
}

func (w *Window) decide(r Reply, alone, durable bool) Verdict {
	again := Verdict{Kind: Retry, Err: r.Cause()}
	action := r.outcome().action
	if action == resequence && alone {
		return w.onOutOfOrder(again, durable)
	}
	if w.probe > 0 && action != retry {
		w.probe = 0 // the reply is not about the head; let the head get its own
		return again
	}
	switch action {
	case split:
		if w.slots[0].records > 1 && (!w.slots[0].doubt || durable) {
			if w.slots[0].doubt {
				w.bump() // see restart
			}
			w.splitHead(r.Cut)
			return Verdict{Kind: Split, Cut: w.slots[0].records, Err: again.Err}
		}
	case prune:
		if w.namesRecords(r.BadRecords) && !w.inDoubt() {
			w.rewind()
			return Verdict{Kind: Prune, Err: again.Err, BadRecords: r.BadRecords}
		}
		if w.namesRecords(r.BadRecords) && durable && len(r.BadRecords) < int(w.slots[0].records) {
			w.bump() // see restart
			return Verdict{Kind: Prune, Err: again.Err, BadRecords: r.BadRecords, Unknown: w.slots[0].doubt}
		}
	case discard:
	case refuse:
		if durable {
			return again
		}
	case forgotten:
		if r.LogStart < 0 {
			return again
		}
		lost := w.lastOffset >= 0 && r.LogStart <= w.lastOffset
		verdict := w.restart(again, durable)
		verdict.PossibleLoss = lost
		return verdict
	case fenced:
		w.hasID = false
		return w.restart(again, durable)
	case stop:
		return Verdict{Kind: Stop, Err: again.Err}
	default:
		return again
	}
	if durable && w.lastInDoubt() > 0 {
		return w.skipHead(again.Err)
	}
	return w.failHead(again.Err)
}

// skipHead fails the head alone. Later batches in doubt keep their stamps: the
// leader then either has or takes them, or refuses them for the gap.
func (w *Window) skipHead(cause error) Verdict {
	unknown := w.slots[0].doubt
	w.pop()
	w.skipped = true
	return Verdict{Kind: Failed, Err: cause, Unknown: unknown}
}

func (w *Window) namesRecords(indexes []int32) bool {
	return len(indexes) > 0 && slices.Min(indexes) >= 0 && slices.Max(indexes) < w.slots[0].records
}

// splitHead gives the halves the head's own range, so later stamps stay right.
func (w *Window) splitHead(cut int32) {
	second := w.slots[0]
	w.slots[0].records = cmp.Or(cut, second.records/2)
	second.records -= w.slots[0].records
	if second.stamped {
		second.stamp.Sequence += w.slots[0].records
	}
	w.slots = slices.Insert(w.slots, 1, second)
}

// onOutOfOrder handles a sequence error for a batch that was sent alone.
//
// It need not mean that the leader lacks the batch. A broker that reloads its
// state from a snapshot remembers only the producer's last batch, not five. So
// later batches in doubt are tried in turn: if the leader has one or takes one,
// it has all before it. Only if it refuses them all has it lost records.
func (w *Window) onOutOfOrder(again Verdict, durable bool) Verdict {
	if w.slots[0].doubt && w.probe < w.lastInDoubt() && w.slots[w.probe+1].stamped {
		w.probe++
		if w.slots[w.probe].stored {
			w.storedThrough(w.probe)
		}
		return again
	}
	if w.resequenced++; w.resequenced > maxResequences && !durable {
		w.resequenced = 0
		verdict := w.failHead(again.Err)
		w.bump()
		return verdict
	}
	for i := range w.slots {
		s := &w.slots[i]
		s.doubt, s.stored = s.doubt || s.stored, false // whatever a leader said, this one lacks it
	}
	again.PossibleLoss = !w.skipped
	w.bump()
	return again
}

// restart resends under a new stamp, unless that could store a batch twice.
// On disk, twice is better than not at all.
func (w *Window) restart(again Verdict, durable bool) Verdict {
	if w.inDoubt() && !durable {
		return w.failHead(again.Err)
	}
	w.bump()
	return again
}

// Abort gives up on the head of a queue that is not empty, while nothing is in
// flight. Call Step afterwards: later batches in doubt fail with it.
func (w *Window) Abort(cause error) {
	if len(w.slots) == 0 {
		w.slots = append(w.slots, slot{})
	}
	last := w.lastInDoubt()
	if last < 0 {
		w.rewind()
		w.slots = append(w.slots, slot{doom: cause})
		return
	}
	w.bump()
	w.slots = w.slots[:last+1]
	for i := range w.slots {
		w.slots[i].doom, w.slots[i].reply = cause, nil
	}
}

// Truncate gives up on all batches but the first n, while nothing is in flight.
// Their sequences may be spent, so the rest go on under a new epoch.
func (w *Window) Truncate(n int) {
	if n < len(w.slots) {
		w.slots = w.slots[:n]
		w.bump()
	}
}

func (w *Window) failHead(cause error) Verdict {
	w.Abort(cause)
	unknown := w.slots[0].doubt
	w.pop()
	return Verdict{Kind: Failed, Err: cause, Unknown: unknown}
}
