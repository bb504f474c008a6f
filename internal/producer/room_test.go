package producer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/keeltest"
)

func TestHealthyPartitionsWakeNobodyWhoWaitsForAStalledOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		brokers := keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{"orders": 2}})
		p := startEngine(t, brokers, func(c *Config) { c.OnStall = StallWait })
		to := func(partition int32, size int) *Record {
			return &Record{Topic: "orders", Fixed: true, Record: batch.Record{Named: true, Home: partition, Value: make([]byte, size)}}
		}
		brokers.Kill(1)
		go func() {
			for p.Send(t.Context(), to(1, 500_000)) == nil { // until the test ends
			}
		}()
		go func() {
			time.Sleep(time.Second)
			_ = p.Flush(t.Context())
		}()
		time.Sleep(2 * time.Second)
		p.mu.Lock()
		lists := map[string]<-chan struct{}{"all": p.changed.woken, "Send": p.lanes.all[1].room.woken, "Flush": p.ledger.flushers.woken}
		p.mu.Unlock()
		for range 100 {
			if _, err := p.SendSync(t.Context(), to(0, 100)); err != nil {
				t.Fatal(err)
			}
			time.Sleep(10 * time.Millisecond)
		}
		for name, woken := range lists {
			select {
			case <-woken:
				t.Errorf("those who wait in %s were woken", name)
			default:
				if woken == nil {
					t.Errorf("nobody was waiting in %s", name)
				}
			}
		}
	})
}
