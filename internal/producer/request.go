package producer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

// request is a produce request in flight.
type request struct {
	sender.Exchange
	link     *link
	pipe     *cluster.Pipe
	verified <-chan error // if set, the request succeeds only if this does too
	attempts []attempt    // one for each of Exchange.Parts
	size     int          // of those parts, before any compression
	sentAt   time.Time
	over     bool // its link was reset, which ended the attempts
}

type attempt struct {
	lane   *lane
	batch  *queued
	ticket sender.Ticket
}

func (lk *linkSet) newRequestLocked(k *link, parts int) *request {
	r := &request{link: k, attempts: make([]attempt, 0, parts)}
	r.Parts = make([]sender.Part, 0, parts)
	r.Acks = lk.config.Acks
	r.Compressor = lk.compressor
	return r
}

// partSize is the most that a batch of the front adds to a request.
func (l *lane) partSize(index int) int {
	return l.front[index].Size() + len(l.topic.name) + partOverhead
}

func (r *request) add(l *lane, index int) {
	q := l.front[index]
	if q == l.open() {
		l.closeOpen()
	}
	ticket, stamp := l.window.Send(index, q.Count(), q.Newest())
	q.request, r.size = r, r.size+l.partSize(index)
	r.attempts = append(r.attempts, attempt{lane: l, batch: q, ticket: ticket})
	r.Parts = append(r.Parts, sender.Part{Topic: l.topic.name, TopicID: l.topic.id, Partition: l.partition, Batch: &q.Batch, Stamp: stamp})
}

func (lk *linkSet) launchLocked(r *request, now time.Time) {
	k := r.link
	if len(k.requests) == 0 {
		k.quietSince = now
		r.Follow(nil)
	} else {
		r.Follow(&k.requests[len(k.requests)-1].Exchange)
	}
	r.pipe, r.sentAt, k.requests = k.pipe, now, append(k.requests, r)
	select {
	case lk.couriers <- r:
	default:
		lk.workers.Go(func() { lk.courier(r) })
	}
}

// courier is a goroutine that carries one request after another. A new one
// for each would spend longer growing its stack than encoding a small request.
func (lk *linkSet) courier(r *request) {
	for {
		lk.carry(r)
		select {
		case r = <-lk.couriers:
		case <-lk.ctx.Done():
			return
		}
	}
}

func (lk *linkSet) carry(r *request) {
	throttle, err := r.Do(r.pipe)
	if err == nil && r.verified != nil {
		err = <-r.verified
	}
	lk.mu.Lock()
	defer lk.mu.Unlock()
	now := time.Now()
	switch {
	case r.over:
	case errors.Is(err, kerr.UnsupportedVersion):
		lk.haltLocked(err)
	case err != nil:
		lk.resetLocked(r.link, fmt.Errorf("broker at %s: %w", r.link.broker.address, err), now)
	default:
		lk.answeredLocked(r, throttle, now)
	}
	lk.dispatchLocked(now)
}

func (lk *linkSet) answeredLocked(r *request, throttle time.Duration, now time.Time) {
	k, b := r.link, r.link.broker
	k.requests = slices.DeleteFunc(k.requests, func(other *request) bool { return other == r })
	if !k.open || r.RoundTrip < k.quickest {
		k.quickest = r.RoundTrip
	}
	k.open, k.err, k.failures, k.quietSince = true, nil, 0, now
	lk.touchLocked(k)
	lk.clock.expire()

	latency := lk.waitedLocked(b, r.sentAt, now)
	if throttle > 0 {
		b.excusedUntil = now.Add(throttle)
	}
	if len(r.attempts) == 0 {
		lk.probeAnsweredLocked(b, latency, now)
		return
	}
	if lk.config.Acks != AcksNone { // without replies, a request that is too large would be lost unnoticed
		k.limit.Answered(r.size, latency)
	}
	var slowest time.Duration
	stored, sidelined := false, false
	for i, a := range r.attempts {
		l, answer := a.lane, &r.Parts[i].Answer
		if answer.Stored() {
			stored, slowest = true, max(slowest, latency)
			if l.lastReply.WaitsForFollower() {
				slowest = max(slowest, lk.waitedLocked(b, l.stuckSince, now))
			}
			l.aside = l.aside && latency >= sender.ReplicationWait/2
			lk.watcher.noteMovingLocked(l, latency, now)
		} else {
			sidelined = sidelined || answer.WaitsForFollower()
			l.aside = l.aside || answer.WaitsForFollower()
			lk.wakeRefresh.raise()
		}
		a.end(lk.amendLocked(a, answer.Reply, r.sentAt, now), r.sentAt)
		lk.lanes.advanceLocked(l, now)
		if answer.LeaderEpoch > l.state.Epoch {
			lk.followHintLocked(l, answer, now)
		}
	}
	if stored {
		b.pace.Add(slowest)
		if k == &b.main && !lk.config.UseSlowBrokers { // the aside link waits for a follower, which is not this broker
			lk.watcher.noteSpeedLocked(b, latency, now)
		}
	}
	// The requests behind this one hold the same partitions, and would each wait as long.
	if sidelined && k == &b.main && len(k.requests) > 0 {
		lk.resetLocked(k, errWithdrawn, now)
	}
}

func (a attempt) end(reply sender.Reply, sentAt time.Time) {
	l := a.lane
	a.batch.request = nil
	reply.Whole, reply.Bytes = a.batch.Whole(), a.batch.Size()
	if reply.TooLarge() && !reply.Whole {
		reply.Cut = a.batch.cut()
		reply.Whole = reply.Cut == 0
	}
	l.window.Report(a.ticket, reply)
	if reply.Stored() {
		return
	}
	if _, doubted := l.window.Doubted(); doubted && mayBeForgotten(a.batch, time.Now()) {
		l.suspect = true
	}
	if l.stuckSince.IsZero() {
		l.stuckSince = sentAt
	}
	// Batches behind a failed one fail too, for a reason that would mislead.
	if a.batch == l.front[0] && (l.lastReply.Stored() || !errors.Is(reply.Err, errWithdrawn)) {
		l.lastReply = reply
	}
}

func (lk *linkSet) followHintLocked(l *lane, answer *sender.Answer, now time.Time) {
	lk.learnBrokerLocked(answer.Leader, answer.LeaderAddress, now)
	state := l.state
	state.Leader, state.Epoch = answer.Leader, answer.LeaderEpoch
	lk.setLeaderLocked(l, state, now)
}
