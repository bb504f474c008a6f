package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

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
	*lifetime
	config  *Config
	held    *holdings
	catalog *catalog

	committed map[topicPartition]int64

	// stillAt holds the positions of idle partitions at the last asking, and
	// bareFrom those positions from which nothing is left to read.
	stillAt, bareFrom map[topicPartition]int64
}

func (w *endWatch) run() {
	w.bareFrom = map[topicPartition]int64{}
	var asked time.Time
	for sleep.Within(w.running, endCheckInterval) {
		if time.Since(asked) >= endAskInterval {
			w.ask()
			asked = time.Now()
		}
		if w.reached() {
			w.stop()
		}
	}
}

// position is the first offset that is not finished. busy means that fetched
// records are waiting, or that the position is not known.
func (w *endWatch) position(id topicPartition) (offset int64, busy bool) {
	offset, ok := w.committed[id]
	if a := w.held.of(id); a != nil {
		if state := a.queue.State(); state.Frontier.Offset >= 0 {
			return state.Frontier.Offset, state.Records > 0
		}
	}
	if !ok {
		first, _ := w.catalog.firstOf(id)
		offset = max(w.catalog.extents[id].start, first)
	}
	return offset, w.committed == nil
}

// atEnd does not take an offset beyond the end on trust: it may be out of range.
func (w *endWatch) atEnd(id topicPartition, offset int64) bool {
	bare, ok := w.bareFrom[id]
	return offset == w.catalog.extents[id].end || ok && offset >= bare
}

func (w *endWatch) reached() bool {
	for id := range w.catalog.extents {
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
	if committed, err := w.catalog.groupOffsets(ctx); err == nil {
		w.committed = committed
	}
	before := w.stillAt
	w.stillAt = map[topicPartition]int64{}
	for id, extent := range w.catalog.extents {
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
	fetched, ok := w.catalog.peek(ctx, id, offset)
	if ok && errors.Is(fetched.Err, kerr.OffsetOutOfRange) {
		return w.passDeleted(ctx, id, offset, extent)
	}
	for ok && fetched.Err == nil {
		if len(fetched.Records) > 0 {
			return fetched.Records[0].Offset >= extent.end
		}
		if fetched.Next >= extent.end {
			return true
		}
		if fetched.Next == offset {
			return fetched.HighWatermark <= offset && w.passCut(ctx, id, offset, extent)
		}
		offset = fetched.Next
		fetched, ok = w.catalog.peek(ctx, id, offset)
	}
	return false
}

// passCut deals with a log that now stops at offset, short of its end, as after
// an unclean election. It asks for the end: a new leader may show fetches an
// older one for a while, but refuses to name it.
func (w *endWatch) passCut(ctx context.Context, id topicPartition, offset int64, extent logExtent) (bare bool) {
	extents, err := w.catalog.listExtents(ctx, id.topic)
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
	extents, err := w.catalog.listExtents(ctx, id.topic)
	now := extents[id]
	if err != nil || now.start < min(extent.end, now.end) {
		return false
	}
	a := w.held.of(id)
	if _, committed := w.committed[id]; !committed && (a == nil || a.queue.State().End < 0) {
		return true
	}
	if a != nil && w.config.Lost == ToStart && a.queue.State().End == offset {
		w.warnOfLoss(id, offset, now, now.start)
		a.queue.Add(dispatch.Chunk{End: dispatch.Mark{Epoch: -1, Offset: now.start}})
	}
	return false
}
