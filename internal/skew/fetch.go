package skew

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// A partition is asked for little at first, and for more whenever that was not enough.
	minPartitionBytes = 32 << 10
	maxPartitionBytes = 4 << 20
	maxResponseBytes  = 32 << 20

	retryPause = 250 * time.Millisecond
)

// fetcher reads runs of offsets with plain fetch requests. A consumer would read
// ahead past each run, and cannot tell the end of a compacted log from a slow broker.
type fetcher struct {
	client  *kgo.Client
	topic   string
	topicID [16]byte
	leaders []int32  // by partition
	zones   []string // of the leaders, by partition; empty without a rack
	asked   []int32  // bytes, by partition
}

var errNoAnswer = errors.New("it does not answer")

// plainly rewords the end of our own patience.
func plainly(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errNoAnswer
	}
	return err
}

func newSeen(record *kgo.Record, when float64) seen {
	return seen{
		key:       bytes.Clone(record.Key), // or it would keep its whole response alive
		size:      len(record.Key) + len(record.Value),
		partition: record.Partition,
		moved:     wasMoved(record),
		when:      when,
	}
}

func wasMoved(record *kgo.Record) bool {
	return slices.ContainsFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == evenkeel.MovedHeader })
}

func (f *fetcher) findLeaders(ctx context.Context) error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &f.topic}}
	request.AllowAutoTopicCreation = false
	response, err := request.RequestWith(ctx, f.client)
	if err != nil {
		return fmt.Errorf("cannot get metadata from the cluster: %w", plainly(err))
	}
	if len(response.Topics) != 1 {
		return kerr.UnknownTopicOrPartition
	}
	topic := response.Topics[0]
	if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
		return err
	}
	if f.leaders == nil { // partitions that are added later are left out
		f.topicID, f.leaders = topic.TopicID, make([]int32, len(topic.Partitions))
		f.zones = make([]string, len(f.leaders))
		f.asked = slices.Repeat([]int32{minPartitionBytes}, len(f.leaders))
	}
	racks := map[int32]string{}
	for _, broker := range response.Brokers {
		if broker.Rack != nil {
			racks[broker.NodeID] = *broker.Rack
		}
	}
	for _, p := range topic.Partitions {
		if int(p.Partition) < len(f.leaders) {
			f.leaders[p.Partition], f.zones[p.Partition] = p.Leader, racks[p.Leader]
		}
	}
	return nil
}

// read passes on the records of one run a partition, one at a time.
func (f *fetcher) read(ctx context.Context, runs []offsets, keep func(*kgo.Record)) error {
	left := slices.Clone(runs)
	var mu sync.Mutex
	keepInTurn := func(records []*kgo.Record) {
		mu.Lock()
		defer mu.Unlock()
		for _, record := range records {
			keep(record)
		}
	}
	for deadline := time.Now().Add(patience); totalLength(left) > 0; {
		before, asked := totalLength(left), time.Now()
		err := f.fetchFromAll(ctx, left, keepInTurn)
		if totalLength(left) < before {
			deadline = asked.Add(patience)
		}
		var refusal *kerr.Error
		switch {
		case err == nil:
			continue
		case errors.As(err, &refusal) && !refusal.Retriable, time.Now().After(deadline):
			return err
		}
		if !sleep.Within(ctx, retryPause) {
			return ctx.Err()
		}
		attempt, cancel := context.WithTimeout(ctx, patience/2)
		_ = f.findLeaders(attempt) // if this fails, so will the next fetch, which says more
		cancel()
	}
	return nil
}

func (f *fetcher) fetchFromAll(ctx context.Context, left []offsets, keep func([]*kgo.Record)) error {
	ctx, cancel := context.WithTimeout(ctx, patience/2)
	defer cancel()
	led := map[int32][]int32{}
	for p, run := range left {
		if run.length() > 0 {
			led[f.leaders[p]] = append(led[f.leaders[p]], int32(p))
		}
	}
	failures := make(chan error, len(led))
	for leader, partitions := range led {
		go func() { failures <- f.fetchFrom(ctx, leader, partitions, left, keep) }()
	}
	var err error
	for range led {
		err = errors.Join(err, <-failures)
	}
	return err
}

// fetchFrom makes one request, and moves the starts of its partitions' runs on.
func (f *fetcher) fetchFrom(ctx context.Context, leader int32, partitions []int32, left []offsets, keep func([]*kgo.Record)) error {
	if leader < 0 {
		return fmt.Errorf("partition %d has no leader", partitions[0])
	}
	advanced := false
	var unreadable error
	throttled, err := f.request(partitions, left).Each(ctx, f.client.Broker(int(leader)), func(fetched cluster.Fetched) error {
		run := &left[fetched.Partition]
		before := run.start
		if err := f.take(fetched, run, keep); err != nil {
			unreadable = fmt.Errorf("cannot read partition %d: %w", fetched.Partition, err)
		}
		advanced = advanced || run.start > before
		return unreadable
	})
	if err != nil {
		return cmp.Or(unreadable, fmt.Errorf("cannot fetch from broker %d: %w", leader, plainly(err)))
	}
	// A broker that has anything gives at least one batch, whatever its size,
	// unless it is throttling us. So compaction has left nothing in these runs.
	if !advanced && !throttled {
		for _, p := range partitions {
			left[p].start = left[p].end
		}
	}
	return nil
}

func (f *fetcher) request(partitions []int32, left []offsets) cluster.Fetch {
	fetch := cluster.Fetch{Topic: f.topic, TopicID: f.topicID, Uncommitted: true, MaxBytes: maxResponseBytes}
	for _, p := range partitions {
		fetch.Parts = append(fetch.Parts, cluster.FetchPart{Partition: p, Offset: left[p].start, MaxBytes: f.asked[p], LeaderEpoch: cluster.AnyEpoch})
	}
	return fetch
}

func (f *fetcher) take(read cluster.Fetched, run *offsets, keep func([]*kgo.Record)) error {
	if errors.Is(read.Err, kerr.OffsetOutOfRange) {
		run.start = run.end // retention has deleted it since the offsets were listed
		return nil
	}
	if read.Err != nil {
		return read.Err
	}
	if past := slices.IndexFunc(read.Records, func(r *kgo.Record) bool { return r.Offset >= run.end }); past >= 0 {
		read.Records = read.Records[:past]
	}
	keep(read.Records)
	if run.start = min(max(read.Next, run.start), run.end); run.length() > 0 {
		f.asked[read.Partition] = min(2*f.asked[read.Partition], maxPartitionBytes)
	}
	return nil
}
