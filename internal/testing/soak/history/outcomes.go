package history

import (
	"math"
	"slices"
)

// life is one process of a producer.
type life struct {
	Producer
	first   ID
	records []record // the last is the one that Send may be working on
	ends    []sidecarEnd
	mayFail int // a stock client's records before this one have met a sidecar that was stopping

	killed    bool
	recovered int // -1 if it died before it could say
	left      int // in the spool; -1 unless it closed

	calls              int // records whose call has returned
	firstFailure       int // the earliest record without a receipt that has failed
	accepted, outcomes int
	flushed            int // records that a safe point covers
	owed               int // bytes of values accepted and without an outcome
}

// record is all that is known of one ID.
type record struct {
	call    Kind  // Accepted or Refused, once Send has returned
	outcome Kind  // the latest
	receipt Kind  // Offered, until the receipt has told
	safe    bool  // acknowledged or spooled, by the word of a receipt, Flush or Close
	placed  bool  // a stock client was given its offset
	toldIn  int32 // a life of its producer, or of its sidecar

	copies    uint8
	ordered   bool   // its first copy has been judged
	moved     reason // of any copy that has moved
	partition int16
}

func (r *record) required() bool { return r.safe || r.outcome == Acknowledged }

func (r *record) forbidden() bool {
	return r.call == Refused || r.outcome == NotWritten || r.receipt == ReceiptNotWritten
}

// followProducers checks that every accepted record has exactly one outcome,
// and that memory stays within the budget.
func (c *checker) followProducers(e Event) {
	if e.Kind == Crashed {
		c.note(ClientCrashed, "client %d at %v", e.Client, c.now)
	}
	if int(e.Client) >= len(c.lives) {
		return
	}
	lives := c.lives[e.Client]
	if e.Kind == Started {
		c.lives[e.Client] = append(lives, &life{
			Producer: c.Producers[e.Client], first: NewID(int(e.Client), len(lives), 0),
			records: make([]record, 1), recovered: -1, left: -1, firstFailure: math.MaxInt,
		})
		return
	}
	if len(lives) == 0 {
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
	case SidecarStopping:
		l.mayFail = math.MaxInt
	case SidecarKilled, SidecarStopped:
		l.mayFail = min(l.mayFail, l.calls)
		l.ends = append(l.ends, sidecarEnd{accepted: l.calls, killed: e.Kind == SidecarKilled, spooled: int(e.Value)})
	case Offered:
		l.offer(int(e.Value))
	case Accepted, Refused:
		c.returned(l, e.Kind)
	case Acknowledged, NotWritten, Unknown:
		c.told(l, e)
	case ReceiptAcknowledged, ReceiptSpooled, ReceiptNotWritten, ReceiptUnknown:
		c.receipted(l, ID(e.Value), e.Kind)
	case Flushed, FlushFailed:
		end := ID(e.Value).Number()
		c.safePoint(l, end)
		if e.Kind == Flushed && l.firstFailure < end {
			c.note(FailureHidden, "id %d had failed by %v", l.first+ID(l.firstFailure), c.now)
		}
	case Holding:
		c.holds(l, int(e.Value))
	case Closed:
		c.closed(l, int(e.Value))
	}
}

func (l *life) offer(records int) {
	l.records = append(l.records, make([]record, records-1)...)
	for i := range records {
		l.records[l.calls+i].receipt = Offered
	}
}

func (c *checker) returned(l *life, call Kind) {
	id, r := l.first+ID(l.calls), &l.records[l.calls]
	r.call = call
	switch {
	case call == Accepted:
		l.accepted++
		if r.outcome == 0 && !l.Spools && !l.Relayed {
			l.owed += c.ValueSize(id) // whatever the producer says, it has nowhere else to keep it
			c.holds(l, l.owed)
		}
	case r.outcome != 0:
		c.note(TwoOutcomes, "id %d had an outcome, and was refused at %v", id, c.now)
	}
	if l.calls++; l.calls == len(l.records) {
		l.records = append(l.records, record{})
	}
}

// told takes a callback, which may come before Send returns, or in a later life.
func (c *checker) told(now *life, e Event) {
	id, outcome := ID(e.Value), e.Kind
	l, r := c.find(id)
	if r == nil || id.Producer() != now.first.Producer() {
		c.note(Invented, "id %d had an outcome at %v", id, c.now)
		return
	}
	now.outcomes++
	if r.call == Accepted && r.outcome == 0 && !l.Spools {
		l.owed -= c.ValueSize(id)
	}
	if l.Relayed {
		c.answered(l, r, e)
		return
	}
	since := c.lives[id.Producer()][r.toldIn:now.first.Life()]
	replayed := l.Spools && r.outcome == Acknowledged && slices.ContainsFunc(since, func(l *life) bool { return l.killed })
	if r.call == Refused || r.outcome != 0 && !replayed || r.required() && outcome != Acknowledged {
		c.note(TwoOutcomes, "id %d at %v", id, c.now)
		return
	}
	r.outcome, r.toldIn = outcome, int32(now.first.Life())
	if outcome != Acknowledged && r.receipt == 0 {
		l.firstFailure = min(l.firstFailure, id.Number())
	}
	c.compareReceipt(id, r)
}

func (c *checker) receipted(l *life, id ID, word Kind) {
	r := &l.records[id.Number()]
	c.Receipts++
	r.receipt = word
	r.safe = r.safe || word == ReceiptAcknowledged || word == ReceiptSpooled
	if word == ReceiptSpooled && !l.Spools {
		c.note(WrongReceipt, "id %d was called spooled at %v, without a spool", id, c.now)
	}
	c.compareReceipt(id, r)
}

// callbackFor gives the callback that goes with each word of a receipt.
var callbackFor = [...]Kind{ReceiptAcknowledged: Acknowledged, ReceiptSpooled: Acknowledged, ReceiptNotWritten: NotWritten, ReceiptUnknown: Unknown}

func (c *checker) compareReceipt(id ID, r *record) {
	if want := callbackFor[r.receipt]; want != 0 && r.outcome != 0 && r.outcome != want {
		c.note(WrongReceipt, "id %d at %v", id, c.now)
	}
}

// safePoint takes the promise that each record before end has had its callback or is spooled.
func (c *checker) safePoint(l *life, end int) {
	for ; l.flushed < end; l.flushed++ {
		switch r := &l.records[l.flushed]; {
		case r.call != Accepted || r.outcome != 0:
		case l.Spools && !l.Relayed:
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
	if owed := l.recovered + l.accepted - l.outcomes; l.Spools && !l.Relayed && owed != left {
		c.note(Miscounted, "producer %d closed at %v with %d records unanswered, and %d spooled", l.first.Producer(), c.now, owed, left)
	}
}

func (c *checker) holds(l *life, bytes int) {
	if bytes > l.MemoryBytes {
		c.note(OverBudget, "producer %d had %d bytes of %d at %v", l.first.Producer(), bytes, l.MemoryBytes, c.now)
	}
}
