//go:build kafka

package top_test

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/top"
)

func TestKafkaShowsAFrozenBrokerLeaveTheISR(t *testing.T) {
	if !kafkatest.Full() {
		t.Skip("it starts three brokers and waits for an election")
	}
	c := kafkatest.New(t, kafkatest.Config{})
	must(t, c.CreateTopic("orders", 3, 3, nil))
	client, err := c.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer client.Close()
	produce(t, client, 10, 20, 30)

	w, err := top.Start(t.Context(), top.Config{Brokers: c.Addrs(), Groups: []string{"billing"}})
	must(t, err)
	defer w.Close()
	until := func(what string, holds func(top.Partition) bool) (s top.Snapshot) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
			s = w.Snapshot(t.Context(), patience)
			if !slices.ContainsFunc(s.Topics[0].Partitions, func(p top.Partition) bool { return !holds(p) }) {
				return s
			}
		}
		t.Fatalf("never saw %s: %+v", what, s)
		return s
	}

	wantProblem(t, until("rates", func(p top.Partition) bool { return p.Rate != nil }), "no broker has answered as its coordinator")
	topics, err := kadm.NewClient(client).ListTopicsWithInternal(t.Context())
	must(t, err)
	if len(topics) != 1 {
		t.Errorf("watching made topics: %v", topics.Names())
	}
	commit(t, client, "billing", 1, 2, 3)
	want(t, until("lag", func(p top.Partition) bool { return p.Lag != nil }), "0 0 9", "1 0 18", "2 0 27")

	must(t, c.Freeze(1))
	until("the silence", func(p top.Partition) bool { return (p.Rate == nil) == (p.Partition == 1) })
	after := until("the election", func(p top.Partition) bool { return !slices.Contains(p.ISR, 1) && p.Lag != nil })
	want(t, after, "0 0 9 under-replicated", "2 0 18 under-replicated", "2 0 27 under-replicated")
}
