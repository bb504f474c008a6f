package evenkeel

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

// request is a produce request in flight.
type request struct {
	sender.Exchange
	link     *link
	pipe     *cluster.Pipe
	verified <-chan error // if set, the request succeeds only if this does too
	attempts []attempt    // one for each of Exchange.Parts
	size     int          // of their batches
	sentAt   time.Time
	over     bool // its link was reset, which ended the attempts
}

type attempt struct {
	lane   *laneQueue
	batch  *queued
	ticket sender.Ticket
}

func (p *Producer) newRequest(k *link, parts int) *request {
	r := &request{link: k, attempts: make([]attempt, 0, parts)}
	r.Parts = make([]sender.Part, 0, parts)
	r.Acks = [...]int16{AcksAll: -1, AcksLeader: 1, AcksNone: 0}[p.config.Acks]
	r.Compressor = p.compressor
	return r
}

func (r *request) add(l *laneQueue, index int) {
	q := l.front[index]
	if q == l.open {
		l.closeOpen()
	}
	ticket, stamp := l.window.Send(index, q.Count(), q.Newest())
	q.request, r.size = r, r.size+q.Size()
	r.attempts = append(r.attempts, attempt{lane: l, batch: q, ticket: ticket})
	r.Parts = append(r.Parts, sender.Part{Topic: l.topic.name, TopicID: l.topic.id, Partition: l.partition, Batch: &q.Batch, Stamp: stamp})
}

func (p *Producer) launch(r *request, now time.Time) {
	k := r.link
	if len(k.requests) == 0 {
		k.quietSince = now
		r.Follow(nil)
	} else {
		r.Follow(&k.requests[len(k.requests)-1].Exchange)
	}
	r.pipe, r.sentAt, k.requests = k.pipe, now, append(k.requests, r)
	select {
	case p.couriers <- r:
	default:
		p.workers.Go(func() { p.courier(r) })
	}
}

// courier is a goroutine that carries one request after another. A new one
// for each would spend longer growing its stack than encoding a small request.
func (p *Producer) courier(r *request) {
	for {
		p.carry(r)
		select {
		case r = <-p.couriers:
		case <-p.ctx.Done():
			return
		}
	}
}

func (p *Producer) carry(r *request) {
	throttle, err := r.Do(r.pipe)
	if err == nil && r.verified != nil {
		err = <-r.verified
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	switch {
	case r.over:
	case errors.Is(err, kerr.UnsupportedVersion):
		p.halt(err)
	case err != nil:
		p.resetLink(r.link, fmt.Errorf("broker at %s: %w", r.link.broker.address, err), now)
	default:
		p.answered(r, throttle, now)
	}
	p.dispatch(now)
}

func (p *Producer) answered(r *request, throttle time.Duration, now time.Time) {
	k, b := r.link, r.link.broker
	k.requests = slices.DeleteFunc(k.requests, func(other *request) bool { return other == r })
	if !k.open || r.RoundTrip < k.quickest {
		k.quickest = r.RoundTrip
	}
	k.open, k.err, k.failures, k.quietSince = true, nil, 0, now
	p.touch(k)
	p.clock.expire()

	latency := p.waited(b, r.sentAt, now)
	if throttle > 0 {
		b.excusedUntil = now.Add(throttle)
	}
	if len(r.attempts) == 0 {
		p.probeAnswered(b, latency, now)
		return
	}
	k.limit.Answered(r.size, latency)
	var slowest time.Duration
	stored, sidelined := false, false
	for i, a := range r.attempts {
		l, answer := a.lane, &r.Parts[i].Answer
		if answer.Stored() {
			stored, slowest = true, max(slowest, latency)
			if l.lastReply.WaitsForFollower() {
				slowest = max(slowest, p.waited(b, l.stuckSince, now))
			}
			l.aside = l.aside && latency >= sender.ReplicationWait/2
			p.noteMoving(l, latency, now)
		} else {
			sidelined = sidelined || answer.WaitsForFollower()
			l.aside = l.aside || answer.WaitsForFollower()
			p.wakeRefresh.raise()
		}
		a.end(answer.Reply, r.sentAt)
		p.advance(l, now)
		if answer.LeaderEpoch > l.state.Epoch {
			p.followHint(l, answer, now)
		}
	}
	if stored {
		b.pace.Add(slowest)
	}
	// The requests behind this one hold the same partitions, and would each wait as long.
	if sidelined && k == &b.main && len(k.requests) > 0 {
		p.resetLink(k, errWithdrawn, now)
	}
}

func (a attempt) end(reply sender.Reply, sentAt time.Time) {
	l := a.lane
	a.batch.request = nil
	l.window.Report(a.ticket, reply)
	if reply.Stored() {
		return
	}
	if l.stuckSince.IsZero() {
		l.stuckSince = sentAt
	}
	// Batches behind a failed one fail too, for a reason that would mislead.
	if a.batch == l.front[0] && (l.lastReply.Stored() || !errors.Is(reply.Err, errWithdrawn)) {
		l.lastReply = reply
	}
}

func (p *Producer) followHint(l *laneQueue, answer *sender.Answer, now time.Time) {
	p.learnBroker(answer.Leader, answer.LeaderAddress, now)
	state := l.state
	state.Leader, state.Epoch = answer.Leader, answer.LeaderEpoch
	p.setLeader(l, state, now)
}

// probeAnswered lets stalled lanes recover that have nothing to send, and so
// no other way to show that they are well.
func (p *Producer) probeAnswered(b *broker, latency time.Duration, now time.Time) {
	for _, l := range p.lanes {
		if l.broker == b && l.needsProbe() {
			p.noteMoving(l, latency, now)
		}
	}
}

func (l *laneQueue) needsProbe() bool {
	return l.health.State() == health.Stalled && len(l.front) == 0 && l.topic.canReplicate(l.state)
}

func (t *topic) canReplicate(state cluster.Partition) bool {
	return state.InSync >= min(t.settings.MinInSync, state.Replicas)
}

// waited is the time since start, without any that a quota or our own pause explains.
func (p *Producer) waited(b *broker, start, now time.Time) time.Duration {
	waited := min(now.Sub(start), now.Sub(p.resumedAt))
	if b != nil {
		waited = min(waited, now.Sub(b.excusedUntil))
	}
	return max(waited, 0)
}
