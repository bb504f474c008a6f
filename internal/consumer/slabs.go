package consumer

import (
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// slabs gives franz-go the arrays that it decodes batches into, and takes each
// back once all its records are recycled. Making and collecting them is otherwise
// half the cost of consuming. The keys, values and headers are never used again,
// since handlers may keep those.
// A sync.Pool would lose most of them, as collections are frequent.
type slabs struct {
	most int // records that may be kept spare

	mu    sync.Mutex     // guards what follows
	spare [][]kgo.Record // the oldest first
	kept  int
}

func newSlabs(memoryBytes int) *slabs {
	return &slabs{most: memoryBytes / 4 / dispatch.Footprint(1, 0)}
}

// GetRecords is franz-go's hook. It wastes at most a third of an array.
func (s *slabs) GetRecords(n int) []kgo.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := len(s.spare) - 1; i >= max(len(s.spare)-slabsSearched, 0); i-- {
		if slab := s.spare[i]; cap(slab) >= n && cap(slab) <= n+n/2 {
			s.spare, s.kept = slices.Delete(s.spare, i, i+1), s.kept-cap(slab)
			return slab
		}
	}
	return make([]kgo.Record, n+n/8)
}

// PutRecords is franz-go's hook.
func (s *slabs) PutRecords(slab []kgo.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spare, s.kept = append(s.spare, slab), s.kept+cap(slab)
	for s.kept > s.most {
		s.kept -= cap(s.spare[0])
		s.spare[0], s.spare = nil, s.spare[1:]
	}
}

const slabsSearched = 32
