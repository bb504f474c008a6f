package producer

import "time"

// recordClock stamps records. Reading the clock costs as much as the rest of
// Send, so in a burst it is read for one record in 64.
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
		c.skip = 63
	}
	return now
}

// expire makes the next record read the clock. It is called at each reply and
// tick, so a time is never older than one tick, even if the burst ends.
func (c *recordClock) expire() { c.skip = 0 }
