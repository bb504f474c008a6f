package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const gapCheckInterval = 50 * time.Millisecond

// gap is the finding that a partition's next record is no longer in its log.
type gap struct {
	first   *assignment
	extents map[topicPartition]logExtent
	askedAt time.Time
}

// outOfRange deals with a position that is not in the log. franz-go tells of it
// only if it may not go back to the start by itself.
func (f *fetcher) outOfRange(a *assignment) {
	if f.gap != nil {
		return
	}
	extents, err := f.askExtents()
	extent, next := extents[a.topicPartition], a.queue.State().End
	switch {
	case f.config.Lost == ToEnd && err != nil: // the next fetch tells of it again
	case f.config.Lost == ToEnd:
		if next >= 0 {
			f.warnOfLoss(a.topicPartition, next, extent, extent.end)
		}
		end := dispatch.Mark{Epoch: -1, Offset: extent.end}
		a.queue.Add(dispatch.Chunk{End: end})
		f.client.SetOffsets(map[string]map[int32]kgo.EpochOffset{a.topic: {a.partition: end}})
	default:
		f.gap = &gap{first: a, extents: extents, askedAt: time.Now()}
		if f.holdsOnlyCopies() {
			f.log.Warn("unread records were deleted; finishing those that are already fetched, and then stopping", "topic", a.topic, "partition", a.partition)
		}
	}
}

func (f *fetcher) askExtents() (map[topicPartition]logExtent, error) {
	ctx, cancel := context.WithTimeout(f.running, 3*time.Second)
	defer cancel()
	return f.catalog.listExtents(ctx, f.catalog.names()...)
}

// holdsOnlyCopies reports whether some window has records that the log has lost.
func (f *fetcher) holdsOnlyCopies() bool {
	return slices.ContainsFunc(f.held.all(), func(a *assignment) bool {
		state := a.queue.State()
		return state.Records > 0 && (a == f.gap.first || state.Frontier.Offset < f.gap.extents[a.topicPartition].start)
	})
}

// finishBeforeGap takes the place of polling. It stops the consumer once no
// fetched record would be lost by that, and says exactly which are.
func (f *fetcher) finishBeforeGap(ctx context.Context) {
	if f.holdsOnlyCopies() {
		sleep.Within(ctx, gapCheckInterval)
		return
	}
	if time.Since(f.gap.askedAt) > gapCheckInterval { // more may have been deleted meanwhile
		if extents, err := f.askExtents(); err == nil {
			f.gap.extents = extents
		}
		f.gap.askedAt = time.Now()
		return
	}
	var losses []error
	for _, a := range f.held.all() {
		extent, known := f.gap.extents[a.topicPartition]
		if next := a.queue.State().End; known && next >= 0 && (a == f.gap.first || next < extent.start) {
			losses = append(losses, fmt.Errorf("%v: %s: %w", a.topicPartition, describeLoss(next, extent), kerr.OffsetOutOfRange))
		}
	}
	f.fail(cmp.Or(errors.Join(losses...), fmt.Errorf("%v: %w", f.gap.first.topicPartition, kerr.OffsetOutOfRange)))
}

func describeLoss(next int64, extent logExtent) string {
	if next < extent.start {
		return fmt.Sprintf("offsets %d to %d were deleted before they were read", next, extent.start-1)
	}
	return fmt.Sprintf("the log was cut back or replaced: offset %d was next, and it now ends at %d", next, extent.end)
}

// warnOfLoss says that next is not in the log, and where reading goes on.
func (l *lifetime) warnOfLoss(id topicPartition, next int64, extent logExtent, resuming int64) {
	l.log.Warn(describeLoss(next, extent), "topic", id.topic, "partition", id.partition, "resuming", resuming)
}
