package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fetch is one plain request for records of a topic. It serves readers that a
// franz-go consumer cannot: that reads ahead, and tells nothing of the offsets
// that it passes without a record, so it cannot say when it has reached an end.
type Fetch struct {
	Topic   string
	TopicID [16]byte
	Parts   []FetchPart

	// Uncommitted also gives the records of open and aborted transactions.
	Uncommitted bool

	// Wait is how long the broker may hold the request while it has no record.
	Wait time.Duration

	// MaxBytes, unless zero, bounds the whole response.
	MaxBytes int32
}

// FetchPart says where to read one partition.
type FetchPart struct {
	Partition int32
	Offset    int64
	MaxBytes  int32 // the first batch of a response comes whole, whatever this says

	// LeaderEpoch makes a broker of another epoch refuse. AnyEpoch does not.
	LeaderEpoch int32
}

// AnyEpoch is the LeaderEpoch of a reader that does not know it.
const AnyEpoch = -1

// Fetched is what one partition gave. Its Err is that partition's own.
type Fetched struct {
	kgo.FetchPartition
	Next int64 // the offset to ask for next, which may lie well past the last record
}

var (
	errLeftOut   = errors.New("the broker left the partition out of its answer")
	decompressor = kgo.DefaultDecompressor()
)

// Each sends the fetch to a leader. It unpacks one partition at a time, and
// stops at the first error from take. A throttled broker may give nothing
// although it has records.
func (f Fetch) Each(ctx context.Context, leader kmsg.Requestor, take func(Fetched) error) (throttled bool, err error) {
	request := f.request()
	response, err := request.RequestWith(ctx, leader)
	if err != nil {
		return false, err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return false, err
	}
	options := kgo.ProcessFetchPartitionOpts{Topic: f.Topic, IsolationLevel: kgo.ReadCommitted()}
	if f.Uncommitted {
		options.IsolationLevel = kgo.ReadUncommitted()
	}
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			raw := &topic.Partitions[i]
			at := slices.IndexFunc(f.Parts, func(p FetchPart) bool { return p.Partition == raw.Partition })
			if at < 0 {
				continue
			}
			options.Partition, options.Offset = raw.Partition, f.Parts[at].Offset
			partition, next := kgo.ProcessFetchPartition(options, raw, decompressor, nil)
			if err := take(Fetched{partition, next}); err != nil {
				return false, err
			}
		}
	}
	return response.ThrottleMillis > 0, nil
}

// One is Each for a fetch of a single partition.
func (f Fetch) One(ctx context.Context, leader kmsg.Requestor) (Fetched, error) {
	var only Fetched
	missing := errLeftOut
	if _, err := f.Each(ctx, leader, func(fetched Fetched) error {
		only, missing = fetched, nil
		return nil
	}); err != nil {
		return only, err
	}
	return only, missing
}

func (f Fetch) request() *kmsg.FetchRequest {
	topic := kmsg.FetchRequestTopic{Topic: f.Topic, TopicID: f.TopicID}
	for _, part := range f.Parts {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes, p.CurrentLeaderEpoch = part.Partition, part.Offset, part.MaxBytes, part.LeaderEpoch
		topic.Partitions = append(topic.Partitions, p)
	}
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{topic}
	if !f.Uncommitted {
		request.IsolationLevel = ReadCommitted
	}
	if f.Wait > 0 {
		request.MaxWaitMillis, request.MinBytes = int32(f.Wait.Milliseconds()), 1
	}
	if f.MaxBytes > 0 {
		request.MaxBytes = f.MaxBytes
	}
	return request
}

// Broker returns the broker at an address, which must be of our cluster.
func (c *Control) Broker(address string) kmsg.Requestor { return addressed{c, address} }

type addressed struct {
	control *Control
	address string
}

func (a addressed) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	return a.control.request(ctx, a.address, request)
}
