package evenkeel

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// idFetchers overlap round trips. A longer line than this shares one id.
	idFetchers = 32
	idRetry    = 100 * time.Millisecond
)

// idQueue holds the lanes that need a producer id.
//
// Kafka keeps a producer's epoch and sequence for each partition, so lanes can
// share an id and still bump alone. A few lanes get one each even so, which
// also suits servers that keep one epoch for an id, as plain kfake does.
// Thousands cannot: a busy broker takes seconds to give out so many.
type idQueue struct {
	waiting  []*laneQueue
	fetchers int
	err      error     // of the latest attempt
	servedAt time.Time // or when the line formed: one that moves, however long, is no stall
}

func (p *Producer) requestID(l *laneQueue, now time.Time) {
	if l.wantsID {
		return
	}
	l.wantsID, p.ids.waiting = true, append(p.ids.waiting, l)
	if len(p.ids.waiting) == 1 {
		p.ids.servedAt = now
	}
	if p.ids.fetchers < min(idFetchers, len(p.ids.waiting)) {
		p.ids.fetchers++
		p.workers.Go(p.fetchIDs)
	}
}

func (p *Producer) fetchIDs() {
	for {
		id, epoch, err := p.control.ProducerID(p.ctx)
		if !p.giveID(id, epoch, err) || err != nil && !sleep.Within(p.ctx, idRetry) {
			return
		}
	}
}

// giveID takes a fetcher's result, and reports whether it is still needed.
func (p *Producer) giveID(id int64, epoch int16, err error) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return false
	}
	if p.ids.err = err; err == nil {
		p.serveLine(id, epoch)
	} else if errors.Is(err, kerr.ClusterAuthorizationFailed) || errors.Is(err, kerr.UnsupportedVersion) {
		p.halt(err)
	}
	if p.ids.fetchers > len(p.ids.waiting) {
		p.ids.fetchers--
		return false
	}
	return true
}

// serveLine hands a new id to the lane that has waited longest, or to a whole long line.
func (p *Producer) serveLine(id int64, epoch int16) {
	served, now := p.ids.waiting, time.Now()
	if len(served) <= idFetchers {
		served = served[:min(len(served), 1)]
	}
	p.ids.waiting, p.ids.servedAt = p.ids.waiting[len(served):], now
	for _, l := range served {
		l.wantsID = false
		l.window.SetID(id, epoch)
		p.offer(l, now)
	}
	p.dispatch(now)
}
