package cluster_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/keeltest"
)

func start(t *testing.T, id string) *keeltest.Cluster {
	return keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{"t": 1}, Options: []kfake.Opt{kfake.ClusterID(id)}})
}

func controlOf(t *testing.T, c *keeltest.Cluster) *cluster.Control {
	control := cluster.NewControl(cluster.Connection{Dial: c.Dial}, c.Addrs())
	t.Cleanup(control.Close)
	return control
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantStranger(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), `belongs to cluster "other", not "ours"`) {
		t.Errorf("%s gave %v, want a refusal of the other cluster", what, err)
	}
}

func TestAnAddressThatComesToLeadToAnotherClusterIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, other := start(t, "ours"), start(t, "other")
		var swapped atomic.Bool
		control := cluster.NewControl(cluster.Connection{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			if swapped.Load() {
				return other.Dial(ctx, network, other.Addrs()[0])
			}
			return ours.Dial(ctx, network, address)
		}}, ours.Addrs())
		defer control.Close()
		_, err := control.Metadata(t.Context())
		must(t, err)

		swapped.Store(true)
		ours.Close()
		_, err = control.Metadata(t.Context(), "t")
		wantStranger(t, "Metadata", err)
		wantStranger(t, "Verify", control.Verify(t.Context(), ours.Addrs()[1]))
		_, _, err = control.ProducerID(t.Context())
		wantStranger(t, "ProducerID", err)
	})
}

func TestExpectRefusesAnotherClusterFromTheFirstRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		control := controlOf(t, start(t, "other"))
		control.Expect("ours")
		wantStranger(t, "CreateTopic", control.CreateTopic(t.Context(), "new", 1, 1, nil))

		control = controlOf(t, start(t, "ours"))
		control.Expect("ours")
		_, err := control.Find(t.Context(), "t")
		must(t, err)
	})
}

func TestASilentBrokerDelaysAnAnswerOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t, "ours")
		c.BlackHole(0)
		c.Kill(1)
		began := time.Now()
		metadata, err := controlOf(t, c).Metadata(t.Context(), "t")
		must(t, err)
		if took := time.Since(began); took > time.Second || len(metadata.Topics["t"].Partitions) != 1 {
			t.Errorf("got %+v after %v", metadata, took)
		}
	})
}

func TestReachPutsABrokerThatAnswersFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t, "ours")
		c.BlackHole(0)
		c.Kill(1)
		seeds, err := cluster.Reach(t.Context(), c.Addrs(), cluster.Connection{Dial: c.Dial})
		if err != nil || len(seeds) != 3 || seeds[0] != c.Addrs()[2] {
			t.Errorf("got %v, %v", seeds, err)
		}
		c.Kill(2)
		if _, err = cluster.Reach(t.Context(), c.Addrs(), cluster.Connection{Dial: c.Dial}); err == nil {
			t.Error("no error without a broker")
		}
	})
}

func TestFindWaitsForANewTopicAndThenBelievesItIsMissing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t, "ours")
		control := controlOf(t, c)
		time.AfterFunc(2*time.Second, func() { _ = c.CreateTopic("late", 2, map[string]string{"cleanup.policy": "compact"}) })
		if found, err := control.Find(t.Context(), "late"); err != nil || len(found.Partitions) != 2 || !found.Settings.Compacted {
			t.Errorf("got %+v, %v", found, err)
		}
		if _, err := control.Find(t.Context(), "never"); !errors.Is(err, outcome.ErrUnknownTopic) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAbsenceNeedsThreeAnswersInARowAndItsGrace(t *testing.T) {
	for name, seconds := range map[string][]int{"quick answers": {0, 0, 1, 2, 3}, "slow answers": {0, 60, 61}} {
		var a cluster.Absence
		a.Confirm(time.Unix(0, 0), time.Second)
		a.Refute()
		if a.Suspected() {
			t.Error("suspected after the topic was seen")
		}
		for i, second := range seconds {
			if got := a.Confirm(time.Unix(int64(100+second), 0), 3*time.Second); got != (i == len(seconds)-1) {
				t.Errorf("%s: answer %d gave %v", name, i+1, got)
			}
		}
	}
}

func TestFetchPassesWhatAReaderMustNotSee(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := start(t, "ours")
		client, err := c.Client(kgo.TransactionalID("tx"), kgo.DefaultProduceTopic("t"))
		must(t, err)
		defer client.Close()
		for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
			must(t, client.BeginTransaction())
			must(t, client.ProduceSync(t.Context(), kgo.StringRecord("v")).FirstErr())
			must(t, client.EndTransaction(t.Context(), end))
		}
		control := controlOf(t, c)
		found, err := control.Find(t.Context(), "t")
		must(t, err)
		leader := control.Broker(found.Brokers[found.Partitions[0].Leader])
		fetch := cluster.Fetch{Topic: "t", TopicID: found.ID, Parts: []cluster.FetchPart{{MaxBytes: 1 << 20, LeaderEpoch: cluster.AnyEpoch}}}
		for uncommitted, want := range map[bool][]int64{false: {2}, true: {0, 2}} {
			fetch.Uncommitted = uncommitted
			fetched, err := fetch.One(t.Context(), leader)
			must(t, err)
			var offsets []int64
			for _, r := range fetched.Records {
				offsets = append(offsets, r.Offset)
			}
			if !slices.Equal(offsets, want) || fetched.Next != 4 {
				t.Errorf("uncommitted %v: offsets %v and then %d, want %v and then 4", uncommitted, offsets, fetched.Next, want)
			}
		}
		fetch.Parts[0].Offset = 99
		if fetched, err := fetch.One(t.Context(), leader); err != nil || !errors.Is(fetched.Err, kerr.OffsetOutOfRange) {
			t.Errorf("past the end: %v, %v", fetched.Err, err)
		}
	})
}
