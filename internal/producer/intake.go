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

// intake is a record's way into its lane. Send's whole path is in this file.
type intake struct {
	*core
	topics *catalog
	lanes  *laneSet
	links  *linkSet
	ledger *ledger
	memory *memory
	disk   *spooler
}

// Record is a record on its way in. The caller sets Key, Value and Headers of
// the embedded part, and intake fills in the rest.
type Record struct {
	batch.Record
	Topic  string
	Time   time.Time
	Target Target
}

// Target is an explicit partition, if Set.
type Target struct {
	Partition int32
	Set       bool
}

// Position says where a record is stored.
type Position struct {
	Partition int32
	Offset    int64
}

// Send accepts a record without waiting for Kafka.
func (p *Producer) Send(ctx context.Context, r *Record) error { return p.intake.send(ctx, r, nil) }

// SendSync sends a record and waits for its outcome.
func (p *Producer) SendSync(ctx context.Context, r *Record) (Position, error) {
	receipts := make(chan receipt, 1)
	nowhere := Position{Partition: -1, Offset: -1}
	if err := ctx.Err(); err != nil {
		return nowhere, outcome.NotWritten(err)
	}
	if err := p.intake.send(ctx, r, receipts); err != nil {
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

func (in *intake) send(ctx context.Context, r *Record, receipts chan<- receipt) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	for {
		err := in.acceptLocked(ctx, r, receipts)
		if err == nil {
			return nil
		}
		if !errors.Is(err, errPlaceAgain) {
			in.ledger.totals.Rejected++
			if errors.Is(err, outcome.ErrNotWritten) {
				return err
			}
			return outcome.NotWritten(err)
		}
	}
}

func (in *intake) acceptLocked(ctx context.Context, r *Record, receipts chan<- receipt) (err error) {
	t := in.topics.recent
	if t == nil || t.name != r.Topic || in.refusal != nil {
		if t, err = in.topics.usableLocked(ctx, r.Topic); err != nil {
			return err
		}
	}
	record := &r.Record
	if r.Time.IsZero() {
		record.Millis = in.clock.millis()
	} else if record.Millis = r.Time.UnixMilli(); record.Millis < 0 {
		return fmt.Errorf("the record's time, %v, is before 1970, which Kafka's clients refuse", r.Time)
	}
	l, err := t.place(record, r.Target)
	if err != nil {
		return err
	}
	body := record.BodySize()
	if body > t.largestBody {
		return fmt.Errorf("%w: it takes %d bytes, and %s is %d", outcome.ErrTooLarge, batch.SizeAlone(body), t.limitName, t.recordLimit)
	}
	q := l.open
	if q == nil || q.SpaceWith(body) > min(q.Cap(), t.batchBytes) {
		if q, err = in.awaitRoomLocked(ctx, l, body, record.Mobility); err != nil {
			return err
		}
	}
	q.Append(record, body)
	in.ledger.totals.Accepted++
	if record.Moved != nil {
		in.ledger.totals.Moved++
	}
	if receipts != nil {
		q.waiters = append(q.waiters, waiter{index: q.Count() - 1, receipts: receipts})
		q.due = q.opened
	}
	if receipts != nil || q.Count() == 1 {
		now := time.Now()
		in.links.offerLocked(l, now)
		in.links.dispatchLocked(now)
	}
	return nil
}

// place picks the record's lane, and sets how freely it may move and why it did.
func (t *topic) place(r *batch.Record, target Target) (*lane, error) {
	if target.Set {
		if target.Partition < 0 || int(target.Partition) >= len(t.lanes) {
			return nil, fmt.Errorf("topic %q has no partition %d: its partitions are 0 to %d", t.name, target.Partition, len(t.lanes)-1)
		}
		t.router.Count(target.Partition)
		return t.lanes[target.Partition], nil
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

// awaitRoomLocked returns the lane's open batch once it has room for the record, or
// applies the stall policy.
func (in *intake) awaitRoomLocked(ctx context.Context, l *lane, body int, mobility batch.Mobility) (*queued, error) {
	t, partitions := l.topic, len(l.topic.lanes)
	for {
		now := time.Now()
		if q := in.lanes.makeRoomLocked(l, body, in.admitsLocked, now); q != nil {
			return q, nil
		}
		if err := in.whenFullLocked(l, mobility, now); err != nil {
			in.links.dispatchLocked(now)
			return nil, err
		}
		if err := in.awaitMemoryLocked(ctx, l, batch.BufferSize(batch.SpaceAlone(body)), now); err != nil {
			return nil, fmt.Errorf("waiting for room in topic %q partition %d: %w", t.name, l.partition, err)
		}
		if in.refusal != nil || t.err != nil || l.retired || len(t.lanes) != partitions {
			return nil, errPlaceAgain
		}
	}
}

// awaitMemoryLocked is await for a full lane. The lane's own batches stop lingering,
// since each gives memory back. If they hold too little, then everyone's do.
func (in *intake) awaitMemoryLocked(ctx context.Context, l *lane, need int, now time.Time) error {
	switch {
	case l.health.State() == health.Stalled:
	case len(l.front) > 0 && l.account.Used() >= need:
		in.links.hurryLocked(l, now)
	default:
		in.memory.hurried++
		defer func() { in.memory.hurried-- }()
		for _, b := range in.links.brokers {
			in.links.touchLocked(&b.main)
		}
	}
	in.links.dispatchLocked(now)
	return in.awaitLocked(ctx)
}

// whenFullLocked returns nil if the sender should wait for room in the lane.
func (in *intake) whenFullLocked(l *lane, mobility batch.Mobility, now time.Time) error {
	stalled, canLeave := l.health.State() == health.Stalled, l.weight == 0 && l.topic.available > 0
	switch policy := in.config.OnStall; {
	case mobility == batch.Free && canLeave:
		return errPlaceAgain
	case policy == StallSpool:
		err := l.disk.err
		if err == nil && stalled && l.boundForDisk() == 0 {
			err = in.disk.err // the lane has nothing to find that out with
		}
		if err == nil && l.wantsDisk() {
			l.disk.pressed = true
			in.disk.wake.raise()
		} else if err != nil && stalled {
			return l.refusal(&in.config, err)
		}
		return nil
	case !stalled || policy == StallWait:
		return nil
	case policy == StallReroute && mobility == batch.Pinned && canLeave:
		in.lanes.divertBrokerLocked(l.broker, now)
		return errPlaceAgain
	default:
		return l.refusal(&in.config, l.stallCause)
	}
}

// admitsLocked reports whether the lane may take n more bytes for new records.
func (in *intake) admitsLocked(l *lane, n int) bool {
	switch {
	case l.outrunsReplay():
		return false
	case in.memory.budget.Allows(&l.account, n):
		return true
	case !in.config.spools() || in.disk.err != nil || !l.spilled() && !l.overdue:
		return false
	}
	// Batches that wait for the broker must not leave the disk without a buffer,
	// nor may such buffers take the last quarter from healthy lanes and replays.
	buffered := l.boundForDisk()
	return in.memory.budget.Has(n+in.memory.budget.Limit/4) && (buffered == 0 || buffered+n <= in.memory.budget.Share())
}
