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
	log   [][]entry // by partition and offset
	now   moment

	letters  map[position]int64 // when the first was written, in Unix milliseconds
	redriven map[ID]int
}

type position struct {
	partition int16
	offset    int32
}

// entry is what the topic holds at one offset. Its id is 0 if that is nothing.
type entry struct {
	id    ID
	moved reason
}

// Topic gives its visitor every committed record of a topic, each partition in order.
type Topic func(visit func(*kgo.Record)) error

// moment is the latest Clock event, for finding a violation in the clients' logs.
type moment int64

func (m moment) String() string { return time.UnixMilli(int64(m)).Format("15:04:05.0") }

// Check judges a finished history. The dead letters must bear the broker's
// times. It returns an error only if a topic cannot be read.
func Check(s Scenario, events iter.Seq[Event], records, deadLetters Topic) (Report, error) {
	c := &checker{Scenario: s, lives: make([][]*life, len(s.Producers)), letters: map[position]int64{}, redriven: map[ID]int{}}
	c.Violations = map[Violation]logcheck.Finding{}

	for e := range c.timed(events) {
		c.followProducers(e)
	}
	if err := c.judgeLog(records); err != nil {
		return Report{}, err
	}
	if err := deadLetters(c.addLetter); err != nil {
		return Report{}, err
	}
	places, work, progress := newPlaces(c), newWork(c), newProgress(c)
	for e := range c.timed(events) {
		places.follow(e)
		work.follow(e)
		progress.follow(e)
	}
	work.finish()
	c.judgeRedrives()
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
	return c.log[partition][offset].id
}
