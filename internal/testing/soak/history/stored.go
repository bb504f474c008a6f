package history

import (
	"bytes"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/logcheck"
)

// reason is the value of a record's moved header.
type reason uint8

const (
	notMoved reason = iota
	movedReleased
	movedHot
	movedStalled
	movedOtherwise
)

// reasonOf spells the header out again on purpose: it is a promise to users.
func reasonOf(r *kgo.Record) reason {
	for _, h := range r.Headers {
		switch {
		case h.Key != "evenkeel-moved":
		case string(h.Value) == "released":
			return movedReleased
		case string(h.Value) == "hot":
			return movedHot
		case string(h.Value) == "stalled":
			return movedStalled
		default:
			return movedOtherwise
		}
	}
	return notMoved
}

// logReader holds the topic against the outcomes.
type logReader struct {
	*checker
	order  *logcheck.Checker
	newest map[source]int // the latest life that has a record there
	key    []byte
}

type source struct {
	producer  int
	partition int32
}

func (c *checker) judgeLog(read Topic) error {
	// Copies and homes have stricter rules here than logcheck has modes for.
	mode := logcheck.Mode{AtLeastOnce: true, ExemptMoved: true, AllowSplitKeys: true}
	reader := logReader{checker: c, order: logcheck.NewChecker(mode), newest: map[source]int{}}
	if err := read(reader.add); err != nil {
		return err
	}
	for producer, lives := range c.lives {
		for _, l := range lives {
			reader.expect(l)
		}
		if c.Producers[producer].Relayed {
			c.judgeRelayed(lives)
			continue
		}
		c.judgeCopies(lives)
		if n := len(lives); n > 0 && lives[n-1].left != 0 && c.Producers[producer].Spools {
			c.note(SpoolNotDrained, "producer %d", producer)
		}
	}
	found := reader.order.Report()
	c.Stored, c.Copies, c.Partitions = found.Records, found.Repeated.Count, len(c.log)
	c.include(Lost, found.Lost)
	c.include(Forbidden, found.Forbidden)
	c.include(Invented, found.Unexpected)
	c.include(Invented, found.Damaged)
	c.include(Reordered, found.OutOfOrder)
	return nil
}

func (c *logReader) add(stored *kgo.Record) {
	id := IDOf(stored.Value)
	c.place(entry{id, reasonOf(stored)}, stored.Partition, stored.Offset)
	_, r := c.find(id)
	if r == nil {
		c.order.Add(stored)
		return
	}
	if c.key = c.Key(id).Append(c.key[:0]); !bytes.Equal(stored.Key, c.key) || (stored.Key == nil) != (c.key == nil) {
		c.note(Invented, "id %d has the key %q at %d/%d", id, stored.Key, stored.Partition, stored.Offset)
	}
	if stored.Attrs.IsTransactional() { // as only redrive's records are
		c.redriven[id]++
		c.Redriven++
		if r.copies == 0 || r.copies == 1 && r.partition != int16(stored.Partition) && !c.Producers[id.Producer()].Relayed {
			c.note(Misreported, "id %d was sent back to %d/%d, where it had not been", id, stored.Partition, stored.Offset)
		}
		return
	}
	if len(stored.Value) > 60_000 {
		c.Large++
	}
	if r.copies == 0 {
		r.partition, r.moved = int16(stored.Partition), reasonOf(stored)
	}
	r.copies = min(r.copies, math.MaxUint8-1) + 1

	// Only a transaction could fence a dead process's request that is still on
	// its way. So a record that nobody vouched for may land behind a later life's.
	from := source{id.Producer(), stored.Partition}
	if newest := c.newest[from]; id.Life() > newest {
		c.newest[from] = id.Life()
	} else if id.Life() < newest && !r.required() && r.copies == 1 {
		c.Late++
		stored = &kgo.Record{Value: stored.Value, Partition: stored.Partition, Offset: stored.Offset}
	}
	c.order.Add(stored)
}

func (c *logReader) place(e entry, partition int32, offset int64) {
	for len(c.log) <= int(partition) {
		c.log = append(c.log, nil)
	}
	gap := make([]entry, int(offset)-len(c.log[partition]))
	c.log[partition] = append(append(c.log[partition], gap...), e)
}

// expect tells logcheck what must and must not be stored, and counts the outcomes.
func (c *logReader) expect(l *life) {
	for number := range l.records {
		id, r := uint64(l.first)+uint64(number), &l.records[number]
		switch {
		case r.forbidden():
			c.order.Forbid(id)
		case r.required():
			c.order.Require(id)
		default:
			c.order.Allow(id)
		}
		c.count(r)
	}
	if l.Relayed {
		c.Relayed += l.accepted
	}
}

func (c *Counts) count(r *record) {
	if r.call == Refused {
		c.Refused++
	}
	if r.call != Accepted {
		return
	}
	c.Accepted++
	switch r.outcome {
	case Acknowledged:
		c.Acknowledged++
	case NotWritten:
		c.NotWritten++
	case Unknown:
		c.Unknown++
	default:
		c.Unanswered++
		if r.copies == 0 {
			c.Missing++
		}
	}
}

// judgeCopies allows a record one more copy for each kill that it may have
// spent in a spool, and a producer no more copies than it found after kills.
func (c *checker) judgeCopies(lives []*life) {
	kills, found, copies := 0, 0, 0
	for i := len(lives) - 1; i >= 0; i-- {
		l := lives[i]
		switch {
		case !l.Spools || i == len(lives)-1 || lives[i+1].recovered == 0:
			kills = 0
		case l.killed && lives[i+1].recovered < 0:
			kills, found = kills+1, math.MaxInt32
		case l.killed:
			kills, found = kills+1, found+lives[i+1].recovered
		}
		for number, r := range l.records {
			if extra := int(r.copies) - 1; extra > kills {
				c.note(Duplicated, "id %d is on partition %d %d times", l.first+ID(number), r.partition, r.copies)
			} else if extra > 0 {
				copies += extra
			}
		}
	}
	if copies > found {
		c.note(Duplicated, "producer %d stored %d copies, having found %d records after kills", lives[0].first.Producer(), copies, found)
	}
}
