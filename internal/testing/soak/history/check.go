package history

import (
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/logcheck"
)

type checker struct {
	Scenario
	Report
	lives [][]*life // by producer
	log   [][]ID    // by partition and offset
	now   moment
}

// moment is the latest Clock event, for finding a violation in the clients' logs.
type moment int64

func (m moment) String() string { return time.UnixMilli(int64(m)).Format("15:04:05.0") }

// Check judges a finished history. read gives its visitor the whole topic,
// each partition in order, and its error is the only one that Check returns.
func Check(s Scenario, events iter.Seq[Event], read func(visit func(*kgo.Record)) error) (Report, error) {
	c := &checker{Scenario: s, lives: make([][]*life, len(s.Producers))}
	c.Violations = map[Violation]logcheck.Finding{}

	for e := range c.timed(events) {
		c.followProducers(e)
	}
	if err := c.judgeLog(read); err != nil {
		return Report{}, err
	}
	places, work := newPlaces(c), newWork(c)
	for e := range c.timed(events) {
		places.follow(e)
		work.follow(e)
	}
	work.finish()
	return c.Report, nil
}

func (c *checker) timed(events iter.Seq[Event]) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for e := range events {
			if e.Kind == Clock {
				c.now = moment(e.Value)
			} else if !yield(e) {
				return
			}
		}
	}
}

// find returns nil for an ID that no producer has used.
func (c *checker) find(id ID) (*life, *record) {
	if id.Producer() < 0 || id.Producer() >= len(c.lives) || id.Life() >= len(c.lives[id.Producer()]) {
		return nil, nil
	}
	l := c.lives[id.Producer()][id.Life()]
	if id.Number() >= len(l.records) {
		return nil, nil
	}
	return l, &l.records[id.Number()]
}

// storedAt returns 0 if the log has nothing there.
func (c *checker) storedAt(partition int16, offset int32) ID {
	if partition < 0 || int(partition) >= len(c.log) || offset < 0 || int(offset) >= len(c.log[partition]) {
		return 0
	}
	return c.log[partition][offset]
}
