package batch

import (
	"encoding/binary"

	"github.com/evenkeel/evenkeel/route"
)

// Nearly every record is short: each of its lengths takes one or two bytes, so
// all that comes before its key is one word. This file writes such records in a
// few stores. Record.appendBody writes the same bytes, and any others.

const (
	twoByteLimit = 1 << 13 // of a varint

	// ShortBody is the size from which a record's body is not short.
	ShortBody = twoByteLimit - 8
)

func (b *Batch) takesShort(millis int64, body int) bool {
	return uint64(millis-b.base) < twoByteLimit && body < ShortBody && b.count < twoByteLimit<<7
}

func (b *Batch) takesPair(millis int64, body, limit int) bool {
	return b.count > 0 && b.takesShort(millis, body) && b.SpaceWith(body) <= min(limit, len(b.buf))
}

// AppendPinned adds a Pinned record that has our own time and no headers, and
// reports whether it did. It does so only if the record is short, the batch
// already has records, and its Space would stay within limit.
func (b *Batch) AppendPinned(key, value []byte, millis int64, limit int) bool {
	body := shortFieldSize(key) + shortFieldSize(value) + 1
	if !b.takesPair(millis, body, limit) {
		return false
	}
	if m := marks(Pinned) | ownTime; m != b.usual || b.mixed {
		b.noteMarks(m)
	}
	b.appendShort(key, value, millis, body)
	b.Expect(body)
	return true
}

// markStarts holds, for each reason, the headers of a record that has only its mark, up to the last value.
var markStarts = func() (starts [len(MovedValues)][]byte) {
	for reason := route.NotMoved + 1; int(reason) < len(starts); reason++ {
		var r Record
		r.Mark(route.Marker{}, MovedValues[reason])
		headers := r.appendHeaders(nil)
		starts[reason] = headers[:len(headers)-route.MovedForBytes]
	}
	return starts
}()

// AppendFree is AppendPinned for a Free record that has a key, and so a reason to be marked with.
func (b *Batch) AppendFree(key, value []byte, millis int64, limit int, reason route.Reason, topic route.Marker) bool {
	mark := markStarts[reason]
	body := shortFieldSize(key) + shortFieldSize(value) + len(mark) + route.MovedForBytes
	if !b.takesPair(millis, body, limit) {
		return false
	}
	if m := marks(Free) | ownTime; m != b.usual || b.mixed {
		b.noteMarks(m)
	}
	b.appendShort(key, value, millis, body)
	headers := b.buf[b.size-1:]
	*(*[route.MovedForBytes]byte)(headers[copy(headers, mark):]) = topic.MovedFor(key)
	b.size += len(mark) + route.MovedForBytes - 1
	b.Expect(body)
	return true
}

// appendShort ends the record with a header count of zero. A store may run past its
// field, which stays within Framing and is written over by what follows.
func (b *Batch) appendShort(key, value []byte, millis int64, body int) {
	delta, deltaBytes := shortVarint(uint64(millis-b.base) << 1)
	index, indexBytes := shortVarint(uint64(b.count) << 1)
	if b.count >= twoByteLimit {
		index, indexBytes = index&0x7fff|0x8000|uint64(b.count)/twoByteLimit<<16, 3
	}
	length, lengthBytes := shortVarint(uint64(1+deltaBytes+indexBytes+body) << 1)
	out := b.buf[b.size:]
	binary.LittleEndian.PutUint64(out, length|(delta|index<<(8*deltaBytes&63))<<(8*(lengthBytes+1)&63))
	keyAt := putShortLength(out, lengthBytes+1+deltaBytes+indexBytes, key)
	valueAt := putShortLength(out, keyAt+len(key), value)
	out[valueAt+len(value)] = 0
	b.size, b.count, b.newest = b.size+valueAt+len(value)+1, b.count+1, max(b.newest, millis)
	copy(out[keyAt:], key)
	copy(out[valueAt:], value)
}

// putShortLength writes the field's length at this place, and returns where the field goes.
func putShortLength(out []byte, at int, field []byte) int {
	switch n := len(field); {
	case field == nil:
		out[at] = 1 // the length -1
	case n < 1<<6:
		out[at] = byte(n << 1)
	default:
		out[at], out[at+1] = byte(n<<1)|0x80, byte(n>>6)
		at++
	}
	return at + 1
}

func shortFieldSize(field []byte) int {
	if len(field) < 1<<6 {
		return 1 + len(field)
	}
	return 2 + len(field)
}

func shortVarint(zigzag uint64) (word uint64, size int) {
	if zigzag < 0x80 {
		return zigzag, 1
	}
	return zigzag&0x7f | 0x80 | zigzag>>7<<8, 2
}
