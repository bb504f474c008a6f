package history

import (
	"errors"
	"iter"
	"os"
	"sync/atomic"
	"unsafe"
)

// Journal is a history that several processes write at once.
//
// It is a file that they all map, with one shared cursor. That gives their
// events a single order without trusting a clock, and SIGKILL takes back no
// event, as it would from a buffer. A write call for each event would do that
// too, at many times the cost of the record that it describes.
type Journal struct {
	memory []byte
	cursor *atomic.Uint64
	slots  []slot
}

// slot is an event. Its head is stored last, and stays zero if the writer dies first.
type slot struct{ head, value atomic.Uint64 }

const slotSize = int(unsafe.Sizeof(slot{}))

// CreateJournal makes a sparse file with room for so many events.
func CreateJournal(path string, events int) (*Journal, error) {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return nil, err
	}
	if err := os.Truncate(path, int64(events+1)*int64(slotSize)); err != nil {
		return nil, err
	}
	return OpenJournal(path)
}

// OpenJournal joins a journal that CreateJournal has made.
func OpenJournal(path string) (*Journal, error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	memory, err := mapFile(f)
	if err = errors.Join(err, f.Close()); err != nil {
		return nil, err
	}
	slots := unsafe.Slice((*slot)(unsafe.Pointer(&memory[0])), len(memory)/slotSize)
	return &Journal{memory: memory, cursor: &slots[0].head, slots: slots[1:]}, nil
}

// Add appends an event, or drops it if the journal is Full.
func (j *Journal) Add(e Event) {
	if at := j.cursor.Add(1) - 1; at < uint64(len(j.slots)) {
		j.slots[at].value.Store(e.Value)
		j.slots[at].head.Store(uint64(e.Kind)<<56 | uint64(e.Client)<<48 | uint64(uint16(e.Partition))<<32 | uint64(uint32(e.Offset)))
	}
}

// Full reports whether an event was dropped, so that no verdict can be given.
func (j *Journal) Full() bool { return j.cursor.Load() > uint64(len(j.slots)) }

// Len is the position of the next event.
func (j *Journal) Len() int { return int(min(j.cursor.Load(), uint64(len(j.slots)))) }

// Events gives the whole events from one position up to another.
func (j *Journal) Events(from, to int) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for at := from; at < to; at++ {
			head := j.slots[at].head.Load()
			e := Event{Kind(head >> 56), uint8(head >> 48), int16(head >> 32), int32(head), j.slots[at].value.Load()}
			if head != 0 && !yield(e) {
				return
			}
		}
	}
}

// Close must follow every other call.
func (j *Journal) Close() error { return unmap(j.memory) }
