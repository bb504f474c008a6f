package evenkeel

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

// advance carries out the window's verdicts, then offers the lane's next batch.
func (p *Producer) advance(l *laneQueue, now time.Time) {
	for len(l.front) > 0 {
		verdict := l.window.Step(now, p.random, l.front[0].saved == onDisk)
		if verdict.Kind == sender.Wait {
			break
		}
		p.carryOut(l, verdict, now)
	}
	p.offer(l, now)
}

func (p *Producer) carryOut(l *laneQueue, v sender.Verdict, now time.Time) {
	if v.PossibleLoss {
		p.failures.gaps++
		p.logLane(l, levelError, errGap.Error())
	}
	switch v.Kind {
	case sender.Stored:
		p.progressAt = now
		l.clearTrouble()
		p.conclude(l, l.popHead(), v.Offset, nil)
	case sender.Failed:
		p.fail(l, l.popHead(), v.Unknown, v.Err)
	case sender.Split:
		p.splitHead(l)
	case sender.Prune:
		p.pruneHead(l, v)
	case sender.Stop:
		p.halt(v.Err)
	case sender.Retry, sender.Wait:
	}
}

func (p *Producer) fail(l *laneQueue, q *queued, unknown bool, cause error) {
	if errors.Is(cause, kerr.MessageTooLarge) || errors.Is(cause, kerr.RecordListTooLarge) {
		cause = fmt.Errorf("%w: it takes %d bytes, and the topic's max.message.bytes %s: %w", ErrTooLarge, q.Size(), l.topic.describeLimit(), cause)
	}
	cause = fmt.Errorf("topic %q partition %d: %w", l.topic.name, l.partition, cause)
	if unknown {
		p.conclude(l, q, -1, outcome.Unknown(cause))
	} else {
		p.conclude(l, q, -1, outcome.NotWritten(cause))
	}
}

func (p *Producer) splitHead(l *laneQueue) {
	head := l.front[0]
	l.topic.batchBytes = min(l.topic.batchBytes, head.Size()/2)
	half := head.Count() / 2
	l.front = slices.Insert(l.front, 0, p.carve(l, head, func(i int) bool { return i < half }))
}

func (p *Producer) pruneHead(l *laneQueue, v sender.Verdict) {
	bad := make([]bool, l.front[0].Count())
	for _, i := range v.BadRecords {
		bad[i] = true
	}
	if slices.Contains(bad, false) {
		p.fail(l, p.carve(l, l.front[0], func(i int) bool { return bad[i] }), v.Unknown, v.Err)
	} else {
		p.fail(l, l.popHead(), false, v.Err)
	}
}

// carve moves the chosen records of q into a new batch, which is to be
// concluded first: q stays the one that answers for the spool's frames.
func (p *Producer) carve(l *laneQueue, q *queued, chosen func(index int) bool) *queued {
	part := p.newBatch(l, q.Cap(), q.generation, q.opened)
	if q.settled {
		p.settle(part)
	}
	part.saved, part.edited, q.edited = q.saved, true, true
	q.shed(func(i int, r *batch.Record) *queued {
		if !chosen(i) {
			return nil
		}
		body := r.BodySize()
		if need := part.SpaceWith(body); need > part.Cap() {
			p.refit(l, part, need)
		}
		part.Append(r, body)
		return part
	})
	p.refit(l, part, part.Space())
	p.refit(l, q, q.Space())
	return part
}

// shed offers each record to take, which returns the batch that it appended
// the record to, or nil to leave it. A SendSync call follows its record.
func (q *queued) shed(take func(index int, r *batch.Record) *queued) {
	waiters, kept := q.waiters, 0
	q.waiters = nil
	q.Filter(func(i int, r *batch.Record) bool {
		taker, index := take(i, r), kept
		if taker != nil {
			index = taker.Count() - 1
		} else {
			kept++
		}
		if len(waiters) > 0 && waiters[0].index == i {
			holder := cmp.Or(taker, q)
			holder.waiters = append(holder.waiters, waiter{index: index, receipts: waiters[0].receipts})
			waiters = waiters[1:]
		}
		return taker == nil
	})
}

// giveUpHead fails the lane's oldest batch, and later ones that may be stored with it.
func (p *Producer) giveUpHead(l *laneQueue, cause error, now time.Time) {
	l.window.Abort(cause)
	p.advance(l, now)
}

// abandonLane empties a lane that will send no more. Batches on disk stay there.
func (p *Producer) abandonLane(l *laneQueue, cause error) {
	if l.disk.err != nil {
		cause = fmt.Errorf("%w, and spooling failed: %w", cause, l.disk.err)
	} else if trouble := p.fault(l); trouble != nil && !errors.Is(cause, trouble) {
		cause = fmt.Errorf("%w: %w", cause, trouble)
	}
	for i, q := range l.inMemory() {
		if q.saved == onDisk {
			p.release(l, q)
		} else {
			p.fail(l, q, i < len(l.front) && l.window.MayBeStored(i), cause)
		}
	}
	l.front, l.tail, l.open = nil, nil, nil
}
