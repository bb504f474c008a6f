package producer

import (
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/health"
)

// memory hands out the buffers of batches, and charges them to their lanes.
// It knows nothing of the lock, which its callers hold.
type memory struct {
	budget health.Budget
	pool   batch.Pool

	// stuck is the group of the stalled lanes, whose memory must not count
	// against the other lanes of their brokers.
	stuck health.Group

	// hurried counts the Send calls that need other lanes' memory. While there
	// are any, no batch lingers.
	hurried int
}

func newMemory(limit int) memory {
	return memory{budget: health.Budget{Limit: limit}, pool: batch.Pool{MaxIdle: limit / 2}}
}

// affordable is the size of buffer nearest to wanted that the lane may have
// for the one that it gives back, but no less than needed.
func (m *memory) affordable(l *lane, needed, wanted, givenBack int) int {
	least := batch.BufferSize(needed)
	size := max(least, batch.BufferSize(min(wanted, l.topic.batchBytes)))
	for size > least && (!m.budget.Suits(&l.account, size) || !m.budget.Allows(&l.account, size-givenBack)) {
		size /= 2
	}
	return size
}

func (m *memory) take(l *lane, size int) []byte {
	buf := m.pool.Get(size)
	m.budget.Charge(&l.account, len(buf))
	return buf
}

func (m *memory) giveBack(l *lane, buf []byte) {
	m.budget.Charge(&l.account, -len(buf))
	m.pool.Put(buf)
}

func (m *memory) refit(l *lane, q *queued, size int) {
	if batch.BufferSize(size) != q.Cap() {
		m.giveBack(l, q.Refit(m.take(l, size)))
	}
}
