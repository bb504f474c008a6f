package attempt

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/route"
)

// LastHeader returns the value of the last header with this name.
func LastHeader(headers []kgo.RecordHeader, name string) ([]byte, bool) {
	for i := len(headers) - 1; i >= 0; i-- {
		if headers[i].Key == name {
			return headers[i].Value, true
		}
	}
	return nil, false
}

// Moved returns a record's mark, unless that was copied from a record of another
// topic or key. A mark that does not say what it is for is taken on trust.
func Moved(topic string, key []byte, headers []kgo.RecordHeader) (reason []byte, moved bool) {
	if reason, moved = LastHeader(headers, route.MovedHeader); moved {
		if movedFor, tied := LastHeader(headers, route.MovedForHeader); tied && !route.MarkHolds(movedFor, topic, key) {
			return nil, false
		}
	}
	return reason, moved
}
