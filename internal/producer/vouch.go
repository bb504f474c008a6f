package producer

import (
	"errors"
	"log/slog"
	"time"

	"github.com/evenkeel/evenkeel/internal/sleep"
)

// A broker forgets a producer a day after the time of its last records, by
// default, and then stores whatever it is sent. For records with old times that
// can happen between an attempt and its retry. So before such a batch in doubt is
// sent again, we ask the leader whether it still knows us.

const (
	forgottenAfter = 23 * time.Hour // a little under producer.id.expiration.ms
	vouchRetry     = 250 * time.Millisecond
)

var errForgotten = errors.New("the broker no longer knows this producer, since the records' times are old, so a retry could store them twice")

func mayBeForgotten(q *queued, now time.Time) bool {
	return now.Sub(time.UnixMilli(q.Newest())) >= forgottenAfter
}

// vouchLocked asks once the lane could otherwise send.
func (lk *linkSet) vouchLocked(l *lane) {
	id, doubted := l.window.Doubted()
	if l.suspect = doubted; !doubted || l.asking || !l.link.open || l.window.Flying() > 0 {
		return
	}
	l.asking = true
	leader, address := l.broker, l.broker.address
	lk.workers.Go(func() {
		forgotten, err := lk.control.HasForgotten(lk.ctx, address, l.topic.name, l.partition, id)
		if err != nil {
			sleep.Within(lk.ctx, vouchRetry)
		}
		lk.mu.Lock()
		defer lk.mu.Unlock()
		l.asking = false
		if still, _ := l.window.Doubted(); err != nil || still != id || l.broker != leader || len(l.front) == 0 || lk.stopped {
			return // the next tick asks again if need be
		}
		now := time.Now()
		switch l.suspect = false; {
		case !forgotten:
		case l.front[0].saved == inMemory:
			lk.lanes.giveUpHeadLocked(l, errForgotten, now)
		default: // on disk, twice is better than not at all
			lk.logLaneLocked(l, slog.LevelWarn, "spooled records are sent again, and may be stored twice", "cause", errForgotten)
		}
		lk.offerLocked(l, now)
		lk.dispatchLocked(now)
	})
}
