//go:build kafka

package evenkeel_test

import (
	"errors"
	"log/slog"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

// The stories share a cluster, and each leaves it whole.
func TestOutcomesOnKafka(t *testing.T) {
	cluster := kafkatest.New(t, kafkatest.Config{Proxied: true, Properties: map[string]string{
		"broker.session.timeout.ms": "3000", "broker.heartbeat.interval.ms": "500",
	}})
	mustSucceed(t, cluster.CreateTopic("strict", 1, 1, map[string]string{"message.timestamp.before.max.ms": "2000"}))
	mustSucceed(t, cluster.CreateTopic("backfill", 1, 1, nil))
	mustSucceed(t, cluster.CreateTopic("outbox", 12, 3, map[string]string{"min.insync.replicas": "2", "cleanup.policy": "compact"}))
	config := evenkeel.ProducerConfig{Brokers: cluster.Addrs(), Logger: slog.New(slog.DiscardHandler)}
	t.Run("our own times are renewed", func(t *testing.T) { staleTimesOnKafka(t, cluster, config) })
	t.Run("an old record in doubt", func(t *testing.T) { oldRecordOnKafka(t, cluster, config) })
	t.Run("an outbox", func(t *testing.T) { outboxOnKafka(t, cluster, config) })
}

func direct(cluster *kafkatest.Cluster) []kgo.Opt {
	return []kgo.Opt{kgo.SeedBrokers(cluster.DirectAddrs()...)}
}

func staleTimesOnKafka(t *testing.T, cluster *kafkatest.Cluster, config evenkeel.ProducerConfig) {
	l := newLedger(t, "strict", logcheck.Mode{})
	config.SpoolDir = t.TempDir()
	p := startProducer(t, config)
	cluster.Refuse(0)
	timed := l.next()
	timed.Time = time.Now()
	l.checker.Forbid(l.sent)
	mustSucceed(t, p.Send(t.Context(), timed))
	l.send(p, 20)
	mustSucceed(t, p.Flush(t.Context()))
	time.Sleep(time.Until(timed.Time.Add(2500 * time.Millisecond)))
	cluster.Heal(0)
	mustFailWith(t, p.Close(t.Context()), evenkeel.ErrRefused, "1 record set aside")
	l.audit(direct(cluster))
}

func oldRecordOnKafka(t *testing.T, cluster *kafkatest.Cluster, config evenkeel.ProducerConfig) {
	l, p := newLedger(t, "backfill", logcheck.Mode{}), startProducer(t, config)
	_, err := p.SendSync(t.Context(), l.next())
	mustSucceed(t, err)
	for _, restart := range []bool{false, true} {
		cluster.Delay(0, time.Hour)
		old := l.group(1)[0]
		old.Time = time.Now().Add(-48 * time.Hour)
		receipt, err := p.Submit(t.Context(), old)
		mustSucceed(t, err)
		for stored := 0; stored < int(l.sent); { // the broker has it, and its reply is held
			stored = 0
			mustSucceed(t, logcheck.Read(t.Context(), direct(cluster), l.topic, func(*kgo.Record) { stored++ }))
		}
		if cluster.Refuse(0); restart {
			mustSucceed(t, cluster.Restart(0))
		}
		if cluster.Heal(0); restart {
			mustFailWith(t, receipt.Wait(t.Context()), evenkeel.ErrUnknown, "no longer knows")
		} else {
			mustSucceed(t, receipt.Wait(t.Context()))
		}
	}
	l.audit(direct(cluster))
}

func outboxOnKafka(t *testing.T, cluster *kafkatest.Cluster, config evenkeel.ProducerConfig) {
	config.SpoolDir = t.TempDir()
	l, p := newLedger(t, "outbox", logcheck.Mode{}), startProducer(t, config)
	var table outbox
	relayMore := func() {
		for i, record := range l.group(1200) {
			if i%100 == 0 {
				record.Key = nil // which a compacted topic refuses
			} else if i == 555 {
				record.Headers = []evenkeel.Header{{Key: "padding", Value: make([]byte, 2<<20)}}
			}
			table.rows = append(table.rows, &outboxRow{record: record, worker: i % 4})
		}
		var workers sync.WaitGroup
		for worker := range 4 {
			workers.Go(func() { table.relay(t.Context(), p, worker) })
		}
		workers.Wait()
	}
	relayMore()
	killed := make(chan error, 1)
	go func() { killed <- cluster.Kill(1) }()
	for relayMore(); len(killed) == 0; {
		relayMore()
	}
	relayMore()
	spooled := p.Stats().Spooled
	mustSucceed(t, errors.Join(<-killed, cluster.Restart(1)))
	relayMore()
	mustFailWith(t, p.Close(t.Context()), evenkeel.ErrRefused)

	aside, sent := setAsideIDs(t, config.SpoolDir), 0
	for i, row := range table.rows {
		id := uint64(i + 1)
		if row.state == "sent" {
			sent++
		}
		if aside[id] && row.state != "sent" || row.state == "" {
			t.Fatalf("row %d is marked %q; set aside: %v", id, row.state, aside[id])
		} else if aside[id] || row.state == "refused" {
			l.checker.Forbid(id)
		}
	}
	stored := l.audit(direct(cluster)).Records
	t.Logf("%d rows: %d marked as sent, %d stored, %d set aside; %d were in the spool during the outage", len(table.rows), sent, stored, len(aside), spooled)
	if sent != stored+len(aside) || sent == len(table.rows) || spooled == 0 {
		t.Error("the marks do not add up, or the faults did not reach the relay")
	}
}

func setAsideIDs(t *testing.T, dir string) map[uint64]bool {
	left, err := spool.Read(nil, dir)
	mustSucceed(t, err)
	unpacker, err := batch.NewUnpacker(math.MaxInt32)
	mustSucceed(t, err)
	ids := map[uint64]bool{}
	for _, q := range left.Aside {
		for frame, err := q.Peek(new([]byte)); frame != nil || err != nil; frame, err = q.Peek(new([]byte)) {
			mustSucceed(t, err)
			records, _ := q.Split(frame)
			mustSucceed(t, unpacker.Each(records, func(r *batch.Record) {
				id, _, _ := logcheck.Parse(r.Value)
				ids[id] = true
			}))
			q.Take(frame)
		}
	}
	return ids
}
