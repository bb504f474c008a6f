package producer

import (
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/health"
)

// A group needs room in all of its lanes at one moment, and single records take
// each buffer as it is freed. So a group that has long been passed over, while
// its lanes moved, gets a turn: for a short time nobody else gets new memory.

const (
	passedOverFor = time.Second
	longestTurn   = health.MinPatience
	// betweenTurns bounds what a group that still does not fit can cost the others.
	betweenTurns = 4 * longestTurn
)

// waitingGroup is a group that has found a lane full.
type waitingGroup struct {
	since        time.Time
	lane         *lane // the one that it waits for
	acknowledged int64 // by that lane, when the wait began
}

// turn is the precedence of one waiting group.
type turn struct {
	group  *waitingGroup // nil if none has it
	trying bool          // it is asking for memory now
	began  time.Time
}

func (t *turn) holdsBack(l *lane) bool { return t.group != nil && !t.trying && !l.overdue }

// waitsLocked notes that the group is about to wait for l, and gives it a turn if it is due one.
func (ls *laneSet) waitsLocked(g *waitingGroup, l *lane, now time.Time) {
	moved := g.lane != nil && g.lane.acknowledged > g.acknowledged
	g.lane, g.acknowledged = l, l.acknowledged
	if t := &ls.turn; t.group == nil && moved && !l.overdue && now.Sub(g.since) >= passedOverFor && now.Sub(t.began) >= betweenTurns {
		*t = turn{group: g, began: now}
	}
}

func (ls *laneSet) limitTurnLocked(now time.Time) {
	if g := ls.turn.group; g != nil && (g.lane.overdue || now.Sub(ls.turn.began) >= longestTurn) {
		ls.endTurnLocked(g)
	}
}

func (ls *laneSet) endTurnLocked(g *waitingGroup) {
	if g != nil && ls.turn.group == g {
		ls.turn.group, ls.turn.trying = nil, false
		ls.announceLocked()
	}
}
