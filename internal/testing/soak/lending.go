package soak

import (
	"bytes"
	"sync"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

// leastLent is the size from which the producer does not copy a lent value.
const leastLent = 8 << 10

// loans are the values that a producer has been lent. Each is wiped at the first
// word of its outcome, so that any later use stores a damaged record.
type loans struct {
	mu     sync.Mutex
	values map[history.ID][]byte
}

// lend gives a large record a value of its own.
func (l *loans) lend(id history.ID, r evenkeel.Record) evenkeel.Record {
	if l.values != nil && len(r.Value) >= leastLent {
		l.mu.Lock()
		defer l.mu.Unlock()
		r.Value, r.Lent = bytes.Clone(r.Value), true
		l.values[id] = r.Value
	}
	return r
}

func (l *loans) reclaim(id history.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.values[id])
	delete(l.values, id)
}

func (l *loans) reclaimBefore(end history.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, value := range l.values {
		if id < end {
			clear(value)
			delete(l.values, id)
		}
	}
}
