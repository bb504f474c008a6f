package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"sync"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Offsets into a batch's header.
const (
	atLength      = 8
	atLeaderEpoch = 12
	atMagic       = 16
	atCRC         = 17
	atAttributes  = 21
	atLastDelta   = 23
	atBaseTime    = 27
	atNewestTime  = 35
	atProducerID  = 43
	atEpoch       = 51
	atSequence    = 53
	atCount       = 57
	headerSize    = 61
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	decompressor = kgo.DefaultDecompressor()
	scratch      = sync.Pool{New: func() any { return new(bytes.Buffer) }}
)

// Stamp is what lets a broker recognise a batch that it already has.
type Stamp struct {
	ProducerID int64
	Epoch      int16
	Sequence   int32
}

// NoStamp marks a batch that is sent without idempotence.
var NoStamp = Stamp{ProducerID: -1, Epoch: -1, Sequence: -1}

// Handover lets a later process resend batches in doubt without storing them twice.
type Handover struct {
	First   Stamp
	Records []int32 // the size of each batch, from the head of the queue
}

// Compress packs the records in place, if that makes them smaller. Only the
// first call does anything, and no record may be added after it.
func (b *Batch) Compress(compressor kgo.Compressor) {
	if b.sealed {
		return
	}
	b.sealed = true
	out := scratch.Get().(*bytes.Buffer)
	defer scratch.Put(out)
	out.Reset()
	records := b.buf[headerSize:b.size]
	plain := records
	if b.Borrows() {
		in := scratch.Get().(*bytes.Buffer)
		defer scratch.Put(in)
		plain = b.gather(in)
	}
	if packed, codec := compressor.Compress(out, plain); codec > kgo.CodecNone && len(packed) < len(records) {
		b.saved, b.codec, b.loans = len(records)-copy(records, packed), int8(codec), nil
	}
}

// Stamp finishes the batch, and returns its size on the wire. The same stamp gives the same bytes.
func (b *Batch) Stamp(stamp Stamp) int {
	wire := b.buf[:b.size-b.saved]
	b.writeHeader(wire, b.codec, stamp)
	var sum uint32
	for piece := range b.checksummed {
		sum = addToChecksum(sum, piece)
	}
	binary.BigEndian.PutUint32(wire[atCRC:], sum)
	return len(wire)
}

// Stamped finishes the batch, and returns it in one piece.
func (b *Batch) Stamped(stamp Stamp) []byte {
	b.Repay()
	return b.buf[:b.Stamp(stamp)]
}

// Compressed reports whether Compress has packed the records.
func (b *Batch) Compressed() bool { return b.saved > 0 }

// Unseal undoes Compress.
func (b *Batch) Unseal() {
	if b.codec != 0 {
		copy(b.buf[headerSize:], b.plainRecords())
	}
	b.sealed, b.saved, b.codec = false, 0, 0
}

func (b *Batch) plainRecords() []byte {
	if b.codec == 0 {
		b.Repay()
		return b.buf[headerSize:b.size]
	}
	records, err := decompressor.Decompress(b.buf[headerSize:b.size-b.saved], kgo.CompressionCodecType(b.codec))
	if err != nil {
		panic(fmt.Sprintf("evenkeel: a batch that was made or checked in this process does not decompress: %v", err))
	}
	return records
}

// finish fills in the header of wire, which holds this batch's records.
func (b *Batch) finish(wire []byte, codec int8, stamp Stamp) {
	b.writeHeader(wire, codec, stamp)
	binary.BigEndian.PutUint32(wire[atCRC:], checksum(wire))
}

// writeHeader leaves out the checksum.
func (b *Batch) writeHeader(wire []byte, codec int8, stamp Stamp) {
	order := binary.BigEndian
	order.PutUint64(wire, 0)
	order.PutUint32(wire[atLength:], uint32(len(wire)-atLeaderEpoch))
	order.PutUint32(wire[atLeaderEpoch:], ^uint32(0))
	wire[atMagic] = 2
	order.PutUint16(wire[atAttributes:], uint16(codec))
	order.PutUint32(wire[atLastDelta:], uint32(b.count-1))
	order.PutUint64(wire[atBaseTime:], uint64(b.base))
	order.PutUint64(wire[atNewestTime:], uint64(b.newest))
	order.PutUint64(wire[atProducerID:], uint64(stamp.ProducerID))
	order.PutUint16(wire[atEpoch:], uint16(stamp.Epoch))
	order.PutUint32(wire[atSequence:], uint32(stamp.Sequence))
	order.PutUint32(wire[atCount:], uint32(b.count))
}

func checksum(wire []byte) uint32 { return addToChecksum(0, wire[atAttributes:]) }

// addToChecksum fetches one step ahead, which halves its time for bytes that have
// left the cache. A step is a whole block of hash/crc32's fastest loop, if it is aligned.
func addToChecksum(sum uint32, data []byte) uint32 {
	const step = 4032
	toLine := -int(uintptr(unsafe.Pointer(unsafe.SliceData(data)))) & (cacheLine - 1)
	for from, to := 0, toLine; from < len(data); from, to = to, to+step {
		to = min(to, len(data))
		prefetch(data[to:min(to+step, len(data))])
		sum = crc32.Update(sum, castagnoli, data[from:to])
	}
	return sum
}
