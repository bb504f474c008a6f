package producer

import (
	"context"
	"reflect"
	"testing"
	"testing/synctest"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/keeltest"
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

func TestAClosedProducerKeepsNoBufferOfTheRecordsThatItFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		brokers := keeltest.New(t, keeltest.Config{InMemory: true, Brokers: 1, Topics: map[string]int32{"t": 1}})
		p := startEngine(t, brokers, func(c *Config) { c.OnFailure = func(Result) {} })
		if _, err := p.Partitions(t.Context(), "t"); err != nil {
			t.Fatal(err)
		}
		brokers.Kill(0)
		if err := p.Send(t.Context(), &Record{Topic: "t"}); err != nil {
			t.Fatal(err)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if err := p.Close(ended); err == nil || !reflect.ValueOf(p.memory.pool).IsZero() {
			t.Errorf("Close returned %v, and left a pool with a limit of %d or with buffers", err, p.memory.pool.Limit)
		}
	})
}
