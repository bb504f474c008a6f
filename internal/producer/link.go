package producer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

const longestReconnect = time.Second

// errWithdrawn ends attempts that we gave up for reasons of our own. It says nothing against the broker.
var errWithdrawn = errors.New("the request was withdrawn")

// linkSet gets the lanes' batches to their leaders. It decides when a request
// goes (link.go), reads its reply (request.go), and closes and probes the
// connections that fail (link_trouble.go).
type linkSet struct {
	*core
	lanes   *laneSet
	ids     *idQueue
	memory  *memory
	watcher *watcher

	listed     map[int32]string // the brokers of the latest metadata
	elected    bool             // a lane has had a new leader since the catalog last looked
	brokers    map[int32]*broker
	compressor kgo.Compressor // nil for none, also once a broker has refused the default
	touched    []*link        // those that have been offered a batch since the last dispatch
	couriers   chan *request  // the idle ones receive from it
}

// broker is a partition leader.
type broker struct {
	address string
	main    link
	aside   link // for partitions that wait for a follower
	memory  health.Group

	pace         health.Pace
	speed        health.Speed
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

	ready   []*lane   // each has a batch that may be sent
	due     time.Time // the earliest of those batches
	full    bool      // one of them can grow no more, or they fill a request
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

func (lk *linkSet) learnBrokersLocked(addresses map[int32]string, now time.Time) {
	if addresses != nil {
		lk.listed = addresses
	}
	for id, address := range addresses {
		lk.learnBrokerLocked(id, address, now)
	}
}

func (lk *linkSet) learnBrokerLocked(id int32, address string, now time.Time) {
	b := lk.brokers[id]
	if b == nil {
		// Until it has answered, expect it to be as far away as the broker that we asked.
		b = &broker{address: address, pace: health.Pace(lk.control.Latency()), patience: health.Patience(lk.control.Latency())}
		b.main.broker, b.aside.broker = b, b
		lk.brokers[id] = b
	}
	if b.address != address {
		b.address = address
		lk.resetBrokerLocked(b, errWithdrawn, now)
	}
}

func (lk *linkSet) setLeaderLocked(l *lane, state cluster.Partition, now time.Time) {
	b, elected := lk.brokers[state.Leader], state.Epoch != l.state.Epoch
	if state.InSync != l.state.InSync {
		l.window.Hurry()
	}
	l.state = state
	if b == l.broker && b != nil && !elected {
		return
	}
	if b != l.broker {
		l.broker, l.aside, lk.elected = b, false, true
	}
	if b != nil {
		b.main.retryAt = time.Time{}
		l.window.NewLeader()
	} else {
		lk.startWatchLocked()
	}
	lk.watcher.reweighLocked(l, now)
	lk.offerLocked(l, now)
}

// hurryLocked ends the open batch's linger. Follow it with dispatch.
func (lk *linkSet) hurryLocked(l *lane, now time.Time) {
	if l.open() != nil {
		l.open().due = now
		lk.offerLocked(l, now)
	}
}

// offerLocked puts the lane in line at its leader if it has a batch that may go.
// Follow it with dispatch, after all offers, so that lanes share requests.
func (lk *linkSet) offerLocked(l *lane, now time.Time) {
	if lk.stopped || l.retired || l.topic.gone != nil || !l.followLeader() || len(l.front) == 0 {
		return
	}
	k := l.link
	if k == nil {
		return
	}
	if l.window.NeedsID() {
		lk.ids.requestLocked(l, now)
	}
	lk.connectLocked(k, now)
	if l.suspect {
		lk.vouchLocked(l)
	}
	index, ok := l.next(now)
	if !ok {
		return
	}
	q := l.front[index]
	if len(k.ready) == 0 || q.due.Before(k.due) {
		k.due = q.due
	}
	k.full = k.full || q != l.open() && 2*q.Size() >= l.topic.batchBytes
	if !l.listed {
		l.listed, k.ready = true, append(k.ready, l)
	}
	lk.touchLocked(k)
}

// next returns the position in the front of the batch that may be sent now, if any.
func (l *lane) next(now time.Time) (index int, ok bool) {
	index, ok = l.window.Next(len(l.front), now)
	return index, ok && !l.suspect
}

// followLeader moves the lane to the right link, and reports whether it is there.
func (l *lane) followLeader() bool {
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

func (l *lane) unlist() {
	if l.listed {
		l.listed = false
		l.link.ready = slices.DeleteFunc(l.link.ready, func(other *lane) bool { return other == l })
	}
}

func (lk *linkSet) touchLocked(k *link) {
	if !k.touched {
		k.touched, lk.touched = true, append(lk.touched, k)
	}
}

// dispatchLocked sends what is due on the links that were touched.
func (lk *linkSet) dispatchLocked(now time.Time) {
	for len(lk.touched) > 0 {
		k := lk.touched[len(lk.touched)-1]
		lk.touched = lk.touched[:len(lk.touched)-1]
		for k.open && !lk.stopped && len(k.ready) > 0 && k.takesRequest() {
			if k.due.After(now) && lk.memory.hurried == 0 {
				lk.wakeWhenDueLocked(k, now)
				break
			}
			lk.sendReadyLocked(k, now)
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

func (lk *linkSet) wakeWhenDueLocked(k *link, now time.Time) {
	if k.timerAt.Equal(k.due) {
		return
	}
	k.timerAt = k.due
	if k.timer != nil {
		k.timer.Reset(k.due.Sub(now))
		return
	}
	k.timer = time.AfterFunc(k.due.Sub(now), func() {
		lk.mu.Lock()
		defer lk.mu.Unlock()
		k.timerAt = time.Time{}
		lk.touchLocked(k)
		lk.dispatchLocked(time.Now())
	})
}

// sendReadyLocked sends one batch of each lane in line, due or not: the request is going anyway.
func (lk *linkSet) sendReadyLocked(k *link, now time.Time) {
	const usualParts = 1024 // more than that seldom fit
	r := lk.newRequestLocked(k, min(len(k.ready), usualParts))
	taken, limit := 0, min(k.limit.Bytes(), lk.config.requestRoom())
	for _, l := range k.ready {
		if index, ok := l.next(now); ok {
			if r.size+l.partSize(index) > limit && len(r.attempts) > 0 {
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
		lk.launchLocked(r, now)
	}
	for _, a := range r.attempts {
		lk.offerLocked(a.lane, now)
	}
}

// connectLocked begins to open a closed link, once its backoff is over.
func (lk *linkSet) connectLocked(k *link, now time.Time) {
	if k.pipe != nil || now.Before(k.retryAt) || lk.stopped {
		return
	}
	address := k.broker.address
	pipe, err := lk.control.NewPipe(address, lk.config.Acks != AcksNone, lk.config.Zstd)
	if err != nil {
		lk.resetLocked(k, err, now)
		return
	}
	ctx, cancel := context.WithCancel(lk.ctx)
	k.pipe, k.cancel = pipe, cancel
	verified := make(chan error, 1)
	lk.workers.Go(func() { verified <- lk.control.Verify(ctx, address) })
	r := lk.newRequestLocked(k, 0)
	r.verified = verified
	lk.launchLocked(r, now)
}
