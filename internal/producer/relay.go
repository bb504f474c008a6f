package producer

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

// A client's batch is cheapest to relay whole: one copy and two checksums, and
// no look at its records. It is taken apart only where that buys something.

const (
	// smallBatch is the size below which joining other records in a request is
	// worth more than the decoding costs.
	smallBatch = 4 << 10

	// unpackers is how many batches are unpacked at once, which bounds their memory.
	unpackers = 4

	// keptShare is the part of the memory's size, on top of it, that an idle
	// unpacker may keep in bytes, and again in records.
	keptShare = 32

	// What a decoded record and a header take beside their bytes, roughly.
	recordWeight, headerWeight = 200, 40
)

// unpacker turns a client's batch into a group, and keeps its memory for the next.
type unpacker struct {
	*batch.Unpacker
	group   Group
	headers []kgo.RecordHeader
}

func (u *unpacker) trimmed(most int) *unpacker {
	if u != nil && (u.Trim(most) || cap(u.group.Records)*recordWeight+cap(u.headers)*headerWeight > most) {
		u.group.Records, u.headers = nil, nil
	}
	return u
}

func newUnpackers() chan *unpacker {
	free := make(chan *unpacker, unpackers)
	for range unpackers {
		free <- nil // made on first use
	}
	return free
}

// relay is a client's batch on its way in.
type relay struct {
	topic     string
	partition int32
	batch     batch.Plain
	receipt   *Receipt

	checked bool // its records have been read
	unfit   bool // they would not go as a group
}

// relayPlan says how to take a batch apart. The zero value says not to.
type relayPlan struct {
	routed      bool // its records may move
	largestBody int
	space       int // the most that they may take together
}

// SubmitBatch accepts a client's batch, and fills in a new receipt for it.
func (p *Producer) SubmitBatch(ctx context.Context, topic string, partition int32, wire []byte, receipt *Receipt) error {
	plain, err := batch.Check(wire)
	if err != nil {
		return outcome.NotWritten(err)
	}
	r := relay{topic: topic, partition: partition, batch: plain, receipt: receipt}
	return p.intake.submit(ctx, plain.Count(), func() (shortage, error) { return p.intake.tryRelayLocked(ctx, &r) })
}

// tryRelayLocked accepts the batch, or says which lane has no room for it. It
// releases the lock to unpack.
func (in *intake) tryRelayLocked(ctx context.Context, r *relay) (shortage, error) {
	t, err := in.topics.usableLocked(ctx, r.topic)
	if err != nil {
		return shortage{}, err
	}
	l, err := t.lane(r.partition)
	if err != nil {
		return shortage{}, err
	}
	if len(r.batch) > t.recordLimit {
		return shortage{}, t.tooLarge(len(r.batch))
	}
	var plan relayPlan
	switch {
	case r.unfit:
	case t.moves || t.rehearses:
		plan = relayPlan{routed: true, largestBody: t.largestBody, space: in.config.MemoryBytes / groupShare}
	case len(r.batch) < smallBatch || len(l.front) > sender.MaxInFlight || l.wantsDisk():
		// Whole batches go one to a request, which a lane that is behind cannot afford.
		plan = relayPlan{largestBody: t.largestBody, space: t.batchBytes - batch.SpaceAlone(0)}
	}
	if plan == (relayPlan{}) && (r.checked || in.trusts(r.batch)) {
		return in.tryWholeLocked(l, r)
	}
	u, err := in.unpackLocked(r, plan)
	defer func() { in.unpackers <- u.trimmed(in.config.MemoryBytes / keptShare) }() // before any wait for room, so that a stalled lane holds none
	if err != nil || r.unfit || plan == (relayPlan{}) {
		return shortage{}, cmp.Or(err, errPlaceAgain)
	}
	r.receipt.together = !plan.routed
	return in.tryGroupLocked(ctx, &u.group, r.receipt)
}

// trusts reports whether a batch may go to a healthy broker unread. The broker
// judges it as it would the client's own request, and it cannot be a bomb.
// Callbacks would have to read it, though.
func (in *intake) trusts(b batch.Plain) bool {
	return b.MostUnpacked() <= LargestRecord(in.config.MemoryBytes) && in.config.OnSuccess == nil && in.config.OnFailure == nil
}

// unpackLocked reads the batch's records without the lock, into a group if they
// fit the plan. The caller gives the unpacker back, even if it is nil.
func (in *intake) unpackLocked(r *relay, plan relayPlan) (u *unpacker, err error) {
	in.mu.Unlock()
	defer in.mu.Lock()
	if u = <-in.unpackers; u == nil {
		reader, err := batch.NewUnpacker(LargestRecord(in.config.MemoryBytes))
		if err != nil {
			return nil, err
		}
		u = &unpacker{Unpacker: reader, group: Group{relayed: true}}
	}
	records, headers := u.group.Records[:0], u.headers[:0]
	space, weight, fits := plan.space, in.config.MemoryBytes/2, plan != relayPlan{}
	err = u.Each(r.batch, func(read *batch.Record) {
		if !fits {
			return
		}
		body := read.BodySize() + batch.MarkSize
		space, weight = space-body-batch.Framing, weight-recordWeight-len(read.Headers)*headerWeight
		if fits = body <= plan.largestBody && space >= 0 && weight >= 0; fits {
			headers = append(headers, read.Headers...)
			records = append(records, Record{Topic: r.topic, Fixed: !plan.routed, keepsMark: true, Record: batch.Record{
				Key: read.Key, Value: read.Value, Headers: headers[len(headers)-len(read.Headers):],
				Moved: read.Moved, MovedFor: read.MovedFor, Millis: read.Millis, Named: true, Home: r.partition,
			}})
		}
	})
	u.group.Records, u.headers = records, headers
	r.checked, r.unfit = true, r.unfit || !fits && plan != relayPlan{}
	return u, err
}

func (in *intake) tryWholeLocked(l *lane, r *relay) (shortage, error) {
	if err := in.disk.checkSpaceLocked(l, len(r.batch)); err != nil {
		return shortage{}, err
	}
	need, records, now := batch.BufferSize(len(r.batch)), r.batch.Count(), time.Now()
	if !in.lanes.admitsLocked(l, need) {
		return shortage{lane: l, need: need, mobility: batch.Fixed}, nil
	}
	l.closeOpen()
	q := &queued{Batch: r.batch.LoadWhole(in.memory.take(l, need)), opened: now}
	in.ledger.open(q, in.ledger.generation)
	in.ledger.totals.Accepted += int64(records)
	in.lanes.enqueueLocked(l, q)
	r.receipt.start(in.links, records, 1)
	r.receipt.claim(l, q, records)
	in.disk.pressLocked(l)
	in.links.offerLocked(l, now)
	in.links.dispatchLocked(now)
	return shortage{}, nil
}
