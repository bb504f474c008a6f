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

	// overdraft is what replays hold beyond their lanes' budgets; see spooler.mayLoadLocked.
	overdraft int
}

func newMemory(limit int) memory {
	return memory{budget: health.Budget{Limit: limit}, pool: batch.Pool{Limit: limit}}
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

// grows reports whether the lane's open batch should grow to this size, and not give way to a new one.
func (m *memory) grows(l *lane, need int) bool {
	return need <= l.topic.batchBytes && m.budget.Suits(&l.account, batch.BufferSize(need))
}

// needed is the least memory that makeRoom takes for a record of this size.
func (m *memory) needed(l *lane, body int) int {
	if q := l.open(); q != nil {
		if need := q.SpaceWith(body); need <= min(q.Cap(), l.topic.batchBytes) {
			return 0
		} else if m.grows(l, need) {
			return batch.BufferSize(need) - q.Cap()
		}
	}
	return batch.BufferSize(batch.SpaceAlone(body))
}
