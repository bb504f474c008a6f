package batch

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ownTimeAttribute marks a record of a Plain whose time we stamped. Kafka
// leaves a record's attributes unused, and never sees this one.
const ownTimeAttribute = 1

const codecBits = 7

// wholeOffset is the base offset of a Plain that AppendPlain made of a whole
// batch. Its records may never have been read, so nothing may trust them.
const wholeOffset = 1

// Plain is a finished batch whose stamp means nothing: one that AppendPlain
// wrote, or a client's that has passed Check. Only a client's can be compressed.
type Plain []byte

// AppendPlain appends the batch to dst without a stamp, and without any compression of ours.
func (b *Batch) AppendPlain(dst []byte) []byte {
	start := len(dst)
	if b.whole {
		dst = append(dst, b.buf[:b.size]...)
		b.finish(dst[start:], b.codec, NoStamp)
		binary.BigEndian.PutUint64(dst[start:], wholeOffset)
		return dst
	}
	dst = append(append(dst, make([]byte, headerSize)...), b.plainRecords()...)
	for i, rest := 0, dst[start+headerSize:]; b.ownTimes && i < b.count; i++ {
		var e encoded
		if e, rest = cutRecord(rest); b.marksAt(i)&ownTime != 0 {
			*e.attributes = ownTimeAttribute
		}
	}
	b.finish(dst[start:], 0, NoStamp)
	return dst
}

// Count is the number of records.
func (p Plain) Count() int { return int(binary.BigEndian.Uint32(p[atCount:])) }

// Base is the time of the first record that the batch was given, in Unix milliseconds.
func (p Plain) Base() int64 { return int64(binary.BigEndian.Uint64(p[atBaseTime:])) }

// Whole reports whether Load will give a whole batch, which joins no other.
func (p Plain) Whole() bool {
	return p.codec() != kgo.CodecNone || binary.BigEndian.Uint64(p) == wholeOffset
}

func (p Plain) codec() kgo.CompressionCodecType {
	return kgo.CompressionCodecType(p[atAttributes+1] & codecBits)
}

// Space is the buffer that Load needs.
func (p Plain) Space() int {
	if p.Whole() {
		return len(p)
	}
	return len(p) + p.Count()*markSize
}

// SpaceWithAll is the most buffer needed once Absorb has added p's records.
func (b *Batch) SpaceWithAll(p Plain) int { return b.Space() + len(p) + p.Count()*Framing }

// Absorb appends p's records as Fixed ones. Neither batch may be whole.
func (b *Batch) Absorb(p Plain) {
	for rest, base := []byte(p[headerSize:]), p.Base(); len(rest) > 0; {
		var e encoded
		e, rest = cutRecord(rest)
		b.appendEncoded(base+e.timeDelta, e.storedMarks(), e.body)
	}
}

func (e encoded) storedMarks() marks {
	if e.body != nil && *e.attributes&ownTimeAttribute != 0 {
		return ownTime
	}
	return 0
}

// Load copies the batch into buf. Its records are Fixed.
func (p Plain) Load(buf []byte) Batch {
	if p.Whole() {
		return p.LoadWhole(buf)
	}
	b := New(buf)
	b.size, b.base = copy(buf, p), p.Base()
	for rest := buf[headerSize:b.size]; len(rest) > 0; {
		var e encoded
		e, rest = cutRecord(rest)
		b.note(b.base+e.timeDelta, e.storedMarks())
		*e.attributes = 0
	}
	return b
}

// LoadWhole copies the batch into buf, which needs only its length, and reads none of its records.
func (p Plain) LoadWhole(buf []byte) Batch {
	return Batch{
		buf: buf, size: copy(buf, p), count: p.Count(), base: p.Base(),
		newest: max(int64(binary.BigEndian.Uint64(p[atNewestTime:])), p.Base()), // some clients leave it to the broker
		whole:  true, sealed: true, codec: int8(p.codec()),
	}
}
