// Package keeltest runs an embedded Kafka cluster whose brokers can be made sick.
//
// The cluster is franz-go's kfake behind a faulty network. It speaks the Kafka
// protocol and checks idempotent sequence numbers, but it has no replication,
// elections or quotas: a sick broker stays leader until MoveLeader is called.
package keeltest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/faultnet"
)

const (
	defaultBrokers    = 3
	firstInMemoryPort = 9092
)

// Config describes a cluster. The zero value is three brokers on free
// loopback ports, without topics.
type Config struct {
	// Brokers is the number of brokers, whose ids start at 0. The default is
	// the number of Ports, or 3.
	Brokers int

	// Topics maps the topics to create to their partition counts.
	Topics map[string]int32

	// Ports gives each broker its loopback port. 0 picks a free one.
	Ports []int

	// InMemory replaces TCP with an in-memory network, so that the cluster
	// works inside testing/synctest. Clients must then connect through Dial.
	InMemory bool

	// Options go to kfake, for SASL, TLS or broker settings. Its options for
	// ports, the broker count and the listener are overridden.
	Options []kfake.Opt
}

// Cluster is a running embedded cluster. It is safe for concurrent use.
type Cluster struct {
	fake      *kfake.Cluster
	brokers   []*faultnet.Listener // by id
	memory    *kfake.VirtualNetwork
	closed    atomic.Bool
	producers producers
}

// TB is the part of testing.TB that New uses.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// New starts a cluster that closes when the test ends, or fails the test.
func New(tb TB, config Config) *Cluster {
	tb.Helper()
	c, err := Start(config)
	if err != nil {
		tb.Fatalf("%v", err)
		return nil
	}
	tb.Cleanup(c.Close)
	return c
}

// Start starts a cluster. The caller closes it.
func Start(config Config) (*Cluster, error) {
	ports, err := config.ports()
	if err != nil {
		return nil, err
	}
	c := &Cluster{producers: producers{newest: map[int64]time.Time{}}}
	listen := net.Listen
	if config.InMemory {
		c.memory = new(kfake.VirtualNetwork)
		listen = c.memory.Listen
	}
	// kfake opens its listeners in the order of their broker ids.
	faulty := kfake.ListenFn(func(_, address string) (net.Listener, error) {
		l, err := faultnet.Listen(listen, address)
		if err != nil {
			return nil, err
		}
		if len(c.brokers) < len(ports) {
			c.brokers = append(c.brokers, l)
		}
		return l, nil
	})
	c.fake, err = kfake.NewCluster(append(slices.Clone(config.Options), kfake.Ports(ports...), faulty)...)
	if err != nil {
		return nil, fmt.Errorf("start the embedded cluster: %w", err)
	}
	c.fake.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.producers.note(request.(*kmsg.ProduceRequest))
		separateEpochs(request.(*kmsg.ProduceRequest))
		return nil, nil, false
	})
	c.fake.ControlKey(kmsg.DescribeProducers.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.fake.KeepControl()
		return c.producers.describe(request.(*kmsg.DescribeProducersRequest)), nil, true
	})
	for topic, partitions := range config.Topics {
		if err := c.CreateTopic(topic, partitions, nil); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

func (config Config) ports() ([]int, error) {
	n := cmp.Or(config.Brokers, len(config.Ports), defaultBrokers)
	if n < 0 {
		return nil, fmt.Errorf("keeltest: Brokers is %d, must be at least 1", n)
	}
	if len(config.Ports) > 0 && len(config.Ports) != n {
		return nil, fmt.Errorf("keeltest: %d Ports for %d Brokers", len(config.Ports), n)
	}
	ports := make([]int, n)
	copy(ports, config.Ports)
	for id := range ports {
		if config.InMemory && ports[id] == 0 {
			ports[id] = firstInMemoryPort + id
		}
	}
	return ports, nil
}

// Addrs returns the brokers' addresses, indexed by broker id.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.brokers))
	for id, b := range c.brokers {
		addrs[id] = b.Addr().String()
	}
	return addrs
}

// Dial connects to a broker. It fits evenkeel.Connection.Dial and kgo.Dialer.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if c.memory != nil {
		return dialMemory(ctx, c.memory, network, address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// Client returns a franz-go client of this cluster. The caller closes it.
func (c *Cluster) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	// Telemetry goes to a random broker, which would make failure stories vary.
	base := []kgo.Opt{kgo.SeedBrokers(c.Addrs()...), kgo.DisableClientMetrics()}
	if c.memory != nil { // kgo refuses a dialer together with DialTLSConfig
		base = append(base, kgo.Dialer(c.Dial))
	}
	return kgo.NewClient(append(base, opts...)...)
}

// Fake returns the kfake cluster, to inject error codes or inspect partitions.
// Do not add or remove nodes through it: that reshuffles the leaders.
func (c *Cluster) Fake() *kfake.Cluster { return c.fake }

// Close stops the brokers and drops every connection. It may be called twice.
func (c *Cluster) Close() {
	c.closed.Store(true)
	c.fake.Close()
}

// errClosed stands in for calls that would block for ever on a closed kfake.
var errClosed = errors.New("the embedded cluster is closed")
