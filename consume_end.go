package evenkeel

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	endCheckInterval = 5 * time.Millisecond   // of this member's own windows
	endAskInterval   = 300 * time.Millisecond // of the cluster
)

// endWatch stops the consumer when every partition is finished up to the end
// that it had at the start. For a partition that this member does not own, the
// group's commit says so. Stopping when only its own were finished would leave
// partitions unread that were just changing hands.
type endWatch struct {
	*consumer
	committed map[topicPartition]int64

	// stillAt holds the positions of idle partitions at the last asking, and
	// bareFrom those positions from which nothing is left to read.
	stillAt, bareFrom map[topicPartition]int64
}

func (c *consumer) watchEnd() {
	w := endWatch{consumer: c, bareFrom: map[topicPartition]int64{}}
	var asked time.Time
	for sleep.Within(c.running, endCheckInterval) {
		if time.Since(asked) >= endAskInterval {
			w.ask()
			asked = time.Now()
		}
		if w.reached() {
			c.stop()
		}
	}
}

// position is the first offset that is not finished. busy means that fetched
// records are waiting, or that the position is not known.
func (w *endWatch) position(id topicPartition) (offset int64, busy bool) {
	offset, ok := w.committed[id]
	if a := w.assignmentOf(id); a != nil {
		if state := a.queue.State(); state.Frontier.Offset >= 0 {
			return state.Frontier.Offset, state.Records > 0
		}
	}
	if !ok {
		offset = max(w.extents[id].start, w.firsts[id])
	}
	return offset, w.committed == nil
}

// atEnd does not take an offset beyond the end on trust: it may be out of range.
func (w *endWatch) atEnd(id topicPartition, offset int64) bool {
	bare, ok := w.bareFrom[id]
	return offset == w.extents[id].end || ok && offset >= bare
}

func (w *endWatch) reached() bool {
	for id := range w.extents {
		if offset, busy := w.position(id); busy || !w.atEnd(id, offset) {
			return false
		}
	}
	return true
}

// ask reads the group's commits, and looks into each partition that has stood
// idle away from its end. Errors leave the questions for the next time.
func (w *endWatch) ask() {
	ctx, cancel := context.WithTimeout(w.running, lookupTimeout)
	defer cancel()
	if committed, err := w.groupOffsets(ctx); err == nil {
		w.committed = committed
	}
	before := w.stillAt
	w.stillAt = map[topicPartition]int64{}
	for id, extent := range w.extents {
		offset, busy := w.position(id)
		if busy || w.atEnd(id, offset) {
			continue
		}
		w.stillAt[id] = offset
		was, seen := before[id]
		if (seen && was == offset || offset > extent.end) && w.isBare(ctx, id, offset, extent) {
			w.bareFrom[id] = offset
		}
	}
}

// isBare reports that no record lies between offset and the end. franz-go passes
// aborted records and batches emptied by compaction without a word, so the
// last record delivered need not be anywhere near the end.
func (w *endWatch) isBare(ctx context.Context, id topicPartition, offset int64, extent logExtent) bool {
	fetched, next, ok := w.peek(ctx, id, offset)
	if ok && errors.Is(fetched.Err, kerr.OffsetOutOfRange) {
		return w.passDeleted(ctx, id, offset, extent)
	}
	for ok && fetched.Err == nil {
		if len(fetched.Records) > 0 {
			return fetched.Records[0].Offset >= extent.end
		}
		if next >= extent.end {
			return true
		}
		if next == offset {
			return fetched.HighWatermark <= offset && w.passCut(ctx, id, offset, extent)
		}
		offset = next
		fetched, next, ok = w.peek(ctx, id, offset)
	}
	return false
}

// passCut deals with a log that now stops at offset, short of its end, as after
// an unclean election. It asks for the end: a new leader may show fetches an
// older one for a while, but refuses to name it.
func (w *endWatch) passCut(ctx context.Context, id topicPartition, offset int64, extent logExtent) (bare bool) {
	extents, err := w.listExtents(ctx, id.topic)
	if err != nil || extents[id].end != offset {
		return false
	}
	w.log.Warn("the log was cut back; offsets that it held at the start are gone",
		"topic", id.topic, "partition", id.partition, "from", offset, "to", extent.end-1)
	return true
}

// passDeleted deals with a partition whose records are deleted up to the end, so
// that none will come to move its position. One that nobody has begun is bare.
func (w *endWatch) passDeleted(ctx context.Context, id topicPartition, offset int64, extent logExtent) (bare bool) {
	extents, err := w.listExtents(ctx, id.topic)
	now := extents[id]
	if err != nil || now.start < min(extent.end, now.end) {
		return false
	}
	a := w.assignmentOf(id)
	if _, committed := w.committed[id]; !committed && (a == nil || a.queue.State().End < 0) {
		return true
	}
	if a != nil && w.config.SkipLost && a.queue.State().End == offset {
		w.reportLost(id, offset, now.start, now.end)
		a.queue.Add(dispatch.Batch{End: dispatch.Mark{Epoch: -1, Offset: now.start}})
	}
	return false
}

// peek fetches one batch, and returns the offset that follows it.
func (w *endWatch) peek(ctx context.Context, id topicPartition, offset int64) (_ kgo.FetchPartition, next int64, ok bool) {
	metadata, err := w.admin.Metadata(ctx, id.topic)
	if err != nil {
		return kgo.FetchPartition{}, 0, false
	}
	leader := metadata.Topics[id.topic].Partitions[id.partition].Leader
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = id.partition, offset, 64<<10
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{Topic: id.topic, TopicID: w.topics[id.topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	if !w.config.ReadUncommitted {
		req.IsolationLevel = cluster.ReadCommitted
	}
	resp, err := req.RequestWith(ctx, w.adminClient.Broker(int(leader)))
	if err != nil || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return kgo.FetchPartition{}, 0, false
	}
	opts := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: w.isolation(), Topic: id.topic, Partition: id.partition}
	fetched, next := kgo.ProcessFetchPartition(opts, &resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	return fetched, next, true
}
