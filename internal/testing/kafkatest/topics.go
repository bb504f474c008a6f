package kafkatest

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// CreateTopic creates a topic and waits until every awake broker knows all
// its leaders. Partition p's replicas are brokers p, p+1 and so on, modulo the
// number of brokers, and the first one leads. Configs may be nil.
func (c *Cluster) CreateTopic(name string, partitions int32, replicas int16, configs map[string]string) error {
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = name, -1, -1
	if partitions < 1 || replicas < 1 || int(replicas) > len(c.brokers) {
		return fmt.Errorf("create topic %q: %d partitions of %d replicas on %d brokers", name, partitions, replicas, len(c.brokers))
	}
	for p := range partitions {
		placed := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: p}
		for r := range int32(replicas) {
			placed.Replicas = append(placed.Replicas, (p+r)%int32(len(c.brokers)))
		}
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, placed)
	}
	for setting, value := range configs {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: setting, Value: &value})
	}
	if err := c.create(topic); err != nil {
		return fmt.Errorf("create topic %q: %w", name, err)
	}
	return c.waitForPartitions(name, partitions, "has no leader", func(p kmsg.MetadataResponseTopicPartition) bool {
		return p.Leader >= 0
	})
}

func (c *Cluster) create(topic kmsg.CreateTopicsRequestTopic) error {
	n, err := c.anyAwake()
	if err != nil {
		return err
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = append(req.Topics, topic)
	resp, err := req.RequestWith(context.Background(), n.admin.SeedBrokers()[0])
	if err != nil {
		return err
	}
	result := resp.Topics[0]
	if err = kerr.ErrorForCode(result.ErrorCode); err != nil && result.ErrorMessage != nil {
		return fmt.Errorf("%s (%w)", *result.ErrorMessage, err)
	}
	return err
}

// WaitInSync waits until every awake broker sees all of a topic's replicas in
// sync. A killed or frozen replica counts as in sync until Kafka has noticed.
func (c *Cluster) WaitInSync(topic string) error {
	return c.waitForPartitions(topic, 1, "is not in sync", func(p kmsg.MetadataResponseTopicPartition) bool {
		return p.Leader >= 0 && len(p.ISR) == len(p.Replicas)
	})
}

func (c *Cluster) waitForPartitions(topic string, atLeast int32, problem string, ready func(kmsg.MetadataResponseTopicPartition) bool) error {
	return c.waitForAll(context.Background(), []string{topic}, func(view *kmsg.MetadataResponse) error {
		partitions := view.Topics[0].Partitions
		if len(partitions) < int(atLeast) {
			return fmt.Errorf("topic %q has %d partitions", topic, len(partitions))
		}
		for _, p := range partitions {
			if !ready(p) {
				return fmt.Errorf("partition %d of topic %q %s", p.Partition, topic, problem)
			}
		}
		return nil
	})
}

// Leader returns the broker that leads a partition, or -1 while none does, as
// the first awake broker sees it. Proxy faults do not affect it.
func (c *Cluster) Leader(topic string, partition int32) (int32, error) {
	n, err := c.anyAwake()
	if err != nil {
		return -1, err
	}
	view, err := n.metadata(context.Background(), []string{topic})
	if err != nil {
		return -1, fmt.Errorf("asking broker %d: %w", n.id, err)
	}
	for _, p := range view.Topics[0].Partitions {
		if p.Partition == partition {
			return p.Leader, nil
		}
	}
	return -1, fmt.Errorf("topic %q has no partition %d", topic, partition)
}

func (c *Cluster) anyAwake() (*node, error) {
	if i := slices.IndexFunc(c.brokers, (*node).awake); i >= 0 {
		return c.brokers[i], nil
	}
	return nil, errNoneAwake
}
