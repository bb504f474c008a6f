package sidecar

import (
	"context"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	// partWeight covers a part and its place in the response, with the longest name and message.
	partWeight = 1024

	// lookupPatience bounds the wait for a topic that the producer has yet to find.
	lookupPatience = time.Second

	newestOfKafkajs = 7 // of the produce request

	// spoolOverhead is generous for what a partition takes in the spool beside its records.
	spoolOverhead = 32 << 10

	// mostBlindRefusals bounds those that a connection keeps for partitions that may not exist.
	mostBlindRefusals = 256

	// refusalEcho is how long after a refusal a client's requests may still be ones that it sent before it heard.
	refusalEcho = 50 * time.Millisecond
)

// part is one partition's batch in a produce request.
type part struct {
	topicPartition
	batch    []byte // only while the request is being handled
	stamp    stamp
	delivery *delivery // nil if it was refused
	refusal  *refusal
	result   result
	fate     fate
}

func (p *part) idempotent() bool { return p.stamp.producerID >= 0 }

func (p *part) orphanID() orphanID {
	return orphanID{p.topicPartition, p.stamp.content, p.stamp.firstTime}
}

// refusal closes a partition to a client until it has heard that a batch was
// refused, so that those behind it do not pass it. A stream needs none.
type refusal struct{ heard atomic.Pointer[time.Time] }

func (r *refusal) echoes(now time.Time) bool {
	heard := r.heard.Load()
	return heard == nil || now.Sub(*heard) < refusalEcho
}

func (c *conn) produce(asked request) (*reply, error) {
	head, err := asked.body.produce(asked.version, func([]byte, int32, []byte) {})
	if err != nil {
		return nil, &offence{badRequest, err}
	}
	r := &reply{correlation: asked.correlation, version: asked.version, silent: head.acks == 0}
	r.budget, r.weight = c.server.memory.replies, partWeight*head.batches+partWeight/4
	if err := r.budget.take(c.ctx, r.weight); err != nil {
		return nil, err
	}
	// We answer before the client gives up, since it would then send again what we may yet store.
	// The least is what a stalled partition needs to reach the spool.
	r.received = time.Now()
	r.deadline = r.received.Add(min(max(head.timeout*4/5, 2*time.Second), time.Minute))
	r.parts = make([]part, 0, head.batches)
	_, _ = asked.body.produce(asked.version, func(topic []byte, partition int32, batch []byte) { // it was just checked
		r.parts = append(r.parts, c.newPart(head, topic, partition, batch))
	})

	ctx, cancel := context.WithDeadline(c.ctx, r.deadline)
	defer cancel()
	if r.whole = !c.namedItself && asked.version <= newestOfKafkajs && !r.silent; r.whole && len(r.parts) > 1 {
		c.takeWhole(ctx, r)
	} else {
		for i := range r.parts {
			c.take(ctx, r, &r.parts[i])
		}
	}
	for i := range r.parts {
		c.noteTaken(r, &r.parts[i])
	}
	if r.silent {
		r.budget.give(r.weight)
		return nil, nil
	}
	return r, nil
}

// newPart refuses a batch that no retry can mend.
func (c *conn) newPart(head produceHead, topic []byte, partition int32, batch []byte) part {
	p := part{topicPartition: topicPartition{c.lastTarget.topic, partition}, batch: batch, stamp: stamp{producerID: -1}}
	if string(topic) != p.topic {
		p.topic = string(topic)
	}
	if p.topicPartition != c.lastTarget && c.lastTarget.topic != "" {
		c.severalTargets.Store(true)
	}
	c.lastTarget = p.topicPartition
	switch {
	case head.transactional:
		c.turnAway(errTransaction)
		p.result = refused(kerr.TransactionalIDAuthorizationFailed, notForUs.message)
	case head.acks < -1 || head.acks > 1:
		p.result = refused(kerr.InvalidRequiredAcks, "acks must be all, 1 or 0")
	case !c.server.topics.allows(p.topic):
		p.result = refused(kerr.TopicAuthorizationFailed, "the topic is not on the sidecar's list")
	case p.topic == "":
		p.result = refused(kerr.InvalidTopicException, "the topic has no name")
	case len(batch) > magicAt && batch[magicAt] < 2:
		p.result = refused(kerr.UnsupportedForMessageFormat, "the client must use the record format of Kafka 0.11 and later")
	case len(batch) < recordsAt:
		p.result = refused(kerr.InvalidRecord, "the batch is cut short")
	default:
		if p.stamp = readStamp(batch); p.idempotent() && (p.stamp.first < 0 || p.stamp.epoch < 0) {
			p.result = refused(kerr.InvalidRecord, "the batch has a producer id, but no sequence or epoch")
		}
	}
	return p
}

// takeWhole is for a client that may send a whole request again when one
// partition is refused, as kafkajs does. It can be told only by its age. So
// the request is refused whole if we can foresee a refusal. If one comes after
// a batch was taken whose retry we might not recognise, it has to be final.
func (c *conn) takeWhole(ctx context.Context, r *reply) {
	r.barred = c.foresee(ctx, r)
	mustNotRetry := false
	for i := range r.parts {
		p := &r.parts[i]
		switch c.take(ctx, r, p); {
		case p.delivery != nil:
			mustNotRetry = mustNotRetry || !p.idempotent()
		case mustNotRetry:
			p.result = p.result.final()
		case p.result.retriable():
			r.barred = refused(errNoRoom, "another partition of the request was refused")
		}
	}
}

func (c *conn) foresee(ctx context.Context, r *reply) result {
	s, toSpool := c.server, int64(0)
	for i := range r.parts {
		p := &r.parts[i]
		if p.result.err != nil {
			continue
		}
		if c.isClosed(r, p) {
			return behindARefusal
		}
		if refusal := s.obstacle(ctx, r, p.topicPartition); refusal.retriable() {
			return refusal
		}
		if s.config.Producer.SpoolDir != "" && s.health.Load().stalled(p.topicPartition) {
			toSpool += 2*int64(len(p.batch)) + spoolOverhead
		}
	}
	// A request that is large beside the spool is still tried while the spool is half empty.
	if size := s.config.Producer.SpoolBytes; toSpool > 0 && s.producer.Stats().SpoolBytes+min(toSpool, size/2) > size {
		return refused(errNoDisk, "the spool is nearly full")
	}
	return result{}
}

var behindARefusal = refused(errNoRoom, "an earlier batch was not taken")

// take gives the part a delivery or a refusal.
func (c *conn) take(ctx context.Context, r *reply, p *part) {
	switch {
	case p.result.err != nil:
	case !r.silent && c.isClosed(r, p):
		p.result = behindARefusal
	case p.idempotent():
		c.takeInSequence(ctx, r, p)
	case r.silent:
		c.server.submit(ctx, r, p, nil)
	default:
		c.takeUnnumbered(ctx, r, p)
	}
}

func (c *conn) isClosed(r *reply, p *part) bool {
	earlier := c.refusals[p.topicPartition]
	if earlier != nil && !earlier.echoes(r.received) {
		delete(c.refusals, p.topicPartition)
		return false
	}
	return earlier != nil
}

// closeBehind follows a refusal that the client will retry. A request that is refused
// whole closes nothing, or its healthy partitions would bar the next, and so on for ever.
func (c *conn) closeBehind(r *reply, p *part) {
	if r.silent || r.barred.err != nil {
		return
	}
	if len(c.refusals) >= mostBlindRefusals && !c.server.health.Load().has(p.topicPartition) {
		maps.DeleteFunc(c.refusals, func(_ topicPartition, old *refusal) bool { return !old.echoes(r.received) })
		if len(c.refusals) >= mostBlindRefusals {
			return
		}
	}
	if c.refusals == nil {
		c.refusals = map[topicPartition]*refusal{}
	}
	p.refusal = new(refusal)
	c.refusals[p.topicPartition] = p.refusal
}

func (c *conn) takeInSequence(ctx context.Context, r *reply, p *part) {
	s := c.server
	stream := s.streams.get(streamID{p.stamp.producerID, p.topicPartition}, r.received)
	if stream == nil {
		p.result = refused(errNoRoom, fmt.Sprintf("the sidecar keeps track of at most %d pairs of a producer and a partition", s.streams.limit))
		c.closeBehind(r, p)
		return
	}
	stream.mu.Lock()
	defer stream.mu.Unlock()
	switch verdict, earlier := stream.judge(p.stamp); verdict {
	case fresh:
		if s.submit(ctx, r, p, stream.last); p.delivery != nil {
			stream.add(p.stamp, p.delivery)
		}
	case repeated:
		p.delivery = earlier
		s.metrics.repeated.Inc()
	case outOfOrder:
		p.result = refused(kerr.OutOfOrderSequenceNumber, "an earlier batch was not taken")
	case staleEpoch:
		p.result = refused(kerr.InvalidProducerEpoch, "the producer has used a later epoch")
	case windowFull:
		p.result = refused(errNoRoom, "too many earlier batches are still on their way")
	}
}

func (c *conn) takeUnnumbered(ctx context.Context, r *reply, p *part) {
	if p.delivery = c.server.orphans.claim(p.orphanID()); p.delivery != nil {
		c.server.metrics.repeated.Inc()
		return
	}
	if c.server.submit(ctx, r, p, nil); p.result.retriable() {
		c.closeBehind(r, p)
	}
}

// submit hands a batch to the producer, unless its reply would only hold up others.
func (s *Server) submit(ctx context.Context, r *reply, p *part, before *delivery) {
	if p.result = s.obstacle(ctx, r, p.topicPartition); p.result.err != nil {
		return
	}
	receipt, err := s.producer.SubmitBatch(ctx, p.topic, p.partition, p.batch)
	if err != nil {
		p.result = refusalFor(err)
		return
	}
	p.delivery = &delivery{taken: r.received, pending: &pending{
		receipt: receipt, before: before, home: p.partition, moves: movesKeys(&s.config.Producer, p.topic),
	}}
}

// obstacle returns a refusal if there is a known reason not to submit a batch.
func (s *Server) obstacle(ctx context.Context, r *reply, at topicPartition) result {
	switch h := s.health.Load(); {
	case r.barred.err != nil:
		return r.barred
	case !h.has(at):
		return s.findPartition(ctx, r, at)
	case h.stalled(at) && !r.silent:
		return s.refuseIfBlocked(h, at)
	default:
		return result{}
	}
}

// findPartition returns a refusal unless the producer can send to the partition.
func (s *Server) findPartition(ctx context.Context, r *reply, at topicPartition) result {
	if at.topic == r.unfound {
		return r.whyUnfound // or each of its partitions would hold up the connection as long again
	}
	if ctx.Err() != nil { // or one request could start thousands of look-ups at once
		return refusalFor(ctx.Err())
	}
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	partitions, err := s.producer.Partitions(ctx, at.topic)
	if err != nil {
		r.unfound, r.whyUnfound = at.topic, refusalFor(err)
		return r.whyUnfound
	}
	if at.partition < 0 || at.partition >= partitions {
		return refused(kerr.UnknownTopicOrPartition, fmt.Sprintf("the topic has %d partitions", partitions))
	}
	return result{}
}

// refuseIfBlocked returns a refusal if a stalled partition could not answer for
// a batch soon. One with nothing to send takes it, to learn when its broker is back.
func (s *Server) refuseIfBlocked(h *health, at topicPartition) result {
	stall := h.stalls[at]
	if s.config.Producer.SpoolDir == "" && stall.pending {
		return refused(errNoRoom, "the partition has stalled: "+stall.cause.Error())
	}
	if d, ok := s.overdue.Load(at); ok {
		if d.(*delivery).fate() == unsettled {
			return refused(errNoDisk, "the partition has stalled, and the spool is not taking its records")
		}
		s.overdue.CompareAndDelete(at, d)
	}
	return result{}
}

// noteTaken lets go of the request's bytes, and sends the batch on its way or reports its refusal.
func (c *conn) noteTaken(r *reply, p *part) {
	p.batch = nil
	switch {
	case p.result.err == nil && r.silent:
		c.server.metrics.count(unanswered)
	case p.result.err == nil:
		p.delivery.hurry()
	case r.silent:
		// A broker would hang up, but that would also lose what the client has sent to other partitions.
		c.server.metrics.count(dropped)
		c.warn("dropped a batch, and cannot tell its client, which uses acks=0", "topic", p.topic, "cause", p.result.message)
	case !p.result.retriable():
		c.warn("refused a batch for good", "topic", p.topic, "cause", p.result.message)
	case p.result.err != kerr.OutOfOrderSequenceNumber:
		c.warn("asked a client to send a batch again later", "topic", p.topic, "cause", p.result.message)
	}
}
