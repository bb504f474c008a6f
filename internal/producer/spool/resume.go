package spool

import (
	"hash/crc32"
	"maps"
	"slices"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/storage"
)

const resumeFile = "resume"

// resumeNote is how Close makes every queue's progress and handover durable in
// one file. It is only a hint: without it, records are repeated but none is lost.
type resumeNote struct {
	// Closing counts the closes, and is the number of this one's pack. The marks
	// say nothing about later packs.
	Closing uint64 `json:"closing"`
	Marks   []mark `json:"marks"`
}

// mark says what a queue has left to deliver: the heads that it lists, and the
// other segments from an offset in one of them on.
type mark struct {
	Queue   queueName      `json:"queue"`
	Heads   map[uint64]int `json:"heads,omitempty"` // offsets, by pack
	Number  uint64         `json:"number"`
	Pack    uint64         `json:"pack,omitempty"`
	Offset  int            `json:"offset,omitempty"` // zero if the queue has no such segment yet
	InDoubt *handoverNote  `json:"in_doubt,omitempty"`
}

type handoverNote struct {
	ProducerID int64   `json:"producer_id"`
	Epoch      int16   `json:"epoch"`
	Sequence   int32   `json:"sequence"`
	Records    []int32 `json:"records"`
	// Frames ties the stamps to their frames. Kafka would take other records
	// under these stamps for duplicates, and acknowledge them without storing them.
	Frames uint32 `json:"frames"`
}

func (h *handoverNote) handover() batch.Handover {
	if h == nil {
		return batch.Handover{}
	}
	return batch.Handover{First: batch.Stamp{ProducerID: h.ProducerID, Epoch: h.Epoch, Sequence: h.Sequence}, Records: h.Records}
}

// passed returns the offset in s before which the mark leaves nothing to deliver.
func (m *mark) passed(s *segment, closing uint64) int {
	switch order := s.compare(place{Number: m.Number, Pack: m.Pack}); {
	case order > 0 || s.Pack > closing:
		return 0
	case order == 0:
		return m.Offset
	case s.Head && m.Heads[s.Pack] > 0:
		return m.Heads[s.Pack]
	default:
		return storage.ToTheEnd
	}
}

// isAt reports whether s, a queue's first segment to deliver, is where Close left it.
func (m *mark) isAt(s *segment) bool {
	if len(m.Heads) > 0 {
		return s.Head && s.Pack == slices.Max(slices.Collect(maps.Keys(m.Heads))) && s.acked == m.Heads[s.Pack]
	}
	return s.place == place{Number: m.Number, Pack: m.Pack} && s.acked == m.Offset
}

// nextNumber is the first number for a file of which the mark says nothing.
func (m *mark) nextNumber() uint64 {
	if m.Pack == 0 && m.Offset > 0 {
		return m.Number + 1
	}
	return m.Number
}

// frameID is what a handover is checked against.
type frameID struct {
	records int32
	sum     uint32 // of the batch's header, which holds the checksum of its records
}

func identify(frame batch.Plain) frameID {
	return frameID{int32(frame.Count()), crc32.Checksum(frame[:batchHeaderSize], castagnoli)}
}

// matcher checks that each of a handover's batches is a run of whole frames.
type matcher struct {
	left    []int32
	running uint32
	batches int    // that have matched so far
	sum     uint32 // of their frames
}

func newMatcher(h batch.Handover) *matcher { return &matcher{left: slices.Clone(h.Records)} }

func (m *matcher) wantsMore() bool { return len(m.left) > 0 && m.left[0] > 0 }

func (m *matcher) matched() bool { return len(m.left) == 0 }

func (m *matcher) add(frame frameID) {
	if m.wantsMore() {
		m.running = crc32.Update(m.running, castagnoli, order.AppendUint32(nil, frame.sum))
		if m.left[0] -= frame.records; m.left[0] == 0 {
			m.left, m.batches, m.sum = m.left[1:], m.batches+1, m.running
		}
	}
}
