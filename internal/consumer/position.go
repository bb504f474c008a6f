package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

// logExtent is a partition's first offset and the one just past its last.
type logExtent struct{ start, end int64 }

// locate finds the ends that StartAtEnd and StopAtEnd refer to.
func (c *catalog) locate(ctx context.Context) error {
	if !c.config.StartAtEnd && !c.config.StopAtEnd {
		return nil
	}
	var err error
	if c.extents, err = c.listExtents(ctx, c.config.Topics...); err != nil || !c.config.StartAtEnd {
		return err
	}
	committed, err := c.groupOffsets(ctx)
	if err != nil {
		return err
	}
	known := map[string]bool{}
	for id := range committed {
		known[id.topic] = true
	}
	c.firsts = map[topicPartition]int64{}
	var firsts kadm.Offsets
	for id, extent := range c.extents {
		if !known[id.topic] {
			c.firsts[id] = extent.end
			firsts.AddOffset(id.topic, id.partition, extent.end, -1)
		}
	}
	if c.config.Group == "" || len(firsts) == 0 {
		return nil
	}
	// With every end committed before anyone joins, a partition without a commit
	// can only be a new one. A group that has members refuses this, and the ends
	// are then committed as the partitions are assigned.
	if err := c.admin.CommitAllOffsets(ctx, c.config.Group, firsts); err != nil && !errors.Is(err, kerr.UnknownMemberID) && !isRebalance(err) {
		return fmt.Errorf("starting group %q at the end: %w", c.config.Group, err)
	}
	return nil
}

// listExtents waits for partitions that are between leaders.
func (c *catalog) listExtents(ctx context.Context, topics ...string) (map[topicPartition]logExtent, error) {
	listEnds := c.admin.ListCommittedOffsets // the last stable offsets
	if c.config.ReadUncommitted {
		listEnds = c.admin.ListEndOffsets
	}
	for {
		starts, startErr := c.admin.ListStartOffsets(ctx, topics...)
		ends, endErr := listEnds(ctx, topics...)
		err := cmp.Or(startErr, endErr, starts.Error(), ends.Error())
		if err == nil {
			extents := map[topicPartition]logExtent{}
			ends.Each(func(end kadm.ListedOffset) {
				start, _ := starts.Lookup(end.Topic, end.Partition)
				extents[topicPartition{end.Topic, end.Partition}] = logExtent{start.Offset, end.Offset}
			})
			return extents, nil
		}
		if _, denied := errors.AsType[*kadm.AuthError](err); denied || !sleep.Within(ctx, 300*time.Millisecond) {
			return nil, fmt.Errorf("finding the ends of topics %q: %w", topics, err)
		}
	}
}

// groupOffsets returns the group's commits, which are none without a group.
func (c *catalog) groupOffsets(ctx context.Context) (map[topicPartition]int64, error) {
	committed := map[topicPartition]int64{}
	if c.config.Group == "" {
		return committed, nil
	}
	offsets, err := c.admin.FetchOffsets(ctx, c.config.Group)
	if err = cmp.Or(err, offsets.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("reading the offsets of group %q: %w", c.config.Group, err)
	}
	offsets.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			committed[topicPartition{o.Topic, o.Partition}] = o.At
		}
	})
	return committed, nil
}

// peek fetches one batch.
func (c *catalog) peek(ctx context.Context, id topicPartition, offset int64) (_ cluster.Fetched, ok bool) {
	metadata, err := c.admin.Metadata(ctx, id.topic)
	if err != nil {
		return cluster.Fetched{}, false
	}
	leader := metadata.Topics[id.topic].Partitions[id.partition].Leader
	fetched, err := cluster.Fetch{
		Topic: id.topic, TopicID: c.topics[id.topic].ID, Uncommitted: c.config.ReadUncommitted,
		Parts: []cluster.FetchPart{{Partition: id.partition, Offset: offset, MaxBytes: 64 << 10, LeaderEpoch: cluster.AnyEpoch}},
	}.One(ctx, c.client.Broker(int(leader)))
	return fetched, err == nil
}
