package consumer

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// This is a stored format. A commit with no finished record beyond its offset has
// empty metadata. Otherwise it has "evenkeel:1:", for version 1, and then these
// bytes in base64 without padding. A number is an unsigned varint, and a checksum
// is a CRC-32 (IEEE) in four bytes, the highest first.
//
//  1. A number: how far the end lies beyond the committed offset. Records before
//     the end are finished, except as the entries say.
//  2. The entries, in order of offset. Each begins with a number: four times its
//     distance from the entry before, or from the committed offset, plus its tag.
//  3. The checksum of the topic's id (16 bytes), the partition (4), the committed
//     offset (8), and the bytes of 1 and 2.
//
// The tag says what follows it, and what holds at the entry's offset:
//
//	0  nothing           That offset is unfinished.
//	1  a number          That many offsets from there on are unfinished.
//	2  a key's checksum  Each record from there on whose key has it is unfinished.
//	3  a number          The leader epoch from there on is that number less one.
//
// Metadata with another beginning or a wrong checksum is ignored. Nothing is
// skipped from the first record with another leader epoch on, because the log was
// then rewritten. Metadata is cut to 4,096 characters by lowering the end, and
// further if a member has more than 128 partitions or the broker's limit is lower.

const (
	metadataPrefix = "evenkeel:1:"

	// longestMetadata is the default of the broker's offset.metadata.max.bytes.
	longestMetadata = 4096
)

// An entry's first number holds its distance from the one before, and one of
// these tags in its two lowest bits.
const (
	tagSingle = iota
	tagRun
	tagBacklog
	tagEpoch
	tagBits = 2
)

// commitPlace is what metadata is bound to. Tools that mirror or move a group
// copy metadata to other offsets and clusters, where it would skip records.
type commitPlace struct {
	topicID   [16]byte
	partition int32
	offset    int64
}

func (p commitPlace) checksum(body []byte) uint32 {
	place := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(p.topicID[:], uint32(p.partition)), uint64(p.offset))
	return crc32.Update(crc32.ChecksumIEEE(place), crc32.IEEETable, body)
}

// encodeFinished returns at most limit characters, and reports whether they say
// all that is finished. If they cannot, they stop at an earlier end.
func encodeFinished(f dispatch.Finished, place commitPlace, limit int) (metadata string, whole bool) {
	room := base64.RawStdEncoding.DecodedLen(max(limit-len(metadataPrefix), 0)) - binary.MaxVarintLen64 - crc32.Size
	var entries []byte
	last := place.offset
	for _, e := range f.Entries {
		more := appendEntry(entries, e, e.Offset-last)
		if len(more) > room {
			f.End, f.Partial = e.Offset, true
			break
		}
		entries, last = more, e.Offset
	}
	if f.End <= place.offset {
		return "", !f.Partial
	}
	body := append(binary.AppendUvarint(nil, uint64(f.End-place.offset)), entries...)
	return metadataPrefix + base64.RawStdEncoding.EncodeToString(binary.BigEndian.AppendUint32(body, place.checksum(body))), !f.Partial
}

func appendEntry(dst []byte, e dispatch.Entry, distance int64) []byte {
	head := uint64(distance) << tagBits
	switch {
	case e.Kind == dispatch.Backlog:
		return binary.BigEndian.AppendUint32(binary.AppendUvarint(dst, head+tagBacklog), uint32(e.Value))
	case e.Kind == dispatch.Epoch:
		return binary.AppendUvarint(binary.AppendUvarint(dst, head+tagEpoch), uint64(max(e.Value, -1)+1))
	case e.Value > 1:
		return binary.AppendUvarint(binary.AppendUvarint(dst, head+tagRun), uint64(e.Value))
	}
	return binary.AppendUvarint(dst, head+tagSingle)
}

// decodeFinished reports false for anything but version 1, written for this place.
func decodeFinished(metadata string, place commitPlace) (f dispatch.Finished, ok bool) {
	text, ours := strings.CutPrefix(metadata, metadataPrefix)
	body, err := base64.RawStdEncoding.DecodeString(text)
	sumAt := len(body) - crc32.Size
	if !ours || err != nil || sumAt < 0 || binary.BigEndian.Uint32(body[sumAt:]) != place.checksum(body[:sumAt]) {
		return f, false
	}
	body, ok = body[:sumAt], true
	number := func() int64 {
		const largest = 1 << 50 // so that no sum of them overflows
		value, n := binary.Uvarint(body)
		if n <= 0 || value > largest {
			ok = false
			return 0
		}
		body = body[n:]
		return int64(value)
	}
	f.End = place.offset + number()
	for at := place.offset; ok && len(body) > 0; {
		head := number()
		at += head >> tagBits
		e := dispatch.Entry{Kind: dispatch.Run, Offset: at, Value: 1}
		switch head & (1<<tagBits - 1) {
		case tagRun:
			e.Value = number()
		case tagEpoch:
			e.Kind, e.Value = dispatch.Epoch, number()-1
		case tagBacklog:
			if len(body) < crc32.Size {
				return f, false
			}
			e.Kind, e.Value, body = dispatch.Backlog, int64(binary.BigEndian.Uint32(body)), body[crc32.Size:]
		}
		f.Entries, ok = append(f.Entries, e), ok && at <= f.End
	}
	return f, ok
}
