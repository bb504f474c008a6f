package spool

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

// A segment is a header and then frames. docs/formats.md describes both.
const (
	headerSize      = 50
	frameHeaderSize = 12
	batchHeaderSize = 61
	frameMarker     = "EKfr"
	noteMarker      = "EKjs"

	// handoverBatches is how many batches in doubt a header can describe.
	handoverBatches = 5
)

var (
	order        = binary.BigEndian
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	headerMarker = [4]byte{'E', 'K', 's', 'g'}
)

// header is rewritten in place and is only ever a hint: without it, a segment
// is replayed from its start.
type header struct {
	Marker [4]byte
	Acked  uint32 // the frames before this offset are delivered
	Synced uint32 // the file was once this long on disk, so shorter means cut

	// The stamp and sizes of the frames from Acked on that may be in Kafka already.
	First   batch.Stamp
	InDoubt [handoverBatches]int32
}

func (h header) encode() []byte {
	h.Marker = headerMarker
	data, _ := binary.Append(nil, order, h) // fixed-size fields cannot fail
	return order.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func decodeHeader(data []byte) (h header, ok bool) {
	const checked = headerSize - 4
	if len(data) < headerSize || crc32.Checksum(data[:checked], castagnoli) != order.Uint32(data[checked:]) {
		return header{}, false
	}
	_, err := binary.Decode(data, order, &h)
	return h, err == nil && h.Marker == headerMarker && h.Acked >= headerSize
}

// checksum covers the frame's offset, so that a frame that some record merely
// carries as its value is not mistaken for one of ours after damage.
func checksum(offset int, payload []byte) uint32 {
	return crc32.Update(uint32(offset), castagnoli, payload)
}

func appendFrameHeader(dst []byte, marker string, offset int, payload []byte) []byte {
	dst = order.AppendUint32(append(dst, marker...), uint32(len(payload)))
	return order.AppendUint32(dst, checksum(offset, payload))
}

func framesSize(frames []batch.Plain) (size int) {
	for _, frame := range frames {
		size += frameHeaderSize + len(frame)
	}
	return size
}

// writeFrames writes the frames that are to start at offset in their segment.
func writeFrames(out *bufio.Writer, offset int, frames []batch.Plain) {
	for _, frame := range frames {
		_, _ = out.Write(appendFrameHeader(out.AvailableBuffer(), frameMarker, offset, frame))
		_, _ = out.Write(frame)
		offset += frameHeaderSize + len(frame)
	}
}

func writeSegment(out *bufio.Writer, frames []batch.Plain) {
	_, _ = out.Write(header{Acked: headerSize, Synced: uint32(headerSize + framesSize(frames))}.encode())
	writeFrames(out, headerSize, frames)
}

// encodeNote frames the JSON form of the spool's bookkeeping.
func encodeNote[T any](value T) []byte {
	text, _ := json.Marshal(value) // The spool's own types cannot fail.
	return append(appendFrameHeader(nil, noteMarker, 0, text), text...)
}

// decodeNote reads the note that starts data. Its size is zero if it is damaged.
func decodeNote[T any](data []byte) (value T, size int) {
	text := intactPayload(data, noteMarker, 0)
	if text == nil || json.Unmarshal(text, &value) != nil {
		return *new(T), 0
	}
	return value, frameHeaderSize + len(text)
}

// frameSize is the size that the frame starting data claims to have.
func frameSize(data []byte) int64 { return frameHeaderSize + int64(order.Uint32(data[4:])) }

func intactPayload(data []byte, marker string, offset int) []byte {
	if len(data) <= frameHeaderSize || string(data[:4]) != marker || frameSize(data) > int64(len(data)) {
		return nil
	}
	payload := data[frameHeaderSize:frameSize(data)]
	if checksum(offset, payload) != order.Uint32(data[8:]) {
		return nil
	}
	return payload
}

// intactFrame returns the batch that starts data, which is from offset in its segment, or nil.
func intactFrame(data []byte, offset int) batch.Plain {
	if payload := intactPayload(data, frameMarker, offset); len(payload) >= batchHeaderSize {
		return payload
	}
	return nil
}

// nextFrame finds the first intact frame at or after offset in a whole segment.
// If there is none, it returns the segment's length and nil.
func nextFrame(file []byte, offset int) (int, batch.Plain) {
	for ; offset < len(file); offset++ {
		skip := bytes.Index(file[offset:], []byte(frameMarker))
		if skip < 0 {
			break
		}
		offset += skip
		if frame := intactFrame(file[offset:], offset); frame != nil {
			return offset, frame
		}
	}
	return len(file), nil
}

// intactUpTo reports whether a whole segment has only intact frames before end.
func intactUpTo(file []byte, end int) bool {
	for offset := headerSize; offset < end; {
		at, frame := nextFrame(file, offset)
		if frame == nil || at != offset {
			return false
		}
		offset += frameHeaderSize + len(frame)
	}
	return true
}
