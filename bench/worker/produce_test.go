package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/bench/internal/job"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/keeltest"
)

func writeCorpus(t *testing.T, records int) string {
	var text []byte
	for i := range records {
		text = fmt.Appendf(text, "user-%d\t%020d\n", i, i)
	}
	corpus := filepath.Join(t.TempDir(), "corpus")
	if err := os.WriteFile(corpus, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return corpus
}

func TestEveryClientStoresAndTimesItsRecords(t *testing.T) {
	const warm, records = 10, 50
	corpus := writeCorpus(t, records)
	for client := range producers {
		for _, sync := range []bool{false, true} {
			t.Run(fmt.Sprint(client, " sync ", sync), func(t *testing.T) {
				cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"t": 3}})
				stdin = bufio.NewScanner(strings.NewReader("\n"))
				result, err := produce(job.Job{
					Client: client, Brokers: cluster.Addrs(), Topic: "t", Corpus: corpus, Codec: "lz4",
					Records: records, Warm: warm, Chunk: 7, Senders: 3, Sync: sync, Timed: true, Tuned: true, LingerMillis: 1,
					Reuse: map[bool]job.Reuse{false: job.Window, true: job.Pool}[sync], BufferRecords: 12, Lend: !sync && client == "evenkeel",
				})
				if err != nil || result.Records != records-warm || len(result.Latencies) != records-warm {
					t.Fatalf("%d records and %d latencies, with error %v", result.Records, len(result.Latencies), err)
				}
				stored := map[int]bool{}
				err = logcheck.Read(t.Context(), []kgo.Opt{kgo.SeedBrokers(cluster.Addrs()...)}, "t", func(r *kgo.Record) { stored[job.NumberOf(r.Value)] = true })
				if err != nil || len(stored) != records {
					t.Fatalf("%d different values are stored, with error %v", len(stored), err)
				}
			})
		}
	}
}

func TestTheFloorStoresWhatItCounts(t *testing.T) {
	for _, codec := range []string{"none", "snappy"} {
		cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"t": 6}})
		stdin = bufio.NewScanner(strings.NewReader("\n"))
		result, err := writePrepared(job.Job{
			Brokers: cluster.Addrs(), Topic: "t", Corpus: writeCorpus(t, 50), Codec: codec, BatchBytes: 200, Records: 400, Duration: time.Hour,
		})
		if err != nil {
			t.Fatal(err)
		}
		stored := 0
		err = logcheck.Read(t.Context(), []kgo.Opt{kgo.SeedBrokers(cluster.Addrs()...)}, "t", func(r *kgo.Record) {
			if job.NumberOf(r.Value) == job.Number(r.Key) {
				stored++
			}
		})
		if err != nil || stored < 400 || stored != result.Early+result.Records {
			t.Errorf("%s: %d records are stored whole, with error %v, and the result is %+v", codec, stored, err, result)
		}
	}
}
