package clitest

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/keeltest"
)

// Cluster runs commands against one cluster, embedded or real, so that a story
// can be told on both.
type Cluster struct {
	*testing.T
	Brokers []string
	Client  *kgo.Client // sends records to the partitions that they name
	Admin   *kadm.Client
}

// Embedded starts a cluster of one broker for a test.
func Embedded(t *testing.T) Cluster {
	return On(t, keeltest.New(t, keeltest.Config{Brokers: 1}).Addrs())
}

// On connects to a cluster for as long as the test lasts.
func On(t *testing.T, brokers []string) Cluster {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return Cluster{t, brokers, client, kadm.NewClient(client)}
}

// Create makes topics with a copy on each broker.
func (c Cluster) Create(partitions int32, settings map[string]*string, topics ...string) {
	c.Helper()
	created, err := c.Admin.CreateTopics(c.Context(), partitions, int16(len(c.Brokers)), settings, topics...)
	if err != nil || created.Error() != nil {
		c.Fatal(err, created.Error())
	}
}

// Put stores records in a topic.
func (c Cluster) Put(topic string, records ...*kgo.Record) {
	c.Helper()
	for _, r := range records {
		r.Topic = topic
	}
	if err := c.Client.ProduceSync(c.Context(), records...).FirstErr(); err != nil {
		c.Fatal(err)
	}
}

// Args is the words of line, then more as they are, then the brokers.
func (c Cluster) Args(line string, more ...string) []string {
	return slices.Concat(strings.Fields(line), more, []string{"-b", strings.Join(c.Brokers, ",")})
}

// Do runs a command line.
func (c Cluster) Do(line string, more ...string) Result { return c.Pipe("", line, more...) }

// Pipe runs a command line that reads stdin.
func (c Cluster) Pipe(stdin, line string, more ...string) Result {
	return Run(c.T, stdin, c.Args(line, more...)...)
}

// Lines returns what a command line prints, which must succeed, in sorted order.
func (c Cluster) Lines(line string, more ...string) []string {
	c.Helper()
	return slices.Sorted(strings.Lines(c.Do(line, more...).WantStatus(0).Stdout))
}
