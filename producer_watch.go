package evenkeel

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/health"
)

const (
	// A tick visits every lane, so with thousands it comes less often while all is calm.
	shortestTick = 25 * time.Millisecond
	longestTick  = 100 * time.Millisecond
	tickPerLane  = 50 * time.Microsecond
	// A tick this late means that our own process stood still, not the brokers.
	pauseThreshold = 225 * time.Millisecond
	// A request this quiet is not worth waiting for once there is reason to end it.
	quietThreshold = 100 * time.Millisecond
	probeInterval  = 500 * time.Millisecond
	// idleRelease is how long an idle producer keeps spare buffers.
	idleRelease = 10 * time.Second
	// longestDivert is how long a stalled lane that never fills waits before it is rerouted.
	longestDivert = 15 * time.Second
)

func (p *Producer) startWatch() {
	if !p.watching {
		p.watching = true
		p.wakeWatch.raise()
	}
}

// watch is the goroutine that judges lanes and serves backoffs and deadlines.
// It ticks only while there is something to watch.
func (p *Producer) watch() {
	ticker := time.NewTicker(idleRelease)
	defer ticker.Stop()
	for {
		ticker.Reset(idleRelease)
		select {
		case <-p.ctx.Done():
			return
		case <-ticker.C:
			p.mu.Lock()
			p.pool.Clear()
			p.mu.Unlock()
			continue
		case <-p.wakeWatch:
		}
		for last, next := time.Now(), shortestTick; next > 0; {
			ticker.Reset(next)
			select {
			case <-p.ctx.Done():
				return
			case <-ticker.C:
				last, next = p.tick(last, next)
			}
		}
	}
}

// tick returns how long to wait for the next one, or 0 if none is needed.
func (p *Producer) tick(last time.Time, interval time.Duration) (now time.Time, next time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now = time.Now()
	if p.stopped {
		return now, 0
	}
	elapsed := now.Sub(last)
	if elapsed-interval > pauseThreshold {
		p.resumedAt, elapsed = now, 0
	}
	p.clock.expire()
	p.dropSilentLinks(now)
	p.compareBrokers(now)
	for _, l := range p.lanes {
		p.judge(l, elapsed, now)
	}
	busy, calm := false, true
	for _, l := range p.lanes { // after all verdicts, so that nothing moves to a lane that stalls in this tick
		p.tend(l, now)
		busy = busy || l.hasWork() || l.health.State() != health.Healthy || l.broker == nil
		calm = calm && l.isCalm()
	}
	p.dispatch(now)
	if p.refusal != nil {
		p.announce() // Close looks at the time since the last progress
	}
	switch p.watching = busy; {
	case !busy:
		return now, 0
	case !calm:
		return now, shortestTick
	default:
		return now, min(max(time.Duration(len(p.lanes))*tickPerLane, shortestTick), longestTick)
	}
}

// isCalm reports whether no verdict, backoff or save can fall due within the longest tick.
func (l *laneQueue) isCalm() bool {
	return l.silence+longestTick < health.MinPatience && l.stuckSince.IsZero() && l.health.State() == health.Healthy && !l.spilled()
}

func (p *Producer) quiet(k *link, now time.Time) time.Duration {
	if k == nil || len(k.requests) == 0 {
		return 0
	}
	return p.waited(k.broker, k.quietSince, now)
}

func (p *Producer) dropSilentLinks(now time.Time) {
	for _, b := range p.brokers {
		for _, k := range []*link{&b.main, &b.aside} {
			if p.quiet(k, now) >= p.config.RequestTimeout {
				p.resetLink(k, fmt.Errorf("broker at %s: no answer in %v", b.address, p.config.RequestTimeout), now)
			}
		}
	}
}

// compareBrokers measures each lane's silence and sets each broker's patience
// from how long the others take. A broker takes as long as its quickest lane.
func (p *Producer) compareBrokers(now time.Time) {
	const leadsNothing, idle = -1, math.MaxInt64
	for _, b := range p.brokers {
		b.takes = leadsNothing
	}
	for _, l := range p.lanes {
		l.silence = p.quiet(l.link, now)
		if !l.stuckSince.IsZero() {
			l.silence = max(l.silence, p.waited(l.broker, l.stuckSince, now))
		}
		if l.wantsID {
			l.silence = max(l.silence, p.waited(nil, p.ids.servedAt, now))
		}
		if b := l.broker; b != nil {
			if b.takes == leadsNothing {
				b.takes = idle
			}
			if l.health.State() != health.Stalled && (len(l.front) > 0 || l.silence > 0) {
				b.takes = min(b.takes, l.silence)
			}
		}
	}
	peers := make(health.Peers, 0, len(p.brokers))
	for _, b := range p.brokers {
		if b.takes == idle {
			b.takes = 0
		}
		if b.takes != leadsNothing {
			b.takes = max(b.takes, time.Duration(b.pace))
			peers = append(peers, b.takes)
		}
	}
	slices.Sort(peers)
	for _, b := range p.brokers {
		b.patience = peers.Patience(b.takes)
	}
}

func (p *Producer) judge(l *laneQueue, elapsed time.Duration, now time.Time) {
	sample := health.Sample{Elapsed: elapsed, Silence: l.silence, Patience: health.MinPatience, Failing: p.fault(l) != nil}
	var usual time.Duration
	if l.broker != nil {
		sample.Patience, usual = l.broker.patience, time.Duration(l.broker.pace)
	}
	before := l.health.State()
	l.health.Observe(now, sample)
	switch l.health.State() {
	case before:
	case health.Stalled:
		l.stallCause = p.trouble(l)
		p.totals.Stalls++
		p.logLane(l, levelWarn, "partition stalled", "cause", l.stallCause)
		p.announce()
	case health.Healthy:
		p.logLane(l, levelInfo, "partition recovered")
	}
	overdue := l.health.State() == health.Stalled || l.silence >= health.Patience(usual)
	if overdue && !l.overdue {
		p.announce()
	}
	l.overdue = overdue
	if sample.Failing || overdue || l.silence >= max(2*usual, 2*quietThreshold) {
		p.wakeRefresh.raise() // there may be a new leader
	}
	p.reweigh(l, now)
}

// noteMoving takes a good reply as a sign of the lane's health.
func (p *Producer) noteMoving(l *laneQueue, latency time.Duration, now time.Time) {
	if l.health.State() == health.Stalled && l.broker != nil {
		if l.health.Answered(now, latency, l.broker.patience); l.health.State() != health.Stalled {
			p.logLane(l, levelInfo, "partition is moving again")
		}
	}
}

// reweigh tells the budget and the router how much the lane should get.
func (p *Producer) reweigh(l *laneQueue, now time.Time) {
	if l.broker == nil || l.health.State() == health.Stalled {
		l.account.Join(&p.stuck)
	} else {
		l.account.Join(&l.broker.memory)
	}
	weight := math.Ceil(l.health.Weight(now)*10) / 10
	if l.broker == nil || l.disk.unread > 0 {
		weight = 0
	}
	if weight == l.weight {
		return
	}
	if l.weight == 0 {
		l.topic.available++
		l.diverted = false
	} else if weight == 0 {
		l.topic.available--
	}
	l.weight = weight
	l.topic.router.SetWeight(l.partition, weight)
	p.announce()
}

// tend does whatever has come due in a lane.
func (p *Producer) tend(l *laneQueue, now time.Time) {
	if !l.followLeader() && p.quiet(l.link, now) >= quietThreshold {
		p.resetLink(l.link, errWithdrawn, now) // the old leader may never answer
	}
	if l.health.State() == health.Stalled {
		if p.config.OnStall == StallReroute && l.topic.available > 0 && len(l.front) > 0 &&
			now.Sub(l.front[0].opened) >= min(longestDivert, p.config.DeliveryTimeout/2) {
			p.divert(l, now)
		}
		p.evacuate(l, now)
	}
	if p.disk == nil {
		p.expire(l, now)
	} else {
		p.tendSpool(l, now)
	}
	p.offer(l, now)
	if k := l.link; k != nil && (k.err != nil || l.needsProbe()) {
		p.probe(k, now)
	}
}

func (p *Producer) probe(k *link, now time.Time) {
	p.connect(k, now)
	if k.open && len(k.requests) == 0 && now.Sub(k.broker.probedAt) >= probeInterval {
		k.broker.probedAt = now
		p.launch(p.newRequest(k, 0), now)
	}
}

// expire fails the batches that are past the delivery deadline, or whose topic is gone.
func (p *Producer) expire(l *laneQueue, now time.Time) {
	// A batch expires with its oldest record, so it must not go on taking new ones.
	if l.open != nil && now.Sub(l.open.opened) >= max(p.config.DeliveryTimeout/32, p.config.Linger) {
		l.closeOpen()
	}
	for len(l.front) > 0 {
		head, cause := l.front[0], l.topic.gone
		if cause == nil && now.Sub(head.opened) < p.config.DeliveryTimeout {
			return
		}
		if cause == nil {
			cause = fmt.Errorf("not acknowledged within %v: %w", p.config.DeliveryTimeout, p.trouble(l))
		}
		if l.window.Flying() > 0 {
			if p.quiet(l.link, now) < quietThreshold {
				return // its reply is about to come
			}
			p.resetLink(l.link, errWithdrawn, now)
		}
		if len(l.front) > 0 && l.front[0] == head {
			p.giveUpHead(l, cause, now)
		}
	}
}
