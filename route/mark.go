package route

import (
	"encoding/binary"
	"hash/crc32"
	"unsafe"
)

// MovedForHeader ties a [MovedHeader] to the topic and key that it was written
// for. Stream processors copy headers onto records of other topics and keys,
// whose order still matters.
const MovedForHeader = MovedHeader + "-for"

// MovedForBytes is the length of a [MovedForHeader]'s value.
const MovedForBytes = 8

var zeroByte = []byte{0}

// AppendMovedFor appends the value of a [MovedForHeader]: the CRC-32 (IEEE) of
// the topic, a zero byte and the key, in lower-case hexadecimal.
func AppendMovedFor(dst []byte, topic string, key []byte) []byte {
	value := NewMarker(topic).MovedFor(key)
	return append(dst, value[:]...)
}

// Marker is a quicker [AppendMovedFor] for the many records of one topic.
type Marker struct{ sum uint32 }

// NewMarker returns the marker of a topic.
func NewMarker(topic string) Marker {
	sum := crc32.ChecksumIEEE(unsafe.Slice(unsafe.StringData(topic), len(topic))) // a copy would be allocated
	return Marker{crc32.Update(sum, crc32.IEEETable, zeroByte)}
}

// MovedFor returns the value of a [MovedForHeader].
func (m Marker) MovedFor(key []byte) (value [MovedForBytes]byte) {
	// Each digit gets a byte of one word, and all are made into letters at once.
	x := uint64(crc32.Update(m.sum, crc32.IEEETable, key))
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & 0x0f0f0f0f0f0f0f0f
	const each = 0x0101010101010101
	letters := (x + 6*each) >> 4 & each
	binary.BigEndian.PutUint64(value[:], x+'0'*each+letters*('a'-'0'-10))
	return value
}

// MarkHolds reports whether movedFor, the value of a record's [MovedForHeader],
// was written for this topic and key.
func MarkHolds(movedFor []byte, topic string, key []byte) bool {
	return string(movedFor) == string(AppendMovedFor(make([]byte, 0, MovedForBytes), topic, key))
}
