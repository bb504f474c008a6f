// Package batch encodes records straight into Kafka's record batch format
// (magic 2), and can read them back and take some out again.
package batch

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
)

const cacheLine = 64

// Batch is a record batch under construction.
//
// Its one buffer holds the header and the records from the front, and each
// record's marks from the back, so the buffer is all the memory it uses.
// Those at the back are written only once they differ, which most never do.
// Compress and Stamp may run while another goroutine calls Count, Size, Cap,
// Newest, Holds or Whole.
type Batch struct {
	buf    []byte // its length never changes but in Refit
	size   int    // header and records, before any compression of ours
	count  int
	base   int64 // the time that records' deltas are from
	newest int64

	usual    marks // of every record, unless mixed
	mixed    bool
	most     Mobility
	ownTimes bool // some record has OwnTime

	loans []loan // in order; there are none once it is compressed

	whole  bool // see Whole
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

// Whole reports whether the batch is kept as a client made it. Such a batch
// takes no more records, gives up none, and is not compressed again.
func (b *Batch) Whole() bool { return b.whole }

// Space is the part of the buffer in use.
func (b *Batch) Space() int { return b.size + b.count*markSize }

// SpaceWith is the buffer needed once a record with this body is added.
func (b *Batch) SpaceWith(body int) int { return b.Space() + Framing + body }

// Expect fetches into the cache the place of the next records, which take about this many bytes.
// Records take turns among the partitions, so the processor cannot foresee where the
// next one goes. Unwarned, it holds up Send's unlock until that place has arrived.
func (b *Batch) Expect(bytes int) {
	const farthest = 2 << 10
	prefetch(b.buf[b.size:min(b.size+min(bytes, farthest)+2*cacheLine, len(b.buf))])
}

// Append adds r, whose BodySize is body. The batch must not be sealed, and
// SpaceWith(body) must not exceed Cap.
func (b *Batch) Append(r *Record, body int) {
	if b.count == 0 {
		b.base = r.Millis
	}
	if b.takesShort(r.Millis, body) {
		if m := r.marks(); m != b.usual || b.mixed {
			b.noteMarks(m)
		}
		if b.appendShort(r.Key, r.Value, r.Millis, body); len(r.Headers) > 0 || r.Moved != nil {
			b.size = len(r.appendHeaders(b.buf[:b.size-1]))
		}
		return
	}
	framed := appendFraming(b.buf[:b.size], r.Millis-b.base, int64(b.count), body)
	if r.Lent && len(r.Value) >= smallestLoan {
		b.size = len(b.appendLent(framed, r))
	} else {
		b.size = len(r.appendBody(framed))
	}
	b.note(r.Millis, r.marks())
}

func (b *Batch) appendEncoded(millis int64, m marks, body []byte) {
	b.size = len(append(appendFraming(b.buf[:b.size], millis-b.base, int64(b.count), len(body)), body...))
	b.note(millis, m)
}

func (b *Batch) note(millis int64, m marks) {
	if m != b.usual || b.mixed {
		b.noteMarks(m)
	}
	b.count++
	b.newest = max(b.newest, millis)
}

func (b *Batch) noteMarks(m marks) {
	if b.count == 0 {
		b.usual = m
	} else {
		for i := 0; !b.mixed && i < b.count; i++ {
			binary.LittleEndian.PutUint32(b.marksOf(i), uint32(b.usual))
		}
		binary.LittleEndian.PutUint32(b.marksOf(b.count), uint32(m))
		b.mixed = true
	}
	b.most, b.ownTimes = max(b.most, m.mobility()), b.ownTimes || m&ownTime != 0
}

func (b *Batch) marksOf(index int) []byte { return b.buf[len(b.buf)-(index+1)*markSize:] }

func (b *Batch) marksAt(index int) marks {
	if !b.mixed {
		return b.usual
	}
	return marks(binary.LittleEndian.Uint32(b.marksOf(index)))
}

// Refit moves the batch into buf, of at least Space bytes, and returns the old buffer.
func (b *Batch) Refit(buf []byte) []byte {
	old := b.buf
	from := 0
	for _, l := range b.loans { // their holes hold nothing yet
		copy(buf[from:], old[from:l.at])
		from = l.at + len(l.value)
	}
	copy(buf[from:], old[from:b.size])
	if b.mixed {
		copy(buf[len(buf)-b.count*markSize:], old[len(old)-b.count*markSize:])
	}
	b.buf = buf
	return old
}

// Release ends the batch's life and returns its buffer.
func (b *Batch) Release() []byte {
	buf := b.buf
	b.buf, b.loans = nil, nil
	return buf
}

// Filter unseals the batch and removes the records that keep refuses. The
// record is valid only during the call.
//
// It works in place: time deltas stay and offset deltas only shrink, so the
// write position never passes the read position.
func (b *Batch) Filter(keep func(index int, r *Record) bool) {
	b.Unseal()
	b.Repay()
	old := *b
	*b = New(old.buf)
	b.base = old.base
	var r Record
	rest := old.buf[headerSize:old.size]
	for i := range old.count {
		var e encoded
		e, rest = cutRecord(rest)
		m := old.marksAt(i)
		r.read(e, old.base, m, math.MaxInt)
		if keep(i, &r) {
			b.appendEncoded(old.base+e.timeDelta, m, e.body)
		}
	}
}

// HasOwnTime reports whether we stamped the time of any record at these
// indexes, or of any record at all if there are none.
func (b *Batch) HasOwnTime(indexes []int32) bool {
	return b.ownTimes && (len(indexes) == 0 || slices.ContainsFunc(indexes, func(i int32) bool {
		return i >= 0 && int(i) < b.count && b.marksAt(int(i))&ownTime != 0
	}))
}

// SpaceToRetime is the buffer that Retime needs.
func (b *Batch) SpaceToRetime() int { return b.Space() + b.count*Framing }

// Retime gives a new time to each record whose time we stamped. It moves the
// batch into buf, and returns the old buffer.
func (b *Batch) Retime(buf []byte, millis int64) []byte {
	rest := b.plainRecords()
	old := *b
	*b = New(buf)
	for i := range old.count {
		var e encoded
		e, rest = cutRecord(rest)
		m, at := old.marksAt(i), old.base+e.timeDelta
		if m&ownTime != 0 {
			at = millis
		}
		if i == 0 {
			b.base = at
		}
		b.appendEncoded(at, m, e.body)
	}
	return old.buf
}

// Records yields copies of the records.
func (b *Batch) Records() iter.Seq2[int, Record] {
	return func(yield func(int, Record) bool) {
		rest := slices.Clone(b.plainRecords())
		for i := range b.count {
			var r Record
			var e encoded
			e, rest = cutRecord(rest)
			if r.read(e, b.base, b.marksAt(i), math.MaxInt); !yield(i, r) {
				return
			}
		}
	}
}
