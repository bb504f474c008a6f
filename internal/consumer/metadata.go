package consumer

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// What is here is stored in commits: docs/consuming.md defines it.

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
