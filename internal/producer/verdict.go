package producer

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

// advanceLocked carries out the window's verdicts, then offers the lane's next batch.
func (ls *laneSet) advanceLocked(l *lane, now time.Time) {
	for len(l.front) > 0 {
		verdict := l.window.Step(now, ls.random, l.front[0].saved == onDisk)
		if verdict.Kind == sender.Wait {
			break
		}
		ls.carryOutLocked(l, verdict, now)
	}
	ls.links.offerLocked(l, now)
}

func (ls *laneSet) carryOutLocked(l *lane, v sender.Verdict, now time.Time) {
	if v.PossibleLoss {
		ls.ledger.countLoss()
		ls.logLaneLocked(l, slog.LevelError, outcome.ErrLost.Error())
	}
	switch v.Kind {
	case sender.Stored:
		ls.ledger.progressAt = now
		l.clearTrouble()
		ls.concludeLocked(l, l.popHead(), v.Offset, nil)
	case sender.Failed:
		ls.failLocked(l, l.popHead(), v.Unknown, v.Err)
	case sender.Split:
		ls.splitHeadLocked(l, int(v.Cut))
	case sender.Prune:
		ls.pruneHeadLocked(l, v)
	case sender.Stop:
		ls.haltLocked(v.Err)
	case sender.Retry, sender.Wait:
	}
}

func (ls *laneSet) failLocked(l *lane, q *queued, unknown bool, cause error) {
	if errors.Is(cause, kerr.MessageTooLarge) || errors.Is(cause, kerr.RecordListTooLarge) {
		cause = fmt.Errorf("%w: it takes %d bytes, and the topic's max.message.bytes %s: %w", outcome.ErrTooLarge, q.Size(), l.topic.describeLimit(), cause)
	}
	cause = fmt.Errorf("topic %q partition %d: %w", l.topic.name, l.partition, cause)
	switch {
	case q.saved == onDisk && unknown:
		ls.disk.keepRefusedLocked(l, q, fmt.Errorf("%w; an earlier attempt may have stored them", cause))
	case q.saved == onDisk:
		ls.disk.keepRefusedLocked(l, q, cause)
	case unknown:
		ls.concludeLocked(l, q, -1, outcome.Unknown(cause))
	default:
		ls.concludeLocked(l, q, -1, outcome.NotWritten(cause))
	}
}

func (ls *laneSet) splitHeadLocked(l *lane, cut int) {
	head := l.front[0]
	l.topic.batchBytes = min(l.topic.batchBytes, head.Size()/2)
	l.front = slices.Insert(l.front, 0, ls.carveLocked(l, head, func(i int) bool { return i < cut }))
}

// cut finds the place nearest to the batch's middle that is not inside a
// client's batch, whose records fail together. It returns 0 if there is none.
func (q *queued) cut() int32 {
	holders, middle := q.holders(), q.Count()/2
	for distance := range middle + 1 {
		for _, at := range []int{middle - distance, middle + distance} {
			if at == 0 || at == len(holders) {
				continue
			}
			if r := holders[at].receipt; r == nil || !r.together || r != holders[at-1].receipt {
				return int32(at)
			}
		}
	}
	return 0
}

func (ls *laneSet) pruneHeadLocked(l *lane, v sender.Verdict) {
	holders, bad, spoilt := l.front[0].holders(), make([]bool, l.front[0].Count()), map[*Receipt]bool{}
	for _, i := range v.BadRecords {
		if bad[i] = true; holders[i].receipt != nil && holders[i].receipt.together {
			spoilt[holders[i].receipt] = true
		}
	}
	for i, h := range holders {
		bad[i] = bad[i] || spoilt[h.receipt]
	}
	if slices.Contains(bad, false) {
		ls.failLocked(l, ls.carveLocked(l, l.front[0], func(i int) bool { return bad[i] }), v.Unknown, v.Err)
	} else {
		ls.failLocked(l, l.popHead(), v.Unknown, v.Err)
	}
}

// carveLocked moves the chosen records of q into a new batch, which is to be
// concluded first: q stays the one that answers for the spool's frames.
func (ls *laneSet) carveLocked(l *lane, q *queued, chosen func(index int) bool) *queued {
	part := ls.newBatchLocked(l, q.Cap(), q.generation, q.opened)
	if q.settled {
		ls.ledger.settle(part)
	}
	part.saved, part.edited, q.edited = q.saved, true, true
	q.shed(func(i int, r *batch.Record) *queued {
		if !chosen(i) {
			return nil
		}
		body := r.BodySize()
		if need := part.SpaceWith(body); need > part.Cap() {
			ls.memory.refit(l, part, need)
		}
		part.Append(r, body)
		return part
	})
	ls.memory.refit(l, part, part.Space())
	ls.memory.refit(l, q, q.Space())
	return part
}

// shed offers each record to take, which returns the batch that it appended
// the record to, or nil to leave it. A receipt follows its record.
func (q *queued) shed(take func(index int, r *batch.Record) *queued) {
	holders, kept := q.holders(), int32(0)
	q.Filter(func(i int, r *batch.Record) bool {
		taker, h := take(i, r), holders[i]
		switch {
		case h.receipt == nil:
		case taker == nil:
			h.receipt.slots[h.record].index = kept
		default:
			h.follow(taker)
		}
		if taker == nil {
			kept++
		}
		return taker == nil
	})
	q.claims = slices.DeleteFunc(q.claims, func(c claim) bool { return c.records == 0 })
}

// giveUpHeadLocked fails the lane's oldest batch, and later ones that may be stored with it.
func (ls *laneSet) giveUpHeadLocked(l *lane, cause error, now time.Time) {
	l.window.Abort(cause)
	ls.advanceLocked(l, now)
}

// abandonLocked empties a lane that will send no more. Batches on disk stay there.
func (ls *laneSet) abandonLocked(l *lane, cause error) {
	if l.disk.err != nil {
		cause = fmt.Errorf("%w, and spooling failed: %w", cause, l.disk.err)
	} else if trouble := ls.links.faultLocked(l); trouble != nil && !errors.Is(cause, trouble) {
		cause = fmt.Errorf("%w: %w", cause, trouble)
	}
	for i, q := range l.inMemory() {
		if q.saved == onDisk {
			ls.releaseLocked(l, q)
		} else {
			ls.failLocked(l, q, i < len(l.front) && l.window.MayBeStored(i), cause)
		}
	}
	for _, r := range l.disk.refused { // their frames stay where they are
		ls.releaseLocked(l, r.batch)
	}
	l.front, l.tail, l.disk.refused = nil, nil, nil
	l.setOpen(nil)
}
