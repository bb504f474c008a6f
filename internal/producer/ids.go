package producer

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// idFetchers overlap round trips. A longer line than this shares one id.
	idFetchers     = 32
	longestIDRetry = time.Second
	idRetry        = 100 * time.Millisecond
)

// idQueue holds the lanes that need a producer id.
//
// Kafka keeps a producer's epoch and sequence for each partition, so lanes can
// share an id and still bump alone. A few lanes get one each even so, which
// also suits servers that keep one epoch for an id, as plain kfake does.
// Thousands cannot: a busy broker takes seconds to give out so many.
type idQueue struct {
	*core
	links *linkSet

	waiting  []*lane
	fetchers int
	err      error     // of the latest attempt
	servedAt time.Time // or when the line formed: one that moves, however long, is no stall
}

func (iq *idQueue) requestLocked(l *lane, now time.Time) {
	if l.wantsID {
		return
	}
	l.wantsID, iq.waiting = true, append(iq.waiting, l)
	if len(iq.waiting) == 1 {
		iq.servedAt = now
	}
	if iq.fetchers < min(idFetchers, len(iq.waiting)) {
		iq.fetchers++
		iq.workers.Go(iq.fetch)
	}
}

func (iq *idQueue) fetch() {
	for wait := idRetry; ; wait = min(2*wait, longestIDRetry) {
		id, epoch, err := iq.control.ProducerID(iq.ctx)
		if !iq.give(id, epoch, err) || err != nil && !sleep.Within(iq.ctx, wait) {
			return
		}
	}
}

// give takes a fetcher's result, and reports whether it is still needed.
func (iq *idQueue) give(id int64, epoch int16, err error) bool {
	iq.mu.Lock()
	defer iq.mu.Unlock()
	if iq.stopped {
		return false
	}
	if iq.err = err; err == nil {
		iq.serveLineLocked(id, epoch)
	} else if errors.Is(err, kerr.ClusterAuthorizationFailed) || errors.Is(err, kerr.UnsupportedVersion) {
		iq.haltLocked(err)
	}
	if iq.fetchers > len(iq.waiting) || err != nil && iq.fetchers > 1 { // one is enough to wait out trouble
		iq.fetchers--
		return false
	}
	return true
}

// serveLineLocked hands a new id to the lane that has waited longest, or to a whole long line.
func (iq *idQueue) serveLineLocked(id int64, epoch int16) {
	served, now := iq.waiting, time.Now()
	if len(served) <= idFetchers {
		served = served[:min(len(served), 1)]
	}
	iq.waiting, iq.servedAt = iq.waiting[len(served):], now
	for _, l := range served {
		l.wantsID = false
		l.window.SetID(id, epoch)
		iq.links.offerLocked(l, now)
	}
	iq.links.dispatchLocked(now)
}
