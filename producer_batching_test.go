package evenkeel_test

import (
	"crypto/tls"
	"crypto/x509"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/testcert"
	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/route"
)

// countRequests counts the requests of one kind that reach any broker from now on.
func (r *rig) countRequests(key kmsg.Key) *atomic.Int64 {
	count := new(atomic.Int64)
	r.Fake().ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		count.Add(1)
		return nil, nil, false
	})
	return count
}

func TestFullLaneLeavesOtherLanesToLinger(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Linger: time.Minute, MemoryBytes: 2 << 20})
		mustSucceed(t, p.Send(t.Context(), evenkeel.Record{Topic: r.topic, Partition: evenkeel.To(1)}))
		r.keysAt(2, 0)
		r.size = 1000
		r.Delay(0, time.Millisecond)
		r.send(p, 20_000)
		if quiet := p.Stats().Partitions[1]; quiet.Acknowledged != 0 {
			t.Errorf("the quiet partition sent its batch early: %+v", quiet)
		}
	})
}

func TestLingeringLanesGiveUpTheirMemoryToAnEmptyOne(t *testing.T) {
	withRig(t, 300, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Linger: time.Minute, MemoryBytes: 1 << 20, Routing: route.Config{Strategy: route.RoundRobin}})
		r.size = 10_000
		start := time.Now()
		if r.send(p, 600); time.Since(start) > time.Second {
			t.Errorf("sending took %v", time.Since(start))
		}
	})
}

func TestLargeRecordDoesNotWaitOutALingerBehindSmallOnes(t *testing.T) {
	withRig(t, 12, func(t *testing.T, r *rig) {
		r.delayAll(10 * time.Millisecond)
		p := r.producer(evenkeel.ProducerConfig{Linger: time.Minute, MemoryBytes: 4 << 20})
		send := func(partition int32, size int) error {
			return p.Send(within(t, time.Second), evenkeel.Record{Topic: r.topic, Partition: evenkeel.To(partition), Value: make([]byte, size)})
		}
		for _, partition := range []int32{1, 2, 4, 5, 7, 8, 10, 11} {
			mustSucceed(t, send(partition, 200_000))
		}
		mustSucceed(t, send(0, 10))
		large := make(chan error, 1)
		go func() { large <- send(0, 900_000) }()
		for ; len(large) == 0; time.Sleep(3 * time.Millisecond) {
			mustSucceed(t, send(0, 10))
		}
		mustSucceed(t, <-large)
	})
}

func TestOnlyCrowdedRequestsToANearBrokerWaitForTheirTurn(t *testing.T) {
	for _, c := range []struct {
		partitions int32
		roundTrip  time.Duration
		want       int64
	}{{6, time.Millisecond, 5}, {600, 8 * time.Millisecond, 2}, {600, 50 * time.Millisecond, 5}} {
		withRig(t, c.partitions, func(t *testing.T, r *rig) {
			r.delayAll(c.roundTrip)
			p := r.producer(evenkeel.ProducerConfig{Routing: route.Config{Strategy: route.RoundRobin}})
			r.send(p, int(c.partitions))
			mustSucceed(t, p.Flush(t.Context()))
			r.delayAll(500 * time.Millisecond)
			requests := r.countRequests(kmsg.Produce)
			for range 10 {
				r.send(p, int(c.partitions))
				time.Sleep(10 * time.Millisecond)
			}
			if got := requests.Load(); got != 3*c.want {
				t.Errorf("%+v: %d requests are in flight to three brokers", c, got)
			}
		})
	}
}

func TestFullBatchesDoNotWaitForTheirTurn(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.send(p, 1)
		mustSucceed(t, p.Flush(t.Context()))
		r.Delay(0, 500*time.Millisecond)
		requests := r.countRequests(kmsg.Produce)
		r.size = 100_000
		r.send(p, 22) // two full batches, and one that can grow
		time.Sleep(100 * time.Millisecond)
		partial := requests.Load()
		r.send(p, 40)
		if time.Sleep(100 * time.Millisecond); partial != 2 || requests.Load() != 5 {
			t.Errorf("%d requests were in flight, then %d; want 2, then 5", partial, requests.Load())
		}
	})
}

func TestLongLineOfLanesSharesAProducerID(t *testing.T) {
	withRig(t, 600, func(t *testing.T, r *rig) {
		r.delayAll(10 * time.Millisecond)
		ids := r.countRequests(kmsg.InitProducerID)
		p := r.producer(evenkeel.ProducerConfig{})
		r.send(p, 6000)
		if r.finish(p); ids.Load() > 100 {
			t.Errorf("it asked for %d producer ids", ids.Load())
		}
	})
}

func TestNewEpochLeavesAloneTheLanesThatShareItsID(t *testing.T) {
	withRig(t, 120, func(t *testing.T, r *rig) {
		r.delayAll(time.Millisecond)
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir()})
		r.send(p, 600)
		mustSucceed(t, p.Flush(t.Context()))
		r.LoseReplies(1)
		r.send(p, 600)
		time.Sleep(2 * time.Second)
		r.failProduce(0, kerr.OutOfOrderSequenceNumber, 1)
		r.send(p, 600)
		time.Sleep(time.Second)
		r.Heal(1)
		mustFailWith(t, p.Close(t.Context()), nil, "lacks records")
		r.audit(r.readOptions())
	})
}

func TestStallIsNoticedAsSoonAmongThousandsOfPartitions(t *testing.T) {
	withRig(t, 2000, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.send(p, 600)
		mustSucceed(t, p.Flush(t.Context()))
		r.BlackHole(1)
		r.send(p, 600)
		if time.Sleep(790 * time.Millisecond); p.Stats().Stalls == 0 {
			t.Error("no stall yet")
		}
	})
}

// Large batches go to the connection in pieces, which TCP and TLS take in different ways.
func TestLargeBatchesCrossRealConnections(t *testing.T) {
	authority := testcert.Authority("authority")
	server, trusted := authority.Issue("127.0.0.1"), x509.NewCertPool()
	trusted.AddCert(authority.Cert)
	secure := kfake.TLS(&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{server.Cert.Raw}, PrivateKey: server.Key}}})
	for client, options := range map[*tls.Config][]kfake.Opt{nil: nil, {RootCAs: trusted}: {secure}} {
		cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{rigTopic: 12}, Options: options})
		p := startProducer(t, evenkeel.ProducerConfig{
			Brokers: cluster.Addrs(), Connection: evenkeel.Connection{TLS: client}, Compression: evenkeel.CompressionNone, OnStall: evenkeel.StallWait,
		})
		l := newLedger(t, rigTopic, logcheck.Mode{})
		for _, l.size = range []int{100_000, 100, 900_000, 10_000} {
			l.send(p, 20)
		}
		mustSucceed(t, p.Close(t.Context()))
		l.audit([]kgo.Opt{kgo.SeedBrokers(cluster.Addrs()...), kgo.DialTLSConfig(client)})
	}
}
