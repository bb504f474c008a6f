package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Metadata is one broker's view of the cluster, which may be behind.
type Metadata struct {
	ClusterID string
	Brokers   map[int32]string // addresses by id
	Topics    map[string]Topic
}

// Topic is a topic's partitions, or the reason that there are none.
type Topic struct {
	ID         [16]byte // zero before Kafka 2.8
	Partitions []Partition
	Err        error
}

// Partition says who leads a partition.
type Partition struct {
	Leader   int32 // -1 for none
	Epoch    int32
	InSync   int
	Replicas int
}

// Metadata asks for the brokers and the named topics. It never creates a topic.
func (c *Control) Metadata(ctx context.Context, topics ...string) (Metadata, error) {
	raw, err := c.ask(ctx, question{request: func() kmsg.Request { return metadataRequest(topics) }})
	if err != nil {
		return Metadata{}, fmt.Errorf("cannot reach the cluster: %w", err)
	}
	response := raw.(*kmsg.MetadataResponse)
	m := Metadata{ClusterID: text(response.ClusterID), Brokers: map[int32]string{}, Topics: map[string]Topic{}}
	for _, b := range response.Brokers {
		m.Brokers[b.NodeID] = Address(b.Host, b.Port)
	}
	for _, name := range topics {
		m.Topics[name] = Topic{Err: kerr.UnknownTopicOrPartition}
	}
	for _, t := range response.Topics {
		m.Topics[text(t.Topic)] = readTopic(t)
	}
	return m, nil
}

// Address joins a broker's host and port.
func Address(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

func metadataRequest(topics []string) *kmsg.MetadataRequest {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = make([]kmsg.MetadataRequestTopic, len(topics)) // nil would mean all
	for i := range topics {
		request.Topics[i].Topic = &topics[i]
	}
	return request
}

func readTopic(t kmsg.MetadataResponseTopic) Topic {
	if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
		return Topic{Err: err}
	}
	if len(t.Partitions) == 0 {
		return Topic{Err: kerr.LeaderNotAvailable}
	}
	topic := Topic{ID: t.TopicID, Partitions: make([]Partition, len(t.Partitions))}
	for _, p := range t.Partitions {
		if p.Partition < 0 || int(p.Partition) >= len(t.Partitions) {
			return Topic{Err: kerr.LeaderNotAvailable} // a partial list: the count would misplace keys
		}
		topic.Partitions[p.Partition] = Partition{Leader: p.Leader, Epoch: p.LeaderEpoch, InSync: len(p.ISR), Replicas: len(p.Replicas)}
	}
	return topic
}

// ErrOtherCluster is followed by the two ids.
var ErrOtherCluster = errors.New("the broker belongs to cluster")

// learn keeps the broker list, unless the response is from another cluster.
func (c *Control) learn(response *kmsg.MetadataResponse) error {
	if len(response.Brokers) == 0 {
		return errors.New("the broker knows of no brokers yet")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	id := text(response.ClusterID)
	if c.clusterID != "" && id != c.clusterID {
		return fmt.Errorf("%w %q, not %q", ErrOtherCluster, id, c.clusterID)
	}
	c.clusterID = id
	c.brokers, c.racks = c.brokers[:0], map[int32]string{}
	for _, b := range response.Brokers {
		c.racks[b.NodeID] = text(b.Rack)
		c.brokers = append(c.brokers, Address(b.Host, b.Port))
	}
	slices.Sort(c.brokers)
	for address, p := range c.peers {
		if !slices.Contains(c.brokers, address) && !slices.Contains(c.seeds, address) && time.Since(p.usedAt) >= idlePeer {
			delete(c.peers, address)
			if p.client != nil {
				c.attempts.Go(p.client.Close)
			}
		}
	}
	return nil
}

// Rack returns a broker's broker.rack as of the latest metadata, or "" if it has none.
func (c *Control) Rack(broker int32) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.racks[broker]
}

// Settings are the topic configs that bear on producing.
type Settings struct {
	Compacted     bool
	Expires       bool // retention deletes old records
	MaxBatchBytes int
	MinInSync     int
	Err           error // why they could not be read
}

var errNoConfigs = errors.New("the service does not describe configs")

// Settings asks for the named topics' configs.
func (c *Control) Settings(ctx context.Context, topics ...string) (map[string]Settings, error) {
	all := map[string]Settings{}
	if c.noConfigs.Load() {
		for _, name := range topics {
			all[name] = Settings{Err: errNoConfigs}
		}
		return all, nil
	}
	raw, err := c.ask(ctx, question{request: func() kmsg.Request {
		request := kmsg.NewPtrDescribeConfigsRequest()
		for _, topic := range topics {
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic,
				ResourceName: topic,
				ConfigNames:  []string{"cleanup.policy", "max.message.bytes", "min.insync.replicas"},
			})
		}
		return request
	}})
	if err != nil {
		if versions, askErr := c.Ask(ctx, versionsRequest); askErr != nil || serves(versions, kmsg.DescribeConfigs) {
			return nil, err
		}
		c.noConfigs.Store(true)
		return c.Settings(ctx, topics...)
	}
	for _, name := range topics {
		all[name] = Settings{Err: kerr.UnknownTopicOrPartition}
	}
	for _, resource := range raw.(*kmsg.DescribeConfigsResponse).Resources {
		s := Settings{Err: kerr.ErrorForCode(resource.ErrorCode)}
		for _, config := range resource.Configs {
			switch value := text(config.Value); config.Name {
			case "cleanup.policy":
				s.Compacted = strings.Contains(value, "compact")
				s.Expires = strings.Contains(value, "delete")
			case "max.message.bytes":
				s.MaxBatchBytes, _ = strconv.Atoi(value) // zero stands for unknown
			case "min.insync.replicas":
				s.MinInSync, _ = strconv.Atoi(value)
			}
		}
		all[resource.ResourceName] = s
	}
	return all, nil
}

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
