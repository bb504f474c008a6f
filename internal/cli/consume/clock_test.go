package consume

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestCommandClockLeavesOutTheTimeThatAnyoneHoldsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock, began, expired := commandClock{left: 5 * time.Second}, time.Now(), make(chan time.Time)
		clock.start(func() { expired <- time.Now() })
		for _, step := range []func(){clock.hold, clock.hold, clock.letGo, clock.letGo} {
			time.Sleep(2 * time.Second)
			step()
		}
		if took := (<-expired).Sub(began); took != 11*time.Second {
			t.Errorf("5 s, held for 6 s, ran out after %v", took)
		}
	})
}
