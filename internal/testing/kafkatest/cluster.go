// Package kafkatest runs real Apache Kafka on loopback, for tests and benchmarks.
//
// It needs Java 17 or newer, and Maven the first time that a version is used.
// Tests that use it carry the build tag kafka.
package kafkatest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/faultnet"
)

// Cluster is a running KRaft cluster. Its methods may be called concurrently,
// except those that stop or start the same broker.
type Cluster struct {
	kafka    *installation
	jvmFlags []string
	dir      string
	nodes    []*node // the brokers by id, then a separate controller
	brokers  []*node
	keepLogs atomic.Bool
}

// TB is the part of testing.TB that New uses.
type TB interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
}

// New starts a cluster that closes when the test ends, or fails the test.
// A failed test's broker logs are kept.
func New(tb TB, config Config) *Cluster {
	tb.Helper()
	c, err := Start(config)
	if err != nil {
		tb.Fatalf("%v", err)
		return nil
	}
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Logf("Kafka's logs are in %s", c.KeepLogs())
		}
		c.Close()
	})
	return c
}

// Start returns once every broker serves and knows the others. The caller
// closes the cluster.
func Start(config Config) (*Cluster, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	kafka, err := install(config.Version)
	if err != nil {
		return nil, err
	}
	return kafka.start(config, "-XX:SharedArchiveFile="+kafka.classData)
}

func (in *installation) start(config Config, classDataFlag string) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "evenkeel-kafka-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{kafka: in, dir: dir, jvmFlags: append(config.jvmFlags(),
		classDataFlag, "-XX:-UsePerfData", "-cp", strings.Join(append([]string{in.classpath}, config.Classpath...), string(os.PathListSeparator)),
		"-Dorg.slf4j.simpleLogger.showDateTime=true", "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
	)}
	if config.Quiet {
		c.jvmFlags = append(c.jvmFlags, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
	}
	if err = c.layOut(config); err == nil {
		err = c.launch(c.nodes)
	}
	if err != nil {
		err = fmt.Errorf("start Kafka %s (logs in %s): %w", in.version, c.KeepLogs(), err)
		c.Close()
		return nil, err
	}
	return c, nil
}

// layOut gives every node its ports, storage and settings.
func (c *Cluster) layOut(config Config) error {
	for id := range int32(config.Brokers) {
		c.addNode(id)
	}
	c.brokers = c.nodes
	if config.SeparateController {
		c.addNode(controllerID)
	}
	for _, n := range c.nodes {
		for _, name := range config.listenersOf(n.id) {
			l, err := ReservePort()
			if err != nil {
				return err
			}
			defer func() { _ = l.Close() }() // held until all are chosen, so that none repeats
			n.addrs[name] = l.Addr().String()
		}
	}
	for _, n := range c.brokers {
		if err := n.connect(config.Proxied); err != nil {
			return err
		}
	}
	clusterID := randomID()
	for _, n := range c.nodes {
		if err := n.writeStorage(c.kafka.formatted, clusterID); err != nil {
			return err
		}
		if err := writeProperties(n.configFile, config.serverProperties(n, c.nodes)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) addNode(id int32) {
	base := filepath.Join(c.dir, fmt.Sprintf("node-%d", id))
	c.nodes = append(c.nodes, &node{
		id: id, addrs: make(map[string]string),
		dataDir: base, configFile: base + ".properties", logFile: base + ".log",
	})
}

// connect sets up a broker's admin client and its proxy.
func (n *node) connect(proxied bool) (err error) {
	n.admin, err = kgo.NewClient(kgo.SeedBrokers(n.addrs[internalListener]),
		kgo.DisableClientMetrics(), kgo.RequestTimeoutOverhead(5*time.Second))
	if err != nil || !proxied {
		return err
	}
	if n.proxy, err = faultnet.Listen(net.Listen, "127.0.0.1:0"); err != nil {
		return err
	}
	go n.proxy.Proxy(n.addrs[clientListener])
	return nil
}

// Addrs returns the addresses for clients, indexed by broker id. With Proxied
// they are the proxies'.
func (c *Cluster) Addrs() []string { return c.ListenerAddrs(clientListener) }

// DirectAddrs returns plaintext addresses that no proxy fault touches.
func (c *Cluster) DirectAddrs() []string { return c.ListenerAddrs(internalListener) }

// ListenerAddrs returns the addresses of one of Config.Listeners, by broker id.
func (c *Cluster) ListenerAddrs(name string) []string {
	addrs := make([]string, len(c.brokers))
	for id, n := range c.brokers {
		addrs[id] = n.advertised(name)
	}
	return addrs
}

// Classpath lists Kafka's jars, the Java client among them, for java -cp.
func (c *Cluster) Classpath() string { return c.kafka.classpath }

// Client returns a franz-go client seeded with Addrs. The caller closes it.
func (c *Cluster) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(c.Addrs()...)}, opts...)...)
}

// KeepLogs makes Close leave the logs and settings, and returns their directory.
func (c *Cluster) KeepLogs() string {
	c.keepLogs.Store(true)
	return c.dir
}

// Close kills every node and removes its data.
func (c *Cluster) Close() {
	for _, n := range c.nodes {
		if n.admin != nil {
			n.admin.Close()
		}
		if n.proxy != nil {
			_ = n.proxy.Close()
		}
		n.kill()
		_ = os.RemoveAll(n.dataDir)
	}
	if !c.keepLogs.Load() {
		_ = os.RemoveAll(c.dir)
	}
}
