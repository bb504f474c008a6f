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
// and why. The reason is [route.NotMoved] if this release does not know it.
func (m Message) Moved() (reason route.Reason, moved bool) {
	value, moved := m.Header(MovedHeader)
	if moved {
		_ = reason.UnmarshalText(value)
	}
	return reason, moved
}

func messageOf(r *kgo.Record, nth int) Message {
	return Message{
		Topic: r.Topic, Partition: r.Partition, Offset: r.Offset,
		Key: r.Key, Value: r.Value, Headers: r.Headers, Time: r.Timestamp,
		Attempt: nth,
	}
}
