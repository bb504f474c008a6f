package history

import "slices"

// life is one process of a producer.
type life struct {
	Producer
	first   ID
	records []record // the last is the one that Send may be working on

	killed    bool
	recovered int // -1 if it died before it could say
	left      int // in the spool; -1 unless it closed

	accepted, outcomes int
	flushed            int // records that a safe point covers
	owed               int // bytes of values accepted and without an outcome
}

// record is all that is known of one ID.
type record struct {
	call    Kind // Accepted or Refused, once Send has returned
	outcome Kind // the latest
	safe    bool // acknowledged or spooled, by the word of Flush, Close or SendSync
	toldIn  int32

	copies    uint8
	moved     reason
	partition int16
}

func (r *record) required() bool { return r.safe || r.outcome == Acknowledged }

func (r *record) forbidden() bool { return r.call == Refused || r.outcome == NotWritten }

// followProducers checks that every accepted record has exactly one outcome,
// and that memory stays within the budget.
func (c *checker) followProducers(e Event) {
	if e.Kind == Crashed {
		c.note(ClientCrashed, "client %d at %v", e.Client, c.now)
	}
	if int(e.Client) >= len(c.lives) || e.Kind == Growing || e.Kind == Grown {
		return
	}
	lives := c.lives[e.Client]
	if e.Kind == Started {
		c.lives[e.Client] = append(lives, &life{
			Producer: c.Producers[e.Client], first: NewID(int(e.Client), len(lives), 0),
			records: make([]record, 1), recovered: -1, left: -1,
		})
		return
	}
	switch l := lives[len(lives)-1]; e.Kind {
	case Killed, Crashed:
		l.killed = true
	case Opened:
		l.recovered = int(e.Value)
		c.Recovered += l.recovered
		if n := len(lives); n > 1 && lives[n-2].left >= 0 && lives[n-2].left != l.recovered {
			c.note(Miscounted, "producer %d left %d records, and found %d at %v", e.Client, lives[n-2].left, l.recovered, c.now)
		}
	case Accepted, Refused:
		c.returned(l, e.Kind)
	case Acknowledged, NotWritten, Unknown:
		c.told(l, ID(e.Value), e.Kind)
	case Secured:
		c.secure(l, ID(e.Value).Number())
	case Flushed:
		c.safePoint(l, ID(e.Value).Number())
	case Holding:
		c.holds(l, int(e.Value))
	case Closed:
		c.closed(l, int(e.Value))
	}
}

func (c *checker) returned(l *life, call Kind) {
	id, r := l.first+ID(len(l.records)-1), &l.records[len(l.records)-1]
	r.call = call
	switch {
	case call == Accepted:
		l.accepted++
		if r.outcome == 0 && !l.Spools {
			l.owed += c.valueSize(id) // whatever the producer says, it has nowhere else to keep it
			c.holds(l, l.owed)
		}
	case r.outcome != 0:
		c.note(TwoOutcomes, "id %d had an outcome, and was refused at %v", id, c.now)
	}
	l.records = append(l.records, record{})
}

// told takes a callback, which may come before Send returns, or in a later life.
func (c *checker) told(now *life, id ID, outcome Kind) {
	l, r := c.find(id)
	if r == nil || id.Producer() != now.first.Producer() {
		c.note(Invented, "id %d had an outcome at %v", id, c.now)
		return
	}
	now.outcomes++
	if r.call == Accepted && r.outcome == 0 && !l.Spools {
		l.owed -= c.valueSize(id)
	}
	since := c.lives[id.Producer()][r.toldIn:now.first.Life()]
	replayed := l.Spools && r.outcome == Acknowledged && slices.ContainsFunc(since, func(l *life) bool { return l.killed })
	if r.call == Refused || r.outcome != 0 && !replayed || r.required() && outcome != Acknowledged {
		c.note(TwoOutcomes, "id %d at %v", id, c.now)
		return
	}
	r.outcome, r.toldIn = outcome, int32(now.first.Life())
}

func (c *checker) secure(l *life, number int) {
	r := &l.records[number]
	if r.outcome == NotWritten || r.outcome == Unknown {
		c.note(TwoOutcomes, "id %d failed, and SendSync called it safe at %v", l.first+ID(number), c.now)
		return
	}
	r.safe = true
}

// safePoint takes the promise that each record before end has had its callback or is spooled.
func (c *checker) safePoint(l *life, end int) {
	for ; l.flushed < end; l.flushed++ {
		switch r := &l.records[l.flushed]; {
		case r.call != Accepted || r.outcome != 0:
		case l.Spools:
			r.safe = true
		default:
			c.note(NoOutcome, "id %d at %v", l.first+ID(l.flushed), c.now)
		}
	}
}

func (c *checker) closed(l *life, left int) {
	l.left = left
	l.records = l.records[:len(l.records)-1]
	c.safePoint(l, len(l.records))
	if owed := l.recovered + l.accepted - l.outcomes; l.Spools && owed != left {
		c.note(Miscounted, "producer %d closed at %v with %d records unanswered, and %d spooled", l.first.Producer(), c.now, owed, left)
	}
}

func (c *checker) holds(l *life, bytes int) {
	c.MostMemory = max(c.MostMemory, bytes)
	if bytes > l.MemoryBytes {
		c.note(OverBudget, "producer %d had %d bytes of %d at %v", l.first.Producer(), bytes, l.MemoryBytes, c.now)
	}
}
