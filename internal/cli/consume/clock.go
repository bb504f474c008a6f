package consume

import (
	"sync"
	"time"
)

// commandClock counts down a command's time, except while someone holds it.
type commandClock struct {
	mu      sync.Mutex
	left    time.Duration
	expire  func() // nil until it has started
	holders int
	timer   *time.Timer // nil while it stands still
	since   time.Time
}

func (c *commandClock) start(expire func()) { c.change(func() { c.expire = expire }) }
func (c *commandClock) hold()               { c.change(func() { c.holders++ }) }
func (c *commandClock) letGo()              { c.change(func() { c.holders-- }) }

func (c *commandClock) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
		c.timer, c.left = nil, c.left-time.Since(c.since)
	}
	if edit(); c.expire != nil && c.holders == 0 {
		c.timer, c.since = time.AfterFunc(c.left, c.expire), time.Now()
	}
}
