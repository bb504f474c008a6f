package producer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/health"
)

// This file decides whether a lane has room for new records, and wakes the
// senders that wait for it.

// admitsLocked reports whether the lane may take n more bytes for new records.
func (ls *laneSet) admitsLocked(l *lane, n int) bool {
	switch {
	case l.outrunsReplay() || ls.turn.holdsBack(l):
		return false
	case ls.memory.budget.Allows(&l.account, n):
		return true
	case !ls.config.spools() || ls.disk.err != nil || !l.spilled() && !l.overdue:
		return false
	}
	// Batches that wait for the broker must not leave the disk without a buffer,
	// nor may such buffers take the last quarter from healthy lanes and replays.
	buffered := l.boundForDisk()
	return ls.memory.budget.Has(n+ls.memory.budget.Limit/4) && (buffered == 0 || buffered+n <= ls.memory.budget.Share())
}

// makeRoomLocked returns the lane's open batch, with room for a record of this size,
// or nil if it may not have the memory. The caller must append to it before
// the next dispatch, which may send it.
func (ls *laneSet) makeRoomLocked(l *lane, body int, allows func(*lane, int) bool, now time.Time) *queued {
	if q := l.open(); q != nil {
		need := q.SpaceWith(body)
		switch {
		case need <= min(q.Cap(), l.topic.batchBytes):
			return q
		case !ls.memory.grows(l, need):
			l.closeOpen()
			ls.links.offerLocked(l, now)
		case allows(l, batch.BufferSize(need)-q.Cap()):
			ls.memory.refit(l, q, ls.memory.affordable(l, need, 2*need, q.Cap()))
			return q
		default:
			return nil // starting a smaller batch instead would end in a string of tiny ones
		}
	}
	size := ls.memory.affordable(l, batch.SpaceAlone(body), l.sizeHint, 0)
	if !allows(l, size) {
		return nil
	}
	q := ls.newBatchLocked(l, size, ls.ledger.generation, now)
	l.setOpen(q)
	ls.enqueueLocked(l, q)
	return q
}

// enqueueLocked puts a new batch last in its lane, to linger.
func (ls *laneSet) enqueueLocked(l *lane, q *queued) {
	// Linger is the most that a record may wait, and Go's timers fire up to 1 ms late.
	q.due = q.opened.Add(ls.config.Linger - min(time.Millisecond, ls.config.Linger/4))
	if l.spilled() {
		l.tail = append(l.tail, q)
	} else {
		if n := len(l.front); n > 0 {
			l.front[n-1].due = l.front[n-1].opened // a whole batch may still be lingering
		}
		l.front = append(l.front, q)
	}
	l.topic.usedAt = q.opened
	ls.startWatchLocked()
}

// awaitRoomLocked waits until a full lane may have need more bytes. The lane's
// own batches stop lingering, since each gives memory back. If they hold too
// little, then everyone's do.
func (ls *laneSet) awaitRoomLocked(ctx context.Context, l *lane, need int, now time.Time) error {
	if !l.room.joined() || need < l.wanted {
		l.wanted = need
	}
	stalled := l.health.State() == health.Stalled
	if !stalled && !l.starving {
		l.starving, ls.starving = true, append(ls.starving, l)
	}
	switch {
	case stalled:
	case len(l.front) > 0 && l.account.Used() >= need:
		ls.links.hurryLocked(l, now)
	default:
		ls.memory.hurried++
		defer func() { ls.memory.hurried-- }()
		for _, b := range ls.links.brokers {
			ls.links.touchLocked(&b.main)
		}
	}
	ls.links.dispatchLocked(now)
	if err := ls.awaitLocked(ctx, &l.room); err != nil {
		return fmt.Errorf("waiting for room in topic %q partition %d: %w", l.topic.name, l.partition, err)
	}
	return nil
}

// offerRoomLocked wakes those who wait for a lane that has just got further,
// and those of other lanes for whom there is now memory.
func (ls *laneSet) offerRoomLocked(l *lane) {
	l.room.wake()
	if g := ls.turn.group; g != nil {
		g.lane.room.wake()
	}
	ls.starving = slices.DeleteFunc(ls.starving, func(other *lane) bool {
		ls.checkRoomLocked(other)
		other.starving = other.room.joined() && other.health.State() != health.Stalled
		return !other.starving
	})
	if ls.refusal != nil {
		ls.announceLocked() // Close waits for the lanes to empty
	}
}

func (ls *laneSet) checkRoomLocked(l *lane) {
	if l.room.joined() && ls.admitsLocked(l, l.wanted) {
		l.room.wake()
	}
}
