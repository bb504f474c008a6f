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
	found *logcheck.Checker
	key   []byte
}

func (c *checker) judgeLog(read Topic) error {
	// Copies, homes and order have finer rules here than logcheck has modes for.
	reader := logReader{checker: c, found: logcheck.NewChecker(logcheck.Mode{AtLeastOnce: true})}
	if err := read(reader.add); err != nil {
		return err
	}
	for partition := range c.log {
		c.judgeOrder(partition)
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
	found := reader.found.Report()
	c.Stored, c.Copies, c.Partitions = found.Records, found.Repeated.Count, len(c.log)
	c.include(Lost, found.Lost)
	c.include(Forbidden, found.Forbidden)
	c.include(Invented, found.Unexpected)
	c.include(Invented, found.Damaged)
	return nil
}

func (c *logReader) add(stored *kgo.Record) {
	id := IDOf(stored.Value)
	c.place(entry{id, reasonOf(stored)}, stored.Partition, stored.Offset)
	_, r := c.find(id)
	if r == nil {
		c.found.Add(stored)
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
	if r.copies == 0 || r.moved == notMoved && reasonOf(stored) != notMoved {
		r.partition, r.moved = int16(stored.Partition), reasonOf(stored)
	}
	r.copies = min(r.copies, math.MaxUint8-1) + 1
	c.found.Add(&kgo.Record{Value: stored.Value, Partition: stored.Partition, Offset: stored.Offset})
}

// judgeOrder looks at each record's first copy. One that a producer has moved
// has given up its order, even if a stock client's retry of it then stayed home.
func (c *checker) judgeOrder(partition int) {
	highest, newestLife := map[Key]ID{}, make([]int, len(c.Producers))
	for offset, e := range c.log[partition] {
		l, r := c.find(e.id)
		if r == nil || r.ordered {
			continue
		}
		r.ordered = true
		newest := &newestLife[e.id.Producer()]
		*newest = max(*newest, e.id.Life())
		switch key := c.Key(e.id); {
		// Only a transaction could fence a dead process's request that is still on
		// its way. So a record that nobody vouched for may land behind a later life's.
		case e.id.Life() < *newest && !r.required(), l.Relayed && r.outcome == Unknown && e.id < highest[key]:
			c.Late++
		case key == NoKey || r.moved != notMoved:
		case e.id < highest[key]:
			c.note(Reordered, "key %d has %d after %d at %d/%d", key, e.id, highest[key], partition, offset)
		default:
			highest[key] = e.id
		}
	}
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
			c.found.Forbid(id)
		case r.required():
			c.found.Require(id)
		default:
			c.found.Allow(id)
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
