package audit

import (
	"fmt"
	"strings"
)

const (
	lagName             = "replica.lag.time.max.ms"
	defaultReplicasName = "default.replication.factor"
	offsetsReplicasName = "offsets.topic.replication.factor"
	txnReplicasName     = "transaction.state.log.replication.factor"
	txnMinISRName       = "transaction.state.log.min.isr"

	// Kafka's default was 10 s until 2.5, and has been 30 s since.
	leastLagMillis, mostLagMillis = 10_000, 30_000
)

// serverNames are all that is asked of a broker, so no secret is ever fetched.
var serverNames = []string{lagName, defaultReplicasName, MinISRName, UncleanName, offsetsReplicasName, txnReplicasName, txnMinISRName}

// serverCheck judges a broker's settings, whether live or from a file.
type serverCheck struct {
	settings
	brokers int                     // 0 if not known
	exists  func(topic string) bool // once it does, its real replicas count and the setting does not

	// change says how to set one of the settings that Kafka can also store. A stored value outranks the file.
	change func(name, value string) string
}

func (c serverCheck) run() {
	if lag, ok := c.number(lagName, mostLagMillis); ok && lag < leastLagMillis {
		c.add(lagTooShort, c.seen(lagName, lag), lagName+"=30000")
	} else if ok && lag > mostLagMillis {
		c.add(lagTooLong, c.seen(lagName, lag), lagName+"=30000")
	}
	c.checkDefaults()
	if !c.exists(offsetsTopic) {
		c.checkInternal(offsetsTopic, offsetsReplicasName)
	}
	if !c.exists(transactionTopic) {
		replicas, known := c.checkInternal(transactionTopic, txnReplicasName)
		if minISR, ok := c.number(txnMinISRName, 2); ok && known {
			if r, bad := minISRRisk(minISR, replicas); bad {
				c.add(r, fmt.Sprintf("%s with %d replicas", c.seen(txnMinISRName, minISR), replicas), txnMinISRName+"=2 and "+txnReplicasName+"=3")
			}
		}
	}
}

func (c serverCheck) checkDefaults() {
	replicas, known := c.number(defaultReplicasName, 1)
	if known && replicas < SafeReplicas {
		r := defaultOneReplica
		if replicas == 2 {
			r = defaultTwoReplicas
		}
		c.add(r, c.seen(defaultReplicasName, replicas), defaultReplicasName+"=3 on brokers and controllers")
	}
	if minISR, ok := c.number(MinISRName, 1); ok && minISR <= 1 {
		c.add(defaultMinISROne, c.seen(MinISRName, minISR), c.change(MinISRName, "2"))
	} else if ok && known && minISR >= max(replicas, SafeReplicas) {
		c.add(defaultMinISRAll, c.seen(MinISRName, minISR), c.change(MinISRName, "2"))
	}
	if unclean, ok := c.flag(UncleanName, false); ok && unclean {
		c.add(defaultUnclean, c.seen(UncleanName, unclean), c.change(UncleanName, "false"))
	}
}

func (c serverCheck) checkInternal(topic, name string) (replicas int, known bool) {
	replicas, known = c.number(name, SafeReplicas)
	switch {
	case !known:
	case replicas < SafeReplicas:
		c.add(replicaRisks(topic)[max(replicas, 1)-1], c.seen(name, replicas), name+"=3")
	case c.brokers > 0 && replicas > c.brokers:
		c.add(tooFewBrokers, fmt.Sprintf("%s with %d up", c.seen(name, replicas), c.brokers), fmt.Sprintf("run %d brokers", replicas))
	}
	return replicas, known
}

const alterBrokers = " --alter --entity-type brokers "

// changeFileAndCluster goes beyond the file, because since Kafka 4.1 a new
// cluster stores the file's minimum ISR as its default, and then ignores the file.
func changeFileAndCluster(name, value string) string {
	return fmt.Sprintf("%s=%s in the file and, if the cluster has ever run, since a default stored there outranks the file: "+
		"kafka-configs.sh --bootstrap-server HOST:PORT%s--entity-default --add-config %[1]s=%[2]s", name, value, alterBrokers)
}

// CheckServers judges the files of one cluster's nodes, alone and together.
func CheckServers(files []File) []Finding {
	var all []Finding
	ids, addresses := make(map[string]string), make(map[string]string)
	for _, file := range files {
		all = append(all, file.judge(serverFile, func(s settings) {
			if name := s.name("node.id", "broker.id"); s.has(name) && s.values[name] != "-1" { // -1 asks for a generated id
				if id, ok := s.number(name, 0); ok {
					s.claim(ids, duplicateID, fmt.Sprintf("id %d", id), name+"=AN_UNUSED_ID")
				}
			}
			server := serverCheck{settings: s, exists: func(string) bool { return false }, change: changeFileAndCluster}
			if strings.EqualFold(s.values["process.roles"], "controller") {
				server.checkDefaults() // it is the controller that applies them to new topics
			} else {
				server.run()
				checkListeners(s, addresses)
			}
		})...)
	}
	return all
}
