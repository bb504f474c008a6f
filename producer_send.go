package evenkeel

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

// Send accepts a record and returns without waiting for Kafka. It copies the
// record, so the caller may reuse its slices at once.
//
// It blocks, until ctx ends at most, on a topic's first record and while the
// record's partition is full but moving. Any error is an [ErrNotWritten].
func (p *Producer) Send(ctx context.Context, r Record) error {
	return p.send(ctx, &r, nil)
}

// SendSync sends a record and waits for its acknowledgement. Its error is an
// [ErrNotWritten], an [ErrUnknown] or [ErrSpooled]. If ctx ends while the record
// is on its way, that is unknown: delivery goes on.
func (p *Producer) SendSync(ctx context.Context, r Record) (Position, error) {
	receipts := make(chan receipt, 1)
	nowhere := Position{Partition: -1, Offset: -1}
	if err := ctx.Err(); err != nil {
		return nowhere, outcome.NotWritten(err)
	}
	if err := p.send(ctx, &r, receipts); err != nil {
		return nowhere, err
	}
	select {
	case got := <-receipts:
		return got.position, got.err
	case <-ctx.Done():
		return nowhere, outcome.Unknown(ctx.Err())
	}
}

// errPlaceAgain means that the record's partition is no longer right for it.
var errPlaceAgain = errors.New("place the record again")

func (p *Producer) send(ctx context.Context, r *Record, receipts chan<- receipt) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		err := p.accept(ctx, r, receipts)
		if err == nil {
			return nil
		}
		if !errors.Is(err, errPlaceAgain) {
			p.totals.Rejected++
			if errors.Is(err, ErrNotWritten) {
				return err
			}
			return outcome.NotWritten(err)
		}
	}
}

func (p *Producer) accept(ctx context.Context, r *Record, receipts chan<- receipt) (err error) {
	t := p.recent
	if t == nil || t.name != r.Topic {
		if t, err = p.usableTopic(ctx, r.Topic); err != nil {
			return err
		}
	}
	record := batch.Record{Key: r.Key, Value: r.Value, Headers: r.Headers}
	if r.Time.IsZero() {
		record.Millis = p.clock.millis()
	} else if record.Millis = r.Time.UnixMilli(); record.Millis < 0 {
		return fmt.Errorf("the record's time, %v, is before 1970, which Kafka's clients refuse", r.Time)
	}
	l, err := t.place(&record, r.Partition)
	if err != nil {
		return err
	}
	body := record.BodySize()
	if body > t.largestBody {
		return fmt.Errorf("%w: it takes %d bytes, and %s is %d", ErrTooLarge, batch.SizeAlone(body), t.limitName, t.recordLimit)
	}
	q := l.open
	if q == nil || q.SpaceWith(body) > min(q.Cap(), t.batchBytes) {
		if q, err = p.awaitRoom(ctx, l, body, record.Mobility); err != nil {
			return err
		}
	}
	q.Append(&record, body)
	p.totals.Accepted++
	if record.Moved != nil {
		p.totals.Moved++
	}
	if receipts != nil {
		q.waiters = append(q.waiters, waiter{index: q.Count() - 1, receipts: receipts})
		q.due = q.opened
	}
	if receipts != nil || q.Count() == 1 {
		now := time.Now()
		p.offer(l, now)
		p.dispatch(now)
	}
	return nil
}

// place picks the record's lane, and sets how freely it may move and why it did.
func (t *topic) place(r *batch.Record, target Target) (*laneQueue, error) {
	if target.set {
		if target.partition < 0 || int(target.partition) >= len(t.lanes) {
			return nil, fmt.Errorf("topic %q has no partition %d: its partitions are 0 to %d", t.name, target.partition, len(t.lanes)-1)
		}
		t.router.Count(target.partition)
		return t.lanes[target.partition], nil
	}
	placement, err := t.router.Route(r.Key, routedSize(r))
	if err != nil {
		return nil, err
	}
	l := t.lanes[placement.Partition]
	r.Mobility, r.Moved = batch.Pinned, movedValues[placement.Reason]
	if placement.Free {
		r.Mobility = batch.Free
	} else if l.diverted {
		l = cmp.Or(t.otherLane(l, r), l)
	}
	return l, nil
}

func routedSize(r *batch.Record) int { return len(r.Key) + len(r.Value) }

// movedValues holds the value of MovedHeader for each reason, and nil for none.
var movedValues = func() (values [route.Stalled + 1][]byte) {
	for reason := route.NotMoved + 1; reason <= route.Stalled; reason++ {
		values[reason] = []byte(reason.String())
	}
	return values
}()

// awaitRoom returns the lane's open batch once it has room for the record, or
// applies the stall policy.
func (p *Producer) awaitRoom(ctx context.Context, l *laneQueue, body int, mobility batch.Mobility) (*queued, error) {
	t, partitions := l.topic, len(l.topic.lanes)
	for {
		now := time.Now()
		if q := p.makeRoom(l, body, p.admits, now); q != nil {
			return q, nil
		}
		if err := p.whenFull(l, mobility, now); err != nil {
			p.dispatch(now)
			return nil, err
		}
		if err := p.awaitMemory(ctx, l, batch.BufferSize(batch.SpaceAlone(body)), now); err != nil {
			return nil, fmt.Errorf("waiting for room in topic %q partition %d: %w", t.name, l.partition, err)
		}
		if p.refusal != nil || t.err != nil || l.retired || len(t.lanes) != partitions {
			return nil, errPlaceAgain
		}
	}
}

// awaitMemory is await for a full lane. The lane's own batches stop lingering,
// since each gives memory back. If they hold too little, then everyone's do.
func (p *Producer) awaitMemory(ctx context.Context, l *laneQueue, need int, now time.Time) error {
	switch {
	case l.health.State() == health.Stalled:
	case len(l.front) > 0 && l.account.Used() >= need:
		p.hurry(l, now)
	default:
		p.hurried++
		defer func() { p.hurried-- }()
		for _, b := range p.brokers {
			p.touch(&b.main)
		}
	}
	p.dispatch(now)
	return p.await(ctx)
}

// whenFull returns nil if the sender should wait for room in the lane.
func (p *Producer) whenFull(l *laneQueue, mobility batch.Mobility, now time.Time) error {
	stalled, canLeave := l.health.State() == health.Stalled, l.weight == 0 && l.topic.available > 0
	switch policy := p.config.OnStall; {
	case mobility == batch.Free && canLeave:
		return errPlaceAgain
	case policy == StallSpool:
		err := l.disk.err
		if err == nil && stalled && l.boundForDisk() == 0 {
			err = p.disk.err // the lane has nothing to find that out with
		}
		if err == nil && l.wantsDisk() {
			l.disk.pressed = true
			p.disk.wake.raise()
		} else if err != nil && stalled {
			return l.refusal(err)
		}
		return nil
	case !stalled || policy == StallWait:
		return nil
	case policy == StallReroute && mobility == batch.Pinned && canLeave:
		p.divertBroker(l.broker, now)
		return errPlaceAgain
	default:
		return l.refusal(l.stallCause)
	}
}

// recordClock stamps records. Reading the clock costs as much as the rest of
// Send, so in a burst it is read for one record in sixteen.
type recordClock struct {
	last   int64
	streak int // readings in a row that gave the same millisecond
	skip   int
}

func (c *recordClock) millis() int64 {
	if c.skip > 0 {
		c.skip--
		return c.last
	}
	return c.read()
}

func (c *recordClock) read() int64 {
	now := time.Now().UnixMilli()
	if c.streak++; now != c.last {
		c.last, c.streak = now, 0
	} else if c.streak >= 32 {
		c.skip = 15
	}
	return now
}

// expire makes the next record read the clock. It is called at each reply and
// tick, so a time is never older than one tick, even if the burst ends.
func (c *recordClock) expire() { c.skip = 0 }
