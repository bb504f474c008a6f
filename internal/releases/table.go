package releases

import (
	"bytes"
	"hash/maphash"
	"iter"
	"slices"
	"sync/atomic"
)

const fewestSlots = 16

// table is a hash table with one writer, whose readers write no memory.
// A sync.Map would allocate for each []byte key, and the readers of a
// sync.RWMutex contend for its counter.
type table struct {
	seed  maphash.Seed
	slots atomic.Pointer[slotArray]
	used  int // the writer's own; at most half of the slots
}

// slotArray has a length that is a power of two, and is probed linearly. A
// slot is never emptied, so a reader cannot miss a key that is there.
type slotArray []atomic.Pointer[entry]

// entry does not change once it is in a table.
type entry struct {
	data     []byte // the key, then the payload
	hash     uint64
	keyBytes int32
	state    keyState
}

func (e *entry) key() []byte { return e.data[:e.keyBytes:e.keyBytes] }

func (e *entry) payload() []byte {
	if len(e.data) == int(e.keyBytes) {
		return nil
	}
	return slices.Clip(e.data[e.keyBytes:])
}

func newTable() *table {
	t := &table{seed: maphash.MakeSeed()}
	t.slots.Store(new(make(slotArray, fewestSlots)))
	return t
}

// find returns the key's slot and its entry, or the empty slot where it belongs.
func (s slotArray) find(hash uint64, key []byte) (*atomic.Pointer[entry], *entry) {
	for i := hash; ; i++ {
		slot := &s[i&uint64(len(s)-1)]
		if e := slot.Load(); e == nil || e.hash == hash && bytes.Equal(e.key(), key) {
			return slot, e
		}
	}
}

// get returns nil for a key that is not known.
func (t *table) get(key []byte) *entry {
	_, e := t.slots.Load().find(maphash.Bytes(t.seed, key), key)
	if e == nil || e.state == keyUnknown || key == nil {
		return nil
	}
	return e
}

// set copies the key and the payload.
func (t *table) set(key []byte, state keyState, payload []byte) {
	hash, slots := maphash.Bytes(t.seed, key), *t.slots.Load()
	slot, old := slots.find(hash, key)
	if old == nil && state == keyUnknown {
		return
	}
	data := append(append(make([]byte, 0, len(key)+len(payload)), key...), payload...)
	slot.Store(&entry{data: data, hash: hash, keyBytes: int32(len(key)), state: state})
	if old == nil {
		if t.used++; t.used > len(slots)/2 {
			t.rebuild()
		}
	}
}

// rebuild makes room, and drops the keys that have been forgotten.
func (t *table) rebuild() {
	t.used = 0
	for range t.entries() {
		t.used++
	}
	size := fewestSlots
	for size < 3*t.used {
		size *= 2
	}
	slots := make(slotArray, size)
	for e := range t.entries() {
		slot, _ := slots.find(e.hash, e.key())
		slot.Store(e)
	}
	t.slots.Store(&slots)
}

func (t *table) entries() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		slots := *t.slots.Load()
		for i := range slots {
			if e := slots[i].Load(); e != nil && e.state != keyUnknown && !yield(e) {
				return
			}
		}
	}
}
