//go:build kafka

package evenkeel_test

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

func BenchmarkSickKafkaBroker(b *testing.B) {
	c := kafkatest.New(b, kafkatest.Config{Proxied: true})
	benchmarkSickBroker(b, func(*testing.B) sickCluster {
		return sickCluster{
			addrs:       c.Addrs(),
			createTopic: func(name string) error { return c.CreateTopic(name, 12, 3, twoInSync) },
			faults:      map[string]func(){"black-holed": func() { c.BlackHole(1) }, "dead": func() { c.Refuse(1) }, "late": func() { c.Delay(1, 2*time.Second) }},
			heal:        func() { c.Heal(1) },
		}
	})
}

// BenchmarkFailover times, from a broker's end, when Kafka names new leaders and
// when each kind of partition stores again. Kafka's failure timers have their defaults,
// except in the last run: that shows how much of the wait is a follower's backoff.
func BenchmarkFailover(b *testing.B) {
	for _, run := range []struct {
		brokers int
		backoff string
	}{{3, "1000"}, {5, "1000"}, {5, "100"}} {
		b.Run(fmt.Sprintf("%d-brokers-backoff-%s", run.brokers, run.backoff), func(b *testing.B) {
			c := kafkatest.New(b, kafkatest.Config{
				Brokers: run.brokers, SeparateController: true, Properties: map[string]string{"replica.fetch.backoff.ms": run.backoff},
			})
			b.Run("SIGSTOP", func(b *testing.B) {
				measureFailover(b, c, c.Freeze)
				mustSucceed(b, c.Thaw(1))
				mustSucceed(b, c.Restart(1))
			})
			b.Run("SIGKILL", func(b *testing.B) { measureFailover(b, c, c.Kill) })
		})
	}
}

func measureFailover(b *testing.B, c *kafkatest.Cluster, end func(id int32) error) {
	l := newLedger(b, fmt.Sprint("failover-", time.Now().UnixNano()), logcheck.Mode{})
	mustSucceed(b, c.CreateTopic(l.topic, 15, 3, twoInSync))
	p := startProducer(b, evenkeel.ProducerConfig{Brokers: c.Addrs(), SpoolDir: b.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	mustSucceed(b, c.CreateTopic(l.topic+"-neighbour", 1, 1, nil))
	l.offer(p, offeredRate, 4*time.Second)
	mustSucceed(b, end(1))
	start, sending := time.Now(), make(chan offered, 1)
	go func() { sending <- l.offer(p, offeredRate, 16*time.Second) }()

	neighbour := make(chan time.Duration, 1)
	go func() { neighbour <- timeSpentWaiting(b, p, l.topic+"-neighbour", 8*time.Second) }()

	var named time.Duration
	var acknowledged [15]int64
	var storedAt, longestGap, resumed [15]time.Duration
	for ; len(sending) == 0; time.Sleep(20 * time.Millisecond) {
		if named == 0 {
			if leader, err := c.Leader(l.topic, 1); err == nil && leader != 1 && leader >= 0 {
				named = time.Since(start)
			}
		}
		for i, partition := range p.Stats().Partitions[:15] {
			now := time.Since(start)
			if gap := now - storedAt[i]; gap > longestGap[i] {
				longestGap[i], resumed[i] = gap, now
			}
			if partition.Acknowledged > acknowledged[i] {
				acknowledged[i], storedAt[i] = partition.Acknowledged, now
			}
		}
	}
	o := <-sending
	mustSucceed(b, p.Close(b.Context()))
	l.audit([]kgo.Opt{kgo.SeedBrokers(c.Addrs()[0])})

	figures, brokers := map[string]time.Duration{"leader-named-s": named, "longest-send-s": o.longestSend, "neighbour-held-s": <-neighbour}, len(c.Addrs())
	for i := range 15 {
		switch place := (1 - i%brokers + brokers) % brokers; { // of broker 1 among the partition's replicas
		case place == 0:
			figures["led-resumed-s"] = max(figures["led-resumed-s"], resumed[i])
		case place < 3:
			figures["followed-resumed-s"] = max(figures["followed-resumed-s"], resumed[i])
		default:
			figures["untouched-gap-s"] = max(figures["untouched-gap-s"], longestGap[i])
		}
	}
	for unit, d := range figures {
		b.ReportMetric(d.Seconds(), unit)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*float64(o.accepted)/(16*offeredRate), "accepted-%")
}

// timeSpentWaiting adds up the slow replies of a partition whose leader also
// leads some that wait for the ended broker.
func timeSpentWaiting(b *testing.B, p *evenkeel.Producer, topic string, d time.Duration) (waited time.Duration) {
	for start := time.Now(); time.Since(start) < d; time.Sleep(20 * time.Millisecond) {
		began := time.Now()
		if _, err := p.SendSync(b.Context(), evenkeel.Record{Topic: topic}); err != nil && !errors.Is(err, evenkeel.ErrSpooled) {
			b.Error(err)
		}
		if took := time.Since(began); took > 90*time.Millisecond {
			waited += took
		}
	}
	return waited
}
