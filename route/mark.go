package route

import (
	"encoding/binary"
	"encoding/hex"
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
	sum := crc32.ChecksumIEEE(unsafe.Slice(unsafe.StringData(topic), len(topic))) // a copy would be allocated
	sum = crc32.Update(crc32.Update(sum, crc32.IEEETable, zeroByte), crc32.IEEETable, key)
	return hex.AppendEncode(dst, binary.BigEndian.AppendUint32(make([]byte, 0, 4), sum))
}

// MarkHolds reports whether movedFor, the value of a record's [MovedForHeader],
// was written for this topic and key.
func MarkHolds(movedFor []byte, topic string, key []byte) bool {
	return string(movedFor) == string(AppendMovedFor(make([]byte, 0, MovedForBytes), topic, key))
}
