package cluster

import (
	"context"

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
