package audit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

const (
	offsetsTopic     = "__consumer_offsets"
	transactionTopic = "__transaction_state"

	MinISRName  = "min.insync.replicas"
	UncleanName = "unclean.leader.election.enable"

	// SafeReplicas and SafeMinISR let a topic lose nothing, and go on, when one broker dies.
	SafeReplicas = 3
	SafeMinISR   = 2
)

// Snapshot is a cluster at one moment.
type Snapshot struct {
	Seed    string   // the address that was asked
	Brokers []Broker // those that are up, by id
	Topics  []Topic  // by name

	Filtered bool // the user chose the topics
	Hidden   bool // the user may not describe every topic
}

// Broker is a broker that the cluster lists.
type Broker struct {
	ID       int32
	Address  string
	Rack     string
	Settings map[string]string

	// Overrides are the settings stored for this broker alone, which outrank the cluster's defaults.
	Overrides []string

	SettingsErr error
	RatesErr    error
}

// Topic has no partitions if Err is set.
type Topic struct {
	Name       string
	Partitions []Partition // by number
	Settings   map[string]string

	Err         error
	SettingsErr error
}

// Partition has a Leader of -1 when it has none.
type Partition struct {
	ID, Leader             int32
	Replicas, ISR, Offline []int32

	BytesPerSecond float64 // as stored; 0 if not measured
}

// replicas is the count of the partition with the fewest.
func (t Topic) replicas() int {
	fewest := len(t.Partitions[0].Replicas)
	for _, p := range t.Partitions {
		fewest = min(fewest, len(p.Replicas))
	}
	return fewest
}

// minISR is 0 if it is not known.
func (t Topic) minISR() int {
	n, _ := strconv.Atoi(t.Settings[MinISRName])
	return n
}

func (t Topic) unclean() bool { return strings.EqualFold(t.Settings[UncleanName], "true") }

func (t Topic) where(matches func(Partition) bool) []int32 {
	var ids []int32
	for _, p := range t.Partitions {
		if matches(p) {
			ids = append(ids, p.ID)
		}
	}
	return ids
}

// needed is the ISR that acks=all needs, which Kafka caps at the replicas.
func (p Partition) needed(minISR int) int { return min(minISR, len(p.Replicas)) }

func (s *Snapshot) broker(id int32) (Broker, bool) {
	i, ok := slices.BinarySearchFunc(s.Brokers, id, func(b Broker, id int32) int { return int(b.ID) - int(id) })
	if !ok {
		return Broker{}, false
	}
	return s.Brokers[i], true
}

func (s *Snapshot) hasTopic(name string) bool {
	return slices.ContainsFunc(s.Topics, func(t Topic) bool { return t.Name == name })
}

// tool starts the command line of one of Kafka's own tools.
func (s *Snapshot) tool(name string) string {
	return fmt.Sprintf("kafka-%s.sh --bootstrap-server %s", name, shellescape.Quote(s.Seed))
}

func (s *Snapshot) grant(operation, resource string) string {
	return fmt.Sprintf("%s --add --allow-principal User:NAME --operation %s %s", s.tool("acls"), operation, resource)
}

func (s *Snapshot) reassign(goal string) string {
	return fmt.Sprintf("list %s in plan.json, then: %s --execute --reassignment-json-file plan.json", goal, s.tool("reassign-partitions"))
}

func brokerSubject(id int32) string { return fmt.Sprintf("broker %d", id) }

// Findings runs every check of a live cluster.
func (s *Snapshot) Findings() []Finding {
	all := slices.Concat(s.checkBrokers(), s.checkDownBrokers(), s.checkLeaders())
	for _, topic := range s.Topics {
		all = append(all, s.checkTopic(topic)...)
	}
	if s.Hidden {
		f := findings{subject: "cluster"}
		f.add(hiddenTopics, "no permission to describe every topic", s.grant("Describe", "--topic '*'"))
		all = append(all, f.list...)
	}
	return all
}
