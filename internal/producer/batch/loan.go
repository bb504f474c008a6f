package batch

import (
	"bytes"
)

// smallestLoan is the size from which a value costs more to copy than to refer to.
const smallestLoan = 8 << 10

// loan is a value that is still in its caller's memory. The buffer has a hole for
// it, so that memory is counted, and the batch is laid out, as if it had been copied.
type loan struct {
	at    int
	value []byte
}

func (b *Batch) appendLent(dst []byte, r *Record) []byte {
	dst = appendLength(appendField(dst, r.Key), len(r.Value))
	b.loans = append(b.loans, loan{at: len(dst), value: r.Value})
	return r.appendHeaders(dst[:len(dst)+len(r.Value)])
}

// Borrows reports whether any value is still in its caller's memory.
func (b *Batch) Borrows() bool { return len(b.loans) > 0 }

// Repay copies the lent values into their holes, after which the batch needs them no more.
func (b *Batch) Repay() {
	if !b.Borrows() {
		return // without a write, as the spooler may be reading the batch
	}
	for _, l := range b.loans {
		copy(b.buf[l.at:], l.value)
	}
	b.loans = nil
}

// Wire yields the batch that Stamp has finished. It is one piece unless values are lent.
func (b *Batch) Wire(yield func([]byte) bool) { b.piecesFrom(0, yield) }

func (b *Batch) records(yield func([]byte) bool) { b.piecesFrom(headerSize, yield) }

func (b *Batch) checksummed(yield func([]byte) bool) { b.piecesFrom(atAttributes, yield) }

func (b *Batch) piecesFrom(from int, yield func([]byte) bool) {
	for _, l := range b.loans {
		if !yield(b.buf[from:l.at]) || !yield(l.value) {
			return
		}
		from = l.at + len(l.value)
	}
	yield(b.buf[from : b.size-b.saved])
}

// gather is for a codec, which wants the records in one piece. Scratch memory
// is in the cache, which the holes are not.
func (b *Batch) gather(into *bytes.Buffer) []byte {
	into.Reset()
	into.Grow(b.size)
	for piece := range b.records {
		into.Write(piece)
	}
	return into.Bytes()
}
