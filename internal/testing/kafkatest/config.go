package kafkatest

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// DefaultVersion is the Apache Kafka release that tests run against, unless
// the environment names another in versionVariable.
const DefaultVersion = "4.4.0"

const versionVariable = "EVENKEEL_KAFKA_VERSION"

// Full reports whether EVENKEEL_FULL asks for the longest stories at full size.
// Without it, each package ends well within go test's ten minutes on two cores.
func Full() bool { return os.Getenv("EVENKEEL_FULL") != "" }

const (
	defaultBrokers = 3
	controllerID   = 1000 // of a separate controller

	clientListener     = "CLIENT"
	internalListener   = "INTERNAL"
	controllerListener = "CONTROLLER"
)

// Config describes a cluster. The zero value is three brokers that are also
// the controllers.
type Config struct {
	// Version is a release on Maven Central with KRaft, such as "3.9.1". Leave
	// it empty, so that EVENKEEL_KAFKA_VERSION can choose for the whole suite.
	Version string

	// Brokers is the number of brokers, whose ids start at 0.
	Brokers int

	// SeparateController runs one more process as the only controller, so that
	// any number of brokers can fail. Otherwise the first three brokers are
	// the controllers (broker 0 alone, with fewer), and a majority must be up.
	SeparateController bool

	// Proxied advertises a fault proxy for each broker to clients. Replication
	// does not pass through it, so a sick broker stays leader and in sync.
	Proxied bool

	// FullJIT gives the JVM its optimising compiler and Kafka's stock heap and
	// collector, for benchmarks. It slows start-up.
	FullJIT bool

	// Quiet logs only warnings, since a line for each of many partitions is slow.
	Quiet bool

	// Properties override server properties on every node, controllers too.
	// Failure timers and min.insync.replicas have Kafka's defaults.
	Properties map[string]string

	// Classpath adds directories or jars, such as one with a policy class.
	Classpath []string

	// Listeners adds client listeners, from name to security protocol, such as
	// "SECURE": "SASL_SSL". They are never proxied. See Cluster.ListenerAddrs.
	Listeners map[string]string

	// BrokerProperties overrides properties of one broker, such as its key store.
	BrokerProperties func(id int32) map[string]string
}

// A version goes into a path and a pom.
var versionPattern = regexp.MustCompile(`^\d+\.\d+\.\d+$`)

func (c Config) withDefaults() (Config, error) {
	c.Version = cmp.Or(c.Version, os.Getenv(versionVariable), DefaultVersion)
	c.Brokers = cmp.Or(c.Brokers, defaultBrokers)
	if !versionPattern.MatchString(c.Version) {
		return c, fmt.Errorf("kafkatest: Version is %q, must look like %s", c.Version, DefaultVersion)
	}
	if c.Brokers < 0 {
		return c, fmt.Errorf("kafkatest: Brokers is %d, must be at least 1", c.Brokers)
	}
	for name := range c.Listeners {
		if slices.Contains([]string{clientListener, internalListener, controllerListener}, strings.ToUpper(name)) {
			return c, fmt.Errorf("kafkatest: the listener name %s is taken", name)
		}
	}
	return c, nil
}

// listenersOf names the listeners of a node, which also decides its roles.
func (c Config) listenersOf(id int32) []string {
	if id == controllerID {
		return []string{controllerListener}
	}
	names := append([]string{clientListener, internalListener}, slices.Sorted(maps.Keys(c.Listeners))...)
	if !c.SeparateController && (id == 0 || id < 3 && c.Brokers >= 3) {
		names = append(names, controllerListener)
	}
	return names
}

// serverProperties returns the settings of n, one of all the cluster's nodes.
func (c Config) serverProperties(n *node, all []*node) map[string]string {
	replicas := strconv.Itoa(min(3, c.Brokers))
	props := map[string]string{
		"node.id":  strconv.Itoa(int(n.id)),
		"log.dirs": n.dataDir,

		"default.replication.factor":                       replicas,
		"offsets.topic.replication.factor":                 replicas,
		"transaction.state.log.replication.factor":         replicas,
		"share.coordinator.state.topic.replication.factor": replicas,
		"transaction.state.log.min.isr":                    strconv.Itoa(min(2, c.Brokers)),

		// Small and quick to start.
		"offsets.topic.num.partitions":         "3",
		"transaction.state.log.num.partitions": "3",
		"group.initial.rebalance.delay.ms":     "0",
		"log.cleaner.dedupe.buffer.size":       "8388608",
		"log.index.size.max.bytes":             "1048576",
	}
	maps.Copy(props, c.networkProperties(n, all))
	maps.Copy(props, c.Properties)
	if c.BrokerProperties != nil && n.id != controllerID {
		maps.Copy(props, c.BrokerProperties(n.id))
	}
	return props
}

func (c Config) networkProperties(n *node, all []*node) map[string]string {
	var voters, roles, bound, advertised []string
	for _, other := range all {
		if addr, ok := other.addrs[controllerListener]; ok {
			voters = append(voters, fmt.Sprintf("%d@%s", other.id, addr))
		}
	}
	protocols := []string{clientListener + ":PLAINTEXT", internalListener + ":PLAINTEXT", controllerListener + ":PLAINTEXT"}
	for name, protocol := range c.Listeners {
		protocols = append(protocols, name+":"+protocol)
	}
	for _, name := range c.listenersOf(n.id) {
		bound = append(bound, name+"://"+n.addrs[name])
		if name == controllerListener {
			roles = append(roles, "controller")
		} else {
			advertised = append(advertised, name+"://"+n.advertised(name))
		}
	}
	props := map[string]string{
		"controller.quorum.voters":       strings.Join(voters, ","),
		"controller.listener.names":      controllerListener,
		"listener.security.protocol.map": strings.Join(protocols, ","),
		"listeners":                      strings.Join(bound, ","),
	}
	if n.id != controllerID {
		roles = append(roles, "broker")
		props["advertised.listeners"] = strings.Join(advertised, ",")
		props["inter.broker.listener.name"] = internalListener
	}
	props["process.roles"] = strings.Join(roles, ",")
	return props
}

func (c Config) jvmFlags() []string {
	if c.FullJIT {
		return []string{"-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"}
	}
	return []string{"-Xms192m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}
}
