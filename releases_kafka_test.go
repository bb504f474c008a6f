//go:build kafka

package evenkeel_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

func openRealReleases(tb testing.TB, cluster *kafkatest.Cluster, topic string) *evenkeel.Releases {
	tb.Helper()
	config := evenkeel.ReleasesConfig{Brokers: cluster.Addrs(), Topic: topic, Logger: slog.New(slog.DiscardHandler)}
	r, err := evenkeel.OpenReleases(tb.Context(), config)
	mustSucceed(tb, err)
	tb.Cleanup(r.Close)
	return r
}

func pollUntil(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestReleasesAndLagOnKafka(t *testing.T) {
	cluster := kafkatest.New(t, kafkatest.Config{Properties: map[string]string{"log.cleaner.backoff.ms": "200"}})
	mustSucceed(t, cluster.CreateTopic("http", 3, 3, nil))
	client, err := cluster.Client()
	mustSucceed(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	first, second := openRealReleases(t, cluster, "http"), openRealReleases(t, cluster, "http")
	wantRule := func(t *testing.T, key, want string, released bool) {
		t.Helper()
		for i, r := range []*evenkeel.Releases{first, second, openRealReleases(t, cluster, "http")} {
			mustSucceed(t, r.Sync(ctx))
			if got, is := r.Lookup([]byte(key)); string(got) != want || is != released {
				t.Errorf("view %d has %q, %v for %s; want %q, %v", i, got, is, key, want, released)
			}
		}
	}

	t.Run("the last rule outlives a pin and compaction", func(t *testing.T) {
		mustSucceed(t, first.Release(ctx, []byte("k"), []byte("first")))
		mustSucceed(t, second.Release(ctx, []byte("k"), []byte("second")))
		mustSucceed(t, first.Pin(ctx, []byte("k")))
		eager := []kadm.AlterConfig{{Name: "segment.ms", Value: new("100")}, {Name: "min.cleanable.dirty.ratio", Value: new("0")}}
		_, err := admin.AlterTopicConfigs(ctx, eager, httpReleases)
		mustSucceed(t, err)
		pollUntil(t, "compaction", func() bool {
			mustSucceed(t, first.Release(ctx, []byte("roll"), []byte("a new segment")))
			copies := 0
			mustSucceed(t, logcheck.Read(ctx, []kgo.Opt{kgo.SeedBrokers(cluster.Addrs()...)}, httpReleases, func(r *kgo.Record) {
				if string(r.Key) == "k" {
					copies++
				}
			}))
			return copies == 1
		})
		wantRule(t, "k", "second", false)
	})

	t.Run("a stuck consumer's partition gets less", func(t *testing.T) {
		p := startProducer(t, evenkeel.ProducerConfig{Brokers: cluster.Addrs(), FollowLag: "workers", Logger: slog.New(slog.DiscardHandler)})
		pollUntil(t, "spreading to follow lag", func() bool {
			for range 300 {
				mustSucceed(t, p.Send(ctx, evenkeel.Record{Topic: "http"}))
			}
			mustSucceed(t, p.Flush(ctx))
			var offsets kadm.Offsets
			partitions := p.Stats().Partitions
			for _, s := range partitions {
				offsets.AddOffset("http", s.Partition, s.Acknowledged*int64(min(s.Partition, 1)), -1)
			}
			_ = admin.CommitAllOffsets(ctx, "workers", offsets) // refused until the offsets topic is ready
			return partitions[0].Acknowledged+2000 < min(partitions[1].Acknowledged, partitions[2].Acknowledged)
		})
	})

	t.Run("a release outlives its leader", func(t *testing.T) {
		if !kafkatest.Full() {
			t.Skip("waits for Kafka to notice a dead broker")
		}
		for i := range 2 {
			key := fmt.Sprint("key", i)
			mustSucceed(t, first.Release(ctx, []byte(key), []byte("rule")))
			if i == 0 {
				leader, err := cluster.Leader(httpReleases, 0)
				mustSucceed(t, err)
				mustSucceed(t, cluster.Kill(leader))
			}
			wantRule(t, key, "rule", true)
		}
	})
}
