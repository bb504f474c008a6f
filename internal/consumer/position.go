package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

// logExtent is a partition's first offset and the one just past its last.
type logExtent struct{ start, end int64 }

// locate finds the offsets that Start and Stop refer to.
func (c *catalog) locate(ctx context.Context) error {
	choosesStart := c.config.Start.Kind != NoPoint || c.config.Uncommitted != ToStart
	if !choosesStart && !c.config.stopsAtEnd() {
		return nil
	}
	extents, err := c.listExtents(ctx, c.names()...)
	if err != nil {
		return err
	}
	if c.config.stopsAtEnd() {
		stops, err := c.resolve(ctx, c.config.Stop, extents)
		if err != nil {
			return err
		}
		c.extents = map[topicPartition]logExtent{}
		for id, extent := range extents {
			c.extents[id] = logExtent{extent.start, stops[id]}
		}
	}
	if !choosesStart {
		return nil
	}
	if err := c.chooseFirsts(ctx, extents); err != nil {
		return err
	}
	return c.commitFirsts(ctx)
}

// resolve returns a point's offset in each partition, within what its log holds.
func (c *catalog) resolve(ctx context.Context, point Point, extents map[topicPartition]logExtent) (map[topicPartition]int64, error) {
	var byTime kadm.ListedOffsets
	if point.Kind == AtTime {
		if err := askUntilLed(ctx, func() (err error) {
			byTime, err = c.admin.ListOffsetsAfterMilli(ctx, max(point.Value, 0), c.names()...)
			return cmp.Or(err, c.firstError(byTime))
		}); err != nil {
			return nil, fmt.Errorf("finding the offsets of a time: %w", err)
		}
	}
	offsets := map[topicPartition]int64{}
	for id, extent := range extents {
		offset := point.Value
		switch point.Kind {
		case NoPoint, AtOffset:
		case BeforeEnd:
			offset = extent.end - point.Value
		case AtTime:
			if offset = extent.end; byTime[id.topic][id.partition].Offset >= 0 {
				offset = byTime[id.topic][id.partition].Offset
			}
		}
		offsets[id] = min(max(offset, extent.start), extent.end)
	}
	return offsets, nil
}

// chooseFirsts decides where the partitions begin that have no commit.
func (c *catalog) chooseFirsts(ctx context.Context, extents map[topicPartition]logExtent) error {
	committed, err := c.groupOffsets(ctx)
	if err != nil {
		return err
	}
	start := c.config.Start
	starts, err := c.resolve(ctx, start, extents)
	if err != nil {
		return err
	}
	known := map[string]bool{}
	for id := range committed {
		known[id.topic] = true
	}
	c.firsts = map[topicPartition]int64{}
	for _, id := range slices.SortedFunc(maps.Keys(extents), topicPartition.compare) {
		switch _, has := committed[id]; {
		case has:
		case start.Kind != NoPoint && !known[id.topic]:
			c.firsts[id] = starts[id]
			if start.Kind == AtOffset && start.Value > 0 && start.Value != starts[id] {
				c.log.Warn("the offset to start at is not in the log; taking the nearest", "topic", id.topic, "partition", id.partition, "offset", starts[id])
			}
		case c.config.Uncommitted == ToEnd:
			c.firsts[id] = extents[id].end
		case c.config.Uncommitted == Refuse:
			return fmt.Errorf("%v has no committed offset, and auto.offset.reset is none: commit one, or say where to start", id)
		}
	}
	if start.Kind != NoPoint && start != (Point{Kind: BeforeEnd}) && start != (Point{Kind: AtOffset}) && len(c.firsts) < len(extents) {
		c.log.Warn("the group has committed before, so it goes on from there and not from the given start")
	}
	return nil
}

func (c *catalog) commitFirsts(ctx context.Context) error {
	if c.config.Group == "" || len(c.firsts) == 0 {
		return nil
	}
	var firsts kadm.Offsets
	for id, offset := range c.firsts {
		firsts.AddOffset(id.topic, id.partition, offset, -1)
	}
	// With every start committed before anyone joins, a partition without a commit
	// can only be a new one. A group that has members refuses this, and the starts
	// are then committed as the partitions are assigned.
	if err := c.admin.CommitAllOffsets(ctx, c.config.Group, firsts); err != nil && !errors.Is(err, kerr.UnknownMemberID) && !isRebalance(err) {
		return fmt.Errorf("storing where group %q starts: %w", c.config.Group, err)
	}
	return nil
}

// listExtents waits for partitions that are between leaders.
func (c *catalog) listExtents(ctx context.Context, topics ...string) (map[topicPartition]logExtent, error) {
	listEnds := c.admin.ListCommittedOffsets // the last stable offsets
	if c.config.ReadUncommitted {
		listEnds = c.admin.ListEndOffsets
	}
	var starts, ends kadm.ListedOffsets
	if err := askUntilLed(ctx, func() error {
		var startErr, endErr error
		starts, startErr = c.admin.ListStartOffsets(ctx, topics...)
		ends, endErr = listEnds(ctx, topics...)
		return cmp.Or(startErr, endErr, c.firstError(starts), c.firstError(ends))
	}); err != nil {
		return nil, fmt.Errorf("finding the ends of topics %q: %w", topics, err)
	}
	extents := map[topicPartition]logExtent{}
	ends.Each(func(end kadm.ListedOffset) {
		if start, _ := starts.Lookup(end.Topic, end.Partition); c.config.reads(end.Partition) {
			extents[topicPartition{end.Topic, end.Partition}] = logExtent{start.Offset, end.Offset}
		}
	})
	return extents, nil
}

// firstError leaves out partitions that are not read. A negative one stands for its whole topic.
func (c *catalog) firstError(listed kadm.ListedOffsets) (err error) {
	listed.Each(func(o kadm.ListedOffset) {
		if o.Partition < 0 || c.config.reads(o.Partition) {
			err = cmp.Or(err, o.Err)
		}
	})
	return err
}

func askUntilLed(ctx context.Context, ask func() error) error {
	for {
		err := ask()
		if _, denied := errors.AsType[*kadm.AuthError](err); err == nil || denied || !sleep.Within(ctx, 300*time.Millisecond) {
			return err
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
		Topic: id.topic, TopicID: c.idOf(id.topic), Uncommitted: c.config.ReadUncommitted,
		Parts: []cluster.FetchPart{{Partition: id.partition, Offset: offset, MaxBytes: 64 << 10, LeaderEpoch: cluster.AnyEpoch}},
	}.One(ctx, c.client.Broker(int(leader)))
	return fetched, err == nil
}
