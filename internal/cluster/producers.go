package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ProducerID asks for a new idempotent producer id.
func (c *Control) ProducerID(ctx context.Context) (id int64, epoch int16, err error) {
	raw, err := c.ask(ctx, question{
		request: func() kmsg.Request { return kmsg.NewPtrInitProducerIDRequest() },
		check: func(r kmsg.Response) error {
			return kerr.ErrorForCode(r.(*kmsg.InitProducerIDResponse).ErrorCode)
		},
	})
	if errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return 0, 0, fmt.Errorf("getting a producer id, which needs Write on the topic (before Kafka 2.8, IdempotentWrite on the cluster): %w", kerr.ClusterAuthorizationFailed)
	} else if err != nil {
		return 0, 0, fmt.Errorf("getting a producer id: %w", err)
	}
	response := raw.(*kmsg.InitProducerIDResponse)
	return response.ProducerID, response.ProducerEpoch, nil
}

// HasForgotten asks a partition's leader whether it has no state for a producer
// id. It says no if the broker will not tell: that takes Kafka 2.8, and Read on the topic.
func (c *Control) HasForgotten(ctx context.Context, leader, topic string, partition int32, id int64) (bool, error) {
	versions, err := c.AskBroker(ctx, leader, versionsRequest())
	if err != nil || !serves(versions, kmsg.DescribeProducers) {
		return false, err
	}
	request := kmsg.NewPtrDescribeProducersRequest()
	request.Topics = []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: []int32{partition}}}
	response, err := c.AskBroker(ctx, leader, request)
	if err != nil {
		return false, err
	}
	for _, t := range response.(*kmsg.DescribeProducersResponse).Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); kerr.IsRetriable(err) {
				return false, err
			} else if err == nil {
				return !slices.ContainsFunc(p.ActiveProducers, func(active kmsg.DescribeProducersResponseTopicPartitionActiveProducer) bool {
					return active.ProducerID == id
				}), nil
			}
		}
	}
	return false, nil
}
