package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/route"
)

// intake is a record's way into its lane. One record's way is in this file, a
// group's in group.go, and that of a client's batch in relay.go.
type intake struct {
	*core
	topics *catalog
	lanes  *laneSet
	links  *linkSet
	ledger *ledger
	memory *memory
	disk   *spooler

	unpackers chan *unpacker // see relay.go
}

// Record is a record on its way in. Of the embedded part, the caller sets Key,
// Value, Headers, Lent, Named and Home, and intake fills in the rest.
type Record struct {
	batch.Record
	Topic string
	Time  time.Time
	Fixed bool // it never leaves Home

	keepsMark bool // it is relayed unmoved, with whatever mark its client gave it
	routed    bool // the router has counted it, and given it this placement
	placement route.Placement
	body      int // its BodySize, once it is placed
	next      int // in a group: the next record of the same lane
}

// errPlaceAgain means that the record's partition may no longer be right for it.
var errPlaceAgain = errors.New("place the record again")

// Send accepts a record without waiting for Kafka.
func (p *Producer) Send(ctx context.Context, r *Record) error {
	p.mu.Lock()
	defer p.mu.Unlock() // the user's routing functions may panic
	return p.sendLocked(ctx, r)
}

// SendPair is Send for a record that has a key, a value and nothing else. If its
// lane's open batch has room, as is usual, the partition is all there is to
// decide, and doing without a Record is much cheaper.
func (p *Producer) SendPair(ctx context.Context, topic string, key, value []byte) error {
	p.mu.Lock()
	if t := p.topics.recent; t != nil && t.takesPairs && t.name == topic && t.available == len(t.open) && p.refusal == nil && p.watching {
		if !t.hashesKeys {
			return p.routePairAndUnlock(ctx, t, key, value)
		}
		home := t.hash.Partition(key, int32(len(t.open)))
		if q := t.open[home]; q != nil && q.AppendPinned(key, value, p.clock.millis(), t.batchBytes) {
			t.router.CountSized(home, len(key)+len(value))
			p.ledger.totals.Accepted++
			p.mu.Unlock()
			return nil
		}
	}
	defer p.mu.Unlock()
	var r Record
	r.Topic, r.Key, r.Value = topic, key, value
	return p.sendLocked(ctx, &r)
}

// routePairAndUnlock is SendPair where the router has more to do than to count.
func (p *Producer) routePairAndUnlock(ctx context.Context, t *topic, key, value []byte) error {
	defer p.mu.Unlock()
	at, err := t.router.Route(key, len(key)+len(value))
	if err != nil {
		return p.intake.rejectLocked(1, err)
	}
	switch q := t.open[at.Partition]; {
	case q == nil:
	case !at.Free && q.AppendPinned(key, value, p.clock.millis(), t.batchBytes):
		p.ledger.totals.Accepted++
		return nil
	case at.Free && q.AppendFree(key, value, p.clock.millis(), t.batchBytes, at.Reason, t.marker):
		p.ledger.totals.Accepted++
		p.ledger.totals.Moved++
		return nil
	}
	var r Record
	r.Topic, r.Key, r.Value, r.routed, r.placement = t.name, key, value, true, at
	return p.sendLocked(ctx, &r)
}

func (p *Producer) sendLocked(ctx context.Context, r *Record) error {
	l, err := p.intake.acceptLocked(ctx, r)
	if err != nil {
		return p.intake.rejectLocked(1, err)
	}
	if l.open().Count() == 1 {
		now := time.Now()
		p.links.offerLocked(l, now)
		p.links.dispatchLocked(now)
	}
	return nil
}

// SendSync sends a record and waits for its outcome.
func (p *Producer) SendSync(ctx context.Context, r *Record) (Position, error) {
	if err := ctx.Err(); err != nil {
		return nowhere, outcome.NotWritten(err)
	}
	receipt := new(Receipt)
	finished, err := p.intake.sendWith(ctx, r, receipt)
	if err == nil {
		if err = receipt.await(ctx, finished); err != nil && r.Lent {
			receipt.repay() // the caller takes this for the outcome
		}
	}
	if err != nil {
		return nowhere, err
	}
	return receipt.Outcome(0)
}

func (in *intake) sendWith(ctx context.Context, r *Record, receipt *Receipt) (finished <-chan struct{}, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	l, err := in.acceptLocked(ctx, r)
	if err != nil {
		return nil, in.rejectLocked(1, err)
	}
	receipt.start(in.links, 1, 1)
	receipt.first = l.open().Count() - 1
	receipt.claim(l, l.open(), 1)
	in.disk.pressLocked(l)
	now := time.Now()
	in.links.hurryLocked(l, now)
	in.links.dispatchLocked(now)
	return receipt.waiters.join(), nil
}

func (in *intake) rejectLocked(records int, err error) error {
	in.ledger.totals.Rejected += int64(records)
	if errors.Is(err, outcome.ErrNotWritten) {
		return err
	}
	return outcome.NotWritten(err)
}

// acceptLocked appends the record to the open batch of the lane that it returns.
func (in *intake) acceptLocked(ctx context.Context, r *Record) (l *lane, err error) {
	for {
		t := in.topics.recent
		if t == nil || t.name != r.Topic || in.refusal != nil {
			if t, err = in.topics.usableLocked(ctx, r.Topic); err != nil {
				return nil, err
			}
		}
		if r.OwnTime = r.Time.IsZero(); r.OwnTime {
			if !in.watching {
				in.clock.expire() // no tick has been doing it
			}
			r.Millis = in.clock.millis()
		} else if err = r.readTime(); err != nil {
			return nil, err
		}
		if l, err = t.place(r); err != nil {
			return nil, err
		}
		q := l.open()
		if q == nil || q.SpaceWith(r.body) > min(q.Cap(), t.batchBytes) {
			if q, err = in.findRoomLocked(ctx, l, r); errors.Is(err, errPlaceAgain) {
				continue
			} else if err != nil {
				return nil, err
			}
		}
		q.Append(&r.Record, r.body)
		q.Expect(r.body)
		in.countLocked(r)
		return l, nil
	}
}

func (in *intake) countLocked(r *Record) {
	in.ledger.totals.Accepted++
	if r.Moved != nil && !r.Fixed {
		in.ledger.totals.Moved++
	}
}

// readTime takes the time that the caller gave.
func (r *Record) readTime() error {
	if r.OwnTime, r.Millis = false, r.Time.UnixMilli(); r.Millis < 0 {
		return fmt.Errorf("the record's time, %v, is before 1970, which Kafka's clients refuse", r.Time)
	}
	return nil
}

// place picks the record's lane, sets how freely it may move and why it did, and checks its size.
func (t *topic) place(r *Record) (l *lane, err error) {
	if r.Named {
		if l, err = t.lane(r.Home); err != nil {
			return nil, err
		}
	}
	if r.Fixed {
		t.router.CountSized(r.Home, routedSize(&r.Record))
		if r.Mobility = batch.Fixed; !r.keepsMark {
			r.Moved = nil
		}
	} else {
		var placement route.Placement
		switch {
		case r.routed:
			placement, r.routed = r.placement, false // if it must be placed again, things have changed
		case r.Named:
			placement, err = t.router.RouteFrom(r.Home, r.Key, routedSize(&r.Record))
		default:
			placement, err = t.router.Route(r.Key, routedSize(&r.Record))
		}
		if err != nil {
			return nil, err
		}
		l, r.Mobility = t.lanes[placement.Partition], batch.Pinned
		if t.moves || !r.keepsMark {
			r.Mark(t.marker, batch.MovedValues[placement.Reason])
		}
		if placement.Free {
			r.Mobility = batch.Free
		} else if l.diverted {
			l = cmp.Or(t.otherLane(l, &r.Record), l)
		}
	}
	if r.body = r.BodySize(); r.body > t.largestBody {
		return nil, t.tooLarge(batch.SizeAlone(r.body))
	}
	return l, nil
}

func (t *topic) lane(partition int32) (*lane, error) {
	if partition < 0 || int(partition) >= len(t.lanes) {
		return nil, fmt.Errorf("topic %q has no partition %d: its partitions are 0 to %d", t.name, partition, len(t.lanes)-1)
	}
	return t.lanes[partition], nil
}

func (t *topic) tooLarge(size int) error {
	return fmt.Errorf("%w: it takes %d bytes, and %s is %d", outcome.ErrTooLarge, size, t.limitName, t.recordLimit)
}

func routedSize(r *batch.Record) int { return len(r.Key) + len(r.Value) }

// findRoomLocked returns the lane's open batch once that has room for the record.
func (in *intake) findRoomLocked(ctx context.Context, l *lane, r *Record) (*queued, error) {
	for t, partitions := l.topic, len(l.topic.lanes); ; {
		if q := in.lanes.makeRoomLocked(l, r.body, in.lanes.admitsLocked, time.Now()); q != nil {
			return q, nil
		}
		if err := in.whenFullLocked(ctx, shortage{lane: l, need: in.memory.needed(l, r.body), mobility: r.Mobility}); err != nil {
			return nil, err
		}
		if in.refusal != nil || t.err != nil || l.retired || len(t.lanes) != partitions {
			return nil, errPlaceAgain
		}
	}
}

// shortage is a lane's lack of memory for new records.
type shortage struct {
	lane     *lane // nil if there is none
	need     int
	mobility batch.Mobility // of the least mobile of the records
}

// whenFullLocked applies the stall policy. It returns nil after waiting for room.
func (in *intake) whenFullLocked(ctx context.Context, s shortage) error {
	now := time.Now()
	if err := in.refuseOrMoveLocked(s.lane, s.mobility, now); err != nil {
		in.links.dispatchLocked(now)
		return err
	}
	return in.lanes.awaitRoomLocked(ctx, s.lane, s.need, now)
}

// refuseOrMoveLocked returns nil if the sender should wait for room in the lane.
func (in *intake) refuseOrMoveLocked(l *lane, mobility batch.Mobility, now time.Time) error {
	stalled, canLeave := l.health.State() == health.Stalled, l.weight == 0 && l.topic.available > 0
	switch policy := l.topic.policy; {
	case mobility == batch.Free && canLeave:
		return errPlaceAgain
	case policy == StallReroute && stalled && mobility == batch.Pinned && canLeave:
		in.lanes.divertBrokerLocked(l.broker, now)
		return errPlaceAgain
	case in.config.spools():
		err := l.disk.err
		if err == nil && stalled && l.boundForDisk() == 0 {
			err = in.disk.err // the lane has nothing to find that out with
		}
		if err == nil {
			in.disk.pressLocked(l)
		} else if stalled {
			return l.refusal(&in.config, err)
		}
		return nil
	case !stalled || policy == StallWait:
		return nil
	default:
		return l.refusal(&in.config, l.stallCause)
	}
}
