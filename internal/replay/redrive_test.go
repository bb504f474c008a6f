package replay

import (
	"log/slog"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/keeltest"
)

// The stories of redrive are with its command.

func liveMebibytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc >> 20)
}

func TestSmallChosenLettersDoNotKeepTheirNeighboursInMemory(t *testing.T) {
	const chosen = 100
	synctest.Test(t, func(t *testing.T) {
		cluster := keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{"in": 1, "dead": 1}})
		client, err := cluster.Client(kgo.DefaultProduceTopic("dead"))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		neighbour := make([]byte, 900<<10)
		for offset := range chosen {
			letter := kgo.KeyStringRecord("key", "value")
			for suffix, value := range map[string]string{"": "1", "-topic": "in", "-partition": "0", "-offset": strconv.Itoa(offset), "-time": "5"} {
				letter.Headers = append(letter.Headers, kgo.RecordHeader{Key: letterHeader + suffix, Value: []byte(value)})
			}
			if err := client.ProduceSync(t.Context(), kgo.SliceRecord(neighbour), letter).FirstErr(); err != nil {
				t.Fatal(err)
			}
		}
		before, pending := liveMebibytes(), 0
		report, err := Redrive(t.Context(), RedriveConfig{
			Brokers: cluster.Addrs(), Connection: evenkeel.Connection{Dial: cluster.Dial}, Logger: slog.New(slog.DiscardHandler), Topic: "dead", DryRun: true,
			OnSent: func(Letter) error {
				if pending == 0 {
					pending = liveMebibytes()
				}
				return nil
			},
		})
		if err != nil || report.Sent != chosen || pending-before > chosen/2 {
			t.Errorf("%d letters took %d MiB: %v", report.Sent, pending-before, err)
		}
	})
}
