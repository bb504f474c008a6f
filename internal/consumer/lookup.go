package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

// lookUp describes the named topics, or all of them. It is for the start, which
// fails after lookupTimeout: a shared client can spend all that on silent brokers.
func lookUp(ctx context.Context, control *cluster.Control, names ...string) (kadm.TopicDetails, error) {
	request := func() kmsg.Request {
		req := kmsg.NewPtrMetadataRequest()
		for _, name := range names {
			req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
		return req
	}
	for {
		resp, err := control.Ask(ctx, request)
		if err == nil {
			control.Rotate() // If we ask again, it is because this broker may be behind.
			return detailsOf(resp.(*kmsg.MetadataResponse)), nil
		}
		if !cluster.IsOutage(err) || !sleep.Within(ctx, 300*time.Millisecond) {
			return nil, fmt.Errorf("cannot reach the cluster: %w", err)
		}
	}
}

func detailsOf(resp *kmsg.MetadataResponse) kadm.TopicDetails {
	topics := kadm.TopicDetails{}
	for _, t := range resp.Topics {
		if t.Topic == nil {
			continue
		}
		topic := kadm.TopicDetail{Topic: *t.Topic, ID: t.TopicID, IsInternal: t.IsInternal, Partitions: kadm.PartitionDetails{}, Err: kerr.ErrorForCode(t.ErrorCode)}
		for _, p := range t.Partitions {
			topic.Partitions[p.Partition] = kadm.PartitionDetail{Topic: topic.Topic, Partition: p.Partition, Leader: p.Leader}
		}
		topics[topic.Topic] = topic
	}
	return topics
}
