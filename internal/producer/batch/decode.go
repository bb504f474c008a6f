package batch

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/route"
)

// encoded is one record of a batch, with its body still to be read.
type encoded struct {
	attributes *byte
	timeDelta  int64
	body       []byte // nil if the record is malformed
}

// cutRecord splits the first record off src.
func cutRecord(src []byte) (e encoded, rest []byte) {
	record, rest, ok := cutField(src)
	if !ok || len(record) == 0 {
		return encoded{}, nil
	}
	timeDelta, body, timed := cutVarint(record[1:])
	if _, body, ok = cutVarint(body); !ok || !timed {
		return encoded{}, nil
	}
	return encoded{attributes: &record[0], timeDelta: timeDelta, body: body}, rest
}

// read points r into the encoded record, reusing r's slice of headers. It
// reports whether the record is well formed and has at most mostHeaders.
func (r *Record) read(e encoded, base int64, m marks, mostHeaders int) bool {
	r.Millis, r.Headers, r.Moved, r.MovedFor = base+e.timeDelta, r.Headers[:0], nil, [route.MovedForBytes]byte{}
	r.Mobility, r.OwnTime, r.Named, r.Home = m.mobility(), m&ownTime != 0, m&named != 0, int32(m>>homeShift)
	key, rest, keyed := cutField(e.body)
	value, rest, valued := cutField(rest)
	headers, rest, counted := cutVarint(rest)
	if r.Key, r.Value = key, value; !keyed || !valued || !counted || headers < 0 || headers > int64(mostHeaders) {
		return false
	}
	for range headers {
		var name []byte
		name, rest, _ = cutField(rest)
		if value, rest, valued = cutField(rest); name == nil || !valued {
			return false
		}
		switch string(name) {
		case route.MovedHeader:
			r.Moved = value
		case route.MovedForHeader:
			copy(r.MovedFor[:], value)
		default:
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: kbin.UnsafeString(name), Value: value})
		}
	}
	return len(rest) == 0
}

// cutField splits off bytes that follow their length. The length -1 gives nil.
func cutField(src []byte) (field, rest []byte, ok bool) {
	n, rest, ok := cutVarint(src)
	switch {
	case !ok || n < -1 || n > int64(len(rest)):
		return nil, nil, false
	case n == -1:
		return nil, rest, true
	}
	return rest[:n:n], rest[n:], true
}

func cutVarint(src []byte) (n int64, rest []byte, ok bool) {
	n, size := binary.Varint(src)
	return n, src[max(size, 0):], size > 0
}
