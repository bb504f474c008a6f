package dispatch

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// testPool closes its queues with the test.
type testPool struct {
	*Pool
	t *testing.T
}

func inPool(t *testing.T, config Config, test func(*testing.T, testPool)) {
	synctest.Test(t, func(t *testing.T) {
		config.KeyOf, config.MemoryBytes = byFirstByte, 1<<30
		if config.OnRoom == nil {
			config.WindowRecords = 1 << 20
		}
		pool := NewPool(config)
		t.Cleanup(pool.Close)
		test(t, testPool{pool, t})
	})
}

func (p testPool) open(run func(Task)) *Queue {
	q := p.Open(func(t Task) bool { run(t); return true })
	p.t.Cleanup(q.Close)
	return q
}

func takeASecond(Task) { time.Sleep(time.Second) }

// after lets n and a half seconds pass.
func after(n int) { time.Sleep(time.Duration(n)*time.Second + time.Second/2) }

func TestEveryWorkerIsUsedAndNoMore(t *testing.T) {
	inPool(t, Config{Concurrency: 8}, func(t *testing.T, p testPool) {
		a, b := p.open(takeASecond), p.open(takeASecond)
		a.Add(chunkAt(0, strings.Repeat("-", 100)))
		b.Add(chunkAt(0, strings.Repeat("-", 100)))
		after(10)
		if got := p.Counts().Handled; got != 80 || b.State().Handled < 32 {
			t.Errorf("handled %d, %d of them in the second queue; want 80, shared fairly", got, b.State().Handled)
		}
	})
}

func TestAHotKeyNeverWaitsForItsTurn(t *testing.T) {
	inPool(t, Config{Concurrency: 3}, func(t *testing.T, p testPool) {
		q := p.open(takeASecond)
		q.Add(chunkAt(0, strings.Repeat("h-", 100)))
		after(100)
		if got := q.State().Frontier.Offset; got != 200 {
			t.Errorf("frontier is %d after the hot key's 100 seconds, want 200", got)
		}
	})
}

func TestOneWorkerGoesInOffsetOrder(t *testing.T) {
	inPool(t, Config{Concurrency: 1}, func(t *testing.T, p testPool) {
		var offsets []int64
		p.open(func(t Task) { offsets = append(offsets, t.Record.Offset) }).Add(chunkAt(0, "aab-abba--ca"))
		synctest.Wait()
		if len(offsets) != 12 || !slices.IsSorted(offsets) {
			t.Errorf("ran %v", offsets)
		}
	})
}

func TestAFullWindowHasRoomAtHalf(t *testing.T) {
	var rooms atomic.Int32
	inPool(t, Config{Concurrency: 1, WindowRecords: 10, OnRoom: func() { rooms.Add(1) }}, func(t *testing.T, p testPool) {
		q := p.open(takeASecond)
		if q.Add(chunkAt(0, "aaaaaaaaa")) || !q.Add(chunkAt(9, "a")) {
			t.Fatal("want the tenth record to fill the window")
		}
		after(5)
		if !q.State().Full {
			t.Error("room at five records")
		}
		after(10)
		if q.State().Full || rooms.Load() != 1 {
			t.Errorf("told of room %d times, want once", rooms.Load())
		}
	})
}

func TestFillLeavesNoHoles(t *testing.T) {
	inPool(t, Config{Concurrency: 2}, func(t *testing.T, p testPool) {
		q := p.open(takeASecond)
		q.Add(chunkAt(0, "aaabacd"))
		after(0)
		<-q.Fill()
		if s := q.State(); s.Frontier.Offset != 4 || s.Handled != 4 {
			t.Errorf("got %+v, want exactly the records up to b", s)
		}
	})
}

func TestNothingStartsBeyondAnAbandonedRecord(t *testing.T) {
	inPool(t, Config{Concurrency: 1}, func(t *testing.T, p testPool) {
		tasks := make(chan Task, 10)
		q := p.Open(func(t Task) bool { tasks <- t; return t.Attempt > 1 })
		defer q.Close()
		q.Add(chunkAt(0, "abc"))
		a, b, c := <-tasks, <-tasks, <-tasks
		b.Abandon()
		c.Retry()
		a.Retry()
		<-q.Drain()
		if s := q.State(); s.Frontier.Offset != 1 || s.Handled != 1 {
			t.Errorf("got %+v, want only the first record finished", s)
		}
	})
}

func TestAFillingQueueGoesFirst(t *testing.T) {
	inPool(t, Config{Concurrency: 2}, func(t *testing.T, p testPool) {
		q := p.open(takeASecond)
		q.Add(chunkAt(0, strings.Repeat("a", 10)+"b"))
		after(0)
		for range 9 {
			p.open(takeASecond).Add(chunkAt(0, strings.Repeat("-", 100)))
		}
		q.Fill()
		after(15)
		if got := q.State().Frontier.Offset; got != 11 {
			t.Errorf("frontier is %d, want 11", got)
		}
	})
}

func TestAClosedQueueGivesBackItsWorkersAndItsShareOfTheLimit(t *testing.T) {
	var reached atomic.Bool
	inPool(t, Config{Concurrency: 1, Limit: 3, OnLimit: func() { reached.Store(true) }}, func(t *testing.T, p testPool) {
		old, current := p.open(func(Task) { after(60) }), p.open(takeASecond)
		old.Add(chunkAt(0, "aaaa"))
		after(0)
		current.Add(chunkAt(0, "abcde"))
		old.Close()
		after(3)
		if !reached.Load() {
			t.Error("the limit was not reached")
		}
		after(100)
		if got := [2]int64{old.State().Frontier.Offset, current.State().Frontier.Offset}; got != [2]int64{0, 3} {
			t.Errorf("frontiers are %v, want 0 and 3", got)
		}
	})
}
