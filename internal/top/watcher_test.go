package top_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/top"
	"github.com/evenkeel/evenkeel/keeltest"
)

const patience = 500 * time.Millisecond

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scene has a topic "orders" whose partition p is led by broker p.
type scene struct {
	*keeltest.Cluster
	t      *testing.T
	client *kgo.Client
}

func play(t *testing.T, story func(*testing.T, scene), options ...kfake.Opt) {
	synctest.Test(t, func(t *testing.T) {
		c := keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{"orders": 3, "other": 1}, Options: options})
		client, err := c.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
		must(t, err)
		t.Cleanup(client.Close)
		story(t, scene{c, t, client})
	})
}

func (s scene) config(group string, topics ...string) top.Config {
	return top.Config{Brokers: s.Addrs(), Connection: cluster.Connection{Dial: s.Dial}, Topics: topics, Groups: strings.Fields(group)}
}

func (s scene) watch(group string, topics ...string) *top.Watcher {
	w, err := top.Start(s.t.Context(), s.config(group, topics...))
	must(s.t, err)
	s.t.Cleanup(w.Close)
	return w
}

func produce(t *testing.T, client *kgo.Client, counts ...int) {
	var records []*kgo.Record
	for partition, count := range counts {
		for range count {
			records = append(records, &kgo.Record{Topic: "orders", Partition: int32(partition)})
		}
	}
	must(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

func commit(t *testing.T, client *kgo.Client, group string, offsets ...int64) {
	var commits kadm.Offsets
	for partition, offset := range offsets {
		commits.AddOffset("orders", int32(partition), offset, -1)
	}
	must(t, kadm.NewClient(client).CommitAllOffsets(t.Context(), group, commits))
}

// run produces counts to the partitions every second, and returns the last snapshot.
func (s scene) run(w *top.Watcher, seconds int, counts ...int) (last top.Snapshot) {
	for range seconds {
		next := time.After(time.Second)
		produce(s.t, s.client, counts...)
		began := time.Now()
		last = w.Snapshot(s.t.Context(), patience)
		if took := time.Since(began); took > patience {
			s.t.Fatalf("a snapshot took %v", took)
		}
		<-next
	}
	return last
}

func show[T int64 | float64](figure *T) string {
	if figure == nil {
		return "-"
	}
	return fmt.Sprintf("%.4g", float64(*figure))
}

// want compares each partition of the first topic as "leader rate lag problem".
func want(t *testing.T, s top.Snapshot, lines ...string) {
	t.Helper()
	var got []string
	for _, p := range s.Topics[0].Partitions {
		got = append(got, strings.TrimSpace(fmt.Sprint(p.Leader, " ", show(p.Rate), " ", show(p.Lag), " ", p.Problem)))
	}
	if !slices.Equal(got, lines) {
		t.Errorf("got %q, want %q; problems: %q", got, lines, s.Problems)
	}
}

func wantProblem(t *testing.T, s top.Snapshot, part string) {
	t.Helper()
	if !strings.Contains(strings.Join(s.Problems, "\n"), part) {
		t.Errorf("problems %q lack %q", s.Problems, part)
	}
}

func TestRateLagAndImbalance(t *testing.T) {
	// Each of these answers OffsetFetch in another shape.
	for name, versions := range map[string]*kversion.Versions{"2.8": kversion.V2_8_0(), "3.9": kversion.V3_9_0(), "latest": kversion.Stable()} {
		t.Run(name, func(t *testing.T) {
			play(t, func(t *testing.T, s scene) {
				commit(t, s.client, "billing", 50, 1000)
				w := s.watch("billing")
				want(t, s.run(w, 1, 40, 10, 10), "0 - 0", "1 - 0", "2 - -")
				got := s.run(w, 2, 40, 10, 10)
				want(t, got, "0 40 70", "1 10 0", "2 10 -")
				orders := got.Topics[0]
				if sums := fmt.Sprint(len(got.Topics), got.Problems, show(orders.Rate), " ", show(orders.Imbalance), " ", show(orders.Lag)); sums != "1 []60 2 70" {
					t.Errorf("topics, problems, rate, imbalance and lag are %s", sums)
				}
				want(t, s.run(w, 5), "0 0 70", "1 0 0", "2 0 -")
			}, kfake.MaxVersions(versions))
		})
	}
}

func TestStaysLiveWithABrokerDown(t *testing.T) {
	for name, fault := range map[string]func(*keeltest.Cluster, int32){"silent": (*keeltest.Cluster).BlackHole, "dead": (*keeltest.Cluster).Kill} {
		t.Run(name, func(t *testing.T) {
			play(t, func(t *testing.T, s scene) {
				w := s.watch("", "orders")
				s.run(w, 2, 0, 5, 7)
				fault(s.Cluster, 0)
				got := s.run(w, 30, 0, 5, 7)
				want(t, got, "0 - - leader unreachable", "1 5 -", "2 7 -")
				wantProblem(t, got, "broker 0 (")
				if got.Topics[0].Imbalance != nil {
					t.Error("an imbalance from some of the partitions")
				}
				want(t, s.run(s.watch("", "orders"), 4, 0, 5, 7), "0 - - leader unreachable", "1 5 -", "2 7 -")

				must(t, s.MoveLeader("orders", 0, 1))
				want(t, s.run(w, 10, 0, 5, 7), "1 0 -", "1 5 -", "2 7 -")
				s.Heal(0)
				if got := s.run(w, 10); len(got.Problems) > 0 {
					t.Errorf("after healing: %q", got.Problems)
				}
			})
		})
	}
}

func TestOutlastsTheWholeCluster(t *testing.T) {
	play(t, func(t *testing.T, s scene) {
		commit(t, s.client, "billing", 0, 0, 0)
		w := s.watch("billing")
		s.run(w, 2, 1, 2, 3)
		for id := range int32(3) {
			s.BlackHole(id)
		}
		got := s.run(w, 20)
		want(t, got, "0 - - leader unreachable", "1 - - leader unreachable", "2 - - leader unreachable")
		wantProblem(t, got, "no broker answers")
		wantProblem(t, got, "its coordinator")
		for id := range int32(3) {
			s.Heal(id)
		}
		want(t, s.run(w, 10), "0 0 2", "1 0 4", "2 0 6")
	})
}

func TestFollowsTheTopicAndTheCoordinator(t *testing.T) {
	play(t, func(t *testing.T, s scene) {
		commit(t, s.client, "billing", 1)
		w := s.watch("billing", "orders")
		s.run(w, 2, 5)
		for was := s.Fake().CoordinatorFor("billing"); s.Fake().CoordinatorFor("billing") == was; {
			s.Fake().RehashCoordinators()
		}
		must(t, s.Grow("orders", 4))
		want(t, s.run(w, 6), "0 0 9", "1 0 -", "2 0 -", "0 0 -")

		must(t, s.DeleteTopic("orders"))
		must(t, s.CreateTopic("orders", 1, nil))
		if rate := s.run(w, 2).Topics[0].Partitions[0].Rate; rate != nil && *rate != 0 {
			t.Errorf("the new topic's rate is %v", *rate)
		}
		must(t, s.DeleteTopic("orders"))
		wantProblem(t, s.run(w, 1), `topic "orders" does not exist`)
	})
}

func TestOnlyReads(t *testing.T) {
	play(t, func(t *testing.T, s scene) {
		var mu sync.Mutex
		var keys []kmsg.Key
		s.Fake().Control(func(r kmsg.Request) (kmsg.Response, error, bool) {
			mu.Lock()
			defer mu.Unlock()
			keys = append(keys, kmsg.Key(r.Key()))
			return nil, nil, false
		})
		if _, err := top.Start(t.Context(), s.config("", "typo")); err == nil || !strings.Contains(err.Error(), `topic "typo" does not exist`) {
			t.Errorf("a missing topic gave %v", err)
		}
		got := s.run(s.watch("nobody"), 3)
		wantProblem(t, got, `group "nobody": no offsets are committed`)
		if len(got.Topics) != 2 {
			t.Errorf("%d topics, want the two that were there", len(got.Topics))
		}
		mu.Lock()
		defer mu.Unlock()
		slices.Sort(keys)
		if keys = slices.Compact(keys); !slices.Equal(keys, []kmsg.Key{kmsg.ListOffsets, kmsg.Metadata, kmsg.OffsetFetch, kmsg.ApiVersions}) {
			t.Errorf("request keys %v", keys)
		}
	}, kfake.AllowAutoTopicCreation())
}
