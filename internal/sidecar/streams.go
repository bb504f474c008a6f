package sidecar

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"
)

const (
	mostStreams = 1 << 17
	// leastMemory is how long an idle stream is safe from being forgotten. It
	// outlasts the time that clients take to give up on a request and retry.
	leastMemory = 2 * time.Minute

	mostOrphans = 1 << 14
	orphanLife  = 5 * time.Minute
)

type topicPartition struct {
	topic     string
	partition int32
}

type streamID struct {
	producerID int64
	topicPartition
}

// stream is what one idempotent client sends to one partition, over any connections.
type stream struct {
	id   streamID
	used time.Time // guarded by the table's lock

	mu sync.Mutex
	sequence
}

// streamTable remembers a bounded number of streams.
type streamTable struct {
	limit int

	mu    sync.Mutex
	byID  map[streamID]*list.Element
	byUse list.List // of *stream, least recently used first
}

// get returns nil if the stream is new and no other may be forgotten yet.
func (t *streamTable) get(id streamID, now time.Time) *stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	element := t.byID[id]
	if element == nil {
		if len(t.byID) >= t.limit {
			oldest := t.byUse.Front()
			if now.Sub(oldest.Value.(*stream).used) < leastMemory {
				return nil
			}
			delete(t.byID, t.byUse.Remove(oldest).(*stream).id)
		}
		if t.byID == nil {
			t.byID = map[streamID]*list.Element{}
		}
		element = t.byUse.PushBack(&stream{id: id})
		t.byID[id] = element
	}
	t.byUse.MoveToBack(element)
	s := element.Value.(*stream)
	s.used = now
	return s
}

func (t *streamTable) len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.byID)
}

// orphanage keeps the deliveries of clients without idempotence whose
// connection ended before our reply, so that the same batch sent again is not
// stored twice. Each stands for one later batch at most, so there is a stored
// copy for every acknowledgement even if that batch comes from another client.
type orphanage struct {
	count atomic.Int32 // spares most batches the lock

	mu     sync.Mutex
	byLook map[orphanID][]*delivery
}

type orphanID struct {
	topicPartition
	content   content
	firstTime int64
}

func (o *orphanage) keep(id orphanID, d *delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byLook == nil {
		o.byLook = map[orphanID][]*delivery{}
	}
	if o.count.Load() < mostOrphans {
		o.byLook[id] = append(o.byLook[id], d)
		o.count.Add(1)
	}
}

func (o *orphanage) claim(id orphanID) *delivery {
	if o.count.Load() == 0 {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	found := o.byLook[id]
	if len(found) == 0 {
		return nil
	}
	if o.byLook[id] = found[1:]; len(found) == 1 {
		delete(o.byLook, id)
	}
	o.count.Add(-1)
	return found[0]
}

func (o *orphanage) expire(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id, found := range o.byLook {
		if now.Sub(found[len(found)-1].taken) > orphanLife {
			delete(o.byLook, id)
			o.count.Add(-int32(len(found)))
		}
	}
}
