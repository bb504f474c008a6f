package clitest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/keeltest"
)

// ProduceTarget is an embedded cluster with the topic "out".
type ProduceTarget struct {
	*keeltest.Cluster
	T *testing.T
}

func NewProduceTarget(t *testing.T, partitions int32) ProduceTarget {
	return ProduceTarget{keeltest.New(t, keeltest.Config{Topics: map[string]int32{"out": partitions}}), t}
}

func (c ProduceTarget) Args(more ...string) []string {
	return append([]string{"produce", "-b", strings.Join(c.Addrs(), ","), "-t", "out"}, more...)
}

func (c ProduceTarget) Produce(stdin string, more ...string) Result {
	return Run(c.T, stdin, c.Args(more...)...)
}

func (c ProduceTarget) Stored() (records []*kgo.Record) {
	c.T.Helper()
	visit := func(r *kgo.Record) { records = append(records, r) }
	if err := logcheck.Read(c.T.Context(), []kgo.Opt{kgo.SeedBrokers(c.Addrs()...)}, "out", visit); err != nil {
		c.T.Fatal(err)
	}
	return records
}

func CreateTopic(t *testing.T, address, args string) Result {
	return Run(t, "", strings.Fields("topic create -b "+address+" "+args)...)
}

func RunPlan(t *testing.T, args string) Result {
	return Run(t, "", strings.Fields("plan "+args)...)
}

func WantTopics(t *testing.T, address string, want ...string) {
	t.Helper()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(address))
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	if topics, err := admin.ListTopics(t.Context()); err != nil || !slices.Equal(topics.Names(), want) {
		t.Errorf("got the topics %v and %v, want %v", topics.Names(), err, want)
	}
}

func WaitUntil(t *testing.T, condition func() bool) {
	t.Helper()
	for start := time.Now(); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("still waiting after a minute")
		}
	}
}
