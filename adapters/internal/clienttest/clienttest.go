// Package clienttest holds the checks that every adapter must pass with its
// real client.
package clienttest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/adapters"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/route"
)

const (
	partitions = 12
	senders    = 4
	records    = 24_000
)

// Send sends a record with each key and waits until all are stored. It is
// called from several goroutines.
type Send func(topic string, keys [][]byte) error

// Client is a client under test.
type Client struct {
	Connect func(t *testing.T, brokers []string, spreads ...adapters.Spread) Send
	Hash    route.Hash
	Marks   bool // whether it can add the moved header
}

// Check sends traffic in which one key has 60% to three topics through one
// client, and reads it back.
func (c Client) Check(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{
		"hot": partitions, "released": partitions, "unnamed": partitions,
	}})
	send := c.Connect(t, cluster.Addrs(),
		adapters.Spread{Topic: "hot", Hot: true},
		adapters.Spread{Topic: "released", Released: func(key []byte) bool { return string(key) == "big" }})
	for topic, reason := range map[string]route.Reason{"hot": route.Hot, "released": route.Released, "unnamed": route.NotMoved} {
		t.Run(topic, func(t *testing.T) {
			var wg sync.WaitGroup
			for keys := range slices.Chunk(traffic(), records/senders) {
				wg.Go(func() {
					if err := send(topic, keys); err != nil {
						t.Error(err)
					}
				})
			}
			wg.Wait()
			c.judge(t, Read(t, cluster, topic), reason)
		})
	}
}

func traffic() [][]byte {
	keys := make([][]byte, records)
	for i := range keys {
		switch {
		case i%1000 == 999:
			keys[i] = nil
		case i%10 < 6:
			keys[i] = []byte("big")
		default:
			keys[i] = fmt.Appendf(nil, "small/%d", i%997)
		}
	}
	return keys
}

// Read returns all the records of a topic.
func Read(t *testing.T, cluster *keeltest.Cluster, topic string) (stored []*kgo.Record) {
	t.Helper()
	opts := []kgo.Opt{kgo.SeedBrokers(cluster.Addrs()...)}
	if err := logcheck.Read(t.Context(), opts, topic, func(r *kgo.Record) { stored = append(stored, r) }); err != nil {
		t.Fatal(err)
	}
	return stored
}

func (c Client) judge(t *testing.T, stored []*kgo.Record, reason route.Reason) {
	if len(stored) != records {
		t.Fatalf("stored %d records of %d", len(stored), records)
	}
	loads := make([]int64, partitions)
	for _, r := range stored {
		loads[r.Partition]++
		mayMove := string(r.Key) == "big" && reason != route.NotMoved
		away := r.Key != nil && r.Partition != c.Hash.Partition(r.Key, partitions)
		marked := len(r.Headers) == 2 && r.Headers[0].Key == route.MovedHeader && string(r.Headers[0].Value) == reason.String() &&
			r.Headers[1].Key == route.MovedForHeader && route.MarkHolds(r.Headers[1].Value, r.Topic, r.Key)
		switch {
		case !mayMove && (away || len(r.Headers) > 0):
			t.Fatalf("pinned key %q is on partition %d with headers %q", r.Key, r.Partition, r.Headers)
		case away && c.Marks && !marked:
			t.Fatalf("spread key %q has headers %q, want the reason %v", r.Key, r.Headers, reason)
		}
	}
	// The job is short, and the keys differ so in size that evening bytes costs the counts a little.
	if got := route.Imbalance(loads); reason != route.NotMoved && got > 1.05 {
		t.Errorf("imbalance %.3f: %v", got, loads)
	}
}

// SamePlacement compares two partitioners on 10,000 random keys, and on one
// whose FNV-1a hash is the smallest int32.
func SamePlacement(t *testing.T, ours, theirs func(key []byte, partitions int) int, moreKeys ...[]byte) {
	t.Helper()
	rng := rand.New(rand.NewPCG(1, 0))
	keys := append([][]byte{[]byte("1468509572224")}, moreKeys...)
	for range 10_000 {
		key := make([]byte, 1+rng.IntN(70))
		for i := range key {
			key[i] = byte(rng.Uint32())
		}
		keys = append(keys, key)
	}
	for _, n := range []int{12, 18, 1999, 1} {
		for _, key := range keys {
			if got, want := ours(key, n), theirs(key, n); got != want {
				t.Fatalf("key %x over %d partitions: got %d, want %d", key, n, got, want)
			}
		}
	}
}
