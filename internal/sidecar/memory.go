package sidecar

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// ownBuffer is each connection's own, and holds most requests.
	ownBuffer = 32 << 10
	// Requests up to largestPooled use pooled buffers. Larger ones have a budget
	// of their own, so that the others never queue behind them.
	largestPooled = 2 << 20
	// largestRequest is the default of a broker's socket.request.max.bytes.
	largestRequest = 100 << 20
)

// memory bounds what all connections together hold for requests and replies.
type memory struct {
	pooled, huge *budget
	replies      *budget
	listings     *budget // replies that may name all of a cluster's partitions
}

func newMemory() memory {
	return memory{pooled: newBudget(64 << 20), huge: newBudget(largestRequest), replies: newBudget(32 << 20), listings: newBudget(32 << 20)}
}

func (m memory) used() int {
	return int(m.pooled.used.Load() + m.huge.used.Load() + m.replies.used.Load() + m.listings.used.Load())
}

// budget is a number of bytes, which is handed out in the order of asking.
type budget struct {
	size    int
	free    *semaphore.Weighted
	used    atomic.Int64
	waiting atomic.Int32
}

func newBudget(size int) *budget {
	return &budget{size: size, free: semaphore.NewWeighted(int64(size))}
}

// take waits for n bytes, or for the whole budget if that is less.
func (b *budget) take(ctx context.Context, n int) error {
	weight := int64(min(n, b.size))
	if !b.free.TryAcquire(weight) {
		b.waiting.Add(1)
		defer b.waiting.Add(-1)
		if err := b.free.Acquire(ctx, weight); err != nil {
			return err
		}
	}
	b.used.Add(weight)
	return nil
}

func (b *budget) give(n int) {
	weight := int64(min(n, b.size))
	b.used.Add(-weight)
	b.free.Release(weight)
}

func (b *budget) contended() bool { return b.waiting.Load() > 0 }

// buffers holds, at index i, buffers of 1<<i bytes.
var buffers [22]sync.Pool

// borrow returns a buffer of n bytes, which goes back through giveBack.
func (m memory) borrow(ctx context.Context, n int) (*[]byte, error) {
	if n > largestPooled {
		if err := m.huge.take(ctx, n); err != nil {
			return nil, err
		}
		return new(make([]byte, n)), nil
	}
	class := bits.Len(uint(n - 1))
	if err := m.pooled.take(ctx, 1<<class); err != nil {
		return nil, err
	}
	buffer, ok := buffers[class].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 1<<class))
	}
	*buffer = (*buffer)[:n]
	return buffer, nil
}

func (m memory) giveBack(buffer *[]byte) {
	size := cap(*buffer)
	if size > largestPooled {
		m.huge.give(size)
		return
	}
	buffers[bits.Len(uint(size-1))].Put(buffer)
	m.pooled.give(size)
}
