package sidecar

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A stalled partition may keep a reply waiting for shortPatience if giving up
	// costs only a retry, and for longPatience if the spool should take the batch
	// or the client would have to be told that it failed.
	shortPatience = 250 * time.Millisecond
	longPatience  = 3 * time.Second

	// flushAt bounds the replies that are gathered for one write, and the buffer that is kept for them.
	flushAt = 16 << 10
)

// reply is what a client is owed for one request.
type reply struct {
	budget  *budget
	weight  int    // its share of that
	end     int    // where it ends in the writer's buffer
	encoded []byte // if it was ready at once

	// The rest is for a produce request.
	correlation        int32
	version            int16
	silent             bool // acks=0
	whole              bool // its client may fail or retry it as a whole; see takeWhole
	received, deadline time.Time
	parts              []part
	barred             result // if set, it refuses every batch that is not a retry
	unfound            string // the latest topic that could not be looked up
	whyUnfound         result
}

// noteErrors follows the last part's result. It comes before the write, which the client's next request may follow at once.
func (r *reply) noteErrors() {
	if !r.whole || !slices.ContainsFunc(r.parts, func(p part) bool { return p.result.err != nil }) {
		return
	}
	for i := range r.parts {
		if d := r.parts[i].delivery; d != nil {
			d.spoiled.Store(true)
		}
	}
}

// writer is the state of a connection's writing goroutine. It gathers the
// replies that are ready, and writes them before it waits for anything.
type writer struct {
	*conn
	out      []byte
	gathered []*reply
	health   *health
	waiting  context.Context // ends with health or the connection
	response kmsg.ProduceResponse
	results  []kmsg.ProduceResponseTopicPartition
}

func (c *conn) writeReplies() {
	w := writer{conn: c}
	for r := range c.replies {
		if r.encoded != nil {
			w.out = append(w.out, r.encoded...)
		} else {
			for i := range r.parts {
				w.resolve(r, &r.parts[i])
			}
			r.noteErrors()
			w.appendProduce(r)
		}
		r.end = len(w.out)
		if w.gathered = append(w.gathered, r); len(c.replies) == 0 || len(w.out) >= flushAt {
			w.flush()
		}
	}
}

// resolve waits for a part's result, for as long as that is better than giving up.
func (w *writer) resolve(r *reply, p *part) {
	if p.delivery == nil {
		return
	}
	if len(w.gathered) > 0 && p.delivery.fate() == unsettled {
		w.flush()
	}
	s := w.server
	settling := s.settling.Load()
	for patient := true; patient; {
		h, ctx := s.health.Load(), ended
		if patient = w.ctx.Err() == nil && !w.givesUp(h, r, p, time.Now()); patient {
			ctx = w.until(h)
		}
		if p.result, p.fate = p.delivery.await(ctx); p.fate != unsettled {
			break
		}
	}
	if p.fate.failed() {
		p.delivery.dismissed.Store(true)
		return
	}
	if p.fate != unsettled && !p.delivery.hidesFailure() {
		return
	}
	p.fate = unsettled
	// The next process will not know the batch, so a server that is stopping must not ask for it again.
	if p.idempotent() && !s.stopping.Load() {
		p.result = refused(errStillOut, "the batch is still on its way to Kafka")
		if !p.delivery.awaited.Swap(true) {
			s.awaited.Add(1)
		}
	} else {
		p.result = unknownOutcome("Kafka has not answered in time")
	}
	// A server that began to stop just now may have looked at awaited too early. It is about to settle the batch.
	if !settling && s.settling.Load() {
		w.resolve(r, p)
	}
}

// until also ends with the connection, so that what it was owed is kept before its client is back.
func (w *writer) until(h *health) context.Context {
	if w.health != h {
		ctx, cancel := context.WithCancel(w.ctx)
		context.AfterFunc(h.current, cancel)
		w.health, w.waiting = h, ctx
	}
	return w.waiting
}

func (w *writer) givesUp(h *health, r *reply, p *part, now time.Time) bool {
	s := w.server
	spools := s.config.Producer.SpoolDir != ""
	if s.settling.Load() {
		return false // the producer is closing, and will have spooled the batch within closeGrace
	}
	if now.After(r.deadline) {
		return true
	}
	since, stalled := h.stalledSince(p.topicPartition, movesKeys(&s.config.Producer, p.topic))
	holdsUpOthers := w.severalTargets.Load() && h.someMoving
	if !stalled || s.stopping.Load() || !p.idempotent() && !holdsUpOthers {
		return false
	}
	patience := longPatience
	if p.idempotent() && !spools {
		patience = shortPatience
	}
	if min(now.Sub(since), now.Sub(p.delivery.taken)) < patience {
		return false
	}
	if spools {
		s.overdue.Store(p.topicPartition, p.delivery)
	}
	return true
}

func (w *writer) appendProduce(r *reply) {
	topics, results := w.response.Topics[:0], w.results[:0]
	for i, start := 0, 0; i < len(r.parts); i++ {
		p := &r.parts[i]
		result := kmsg.NewProduceResponseTopicPartition()
		result.Partition, result.BaseOffset = p.partition, p.result.offset
		if p.result.err != nil {
			result.ErrorCode, result.ErrorMessage = p.result.err.Code, &p.result.message
		}
		if results = append(results, result); i+1 == len(r.parts) || r.parts[i+1].topic != p.topic {
			topics, start = append(topics, kmsg.ProduceResponseTopic{Topic: p.topic, Partitions: results[start:]}), i+1
		}
	}
	w.response.Topics, w.results = topics, results
	w.out = appendResponse(w.out, r.correlation, r.version, &w.response)
	if len(r.parts) > 64 {
		w.response.Topics, w.results = nil, nil // what a connection keeps is outside every budget
	}
}

func (w *writer) flush() {
	if len(w.gathered) == 0 {
		return
	}
	written, err := w.writing.move(w.out, w.stream.Write)
	if err != nil {
		w.cut()
	}
	now := time.Now()
	for _, r := range w.gathered {
		for i := range r.parts {
			w.finish(&r.parts[i], r.end <= written, now)
		}
		if r.encoded == nil && r.end <= written {
			w.answeredAt = now
			w.server.metrics.replySeconds.Observe(now.Sub(r.received).Seconds())
		}
		r.budget.give(r.weight)
	}
	clear(w.gathered)
	if w.gathered, w.out = w.gathered[:0], w.out[:0]; cap(w.out) > 2*flushAt {
		w.out = nil
	}
}

// finish notes what a client has been told of a part, if anything.
func (w *writer) finish(p *part, written bool, now time.Time) {
	s := w.server
	if !written {
		if p.delivery != nil && !p.idempotent() {
			s.orphans.keep(p.orphanID(), p.delivery)
		}
		s.metrics.count(unanswered)
		return
	}
	if p.refusal != nil {
		p.refusal.heard.Store(new(now))
	}
	if p.delivery != nil && !p.result.retriable() {
		p.delivery.told.Store(true)
		if p.delivery.awaited.Swap(false) {
			s.awaited.Add(-1)
		}
	}
	switch {
	case p.fate == stored:
		s.metrics.count(answeredByKafka)
	case p.fate == spooled:
		s.metrics.count(answeredByDisk)
	case p.result.retriable():
		s.metrics.count(deferred)
	default:
		s.metrics.count(failed)
		if p.delivery != nil {
			s.warn("told a client that a batch failed", "topic", p.topic, "partition", p.partition, "cause", p.result.message)
		}
	}
}
