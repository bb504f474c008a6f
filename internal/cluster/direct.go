package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The positions that Offsets can ask for.
const (
	End   int64 = -1 // after the last record that a reader of committed records can see
	Start int64 = -2
)

// ReadCommitted is the isolation level that hides open and aborted transactions.
const ReadCommitted = 1

// Offset is a position in a partition, or the reason that it is not known.
type Offset struct {
	At  int64
	Err error
}

// Offsets asks a leader for the Start or the End of some of its partitions.
func (c *Control) Offsets(ctx context.Context, leader, topic string, partitions []int32, position int64) (map[int32]Offset, error) {
	asked := kmsg.ListOffsetsRequestTopic{Topic: topic}
	offsets := map[int32]Offset{}
	for _, partition := range partitions {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, position
		asked.Partitions = append(asked.Partitions, p)
		offsets[partition] = Offset{Err: kerr.UnknownTopicOrPartition}
	}
	request := kmsg.NewPtrListOffsetsRequest()
	request.IsolationLevel, request.Topics = ReadCommitted, []kmsg.ListOffsetsRequestTopic{asked}
	raw, err := c.request(ctx, leader, request)
	if err != nil {
		return nil, err
	}
	for _, t := range raw.(*kmsg.ListOffsetsResponse).Topics {
		for _, p := range t.Partitions {
			offsets[p.Partition] = Offset{At: p.Offset, Err: kerr.ErrorForCode(p.ErrorCode)}
		}
	}
	return offsets, nil
}

// CreateTopic makes sure that a topic exists. It leaves one that does as it is.
func (c *Control) CreateTopic(ctx context.Context, name string, partitions int32, replicas int16, configs map[string]string) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for key, value := range configs {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	outcome := func(response kmsg.Response) error {
		for _, t := range response.(*kmsg.CreateTopicsResponse).Topics {
			if err := kerr.ErrorForCode(t.ErrorCode); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
				return fmt.Errorf("%w %s", err, text(t.ErrorMessage))
			}
		}
		return nil
	}
	response, err := c.ask(ctx, question{
		request: func() kmsg.Request {
			request := kmsg.NewPtrCreateTopicsRequest()
			request.Topics = []kmsg.CreateTopicsRequestTopic{topic}
			return request
		},
		check: func(response kmsg.Response) error {
			if err := outcome(response); kerr.IsRetriable(err) {
				return err // such as "not the controller"
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	return outcome(response)
}
