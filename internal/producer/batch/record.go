package batch

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/route"
)

// maxFraming bounds what a record takes beside its body: length (5),
// attributes (1), time delta (10), offset delta (5) and its Mobility (1).
const maxFraming = 22

// Mobility says when a queued record may still change partition.
type Mobility byte

const (
	// Fixed records never move.
	Fixed Mobility = iota
	// Pinned records move only if the user gave up their order in a stall.
	Pinned
	// Free records may go anywhere.
	Free
)

// Record is a record as a batch holds it.
type Record struct {
	Key, Value []byte
	Headers    []kgo.RecordHeader // any named route.MovedHeader is left out
	Moved      []byte             // the value of route.MovedHeader, or nil for none
	Millis     int64
	Mobility   Mobility
}

// AllHeaders returns the headers as they are stored.
func (r *Record) AllHeaders() []kgo.RecordHeader {
	if r.Moved == nil {
		return r.Headers
	}
	return append(slices.Clip(r.Headers), kgo.RecordHeader{Key: route.MovedHeader, Value: r.Moved})
}

// BodySize is the encoded size of the key, value and headers. Callers pass it
// back in, so that it is worked out once per record.
func (r *Record) BodySize() int {
	size := fieldSize(len(r.Key)) + fieldSize(len(r.Value))
	if len(r.Headers) == 0 && r.Moved == nil {
		return size + 1
	}
	for _, h := range r.Headers {
		if h.Key != route.MovedHeader {
			size += fieldSize(len(h.Key)) + fieldSize(len(h.Value))
		}
	}
	if r.Moved != nil {
		size += fieldSize(len(route.MovedHeader)) + fieldSize(len(r.Moved))
	}
	return size + varintSize(r.headerCount())
}

// SizeAlone is the size of a batch that holds only a record with this body,
// which is what a broker compares with its limit.
func SizeAlone(body int) int { return headerSize + fieldSize(3+body) }

// LargestBody is the largest body whose SizeAlone is within limit.
func LargestBody(limit int) int {
	body := limit - headerSize
	for body >= 0 && SizeAlone(body) > limit {
		body--
	}
	return body
}

// SpaceAlone is the buffer that such a batch needs.
func SpaceAlone(body int) int { return headerSize + maxFraming + body }

func (r *Record) headerCount() (n int64) {
	for _, h := range r.Headers {
		if h.Key != route.MovedHeader {
			n++
		}
	}
	if r.Moved != nil {
		n++
	}
	return n
}

func (r *Record) appendBody(dst []byte) []byte {
	dst = appendField(dst, r.Key)
	dst = appendField(dst, r.Value)
	if len(r.Headers) == 0 && r.Moved == nil {
		return append(dst, 0)
	}
	dst = binary.AppendVarint(dst, r.headerCount())
	for _, h := range r.Headers {
		if h.Key != route.MovedHeader {
			dst = appendField(kbin.AppendVarintString(dst, h.Key), h.Value)
		}
	}
	if r.Moved != nil {
		dst = appendField(kbin.AppendVarintString(dst, route.MovedHeader), r.Moved)
	}
	return dst
}

// readBody points r into body, reusing r's slice of headers.
func (r *Record) readBody(body []byte) {
	in := kbin.Reader{Src: body}
	r.Key, r.Value = in.VarintBytes(), in.VarintBytes()
	r.Headers, r.Moved = r.Headers[:0], nil
	for range in.Varint() {
		name, value := in.VarintBytes(), in.VarintBytes()
		if string(name) == route.MovedHeader {
			r.Moved = value
		} else {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(name), Value: value})
		}
	}
}

// appendFraming writes all that comes before a record's body.
func appendFraming(dst []byte, timeDelta, index int64, body int) []byte {
	dst = binary.AppendVarint(dst, int64(1+varintSize(timeDelta)+varintSize(index)+body))
	dst = append(dst, 0)
	dst = binary.AppendVarint(dst, timeDelta)
	return binary.AppendVarint(dst, index)
}

// cutRecord splits the first record off src.
func cutRecord(src []byte) (timeDelta int64, body, rest []byte) {
	outer := kbin.Reader{Src: src}
	in := kbin.Reader{Src: outer.VarintBytes()}
	in.Int8()
	timeDelta = in.Varlong()
	in.Varint()
	return timeDelta, in.Src, outer.Src
}

func appendField(dst, field []byte) []byte {
	if field == nil {
		return append(dst, 1) // the length -1
	}
	return append(binary.AppendUvarint(dst, uint64(len(field))<<1), field...)
}

func fieldSize(n int) int { return varintSize(int64(n)) + n }

func varintSize(v int64) int {
	return (bits.Len64(uint64(v<<1^v>>63)|1)*9 + 64) >> 6 // bits / 7, rounded up
}
