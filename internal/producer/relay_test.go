package producer

import (
	"testing"
	"testing/synctest"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/keeltest"
)

func TestIdleUnpackersKeepLittleMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		brokers := keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{"orders": 1}})
		p := startEngine(t, brokers, func(c *Config) { c.OnStall = StallReroute })
		for _, records := range []int{100, 30_000} {
			b, record := batch.New(make([]byte, mebibyte)), batch.Record{}
			for range records {
				b.Append(&record, record.BodySize())
			}
			for range unpackers {
				if err := p.SubmitBatch(t.Context(), "orders", 0, b.Stamped(batch.NoStamp), new(Receipt)); err != nil {
					t.Fatal(err)
				}
			}
			u := <-p.intake.unpackers
			if kept := cap(u.group.Records); (kept > 0) != (records == 100) {
				t.Errorf("after batches of %d records, room for %d is kept", records, kept)
			}
			p.intake.unpackers <- u
		}
	})
}
