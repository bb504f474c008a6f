//go:build kafka

package evenkeel_test

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

var twoInSync = map[string]string{"min.insync.replicas": "2"}

func TestProducerThroughKillFreezeAndRollingRestart(t *testing.T) {
	records, rolled := 1_000_000, []int32{0, 1, 2}
	if !kafkatest.Full() {
		records, rolled = 100_000, nil
	}
	cluster := kafkatest.New(t, kafkatest.Config{Properties: map[string]string{
		"broker.session.timeout.ms": "3000", "broker.heartbeat.interval.ms": "500",
	}})
	mustSucceed(t, cluster.CreateTopic(rigTopic, 12, 3, twoInSync))
	leaderLeaves := func(id int32) error {
		for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(100 * time.Millisecond) {
			if leader, err := cluster.Leader(rigTopic, id); err == nil && leader >= 0 && leader != id {
				return nil
			}
		}
		return errors.New("no new leader within a minute")
	}
	faults := make(chan error, 1)
	go func() {
		time.Sleep(2 * time.Second)
		err := errors.Join(
			cluster.Freeze(1), leaderLeaves(1), cluster.Thaw(1), cluster.WaitInSync(rigTopic),
			cluster.Kill(2), leaderLeaves(2))
		if len(rolled) > 0 {
			err = errors.Join(err, cluster.Restart(2), cluster.WaitInSync(rigTopic))
		}
		for _, id := range rolled {
			err = errors.Join(err, cluster.Restart(id), cluster.WaitInSync(rigTopic))
		}
		faults <- err
	}()

	// Two producers meet the same faults: one holds records in memory, one spools them.
	mustSucceed(t, cluster.CreateTopic("spooled", 12, 3, twoInSync))
	logger := slog.New(slog.DiscardHandler)
	ledgers := []*ledger{newLedger(t, rigTopic, logcheck.Mode{}), newLedger(t, "spooled", logcheck.Mode{})}
	producers := []*evenkeel.Producer{
		startProducer(t, evenkeel.ProducerConfig{Brokers: cluster.Addrs(), Logger: logger, OnStall: evenkeel.StallWait}),
		startProducer(t, evenkeel.ProducerConfig{Brokers: cluster.Addrs(), Logger: logger, SpoolDir: t.TempDir()}),
	}
	for ; len(faults) == 0; time.Sleep(10 * time.Millisecond) {
		ledgers[0].send(producers[0], 100)
		ledgers[1].send(producers[1], 20)
	}
	mustSucceed(t, <-faults)
	during := int(ledgers[0].sent)
	ledgers[0].send(producers[0], records-during)
	for i, p := range producers {
		mustSucceed(t, p.Close(t.Context()))
		report, stats := ledgers[i].audit([]kgo.Opt{kgo.SeedBrokers(cluster.Addrs()[:2]...)}), balanced(t, p)
		if t.Logf("%d records stored; %d stalls", report.Records, stats.Stalls); stats.Stalls == 0 {
			t.Error("the faults did not reach the producer")
		}
	}
	t.Logf("%d of the first producer's records were sent during the faults", during)
}

func TestPartitionsThatShareAProducerIDChangeEpochsAlone(t *testing.T) {
	cluster := kafkatest.New(t, kafkatest.Config{Proxied: true})
	mustSucceed(t, cluster.CreateTopic(rigTopic, 120, 1, nil))
	l := newLedger(t, rigTopic, logcheck.Mode{})
	p := startProducer(t, evenkeel.ProducerConfig{
		Brokers: cluster.Addrs(), Logger: slog.New(slog.DiscardHandler), OnFailure: l.failed, DeliveryTimeout: 5 * time.Second,
	})
	sendAndWait := func() error {
		receipt, err := p.Submit(t.Context(), l.group(1200)...)
		mustSucceed(t, err)
		return receipt.Wait(t.Context())
	}
	for id := range int32(3) {
		cluster.Delay(id, 200*time.Millisecond) // so that every lane is in line for the first id
	}
	mustSucceed(t, sendAndWait())
	cluster.BlackHole(1)
	mustFailWith(t, sendAndWait(), evenkeel.ErrUnknown)
	cluster.Heal(1)
	for range 2 {
		mustSucceed(t, sendAndWait())
	}

	options := []kgo.Opt{kgo.SeedBrokers(cluster.DirectAddrs()...)}
	l.audit(options)
	last := map[int32]*kgo.Record{}
	mustSucceed(t, logcheck.Read(t.Context(), options, rigTopic, func(r *kgo.Record) { last[r.Partition] = r }))
	epochs := map[int64][2]int{}
	for _, r := range last {
		counts := epochs[r.ProducerID]
		counts[min(r.ProducerEpoch, 1)]++
		epochs[r.ProducerID] = counts
	}
	for _, counts := range epochs {
		if counts[0] > 0 && counts[1] > 0 {
			return
		}
	}
	t.Errorf("no producer id ended in both its first and a later epoch: %v", epochs)
}
