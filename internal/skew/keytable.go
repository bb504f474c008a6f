package skew

import (
	"math"
	"math/bits"
	"slices"
)

// A keyTable counts keys in fixed memory. It is exact until it is full. It then
// forgets the less busy half of its keys and notes the highest count forgotten,
// which bounds what any key that enters later can have had before. This is
// Space-Saving with its evictions done in bulk, which needs no heap: a record
// costs one probe. The bound stays under about 1/30,000 of all records.
//
// Keys are told apart by a seeded 64-bit fingerprint alone.
type keyTable struct {
	slots     [slotCount]uint32 // a tag from the fingerprint << 16 | entry + 1
	entries   []entry
	text      []byte // the entries' keys, in their order
	forgotten int64
	distinct  distinctCounter
	warmed    uint64 // keeps the compiler from dropping warm's loads
}

const (
	tableKeys = 1<<16 - 1
	slotCount = 1 << 18
)

type entry struct {
	id             uint64
	records, bytes int64
	homes          [1 + MaxAlternatives]int32 // by layout
	spread         bool                       // found hot at some time
	spreadInZone   bool                       // and by a producer that prefers its zone
	truncated      bool
	keyBytes       uint16
	keyAt          uint32
	missed         int64 // the most records that it can have had before it entered
}

func tagOf(id uint64) uint32 { return uint32(id>>48) << 16 }

// find returns the key's entry, or nil.
func (t *keyTable) find(id uint64) *entry {
	for at := id % slotCount; t.slots[at] != 0; at = (at + 1) % slotCount {
		if n := t.slots[at] ^ tagOf(id); n < 1<<16 && t.entries[n-1].id == id {
			return &t.entries[n-1]
		}
	}
	return nil
}

// warm brings into the CPU's cache what find will most likely read for these keys.
func (t *keyTable) warm(ids []uint64) {
	var sum uint64
	for _, id := range ids {
		sum += uint64(t.slots[id%slotCount])
	}
	for _, id := range ids {
		if n := uint16(t.slots[id%slotCount]); n > 0 {
			sum += t.entries[n-1].id
		}
	}
	t.warmed = sum
}

// add enters a key that find did not find. Earlier entries may move.
func (t *keyTable) add(id uint64, key []byte) *entry {
	if t.entries == nil {
		t.entries = make([]entry, 0, tableKeys)
	} else if len(t.entries) == tableKeys {
		t.forgetHalf()
	}
	kept := key[:min(len(key), maxKeyBytes)]
	t.entries = append(t.entries, entry{
		id: id, missed: t.forgotten,
		keyAt: uint32(len(t.text)), keyBytes: uint16(len(kept)), truncated: len(kept) < len(key),
	})
	t.text = append(t.text, kept...)
	t.distinct.add(id)
	t.index(id, len(t.entries))
	return &t.entries[len(t.entries)-1]
}

func (t *keyTable) index(id uint64, n int) {
	at := id % slotCount
	for t.slots[at] != 0 {
		at = (at + 1) % slotCount
	}
	t.slots[at] = tagOf(id) | uint32(n)
}

func (t *keyTable) key(e *entry) []byte { return t.text[e.keyAt:][:e.keyBytes] }

func (t *keyTable) forgetHalf() {
	var counts [512]int64
	for i := range counts {
		e := &t.entries[i*len(t.entries)/len(counts)]
		counts[i] = e.records + e.missed
	}
	slices.Sort(counts[:])
	t.forgotten = counts[len(counts)/2]

	clear(t.slots[:])
	entries, text := t.entries[:0], t.text[:0]
	for i := range t.entries {
		if e := &t.entries[i]; e.records+e.missed > t.forgotten {
			key := t.key(e)
			e.keyAt = uint32(len(text))
			entries, text = append(entries, *e), append(text, key...)
			t.index(e.id, len(entries))
		}
	}
	t.entries, t.text = entries, text
}

// size is the number of different keys ever added.
func (t *keyTable) size() (keys int64, exact bool) {
	if t.forgotten == 0 {
		return int64(len(t.entries)), true
	}
	return t.distinct.estimate(), false
}

// distinctCounter is a HyperLogLog with a standard error of 0.8%. It has no
// correction for small counts, which the table gives exactly.
type distinctCounter [1 << distinctBits]uint8

const distinctBits = 14

func (d *distinctCounter) add(id uint64) {
	register := &d[id>>(64-distinctBits)]
	*register = max(*register, uint8(bits.LeadingZeros64(id<<distinctBits|1))+1)
}

func (d *distinctCounter) estimate() int64 {
	var sum float64
	for _, rank := range d {
		sum += math.Ldexp(1, -int(rank))
	}
	m := float64(len(d))
	return int64(m * m / (2 * math.Ln2 * sum))
}
