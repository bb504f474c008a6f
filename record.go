package evenkeel

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/producer"
	"github.com/evenkeel/evenkeel/route"
)

// MovedHeader is the header of a keyed record that was free to leave its key's
// partition. Its value says why: see [route.Reason]. The name is reserved, as
// is [route.MovedForHeader], which follows it: a producer drops any such header
// that it is given, since a stale one would tell consumers that the record's
// order does not matter.
const MovedHeader = route.MovedHeader

// Header is a record header. A nil value and an empty one are distinct.
type Header = kgo.RecordHeader

// Record is a record to send. Nil and empty keys and values are distinct: a nil
// key means no key, and a nil value is a tombstone.
type Record struct {
	Topic   string
	Key     []byte
	Value   []byte
	Headers []Header

	// Time is stored to the millisecond. Zero means the time of sending.
	Time time.Time

	// Partition overrides the hash when set with [Home], and all routing with [To].
	Partition Target

	// Lent lets the producer read Value where it is, which spares values of 8 KiB
	// or more a copy. Do not change its bytes until the record has its outcome: that
	// is, until its callback runs, or SendSync or Close returns, or Flush or
	// [Receipt.Wait] does before its context ends. A refused record is never kept.
	Lent bool
}

func (r *Record) isPair() bool {
	return r.Key != nil && len(r.Headers) == 0 && !r.Partition.named && r.Time.IsZero() && !r.Lent
}

func (r *Record) copyTo(to *producer.Record) {
	to.Topic, to.Key, to.Value, to.Headers, to.Time = r.Topic, r.Key, r.Value, r.Headers, r.Time
	to.Named, to.Home, to.Fixed, to.Lent = r.Partition.named, r.Partition.partition, r.Partition.fixed, r.Lent
}

// Target is an explicit partition. The zero value leaves the choice to routing.
type Target struct {
	partition    int32
	named, fixed bool
}

// To names the partition for a record, which is then never moved.
func To(partition int32) Target { return Target{partition: partition, named: true, fixed: true} }

// Home names the home of a record's key, for a caller that has a hash of its
// own. The key leaves it only as it would leave any home: when it is spread or
// rerouted. A record without a key stays there unless the topic's keys may move.
func Home(partition int32) Target { return Target{partition: partition, named: true} }

// Position says where a record is stored.
type Position struct {
	Partition int32

	// Offset is -1 when the broker did not say: with [AcksNone], or when it
	// only confirmed that it already had the record.
	Offset int64
}

// Result is the outcome of one accepted record.
type Result struct {
	// Record is a copy, which the callback may keep or send again. It keeps the
	// partition that its sender named. A record that moved has its [MovedHeader].
	Record   Record
	Position Position // Offset is -1 after a failure

	// Err is nil, an [ErrNotWritten] or an [ErrUnknown].
	Err error
}

// engineCallback returns nil for nil, since the engine spares itself the work then.
func engineCallback(callback func(Result)) func(producer.Result) {
	if callback == nil {
		return nil
	}
	return func(result producer.Result) {
		r := &result.Record
		callback(Result{
			Record: Record{
				Topic: r.Topic, Key: r.Key, Value: r.Value, Headers: r.AllHeaders(), Time: r.Time,
				Partition: Target{partition: r.Home, named: r.Named, fixed: r.Fixed},
			},
			Position: Position(result.Position),
			Err:      result.Err,
		})
	}
}
