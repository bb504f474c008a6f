package producer

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

var (
	errNoLeader = errors.New("the partition has no leader")
	errSilent   = errors.New("the broker has not answered in time")
)

// faultLocked is the error that keeps the lane from moving, or nil if it only waits.
func (lk *linkSet) faultLocked(l *lane) error {
	switch {
	case l.broker == nil:
		return errNoLeader
	case l.link != nil && l.link.err != nil:
		return l.link.err
	case l.wantsID:
		return lk.ids.err
	case l.lastReply.WaitsForFollower() || errors.Is(l.lastReply.Err, errWithdrawn):
		return nil
	default:
		return l.lastReply.Cause()
	}
}

// troubleLocked is the best account of why the lane's records are late.
func (lk *linkSet) troubleLocked(l *lane) error {
	if l.lastReply.WaitsForFollower() {
		return cmp.Or(lk.faultLocked(l), l.lastReply.Cause())
	}
	return cmp.Or(lk.faultLocked(l), errSilent)
}

func (lk *linkSet) quietLocked(k *link, now time.Time) time.Duration {
	if k == nil || len(k.requests) == 0 {
		return 0
	}
	return lk.waitedLocked(k.broker, k.quietSince, now)
}

func (lk *linkSet) dropSilentLocked(now time.Time) {
	for _, b := range lk.brokers {
		for _, k := range []*link{&b.main, &b.aside} {
			if lk.quietLocked(k, now) >= lk.config.RequestTimeout {
				lk.resetLocked(k, fmt.Errorf("broker at %s: no answer in %v", b.address, lk.config.RequestTimeout), now)
			}
		}
	}
}

func (lk *linkSet) probeLocked(k *link, now time.Time) {
	lk.connectLocked(k, now)
	if k.open && len(k.requests) == 0 && now.Sub(k.broker.probedAt) >= probeInterval {
		k.broker.probedAt = now
		lk.launchLocked(lk.newRequestLocked(k, 0), now)
	}
}

// probeAnsweredLocked lets stalled lanes recover that have nothing to send, and so
// no other way to show that they are well.
func (lk *linkSet) probeAnsweredLocked(b *broker, latency time.Duration, now time.Time) {
	for _, l := range lk.lanes.all {
		if l.broker == b && l.needsProbe() {
			lk.watcher.noteMovingLocked(l, latency, now)
		}
	}
}

func (l *lane) needsProbe() bool {
	return l.health.State() == health.Stalled && len(l.front) == 0 && l.topic.canReplicate(l.state)
}

func (t *topic) canReplicate(state cluster.Partition) bool {
	return state.InSync >= min(t.settings.MinInSync, state.Replicas)
}

func (lk *linkSet) resetBrokerLocked(b *broker, cause error, now time.Time) {
	lk.resetLocked(&b.main, cause, now)
	lk.resetLocked(&b.aside, cause, now)
}

// resetLocked closes the connection and ends every attempt on it at once.
func (lk *linkSet) resetLocked(k *link, cause error, now time.Time) {
	if k.pipe != nil {
		k.cancel()
		lk.workers.Go(k.pipe.Close)
	}
	if k.timer != nil {
		k.timer.Stop()
	}
	requests := k.requests
	k.pipe, k.open, k.requests, k.timerAt, k.limit = nil, false, nil, time.Time{}, health.RequestLimit{}
	if !errors.Is(cause, errWithdrawn) {
		k.err, k.retryAt = cause, now.Add(sender.Backoff(k.failures, longestReconnect, lk.random))
		k.failures++
		lk.wakeRefresh.raise()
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
			lk.lanes.advanceLocked(a.lane, now)
		}
	}
}
