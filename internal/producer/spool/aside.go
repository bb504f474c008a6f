package spool

import (
	"slices"
	"strings"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

const longestCause = 1 << 10

// SetAside durably keeps records of this queue that Kafka refused, so that their
// frame can be acknowledged. It ignores the cap, because that frame may be what
// has to go before there is room.
//
// They go to a second queue of the same ID, in which each frame ends with its cause.
func (q *Queue) SetAside(frame batch.Plain, cause string) error {
	cause = strings.ToValidUTF8(cause[:min(len(cause), longestCause)], "")
	withCause := order.AppendUint16(slices.Concat(frame, []byte(cause)), uint16(len(cause)))
	if err := q.spool.queue(queueName{q.ID, true}).Append([]batch.Plain{withCause}, 0); err != nil {
		return err
	}
	q.spool.setAside.Add(int64(frame.Count()))
	return nil
}

// Split returns the batch in a frame from Peek, and why it was set aside, if it was.
func (q *Queue) Split(frame batch.Plain) (records batch.Plain, cause string) {
	if !q.aside {
		return frame, ""
	}
	end := len(frame) - 2
	start := max(end-int(order.Uint16(frame[end:])), 0)
	return frame[:start], string(frame[start:end])
}

// SetAsideRecords counts those that Open found and those set aside since.
func (s *Spool) SetAsideRecords() int64 { return s.setAside.Load() }
