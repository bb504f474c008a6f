package batch

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/route"
)

// Framing bounds what a record takes in a batch beside its body: length (5),
// attributes (1), time delta (10), offset delta (5) and its marks.
const Framing = 21 + markSize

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
	Headers    []kgo.RecordHeader        // those of a moved mark are left out
	Moved      []byte                    // the value of route.MovedHeader, or nil for none
	MovedFor   [route.MovedForBytes]byte // the value of route.MovedForHeader, or zero for none
	Millis     int64

	// The rest is not sent.
	Mobility Mobility
	Lent     bool // Value stays as it is until the batch is repaid or released
	OwnTime  bool // Millis is our stamp, which we may renew, and not the caller's
	Named    bool // the caller named Home
	Home     int32
}

// marks packs the fields of a Record that are not sent: two bits of Mobility,
// OwnTime, Named, and then Home.
type marks uint32

const (
	ownTime   marks = 1 << 2
	named     marks = 1 << 3
	homeShift       = 4
	markSize        = 4
)

func (m marks) mobility() Mobility { return Mobility(m & 3) }

func (r *Record) marks() marks {
	m := marks(r.Mobility)
	if r.OwnTime {
		m |= ownTime
	}
	if r.Named {
		m |= named | marks(r.Home)<<homeShift
	}
	return m
}

// MarkSize bounds what a moved mark adds to a record's body.
const MarkSize = len(route.MovedHeader+route.MovedForHeader) + 2*16

// These are the marks' names as they are encoded, the second with its value's
// length. Appending a constant of up to 16 bytes takes no call.
const (
	movedName    = string(rune(2*len(route.MovedHeader))) + route.MovedHeader
	movedForName = string(rune(2*len(route.MovedForHeader))) + route.MovedForHeader + string(rune(2*route.MovedForBytes))
)

// MovedValues holds the value of route.MovedHeader for each reason, and nil for none.
var MovedValues = func() (values [route.Stalled + 1][]byte) {
	for reason := route.NotMoved + 1; reason <= route.Stalled; reason++ {
		values[reason] = []byte(reason.String())
	}
	return values
}()

// Mark says why the record is free to leave its home, for this topic and key alone.
func (r *Record) Mark(topic route.Marker, reason []byte) {
	if r.Moved = reason; reason != nil {
		r.MovedFor = topic.MovedFor(r.Key)
	}
}

func (r *Record) tied() bool { return r.Moved != nil && r.MovedFor[0] != 0 }

func isMark(name string) bool { return name == route.MovedHeader || name == route.MovedForHeader }

// AllHeaders returns the headers as they are stored.
func (r *Record) AllHeaders() []kgo.RecordHeader {
	headers := slices.Clip(r.Headers)
	if r.Moved != nil {
		headers = append(headers, kgo.RecordHeader{Key: route.MovedHeader, Value: r.Moved})
	}
	if r.tied() {
		headers = append(headers, kgo.RecordHeader{Key: route.MovedForHeader, Value: slices.Clone(r.MovedFor[:])})
	}
	return headers
}

// BodySize is the encoded size of the key, value and headers. Callers pass it
// back in, so that it is worked out once per record.
func (r *Record) BodySize() int {
	size := fieldSize(len(r.Key)) + fieldSize(len(r.Value))
	if len(r.Headers) == 0 && r.Moved == nil {
		return size + 1
	}
	for _, h := range r.Headers {
		if !isMark(h.Key) {
			size += fieldSize(len(h.Key)) + fieldSize(len(h.Value))
		}
	}
	if r.Moved != nil {
		size += len(movedName) + fieldSize(len(r.Moved))
	}
	if r.tied() {
		size += len(movedForName) + len(r.MovedFor)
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
func SpaceAlone(body int) int { return headerSize + Framing + body }

func (r *Record) headerCount() (n int64) {
	for _, h := range r.Headers {
		if !isMark(h.Key) {
			n++
		}
	}
	if r.Moved != nil {
		n++
	}
	if r.tied() {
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
	return r.appendHeaders(dst)
}

func (r *Record) appendHeaders(dst []byte) []byte {
	dst = binary.AppendVarint(dst, r.headerCount())
	for _, h := range r.Headers {
		if !isMark(h.Key) {
			dst = appendField(kbin.AppendVarintString(dst, h.Key), h.Value)
		}
	}
	if r.Moved != nil {
		dst = appendField(append(dst, movedName...), r.Moved)
	}
	if r.tied() {
		dst = append(append(append(dst, movedForName[:16]...), movedForName[16:]...), r.MovedFor[:]...)
	}
	return dst
}

// appendFraming writes all that comes before a record's body.
func appendFraming(dst []byte, timeDelta, index int64, body int) []byte {
	dst = appendLength(dst, 1+varintSize(timeDelta)+varintSize(index)+body)
	dst = binary.AppendVarint(append(dst, 0), timeDelta)
	return appendLength(dst, int(index))
}

// appendLength writes a varint that is not negative. Nearly all take one or two bytes.
func appendLength(dst []byte, n int) []byte {
	switch {
	case n < 1<<6:
		return append(dst, byte(n<<1))
	case n < 1<<13:
		return append(dst, byte(n<<1)|0x80, byte(n>>6))
	}
	return binary.AppendUvarint(dst, uint64(n)<<1)
}

func appendField(dst, field []byte) []byte {
	if field == nil {
		return append(dst, 1) // the length -1
	}
	return append(appendLength(dst, len(field)), field...)
}

func fieldSize(n int) int { return varintSize(int64(n)) + n }

func varintSize(v int64) int {
	return (bits.Len64(uint64(v<<1^v>>63)|1)*9 + 64) >> 6 // bits / 7, rounded up
}
