package dispatch

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Roughly what a record and a header take besides their bytes.
const (
	recordOverhead = 256
	headerOverhead = 40

	restingOverhead = 512 // for its job, its timer and its error
)

// copied is the era of records that no longer point into a fetch response.
const copied = math.MaxInt64

// Chunk is what one fetch gave for one partition, in offset order.
type Chunk struct {
	// End is the position once the records are finished. A chunk without
	// records only moves the position.
	End Mark

	// Last means that nothing will follow, so no batch should wait for more.
	Last bool

	records []*kgo.Record
	bytes   int
	era     int64
	epochs  []Mark // the first record of each leader epoch
}

// NewChunk takes over records, which must not be empty. Transaction markers
// are left out, but End passes them, so that lag can reach zero.
func NewChunk(records []*kgo.Record) Chunk {
	b := Chunk{End: markAt(records[len(records)-1]), records: records, epochs: []Mark{markAt(records[0])}}
	b.End.Offset++
	epoch, markers := records[0].LeaderEpoch, false
	for _, r := range records {
		if r.LeaderEpoch != epoch {
			epoch, b.epochs = r.LeaderEpoch, append(b.epochs, markAt(r))
		}
		markers = markers || r.Attrs.IsControl()
		b.bytes += footprint(r)
	}
	if markers {
		b.drop(func(r *kgo.Record) bool { return r.Attrs.IsControl() })
	}
	return b
}

// drop takes records out. It asks about each once, in order.
func (b *Chunk) drop(unwanted func(*kgo.Record) bool) {
	b.records = slices.DeleteFunc(b.records, func(r *kgo.Record) bool {
		if !unwanted(r) {
			return false
		}
		b.bytes -= footprint(r)
		return true
	})
}

func (b *Chunk) first() Mark {
	if len(b.records) == 0 {
		return b.End
	}
	return markAt(b.records[0])
}

func markAt(r *kgo.Record) Mark { return Mark{Epoch: r.LeaderEpoch, Offset: r.Offset} }

// Footprint estimates the memory of records that take size bytes unpacked.
func Footprint(records, size int) int { return records*recordOverhead + size }

func footprint(r *kgo.Record) int {
	n := recordOverhead + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += headerOverhead + len(h.Key) + len(h.Value)
	}
	return n
}

// copyOut gives memory of their own to the records that came before an era.
// A record points into its whole fetch response, so 1,000 records of a slow key
// could otherwise keep 1,000 responses alive. Most records finish long before.
func (w *window) copyOut(era int64) {
	for j := w.oldest; j != nil; j = j.newer {
		if j.era < era {
			j.record, j.era = clone(j.record), copied
		}
	}
	for i := range w.fetched {
		if b := &w.fetched[i]; b.era < era {
			for k, r := range b.records {
				b.records[k] = clone(r)
			}
			b.era = copied
		}
	}
}

func clone(r *kgo.Record) *kgo.Record {
	c := *r
	c.Context = nil // it ties the original to its array
	c.Key, c.Value, c.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers)
	for i, h := range c.Headers {
		c.Headers[i] = kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
	}
	return &c
}
