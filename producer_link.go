package evenkeel

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

const longestReconnect = time.Second

// errWithdrawn ends attempts that we gave up for reasons of our own. It says nothing against the broker.
var errWithdrawn = errors.New("the request was withdrawn")

// broker is a partition leader.
type broker struct {
	address string
	main    link
	aside   link // for partitions that wait for a follower
	memory  health.Group

	pace         health.Pace
	excusedUntil time.Time     // by a quota
	takes        time.Duration // see health.Peers
	patience     time.Duration
	probedAt     time.Time
}

// link is one produce connection and the lanes that wait for it.
type link struct {
	broker *broker
	pipe   *cluster.Pipe // nil while closed
	cancel context.CancelFunc
	// open is set once an empty request has been answered. Batches wait for
	// that, since one that is never handed over is not in doubt and can still move.
	open bool

	ready   []*laneQueue // each has a batch that may be sent
	due     time.Time    // the earliest of those batches
	full    bool         // one of them can grow no more, or they fill a request
	timer   *time.Timer
	timerAt time.Time
	touched bool

	requests   []*request // in flight, oldest first
	limit      health.RequestLimit
	quickest   time.Duration // reply since it opened
	quietSince time.Time     // while there are any

	err      error // why it closed; nil again once it is open
	failures int
	retryAt  time.Time
}

// offer puts the lane in line at its leader if it has a batch that may go.
// Follow it with dispatch, after all offers, so that lanes share requests.
func (p *Producer) offer(l *laneQueue, now time.Time) {
	if p.stopped || l.retired || !l.followLeader() || len(l.front) == 0 {
		return
	}
	if l.window.NeedsID() {
		p.requestID(l, now)
	}
	k := l.link
	if k == nil {
		return
	}
	p.connect(k, now)
	index, ok := l.window.Next(len(l.front), now)
	if !ok {
		return
	}
	q := l.front[index]
	if len(k.ready) == 0 || q.due.Before(k.due) {
		k.due = q.due
	}
	k.full = k.full || q != l.open && 2*q.Size() >= l.topic.batchBytes
	if !l.listed {
		l.listed, k.ready = true, append(k.ready, l)
	}
	p.touch(k)
}

// followLeader moves the lane to the right link, and reports whether it is there.
func (l *laneQueue) followLeader() bool {
	var right *link
	if l.broker != nil && l.aside {
		right = &l.broker.aside
	} else if l.broker != nil {
		right = &l.broker.main
	}
	if right != l.link && l.window.Flying() == 0 {
		l.unlist()
		l.link = right
	}
	return right == l.link
}

func (l *laneQueue) unlist() {
	if l.listed {
		l.listed = false
		l.link.ready = slices.DeleteFunc(l.link.ready, func(other *laneQueue) bool { return other == l })
	}
}

func (p *Producer) touch(k *link) {
	if !k.touched {
		k.touched, p.touched = true, append(p.touched, k)
	}
}

// dispatch sends what is due on the links that were touched.
func (p *Producer) dispatch(now time.Time) {
	for len(p.touched) > 0 {
		k := p.touched[len(p.touched)-1]
		p.touched = p.touched[:len(p.touched)-1]
		for k.open && !p.stopped && len(k.ready) > 0 && k.takesRequest() {
			if k.due.After(now) && p.hurried == 0 {
				p.wakeWhenDue(k, now)
				break
			}
			p.sendReady(k, now)
		}
		k.touched = false
	}
}

func (k *link) takesRequest() bool {
	inFlight := health.Flight{Requests: len(k.requests), RoundTrip: k.quickest}
	for _, r := range k.requests {
		inFlight.Batches += len(r.attempts)
		inFlight.Bytes += r.size
	}
	return len(k.requests) < sender.MaxInFlight && inFlight.Deepens(k.full)
}

func (p *Producer) wakeWhenDue(k *link, now time.Time) {
	if k.timerAt.Equal(k.due) {
		return
	}
	k.timerAt = k.due
	if k.timer != nil {
		k.timer.Reset(k.due.Sub(now))
		return
	}
	k.timer = time.AfterFunc(k.due.Sub(now), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		k.timerAt = time.Time{}
		p.touch(k)
		p.dispatch(time.Now())
	})
}

// sendReady sends one batch of each lane in line, due or not: the request is going anyway.
func (p *Producer) sendReady(k *link, now time.Time) {
	const usualParts = 1024 // more than that seldom fit
	r := p.newRequest(k, min(len(k.ready), usualParts))
	taken := 0
	for _, l := range k.ready {
		if index, ok := l.window.Next(len(l.front), now); ok {
			if r.size+l.front[index].Size() > k.limit.Bytes() && len(r.attempts) > 0 {
				break
			}
			r.add(l, index)
		}
		l.listed = false
		taken++
	}
	k.ready = slices.Delete(k.ready, 0, taken)
	k.full = len(k.ready) > 0
	if len(r.attempts) > 0 {
		p.launch(r, now)
	}
	for _, a := range r.attempts {
		p.offer(a.lane, now)
	}
}

// connect begins to open a closed link, once its backoff is over.
func (p *Producer) connect(k *link, now time.Time) {
	if k.pipe != nil || now.Before(k.retryAt) || p.stopped {
		return
	}
	address := k.broker.address
	pipe, err := p.control.NewPipe(address, p.config.Acks != AcksNone, p.config.Compression == CompressionZstd)
	if err != nil {
		p.resetLink(k, err, now)
		return
	}
	ctx, cancel := context.WithCancel(p.ctx)
	k.pipe, k.cancel = pipe, cancel
	verified := make(chan error, 1)
	p.workers.Go(func() { verified <- p.control.Verify(ctx, address) })
	r := p.newRequest(k, 0)
	r.verified = verified
	p.launch(r, now)
}

func (p *Producer) resetLinks(b *broker, cause error, now time.Time) {
	p.resetLink(&b.main, cause, now)
	p.resetLink(&b.aside, cause, now)
}

// resetLink closes the connection and ends every attempt on it at once.
func (p *Producer) resetLink(k *link, cause error, now time.Time) {
	if k.pipe != nil {
		k.cancel()
		p.workers.Go(k.pipe.Close)
	}
	if k.timer != nil {
		k.timer.Stop()
	}
	requests := k.requests
	k.pipe, k.open, k.requests, k.timerAt, k.limit = nil, false, nil, time.Time{}, health.RequestLimit{}
	if !errors.Is(cause, errWithdrawn) {
		k.err, k.retryAt = cause, now.Add(sender.Backoff(k.failures, longestReconnect, p.random))
		k.failures++
		p.wakeRefresh.raise()
	}
	for _, r := range requests {
		r.over = true
		reply := sender.Reply{Err: cause, Sent: r.Abandon()}
		for _, a := range r.attempts {
			a.end(reply, r.sentAt)
		}
	}
	for _, r := range requests {
		for _, a := range r.attempts {
			p.advance(a.lane, now)
		}
	}
}
