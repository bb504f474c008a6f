package evenkeel

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
	"github.com/evenkeel/evenkeel/route"
)

// Message is a consumed record. Nil and empty keys and values are distinct, as
// in [Record].
//
// A handler must not change the bytes. It may keep them, but they share memory
// with their whole fetch, so it should copy what it keeps for long.
type Message struct {
	Topic     string
	Partition int32
	Offset    int64
	Key       []byte
	Value     []byte
	Headers   []Header
	Time      time.Time

	// Attempt counts from 1, and starts again when the partition changes hands.
	Attempt int
}

// Header returns the value of the last header with this name.
func (m Message) Header(name string) (value []byte, ok bool) {
	return attempt.LastHeader(m.Headers, name)
}

// Moved reports whether a producer let the record leave its key's partition,
// and why. The reason is [route.NotMoved] if this release does not know it. A
// mark that was copied from a record of another topic or key does not count.
func (m Message) Moved() (reason route.Reason, moved bool) {
	value, moved := attempt.Moved(m.Topic, m.Key, m.Headers)
	if moved {
		_ = reason.UnmarshalText(value)
	}
	return reason, moved
}

func messageOf(r *kgo.Record, nth int) (m Message) {
	m.set(r, nth)
	return m
}

func (m *Message) set(r *kgo.Record, nth int) {
	m.Topic, m.Partition, m.Offset = r.Topic, r.Partition, r.Offset
	m.Key, m.Value, m.Headers = r.Key, r.Value, r.Headers
	m.Time, m.Attempt = r.Timestamp, nth
}
