package producer

import (
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/outcome"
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

// watcher judges the lanes' health, and does whatever falls due with time.
type watcher struct {
	*core
	lanes  *laneSet
	links  *linkSet
	ids    *idQueue
	ledger *ledger
	memory *memory
	disk   *spooler
}

// run is the goroutine that judges lanes and serves backoffs and deadlines.
// It ticks only while there is something to watch.
func (w *watcher) run() {
	ticker := time.NewTicker(idleRelease)
	defer ticker.Stop()
	for {
		ticker.Reset(idleRelease)
		select {
		case <-w.ctx.Done():
			return
		case <-ticker.C:
			w.mu.Lock()
			w.memory.pool.Clear()
			w.mu.Unlock()
			continue
		case <-w.wakeWatch:
		}
		for last, next := time.Now(), shortestTick; next > 0; {
			ticker.Reset(next)
			select {
			case <-w.ctx.Done():
				return
			case <-ticker.C:
				last, next = w.tick(last, next)
			}
		}
	}
}

// tick returns how long to wait for the next one, or 0 if none is needed.
func (w *watcher) tick(last time.Time, interval time.Duration) (now time.Time, next time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now = time.Now()
	if w.stopped {
		return now, 0
	}
	elapsed := now.Sub(last)
	if elapsed-interval > pauseThreshold {
		w.resumedAt, elapsed = now, 0
	}
	w.clock.expire()
	w.links.dropSilentLocked(now)
	w.compareBrokersLocked(now)
	for _, l := range w.lanes.all {
		w.judgeLocked(l, elapsed, now)
	}
	if w.config.spools() && w.disk.countCopiesLocked() {
		w.disk.wake.raise()
	}
	w.lanes.limitTurnLocked(now)
	busy, calm := w.lanes.turn.group != nil, true
	for _, l := range w.lanes.all { // after all verdicts, so that nothing moves to a lane that stalls in this tick
		w.tendLocked(l, now)
		busy = busy || l.hasWork() || l.health.State() != health.Healthy || l.broker == nil
		calm = calm && l.isCalm()
	}
	w.links.dispatchLocked(now)
	if w.refusal != nil {
		w.announceLocked() // Close looks at the time since the last progress
	}
	switch w.watching = busy; {
	case !busy:
		return now, 0
	case !calm:
		return now, shortestTick
	default:
		return now, min(max(time.Duration(len(w.lanes.all))*tickPerLane, shortestTick), longestTick)
	}
}

// isCalm reports whether no verdict, backoff or save can fall due within the longest tick.
func (l *lane) isCalm() bool {
	return l.silence+longestTick < health.MinPatience && l.stuckSince.IsZero() && l.health.State() == health.Healthy && !l.spilled()
}

// compareBrokersLocked measures each lane's silence and sets each broker's patience
// from how long the others take. A broker takes as long as its quickest lane.
func (w *watcher) compareBrokersLocked(now time.Time) {
	const leadsNothing, idle = -1, math.MaxInt64
	for _, b := range w.links.brokers {
		b.takes = leadsNothing
	}
	for _, l := range w.lanes.all {
		l.silence = w.links.quietLocked(l.link, now)
		if !l.stuckSince.IsZero() {
			l.silence = max(l.silence, w.waitedLocked(l.broker, l.stuckSince, now))
		}
		if l.wantsID {
			l.silence = max(l.silence, w.waitedLocked(nil, w.ids.servedAt, now))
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
	peers := make(health.Peers, 0, len(w.links.brokers))
	for _, b := range w.links.brokers {
		if b.takes == idle {
			b.takes = 0
		}
		if b.takes != leadsNothing {
			b.takes = max(b.takes, time.Duration(b.pace))
			peers = append(peers, b.takes)
		}
	}
	slices.Sort(peers)
	for _, b := range w.links.brokers {
		b.patience = peers.Patience(b.takes)
	}
}

func (w *watcher) judgeLocked(l *lane, elapsed time.Duration, now time.Time) {
	sample := health.Sample{Elapsed: elapsed, Silence: l.silence, Patience: health.MinPatience, Failing: w.links.faultLocked(l) != nil}
	var usual time.Duration
	if l.broker != nil {
		sample.Patience, usual = l.broker.patience, time.Duration(l.broker.pace)
	}
	before := l.health.State()
	l.health.Observe(now, sample)
	switch l.health.State() {
	case before:
	case health.Stalled:
		l.stallCause = w.links.troubleLocked(l)
		w.ledger.totals.Stalls++
		w.logLaneLocked(l, slog.LevelWarn, "partition stalled", "cause", l.stallCause)
		w.announceLocked()
	case health.Healthy:
		w.logLaneLocked(l, slog.LevelInfo, "partition recovered")
	}
	overdue := l.health.State() == health.Stalled || l.silence >= health.Patience(usual)
	if overdue && !l.overdue {
		w.announceLocked()
	}
	l.overdue = overdue
	if l.topic.gone == nil && (sample.Failing || overdue || l.silence >= max(2*usual, 2*quietThreshold)) {
		w.wakeRefresh.raise() // there may be a new leader
	}
	w.reweighLocked(l, now)
}

// noteMovingLocked takes a good reply as a sign of the lane's health.
func (w *watcher) noteMovingLocked(l *lane, latency time.Duration, now time.Time) {
	if l.health.State() == health.Stalled && l.broker != nil {
		if l.health.Answered(now, latency, l.broker.patience); l.health.State() != health.Stalled {
			w.logLaneLocked(l, slog.LevelInfo, "partition is moving again")
		}
	}
}

// noteSpeedLocked compares a broker's replies with the others'. The next tick reweighs its lanes.
func (w *watcher) noteSpeedLocked(b *broker, latency time.Duration, now time.Time) {
	if !b.speed.Add(now, latency) {
		return
	}
	others := make([]time.Duration, 0, 16)
	for _, other := range w.links.brokers {
		if takes, known := other.speed.Takes(now); known && other != b {
			others = append(others, takes)
		}
	}
	before := b.speed.Weight()
	b.speed.Judge(now, others)
	switch takes, _ := b.speed.Takes(now); {
	case before == 1 && b.speed.Weight() < 1:
		w.logLocked(slog.LevelInfo, "a broker is slower than the others, so records that are free to move avoid it", "broker", b.address, "takes", takes)
	case before < 1 && b.speed.Weight() == 1:
		w.logLocked(slog.LevelInfo, "the broker is no longer slower than the others", "broker", b.address)
	}
}

// reweighLocked tells the budget and the router how much the lane should get.
func (w *watcher) reweighLocked(l *lane, now time.Time) {
	if l.broker == nil || l.health.State() == health.Stalled {
		l.account.Join(&w.memory.stuck)
	} else {
		l.account.Join(&l.broker.memory)
	}
	weight := math.Ceil(l.health.Weight(now)*10) / 10
	if l.broker == nil || l.disk.unread > 0 {
		weight = 0
	} else if l.topic.avoidsSlow {
		weight *= l.broker.speed.Weight()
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
	w.announceLocked()
}

// tendLocked does whatever has come due in a lane.
func (w *watcher) tendLocked(l *lane, now time.Time) {
	if !l.followLeader() && w.links.quietLocked(l.link, now) >= quietThreshold {
		w.links.resetLocked(l.link, errWithdrawn, now) // the old leader may never answer
	}
	if l.health.State() == health.Stalled {
		// A spooling lane never fills, and what it has saved can no longer move.
		if l.topic.policy == StallReroute && l.topic.available > 0 && (w.config.spools() ||
			len(l.front) > 0 && now.Sub(l.front[0].opened) >= min(longestDivert, w.config.DeliveryTimeout/2)) {
			w.lanes.divertLocked(l, now)
		}
		w.lanes.evacuateLocked(l, now)
	}
	switch {
	case !w.config.spools():
		w.expireLocked(l, now)
	case l.topic.gone != nil && l.disk.err != nil && !l.disk.writing:
		w.failUnsavedLocked(l, now)
		fallthrough
	default:
		w.disk.tendLocked(l, now)
	}
	w.lanes.checkRoomLocked(l)
	w.links.offerLocked(l, now)
	if k := l.link; k != nil && (k.err != nil || l.needsProbe()) {
		w.links.probeLocked(k, now)
	}
}

// expireLocked fails the batches that are past the delivery deadline, or whose topic is gone.
func (w *watcher) expireLocked(l *lane, now time.Time) {
	// A batch expires with its oldest record, so it must not go on taking new ones.
	if l.open() != nil && now.Sub(l.open().opened) >= max(w.config.DeliveryTimeout/32, w.config.Linger) {
		l.closeOpen()
	}
	for len(l.front) > 0 {
		head, cause := l.front[0], l.topic.gone
		if cause == nil && now.Sub(head.opened) < w.config.DeliveryTimeout {
			return
		}
		if cause == nil {
			cause = fmt.Errorf("%w within %v: %w", outcome.ErrExpired, w.config.DeliveryTimeout, w.links.troubleLocked(l))
		}
		if l.window.Flying() > 0 {
			if w.links.quietLocked(l.link, now) < quietThreshold {
				return // its reply is about to come
			}
			w.links.resetLocked(l.link, errWithdrawn, now)
		}
		if len(l.front) > 0 && l.front[0] == head {
			w.lanes.giveUpHeadLocked(l, cause, now)
		}
	}
}

// failUnsavedLocked fails the batches that have neither a topic nor room on disk to wait for.
func (w *watcher) failUnsavedLocked(l *lane, now time.Time) {
	if l.window.Flying() > 0 {
		w.links.resetLocked(l.link, errWithdrawn, now)
	}
	l.closeOpen()
	saved := 0
	for saved < len(l.front) && l.front[saved].saved == onDisk {
		saved++
	}
	for i, q := range l.inMemory()[saved:] {
		w.lanes.failLocked(l, q, saved+i < len(l.front) && l.window.MayBeStored(saved+i), l.topic.gone)
	}
	if saved < len(l.front) {
		l.window.Truncate(saved)
	}
	l.front, l.tail = slices.Delete(l.front, saved, len(l.front)), nil
}
