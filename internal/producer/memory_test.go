package producer

import (
	"testing"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

func TestALaneIsChargedForExactlyTheBuffersThatItHolds(t *testing.T) {
	m := newMemory(mebibyte)
	l := &lane{topic: &topic{batchBytes: 64 << 10, open: make([]*queued, 1)}, account: m.budget.Open()}
	q := &queued{Batch: batch.New(m.take(l, 1000))}
	m.refit(l, q, m.affordable(l, 2000, mebibyte, q.Cap()))
	if q.Cap() != l.topic.batchBytes || l.account.Used() != q.Cap() {
		t.Errorf("a buffer of %d bytes is charged as %d", q.Cap(), l.account.Used())
	}
	if m.giveBack(l, q.Release()); m.budget.Used() != 0 {
		t.Errorf("%d bytes are still charged", m.budget.Used())
	}
}
