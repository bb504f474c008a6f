package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

// A group is accepted whole or not at all, so it goes in three steps under one
// hold of the lock: place every record, reserve memory in every lane, and only
// then append. If a lane has no room, the caller waits and starts again.

// groupShare is the part of the memory that a group may take. Rounded up to
// whole buffers, that is as much as one lane is ever sure to get.
const groupShare = 8

// Group is records that are to be accepted together.
type Group struct {
	Records []Record

	relayed bool // they are from a client's batch, and have their times
	shares  []share
}

// share is the records of a group that go to one lane.
type share struct {
	lane        *lane
	first, last int // in Group.Records, linked by Record.next
	records     int
	space       int // what they take in a batch
	mobility    batch.Mobility
	reserved    int
}

var groups = sync.Pool{New: func() any { return new(Group) }}

// NewGroup returns a group of n records, of which the caller sets every field that is its to set.
func NewGroup(n int) *Group {
	g := groups.Get().(*Group)
	clear(g.Records[min(n, len(g.Records)):]) // or they would keep an earlier caller's bytes alive for good
	g.Records = slices.Grow(g.Records[:0], n)[:n]
	return g
}

// Release ends the group's use.
func (g *Group) Release() { groups.Put(g) }

// Submit accepts a group, and fills in a new receipt for it.
func (p *Producer) Submit(ctx context.Context, g *Group, receipt *Receipt) error {
	return p.intake.submit(ctx, len(g.Records), func() (shortage, error) { return p.intake.tryGroupLocked(ctx, g, receipt) })
}

// submit calls try under the lock until it accepts its records or refuses them.
func (in *intake) submit(ctx context.Context, records int, try func() (shortage, error)) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	var waiting *waitingGroup
	defer func() { in.lanes.endTurnLocked(waiting) }()
	for turn := &in.lanes.turn; ; {
		if waiting != nil && turn.group == waiting {
			turn.trying = true
		}
		short, err := try()
		if err == nil && short.lane == nil {
			return nil
		}
		if turn.group == waiting {
			turn.trying = false
		}
		if err == nil {
			now := time.Now()
			waiting = cmp.Or(waiting, &waitingGroup{since: now})
			in.lanes.waitsLocked(waiting, short.lane, now)
			err = in.whenFullLocked(ctx, short)
		}
		if err != nil && !errors.Is(err, errPlaceAgain) {
			return in.rejectLocked(records, err)
		}
	}
}

// tryGroupLocked accepts the group, or says which lane has no room for it.
func (in *intake) tryGroupLocked(ctx context.Context, g *Group, receipt *Receipt) (shortage, error) {
	defer func() {
		clear(g.shares)
		g.shares = g.shares[:0]
	}()
	now := time.Now()
	unready, err := in.planLocked(g, now.UnixMilli())
	for i := range g.shares {
		g.shares[i].lane.share = 0
	}
	if unready != nil {
		_, err = in.topics.usableLocked(ctx, unready.Topic)
		return shortage{}, cmp.Or(err, errPlaceAgain)
	}
	if err != nil {
		return shortage{}, err
	}
	batches, short, err := in.reserveLocked(g)
	if err != nil || short.lane != nil {
		for _, s := range g.shares {
			in.memory.budget.Charge(&s.lane.account, -s.reserved)
		}
		return short, err
	}
	receipt.start(in.links, len(g.Records), batches)
	for i := range g.shares {
		in.fillLocked(g, &g.shares[i], receipt, now)
	}
	in.links.dispatchLocked(now)
	return shortage{}, nil
}

// planLocked places the records and sorts them into shares. It stops at a record
// whose topic is not ready, since waiting for that would release the lock.
func (in *intake) planLocked(g *Group, millis int64) (unready *Record, err error) {
	var t *topic
	total := 0
	for i := range g.Records {
		r := &g.Records[i]
		if t == nil || t.name != r.Topic {
			if t = in.topics.byName[r.Topic]; t == nil || t.lanes == nil || t.err != nil || in.refusal != nil {
				return r, nil
			}
		}
		switch {
		case g.relayed:
		case r.Time.IsZero():
			r.OwnTime, r.Millis = true, millis
		default:
			err = r.readTime()
		}
		var l *lane
		if err == nil {
			l, err = t.place(r)
		}
		if err != nil {
			return nil, fmt.Errorf("record %d of the group: %w", i, err)
		}
		if l.share == 0 {
			g.shares = append(g.shares, share{lane: l, first: i, last: i, mobility: batch.Free})
			l.share = len(g.shares)
		}
		s := &g.shares[l.share-1]
		g.Records[s.last].next, s.last = i, i
		s.records, s.space, s.mobility = s.records+1, s.space+r.body+batch.Framing, min(s.mobility, r.Mobility)
		total += r.body + batch.Framing
	}
	if limit := in.config.MemoryBytes / groupShare; total > limit && len(g.Records) > 1 {
		return nil, fmt.Errorf("%w: its group takes %d bytes, and the limit that the producer's memory sets is %d", outcome.ErrTooLarge, total, limit)
	}
	return nil, nil
}

// cut takes from s as many records as one batch may hold, and at least one.
// It returns how many, and their size as makeRoom counts one record's body.
func (s *share) cut(records []Record) (count, body int) {
	count, space := s.records, s.space
	if room := s.lane.topic.batchBytes - batch.SpaceAlone(-batch.Framing); space > room {
		for count, space = 0, 0; count < s.records; count++ {
			r := &records[s.first]
			if count > 0 && space+r.body+batch.Framing > room {
				break
			}
			space, s.first = space+r.body+batch.Framing, r.next
		}
	}
	s.records, s.space = s.records-count, s.space-space
	return count, space - batch.Framing
}

// reserveLocked charges each lane for its share, and counts the batches. After
// a shortage or an error, the caller gives back what is reserved.
func (in *intake) reserveLocked(g *Group) (batches int, short shortage, err error) {
	forDisk := 0
	for i := range g.shares {
		s := &g.shares[i]
		if s.lane.wantsDisk() {
			forDisk += s.space
			if err := in.disk.checkSpaceLocked(s.lane, forDisk); err != nil {
				return 0, shortage{}, err
			}
		}
		rest := *s
		_, body := rest.cut(g.Records)
		need := in.memory.needed(s.lane, body)
		for batches++; rest.records > 0; batches++ {
			_, body = rest.cut(g.Records)
			need += batch.BufferSize(batch.SpaceAlone(body))
		}
		if need > 0 && !in.lanes.admitsLocked(s.lane, need) {
			earlier := 0
			for _, other := range g.shares[:i] {
				earlier += other.reserved
			}
			if earlier+need > in.config.MemoryBytes/4 && in.memory.budget.Used() == earlier && !in.memory.budget.Allows(&s.lane.account, need) {
				return 0, shortage{}, fmt.Errorf("%w: its group needs more buffers than the producer's memory has", outcome.ErrTooLarge)
			}
			need += earlier // or the lane would seem to have room as soon as those are given back
			return 0, shortage{lane: s.lane, need: need, mobility: s.mobility}, nil
		}
		s.reserved = need
		in.memory.budget.Charge(&s.lane.account, need)
	}
	return batches, shortage{}, nil
}

// fillLocked appends a share's records to its lane. It cannot fail.
func (in *intake) fillLocked(g *Group, s *share, receipt *Receipt, now time.Time) {
	l, opened := s.lane, false
	for s.records > 0 {
		at := s.first
		count, body := s.cut(g.Records)
		spent := min(in.memory.needed(l, body), s.reserved)
		if s.records == 0 {
			spent = s.reserved
		}
		s.reserved -= spent
		in.memory.budget.Charge(&l.account, -spent)
		q := in.lanes.makeRoomLocked(l, body, func(*lane, int) bool { return true }, now)
		opened, receipt.first = opened || q.Count() == 0, q.Count()
		part := receipt.claim(l, q, count)
		q.Expect(body)
		for range count {
			if receipt.slots != nil {
				receipt.slots[at] = slot{part: part, index: int32(q.Count())}
			}
			r := &g.Records[at]
			q.Append(&r.Record, r.body)
			in.countLocked(r)
			at = r.next
		}
	}
	if in.disk.pressLocked(l); opened {
		in.links.offerLocked(l, now)
	}
}
