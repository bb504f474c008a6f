package producer

import (
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

// laneSet holds the lanes, and looks after a batch from its first record to its
// outcome. Its verdicts are in verdict.go, and its moves in move.go.
type laneSet struct {
	*core
	ledger   *ledger
	memory   *memory
	links    *linkSet
	disk     *spooler
	reporter *reporter

	all []*lane // of every topic; none is retired

	// starving are the lanes that move, and whose senders wait for memory that
	// any lane may give back. Those of a stalled lane wait for it, or for a tick.
	starving []*lane
	turn     turn
}

func (ls *laneSet) addLocked(t *topic) {
	l := &lane{
		topic:     t,
		partition: int32(len(t.lanes)),
		account:   ls.memory.budget.Open(),
		window:    sender.NewWindow(ls.config.Acks == AcksAll),
		state:     cluster.Partition{Leader: -1, Epoch: -1},
		weight:    1,
	}
	t.lanes, t.open, ls.all = append(t.lanes, l), append(t.open, nil), append(ls.all, l)
	t.available++
	if ls.config.spools() {
		ls.disk.claimQueueLocked(l)
	}
}

func (ls *laneSet) newBatchLocked(l *lane, size, generation int, opened time.Time) *queued {
	q := &queued{Batch: batch.New(ls.memory.take(l, size)), opened: opened, due: opened}
	ls.ledger.open(q, generation)
	return q
}

func (ls *laneSet) endLingerLocked() {
	now := time.Now()
	for _, l := range ls.all {
		ls.links.hurryLocked(l, now)
		ls.disk.pressLocked(l)
	}
	ls.links.dispatchLocked(now)
}

// concludeLocked gives its outcome to a batch that has left its lane's queue.
func (ls *laneSet) concludeLocked(l *lane, q *queued, offset int64, err error) {
	reported := err != nil || ls.config.OnSuccess != nil
	if reported {
		q.repay() // the callback reads the records after their outcome
	}
	ls.ledger.count(int64(q.Count()), q.answer(l.partition, offset, err), err)
	if err == nil {
		l.acknowledged += int64(q.Count())
		l.acknowledgedBytes += int64(q.Size())
	}
	ls.disk.leaveLocked(l, q)
	if !reported {
		ls.releaseLocked(l, q)
		return
	}
	ls.reporter.endings = append(ls.reporter.endings, ending{lane: l, batch: q, offset: offset, err: err})
	ls.wakeReport.raise()
}

// releaseLocked ends the life of a batch that is no longer in its lane's queue.
func (ls *laneSet) releaseLocked(l *lane, q *queued) {
	ls.ledger.settle(q)
	ls.memory.overdraft -= q.overdraft
	ls.memory.giveBack(l, q.Release())
	ls.offerRoomLocked(l)
}

func (ls *laneSet) retireLocked(l *lane, now time.Time) {
	l.retired = true
	l.unlist()
	l.closeOpen()
	ls.memory.budget.Close()
	if l.window.Flying() > 0 {
		ls.links.resetLocked(l.link, errWithdrawn, now)
	}
	if ls.config.spools() {
		ls.disk.disownQueueLocked(l)
	}
}

// carryOverLocked moves the batches behind the last that is in doubt or on disk.
func (ls *laneSet) carryOverLocked(from, to *lane, now time.Time) {
	stay := len(from.front)
	for stay > 0 && from.front[stay-1].saved == inMemory && !from.window.MayBeStored(stay-1) {
		stay--
	}
	to.front = slices.Concat(from.front[stay:], from.tail)
	from.front, from.tail = from.front[:stay], nil
	for _, q := range to.front {
		ls.memory.budget.Charge(&from.account, -q.Cap())
		ls.memory.budget.Charge(&to.account, q.Cap())
	}
	ls.links.offerLocked(to, now)
}
