package evenkeel

import (
	"time"

	"github.com/evenkeel/evenkeel/internal/consumer"
)

// Point is a place in each partition, at which reading starts or stops. One that
// lies outside what a partition holds at the start means the nearer end of that.
// The zero value is no point.
type Point struct{ place consumer.Point }

// AtOffset is the record with this offset. AtOffset(0) is always the first record.
func AtOffset(offset int64) Point {
	return Point{consumer.Point{Kind: consumer.AtOffset, Value: offset}}
}

// AtTime is the first record whose timestamp is not before t, or else the end.
// Records after it may still have earlier timestamps.
func AtTime(t time.Time) Point {
	return Point{consumer.Point{Kind: consumer.AtTime, Value: max(t.UnixMilli(), 0)}}
}

// BeforeEnd is this many offsets before the end. Compaction and transactions
// leave offsets without a record, so fewer records may follow it.
func BeforeEnd(offsets int64) Point {
	return Point{consumer.Point{Kind: consumer.BeforeEnd, Value: offsets}}
}

func (p Point) valid() bool { return p.place.Value >= 0 }

// OffsetReset says what to do with a partition that has no committed offset, and
// with one whose position is no longer in its log. A partition that is added
// while the consumer runs begins at its first record under all of them.
type OffsetReset int

const (
	// ResetDefault begins at the first record, and stops at a lost position.
	ResetDefault OffsetReset = iota
	// ResetEarliest takes the first record in both cases.
	ResetEarliest
	// ResetLatest takes the end in both cases, and so skips records.
	ResetLatest
	// ResetNone stops with an error in both cases.
	ResetNone
)

func (r OffsetReset) fallbacks() (uncommitted, lost consumer.Fallback) {
	switch r {
	case ResetEarliest:
		return consumer.ToStart, consumer.ToStart
	case ResetLatest:
		return consumer.ToEnd, consumer.ToEnd
	case ResetNone:
		return consumer.Refuse, consumer.Refuse
	default:
		return consumer.ToStart, consumer.Refuse
	}
}
