package batch

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/outcome"
)

// This file reads batches that other clients made, and trusts nothing in them.

const (
	transactionalBit = 1 << 4
	controlBit       = 1 << 5

	// mostHeaders bounds the memory of one record, whose headers take twenty times their bytes.
	mostHeaders = 1 << 16
)

// Check accepts bytes that are exactly one batch, by its header and checksum.
func Check(wire []byte) (Plain, error) {
	var problem string
	order, p := binary.BigEndian, Plain(wire)
	switch {
	case len(wire) > atMagic && wire[atMagic] != 2:
		problem = fmt.Sprintf("its format is %d, not 2", wire[atMagic])
	case len(wire) <= headerSize || int64(order.Uint32(wire[atLength:])) != int64(len(wire)-atLeaderEpoch):
		problem = "its length is wrong"
	case order.Uint32(wire[atCRC:]) != checksum(wire):
		problem = "its checksum is wrong"
	case wire[atAttributes+1]&(transactionalBit|controlBit) != 0:
		problem = "it is part of a transaction"
	case p.codec() > kgo.CodecZstd:
		problem = "its codec is unknown"
	case int32(p.Count()) < 1 || int(order.Uint32(wire[atLastDelta:])) != p.Count()-1 || p.Count() > p.MostUnpacked():
		problem = "its count of records is wrong"
	default:
		return p, nil
	}
	return nil, fmt.Errorf("%w: %s", outcome.ErrMalformed, problem)
}

// MostUnpacked bounds the size of the records by what the codec's format can express.
func (p Plain) MostUnpacked() int {
	ratio := int64(math.MaxInt32)
	switch p.codec() {
	case kgo.CodecNone:
		ratio = 1
	case kgo.CodecSnappy:
		ratio = 22 // three bytes copy at most 64
	case kgo.CodecLz4:
		ratio = 255 // each byte of a match's length adds at most 255
	}
	return int(min(ratio*int64(len(p)), math.MaxInt32))
}

// Unpacker reads the records of one batch after another, reusing its memory.
type Unpacker struct {
	decompressor kgo.Decompressor
	buffer       unpackBuffer
	limit        int
}

// unpackBuffer is a franz-go pool of one buffer.
type unpackBuffer []byte

func (b *unpackBuffer) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return *b }
func (*unpackBuffer) PutDecompressBytes([]byte)                                    {}

// NewUnpacker returns an unpacker that refuses to make more than limit bytes of a batch.
func NewUnpacker(limit int) (*Unpacker, error) {
	u := &Unpacker{buffer: unpackBuffer{}, limit: limit}
	// Only a client gives out a decompressor that has a limit. This one never connects.
	client, err := kgo.NewClient(kgo.MaxDecompressBatchBytes(limit), kgo.WithPools(&u.buffer), kgo.DisableClientMetrics(),
		kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	u.decompressor = client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
	return u, nil
}

// Each checks the records, and shows each to visit. A record is valid only
// during that call, and its bytes until the next call of Each.
func (u *Unpacker) Each(p Plain, visit func(*Record)) error {
	rest, err := u.decompressor.Decompress(p[headerSize:], p.codec())
	if errors.Is(err, kgo.ErrMaxDecompress) {
		return fmt.Errorf("%w: its batch unpacks to more than %d bytes", outcome.ErrTooLarge, u.limit)
	} else if err != nil {
		return fmt.Errorf("%w: it does not decompress: %w", outcome.ErrMalformed, err)
	}
	if p.codec() != kgo.CodecNone {
		u.buffer = rest
	}
	var r Record
	base := p.Base()
	for i := range p.Count() {
		var e encoded
		if e, rest = cutRecord(rest); !r.read(e, base, e.storedMarks(), mostHeaders) {
			return fmt.Errorf("%w: record %d cannot be read", outcome.ErrMalformed, i)
		}
		visit(&r)
	}
	if len(rest) > 0 {
		return fmt.Errorf("%w: %d bytes follow its last record", outcome.ErrMalformed, len(rest))
	}
	return nil
}

// Trim lets go of a buffer that is larger than this, and reports whether it did.
func (u *Unpacker) Trim(most int) bool {
	if cap(u.buffer) <= most {
		return false
	}
	u.buffer = unpackBuffer{}
	return true
}
