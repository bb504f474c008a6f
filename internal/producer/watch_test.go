package producer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/keeltest"
)

func TestOurOwnPauseIsNotSickness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		brokers := keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{"orders": 3}})
		p := startEngine(t, brokers)
		send := func(records int32) {
			for i := range records {
				if err := p.Send(t.Context(), &Record{Topic: "orders", Record: batch.Record{Named: true, Home: i % 3}, Fixed: true}); err != nil {
					t.Fatal(err)
				}
			}
		}
		for range 50 {
			send(10)
			time.Sleep(20 * time.Millisecond)
		}
		brokers.Delay(1, 1200*time.Millisecond)
		send(30)
		time.Sleep(700 * time.Millisecond)
		// Fake time cannot stop some goroutines and run others, as SIGSTOP would.
		p.watcher.tick(time.Now().Add(-700*time.Millisecond), shortestTick)
		if err := p.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
		stored := int64(0)
		for _, partition := range brokers.Fake().PartitionInfos("orders") {
			stored += partition.HighWatermark
		}
		if s := p.Stats(); s.Stalls > 0 || s.Acknowledged != 530 || stored != 530 || s.MemoryBytes != 0 {
			t.Errorf("%d stored, and %+v", stored, s)
		}
	})
}
