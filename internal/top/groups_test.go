package top_test

import (
	"fmt"
	"math"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/top"
)

func deleteBefore(t *testing.T, client *kgo.Client, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, offset, -1)
	deleted, err := kadm.NewClient(client).DeleteRecords(t.Context(), offsets)
	must(t, err)
	must(t, deleted.Error())
}

func wantAge(t *testing.T, at top.Progress, since time.Time, s top.Snapshot) {
	t.Helper()
	if age := s.Time.Sub(since).Seconds(); at.LagSeconds == nil || math.Abs(*at.LagSeconds-age) > max(1.5, 0.05*age) {
		t.Fatalf("a record of %.1f s ago gave %s", age, show(at.LagSeconds))
	}
}

func TestLagInSecondsIsTheAgeOfTheOldestUnreadRecord(t *testing.T) {
	play(t, func(t *testing.T, s scene) {
		var written []time.Time
		for _, pause := range []time.Duration{50 * time.Hour, time.Hour, 5 * time.Minute, 20 * time.Second, 3 * time.Second} {
			written = append(written, time.Now())
			produce(t, s.client, 1)
			time.Sleep(pause)
		}
		for offset, at := range written {
			commit(t, s.client, "billing", int64(offset), 0)
			got := s.watch("billing").Snapshot(t.Context(), patience)
			wantAge(t, got.Topics[0].Partitions[0].Progress, at, got)
			wantAge(t, got.Topics[0].Partitions[1].Progress, got.Time, got)
		}

		// A group that stays 200 s behind passes from the broker's answers to our own readings.
		var requests atomic.Int64
		s.Fake().ControlKey(kmsg.ListOffsets.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
			if topics := r.(*kmsg.ListOffsetsRequest).Topics; len(topics) > 0 && topics[0].Partitions[0].Timestamp > 0 {
				requests.Add(1)
			}
			return nil, nil, false
		})
		w := s.watch("billing")
		for range 500 {
			next := max(len(written)-200, 0)
			commit(t, s.client, "billing", int64(next))
			written = append(written, time.Now())
			got := s.run(w, 1, 1)
			wantAge(t, got.Topics[0].Partitions[0].Progress, written[next], got)
		}
		if n := requests.Load(); n > 500 {
			t.Errorf("%d searches by time in 500 readings", n)
		}
	})
}

func TestDeletedRecordsAreLostAndNotLag(t *testing.T) {
	play(t, func(t *testing.T, s scene) {
		produce(t, s.client, 100)
		commit(t, s.client, "billing", 10)
		deleteBefore(t, s.client, 50)
		got := s.run(s.watch("billing"), 2)
		want(t, got, "0 0 50 40 lost", "1 0 -", "2 0 -")
		wantProblem(t, got, `group "billing" has lost 40 of the records of orders`)
	})
}

func TestRecordsDeletedRightAfterTheirCommitAreNotLost(t *testing.T) {
	play(t, func(t *testing.T, s scene) {
		group := "a"
		for ; s.Fake().CoordinatorFor(group) == 0; group += "a" {
		}
		produce(t, s.client, 100)
		commit(t, s.client, group, 10)
		w := s.watch(group)
		s.run(w, 2)
		purge := sync.OnceFunc(func() { // This comes between the readings of the commit and of the start.
			time.Sleep(50 * time.Millisecond)
			commit(t, s.client, group, 50)
			deleteBefore(t, s.client, 50)
		})
		s.Fake().ControlKey(kmsg.ListOffsets.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
			if p := r.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0]; p.Partition == 0 && p.Timestamp == cluster.Start {
				s.Fake().SleepControl(purge)
			}
			return nil, nil, false
		})
		got := w.Snapshot(t.Context(), 2*time.Second).Topics[0].Partitions[0]
		if figures := fmt.Sprint(show(got.Committed), " ", show(got.Lag), " ", show(got.Lost)); figures != "10 50 0" {
			t.Errorf("the commit, lag and loss are %s", figures)
		}
	})
}

// scrape gives each series as its name and labels, and checks that the manual has it.
func scrape(t *testing.T, snapshot top.Snapshot) map[string]float64 {
	manual, err := os.ReadFile("../../docs/operating.md")
	must(t, err)
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(top.Collector(func() top.Snapshot { return snapshot }))
	families, err := registry.Gather()
	must(t, err)
	values := map[string]float64{}
	for _, family := range families {
		name := strings.TrimPrefix(family.GetName(), "evenkeel_cluster_")
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("the manual lacks %s", name)
		}
		for _, metric := range family.Metric {
			series := name
			for _, label := range metric.Label {
				series += " " + label.GetValue()
			}
			values[series] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue()
		}
	}
	return values
}

func TestEveryGroupIsExported(t *testing.T) {
	for _, versions := range []*kversion.Versions{kversion.V2_8_0(), kversion.Stable()} {
		play(t, func(t *testing.T, s scene) {
			produce(t, s.client, 100)
			deleteBefore(t, s.client, 5)
			for i := range 20 {
				commit(t, s.client, fmt.Sprint("g\"\n", i), int64(i))
			}
			config := s.config("")
			config.List = true
			w, err := top.Start(t.Context(), config)
			must(t, err)
			defer w.Close()
			got := scrape(t, s.run(w, 3, 40, 10, 10))
			for series, value := range map[string]float64{
				"partition_records_total 0 orders": 220, "topic_records_per_second orders": 60, "topic_imbalance orders": 2,
				"lag_records g\"\n2 0 orders": 215, "lost_records g\"\n2 0 orders": 3, "lag_records g\"\n19 0 orders": 201, "problems": 5,
			} {
				if got[series] != value {
					t.Errorf("%q is %v, want %v", series, got[series], value)
				}
			}
			_, err = kadm.NewClient(s.client).DeleteGroup(t.Context(), "g\"\n2")
			must(t, err)
			if after := scrape(t, s.run(w, 3, 40, 10, 10)); len(after) != len(got)-3 {
				t.Errorf("%d series, and %d after a group was deleted", len(got), len(after))
			}
		}, kfake.MaxVersions(versions))
	}
}
