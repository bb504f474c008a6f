// Package batch encodes records straight into Kafka's record batch format
// (magic 2), and can read them back and take some out again.
package batch

import (
	"iter"
	"math"
	"slices"
)

const cacheLine = 64

// Batch is a record batch under construction.
//
// Its one buffer holds the header and the records from the front, and each
// record's Mobility from the back, so the buffer is all the memory it uses.
// Those at the back are written only once they differ, which most never do.
// Compress and Stamped may run while another goroutine calls Count, Size, Cap,
// Newest or Holds.
type Batch struct {
	buf    []byte // its length never changes but in Refit
	size   int    // header and records, uncompressed
	count  int
	base   int64 // the time that records' deltas are from
	newest int64
	most   Mobility
	mixed  bool // some record is less mobile than most

	sealed bool // by Compress
	saved  int  // bytes, by the codec
	codec  int8
}

// New returns an empty batch in buf.
func New(buf []byte) Batch {
	return Batch{buf: buf, size: headerSize, newest: math.MinInt64}
}

// Count is the number of records.
func (b *Batch) Count() int { return b.count }

// Size is the uncompressed size on the wire.
func (b *Batch) Size() int { return b.size }

// Cap is the size of the buffer.
func (b *Batch) Cap() int { return len(b.buf) }

// Newest is the latest record time, in Unix milliseconds.
func (b *Batch) Newest() int64 { return b.newest }

// Holds reports whether any record is at least as mobile as m.
func (b *Batch) Holds(m Mobility) bool { return b.count > 0 && b.most >= m }

// Space is the part of the buffer in use.
func (b *Batch) Space() int { return b.size + b.count }

// SpaceWith is the buffer needed once a record with this body is added.
func (b *Batch) SpaceWith(body int) int { return b.Space() + maxFraming + body }

// Append adds r, whose BodySize is body. The batch must not be sealed, and
// SpaceWith(body) must not exceed Cap.
func (b *Batch) Append(r *Record, body int) {
	if b.count == 0 {
		b.base = r.Millis
	}
	b.size = len(r.appendBody(appendFraming(b.buf[:b.size], r.Millis-b.base, int64(b.count), body)))
	b.note(r.Millis, r.Mobility)
	// Records take turns among the partitions, so the processor cannot foresee
	// where the next one goes. Unwarned, it holds up Send's unlock until then.
	const farthest = 2 << 10
	prefetch(b.buf[b.size:min(b.size+min(body, farthest)+2*cacheLine, len(b.buf))])
}

func (b *Batch) appendEncoded(millis int64, m Mobility, body []byte) {
	b.size = len(append(appendFraming(b.buf[:b.size], millis-b.base, int64(b.count), len(body)), body...))
	b.note(millis, m)
}

func (b *Batch) note(millis int64, m Mobility) {
	if m != b.most || b.mixed {
		b.noteMobility(m)
	}
	b.count++
	b.newest = max(b.newest, millis)
}

func (b *Batch) noteMobility(m Mobility) {
	if b.count > 0 {
		back := b.buf[len(b.buf)-b.count-1:]
		for i := 1; !b.mixed && i < len(back); i++ {
			back[i] = byte(b.most)
		}
		back[0], b.mixed = byte(m), true
	}
	b.most = max(b.most, m)
}

// Refit moves the batch into buf, of at least Space bytes, and returns the old buffer.
func (b *Batch) Refit(buf []byte) []byte {
	old := b.buf
	copy(buf, old[:b.size])
	if b.mixed {
		copy(buf[len(buf)-b.count:], old[len(old)-b.count:])
	}
	b.buf = buf
	return old
}

// Release ends the batch's life and returns its buffer.
func (b *Batch) Release() []byte {
	buf := b.buf
	b.buf = nil
	return buf
}

// Filter unseals the batch and removes the records that keep refuses. The
// record is valid only during the call.
//
// It works in place: time deltas stay and offset deltas only shrink, so the
// write position never passes the read position.
func (b *Batch) Filter(keep func(index int, r *Record) bool) {
	b.unseal()
	rest, count, mobility, mixed := b.buf[headerSize:b.size], b.count, b.most, b.mixed
	b.size, b.count, b.most, b.mixed, b.newest = headerSize, 0, Fixed, false, math.MinInt64
	var r Record
	for i := range count {
		var delta int64
		var body []byte
		delta, body, rest = cutRecord(rest)
		r.readBody(body)
		if mixed {
			mobility = Mobility(b.buf[len(b.buf)-1-i])
		}
		r.Millis, r.Mobility = b.base+delta, mobility
		if keep(i, &r) {
			b.appendEncoded(b.base+delta, mobility, body)
		}
	}
}

// Records yields copies of the records, without their Mobility.
func (b *Batch) Records() iter.Seq2[int, Record] {
	return func(yield func(int, Record) bool) {
		rest := slices.Clone(b.plainRecords())
		for i := range b.count {
			var r Record
			var body []byte
			r.Millis, body, rest = cutRecord(rest)
			r.Millis += b.base
			r.readBody(body)
			if !yield(i, r) {
				return
			}
		}
	}
}
