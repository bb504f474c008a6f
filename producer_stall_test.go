package evenkeel_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/route"
)

var brokerFaults = map[string]func(r *rig, id int32){
	"dead":        func(r *rig, id int32) { r.Kill(id) },
	"black-holed": func(r *rig, id int32) { r.BlackHole(id) },
	"5 s late":    func(r *rig, id int32) { r.Delay(id, 5*time.Second) },
}

// withSickBroker tells a story in which broker 1, the leader of partitions 1
// and 4, has just fallen sick under load, once for each kind of fault.
func withSickBroker(t *testing.T, config evenkeel.ProducerConfig, story func(*testing.T, *rig, *evenkeel.Producer)) {
	for name, fault := range brokerFaults {
		t.Run(name, func(t *testing.T) {
			withRig(t, 6, func(t *testing.T, r *rig) {
				config := config
				if config.MemoryBytes = 2 << 20; config.OnStall == evenkeel.StallSpool {
					config.SpoolDir = t.TempDir()
				}
				r.relax(logcheck.Mode{ExemptMoved: true})
				p := r.producer(config)
				r.offer(p, 1000, 200*time.Millisecond)
				fault(r, 1)
				story(t, r, p)
			})
		})
	}
}

func waitingOnHealthyPartitions(p *evenkeel.Producer) (waiting int64) {
	time.Sleep(20 * time.Millisecond)
	for _, partition := range p.Stats().Partitions {
		if partition.Leader != 1 {
			waiting += partition.Pending + partition.Spooled
		}
	}
	return waiting
}

func TestStallIsNoticedWithinASecondAndLoggedOnce(t *testing.T) {
	withSickBroker(t, evenkeel.ProducerConfig{}, func(t *testing.T, r *rig, p *evenkeel.Producer) {
		r.offer(p, 500, time.Second)
		if got := stalledPartitions(p); !slices.Equal(got, []int32{1, 4}) {
			t.Fatalf("stalled: %v", got)
		}
		r.offer(p, 50, 59*time.Second)
		r.Heal(1)
		r.offer(p, 50, 11*time.Second)
		if r.log.count("partition stalled") != 2 || r.log.count("partition recovered") != 2 {
			t.Errorf("log:\n%s", &r.log)
		}
		if report := r.finish(p); report.Moved > 0 {
			t.Errorf("%d records moved", report.Moved)
		}
	})
}

func TestRejectSparesHealthyPartitionsOfEveryTopic(t *testing.T) {
	withSickBroker(t, evenkeel.ProducerConfig{}, func(t *testing.T, r *rig, p *evenkeel.Producer) {
		o := r.offer(p, 3000, 6*time.Second)
		var stalled *evenkeel.StalledError
		if !errors.As(o.lastRefusal, &stalled) || stalled.Broker != 1 || stalled.Partition%3 != 1 || !errors.Is(stalled, evenkeel.ErrNotWritten) {
			t.Fatalf("refused with %v", o.lastRefusal)
		}
		if o.longestSend > 0 || o.mostMemory > 2<<20 || waitingOnHealthyPartitions(p) > 0 {
			t.Errorf("%+v", o)
		}

		other := newLedger(t, "other", logcheck.Mode{})
		mustSucceed(t, r.CreateTopic("other", 3, nil))
		other.keysAt(3, 0, 2)
		if o := other.offer(p, 3000, time.Second); o.accepted != 3000 || waitingOnHealthyPartitions(p) > 0 {
			t.Errorf("the second topic: %+v", o)
		}
		r.Heal(1)
		r.finish(p)
		other.audit(r.readOptions())
	})
}

func TestWaitBlocksOnlyThatCaller(t *testing.T) {
	withSickBroker(t, evenkeel.ProducerConfig{OnStall: evenkeel.StallWait}, func(t *testing.T, r *rig, p *evenkeel.Producer) {
		r.keysAt(6, 1)
		var err error
		for ctx := within(t, 3*time.Second); err == nil; {
			err = r.try(ctx, p)
		}
		mustFailWith(t, err, context.DeadlineExceeded, "partition 1")

		waiter := make(chan error)
		go func(record evenkeel.Record) { waiter <- p.Send(t.Context(), record) }(r.next())
		r.value = nil
		healthy := r.next()
		healthy.Key, healthy.Partition = nil, evenkeel.To(0)
		_, err = p.SendSync(within(t, time.Millisecond), healthy)
		mustSucceed(t, err)
		r.Heal(1)
		mustSucceed(t, <-waiter)
		r.finish(p)
	})
}

func TestRerouteKeepsStoringAndComesHome(t *testing.T) {
	withSickBroker(t, evenkeel.ProducerConfig{OnStall: evenkeel.StallReroute}, func(t *testing.T, r *rig, p *evenkeel.Producer) {
		o := r.offer(p, 3000, 6*time.Second)
		if s := p.Stats(); o.refused > 0 || o.longestSend > 0 || s.Pending > 300 {
			t.Fatalf("%+v, %+v", o, s)
		}
		r.Heal(1)
		r.offer(p, 100, 10*time.Second)
		moved := p.Stats().Moved
		r.offer(p, 1000, time.Second)
		if report := r.finish(p); report.Moved != int(moved) || moved < 5000 {
			t.Errorf("%d moved by the end of the outage, and %d in all", moved, report.Moved)
		}
		standIns := map[string]int32{}
		for _, record := range r.stored() {
			if len(record.Headers) == 0 {
				continue
			}
			if first, seen := standIns[string(record.Key)]; seen && first != record.Partition || string(record.Headers[0].Value) != "stalled" {
				t.Fatalf("key %s went to %d and %d, marked %s", record.Key, first, record.Partition, record.Headers)
			}
			standIns[string(record.Key)] = record.Partition
		}
	})
}

func TestFreeRecordsLeaveAStalledPartitionQueuedOnesToo(t *testing.T) {
	config := evenkeel.ProducerConfig{Routing: route.Config{Strategy: route.RoundRobin}}
	withSickBroker(t, config, func(t *testing.T, r *rig, p *evenkeel.Producer) {
		o := r.offer(p, 3000, 1500*time.Millisecond)
		// Only those stay that may have been written: five batches of ten for each partition.
		if waitingOnHealthyPartitions(p); o.refused > 0 || p.Stats().Pending > 100 {
			t.Errorf("%+v, %+v", o, p.Stats())
		}
		r.Heal(1)
		r.finish(p)
	})
}

func TestRecoveredPartitionGetsFreeRecordsGradually(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		r.keys = [][]byte{nil}
		p := r.producer(evenkeel.ProducerConfig{Routing: route.Config{Strategy: route.Random}})
		r.Kill(1)
		r.offer(p, 1000, 2*time.Second)
		r.Heal(1)
		var shares []int64
		for range 7 {
			before := p.Stats().Partitions[1].Acknowledged
			r.offer(p, 3000, time.Second)
			shares = append(shares, p.Stats().Partitions[1].Acknowledged-before)
		}
		if between := func(n int64) bool { return n > 200 && n < 800 }; shares[0] > 0 || !slices.ContainsFunc(shares, between) || shares[6] < 850 {
			t.Errorf("records a second after healing: %v", shares)
		}
		r.finish(p)
	})
}

func TestFlappingBrokerStaysOutOfUse(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		r.keys = [][]byte{nil}
		p := r.producer(evenkeel.ProducerConfig{Routing: route.Config{Strategy: route.RoundRobin}})
		for range 30 {
			r.Kill(1)
			r.offer(p, 150, 600*time.Millisecond)
			r.Heal(1)
			r.offer(p, 150, 400*time.Millisecond)
		}
		if s := p.Stats(); s.Stalls == 0 || s.Stalls > 6 || s.Partitions[1].Acknowledged > s.Acknowledged/10 {
			t.Errorf("%+v", s)
		}
		r.finish(p)
	})
}

func TestShrunkenISRStallsOnlyItsPartition(t *testing.T) {
	for _, code := range []*kerr.Error{kerr.NotEnoughReplicas, kerr.RequestTimedOut, kerr.LeaderNotAvailable} {
		withRig(t, 6, func(t *testing.T, r *rig) {
			p := r.producer(evenkeel.ProducerConfig{})
			r.offer(p, 500, time.Second)
			fault := r.failProduce(1, code, -1)
			r.offer(p, 500, time.Second)
			if s := p.Stats().Partitions; !errors.Is(s[1].Stalled, code) || len(stalledPartitions(p)) != 1 || s[4].Pending > 0 {
				t.Errorf("%v: %+v", code, s)
			}
			fault.Remove()
			r.finish(p)
		})
	}
}

func TestSickFirstSeedDoesNotDelayTheStart(t *testing.T) {
	for name, fault := range brokerFaults {
		t.Run(name, func(t *testing.T) {
			withRig(t, 3, func(t *testing.T, r *rig) {
				fault(r, 0)
				r.keysAt(3, 1, 2)
				start := time.Now()
				p := r.producer(evenkeel.ProducerConfig{})
				r.send(p, 100)
				if mustSucceed(t, p.Flush(t.Context())); time.Since(start) > 500*time.Millisecond {
					t.Errorf("the first records took %v", time.Since(start))
				}
			})
		})
	}
}

func TestStalledTopicLeavesMemoryAndConnectionsToAHealthyOne(t *testing.T) {
	withRig(t, 60, func(t *testing.T, r *rig) {
		mustSucceed(t, r.CreateTopic("well", 3, nil))
		p := r.producer(evenkeel.ProducerConfig{MemoryBytes: 16 << 20, DeliveryTimeout: 4 * time.Second})
		r.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: rigTopic, Err: kerr.NotEnoughReplicas, Count: -1})
		for id := range int32(3) {
			r.Delay(id, 40*time.Millisecond)
		}
		r.offer(p, 200, 2*time.Second)
		r.size = 4000
		if r.offer(p, 20_000, 200*time.Millisecond).refused == 0 {
			t.Fatal("the stalled topic has not used up its memory")
		}
		large := evenkeel.Record{Topic: "well", Key: []byte("k"), Value: make([]byte, 200_000)}
		for start := time.Now(); time.Since(start) < 3*time.Second; {
			_, err := p.SendSync(within(t, time.Second), large)
			mustSucceed(t, err)
		}
		if s := p.Stats(); s.NotWritten == 0 || s.Unknown > 0 { // a connection that was reset would leave doubt
			t.Errorf("%d not written, %d unknown", s.NotWritten, s.Unknown)
		}
	})
}

func TestFrozenFollowerHoldsUpItsLeadersOtherPartitionsOnlyOnce(t *testing.T) {
	withRig(t, 6, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.offer(p, 500, time.Second)
		r.failProduce(1, kerr.RequestTimedOut, -1)
		r.Fake().ControlKey(kmsg.Produce.Int16(), func(raw kmsg.Request) (kmsg.Response, error, bool) {
			request, waits := raw.(*kmsg.ProduceRequest), func(p kmsg.ProduceRequestTopicPartition) bool { return p.Partition == 1 }
			if len(request.Topics) > 0 && slices.ContainsFunc(request.Topics[0].Partitions, waits) {
				r.Fake().SleepControl(func() { <-within(t, time.Duration(request.TimeoutMillis)*time.Millisecond).Done() })
			}
			return nil, nil, false
		})
		r.offer(p, 500, 1500*time.Millisecond)
		for range 10 {
			r.offer(p, 500, 300*time.Millisecond)
			if s := p.Stats().Partitions; s[1].Stalled == nil || s[4].Pending > 0 {
				t.Fatalf("%+v", s)
			}
		}
	})
}

func TestRerouteOfOneTopicLeavesOthersPinned(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		mustSucceed(t, r.CreateTopic("logs", 3, nil))
		p := r.producer(evenkeel.ProducerConfig{MemoryBytes: 1 << 20, OnFailure: func(evenkeel.Result) {},
			TopicOnStall: map[string]evenkeel.StallPolicy{"logs": evenkeel.StallReroute}})
		r.keysAt(3, 1)
		r.Kill(1)
		g, err := r.submit(t.Context(), p, 5)
		mustSucceed(t, err)
		for range 100 {
			mustSucceed(t, p.Send(t.Context(), evenkeel.Record{Topic: "logs", Key: r.keys[0], Value: make([]byte, 10_000)}))
		}
		_ = g.receipt.Wait(within(t, time.Second))
		if at, err := g.receipt.Outcome(0); err == nil {
			t.Errorf("a pinned key of partition 1, under the reject policy, was stored at %+v; log:\n%s", at, &r.log)
		}
	})
}
