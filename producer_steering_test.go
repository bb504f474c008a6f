package evenkeel_test

import (
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/route"
)

// storedBy returns the records of each partition that the producers have had acknowledged.
func storedBy(producers ...*evenkeel.Producer) (loads []int64) {
	for _, p := range producers {
		for i, partition := range p.Stats().Partitions {
			if i == len(loads) {
				loads = append(loads, 0)
			}
			loads[i] += partition.Acknowledged
		}
	}
	return loads
}

// keylessShare sends 1,000 records a second to three partitions, and returns the part that went to partition 1.
func keylessShare(t *testing.T, p *evenkeel.Producer, seconds int) float64 {
	before := append(storedBy(p), 0, 0)[1]
	for range seconds * 100 {
		for range 10 {
			mustSucceed(t, p.Send(t.Context(), evenkeel.Record{Topic: rigTopic}))
		}
		time.Sleep(10 * time.Millisecond)
	}
	mustSucceed(t, p.Flush(t.Context()))
	return float64(storedBy(p)[1]-before) / float64(1000*seconds)
}

func TestFreeRecordsAvoidASlowerBrokerUntilItHeals(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		keylessShare(t, p, 1)
		r.Delay(1, 20*time.Millisecond)
		keylessShare(t, p, 1)
		if share := keylessShare(t, p, 3); share > 0.01 || share == 0 {
			t.Errorf("the slower broker got %.3f", share)
		}
		r.Heal(1)
		keylessShare(t, p, 2)
		if share := keylessShare(t, p, 3); share < 0.3 || share > 0.37 {
			t.Errorf("after healing it got %.3f", share)
		}
		if r.log.count("records that are free to move avoid it") != 1 || r.log.count("no longer slower") != 1 || p.Stats().Stalls > 0 {
			t.Errorf("the log is:\n%s", &r.log)
		}
	})
}

func TestSomeSlownessIsNotAvoided(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		config evenkeel.ProducerConfig
		delays [3]time.Duration
	}{
		"a zone away":    {delays: [3]time.Duration{0, 3 * ms, 0}},
		"all are far":    {delays: [3]time.Duration{40 * ms, 60 * ms, 40 * ms}},
		"most are far":   {delays: [3]time.Duration{0, 20 * ms, 20 * ms}},
		"UseSlowBrokers": {evenkeel.ProducerConfig{UseSlowBrokers: true}, [3]time.Duration{0, 20 * ms, 0}},
		"round-robin":    {evenkeel.ProducerConfig{Routing: route.Config{Strategy: route.RoundRobin}}, [3]time.Duration{0, 20 * ms, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, 3, func(t *testing.T, r *rig) {
				for id, delay := range c.delays {
					r.Delay(int32(id), delay)
				}
				if share := keylessShare(t, r.producer(c.config), 2); share < 0.32 || share > 0.35 {
					t.Errorf("broker 1 got %.3f", share)
				}
			})
		})
	}
}

func TestRackThatNoLeaderHasIsReportedOnce(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Rack: "nowhere", PreferRack: true})
		if share := keylessShare(t, p, 4); share < 0.32 || share > 0.35 || r.log.count("rack=nowhere") != 1 {
			t.Errorf("broker 1 got %.3f, and the log is:\n%s", share, &r.log)
		}
	})
}

func TestPreferRackNeedsARack(t *testing.T) {
	config := evenkeel.ProducerConfig{Brokers: []string{"127.0.0.1:1"}, PreferRack: true, Logger: slog.New(slog.DiscardHandler)}
	if _, err := evenkeel.NewProducer(t.Context(), config); err == nil || !strings.Contains(err.Error(), "client.rack") {
		t.Errorf("got %v", err)
	}
}

func TestRehearsalStoresEveryKeyAtHome(t *testing.T) {
	withRig(t, 12, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Routing: route.Config{Spread: route.SpreadHot, Rehearse: true}})
		r.keys = append(r.keys, slices.Repeat([][]byte{[]byte("hot")}, 600)...)
		for range 12_000 {
			mustSucceed(t, p.Send(t.Context(), r.next()))
		}
		r.finish(p)
		for _, record := range r.stored() {
			if len(record.Headers) > 0 || record.Partition != route.Murmur2.Partition(record.Key, 12) {
				t.Fatalf("%s is on partition %d with %v", record.Key, record.Partition, record.Headers)
			}
		}
		report := p.Spreading()[rigTopic]
		if len(report.Keys) != 1 || report.Keys[0].Key != "hot" || report.Actual.Records != route.Imbalance(storedBy(p)) ||
			report.Rehearsed.Records > 1.2 || p.Stats().Moved != 0 {
			t.Errorf("%+v", report)
		}
	})
}
