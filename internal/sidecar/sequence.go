package sidecar

import (
	"math"
	"slices"
)

// remembered is how many batches of a stream can be recognised. Kafka remembers
// five, but a client may send a few more while it retries one that we still hold.
const remembered = 8

// sequence decides what each batch of one stream is. It does no I/O, and its
// zero value is a stream that has not been seen.
type sequence struct {
	seen   bool
	epoch  int16
	next   int32
	recent []sent // of this epoch, oldest first

	// former holds the batches that may come again under new numbers: those that
	// were untold when their epoch ended, or when their numbers went to others.
	former []sent

	last *delivery // the latest that was taken, in any epoch
}

// sent is a batch that was taken.
type sent struct {
	first     int32
	content   content
	firstTime int64
	delivery  *delivery
	displaced bool // its numbers went to other records
}

// mayComeAgain reports whether the client may yet retry a batch that has lost its numbers.
func (e sent) mayComeAgain() bool {
	return !e.delivery.told.Load() || e.displaced && e.delivery.spoiled.Load()
}

type verdict int

const (
	fresh      verdict = iota // submit it, and call add if it is taken
	repeated                  // it is a retry of the delivery
	outOfOrder                // an earlier batch is missing
	staleEpoch
	windowFull // taking it would forget a batch that is unsettled
)

// judge takes the first batch that it sees at any number, since the client may
// be older than this process. It then expects that number until the batch is
// taken, so that those behind a refused batch cannot pass it.
func (s *sequence) judge(b stamp) (verdict, *delivery) {
	switch {
	case !s.seen:
		s.seen, s.epoch, s.next = true, b.epoch, b.first
	case b.epoch < s.epoch:
		return staleEpoch, nil
	case b.epoch > s.epoch:
		s.retire(0, false)
		s.epoch, s.next = b.epoch, 0
	}
	// As in Kafka, a batch that was not written uses up no numbers.
	for n := len(s.recent); n > 0 && s.recent[n-1].delivery.fate() == unwritten; n-- {
		s.next = s.recent[n-1].first
		s.forget(n-1, n)
	}
	if at := slices.IndexFunc(s.recent, func(e sent) bool { return e.first == b.first }); at >= 0 {
		earlier := s.recent[at]
		if earlier.content == b.content {
			return repeated, earlier.delivery
		}
		// After a failed request, kafkajs gives the numbers of all its partitions to new
		// records. Kafka would acknowledge those and drop them if they were as many.
		// A retry that has only been cut differently begins with the same record.
		if earlier.content.count == b.content.count || earlier.delivery.spoiled.Load() && earlier.firstTime != b.firstTime {
			s.next = b.first
			s.retire(at, true)
		}
	}
	switch {
	case b.first != s.next:
		return outOfOrder, nil
	case len(s.recent) == remembered && s.recent[0].delivery.fate() == unsettled:
		return windowFull, nil
	}
	return s.renumbered(b)
}

// renumbered lets each former batch stand for one new one at most. The same
// content at another time may be a new send, whose loss would be worse than a copy.
func (s *sequence) renumbered(b stamp) (verdict, *delivery) {
	at := slices.IndexFunc(s.former, func(e sent) bool {
		return e.content == b.content && e.firstTime == b.firstTime && e.mayComeAgain()
	})
	if at < 0 {
		return fresh, nil
	}
	d := s.former[at].delivery
	s.former = slices.Delete(s.former, at, at+1)
	d.dismissed.Store(false)
	s.remember(b, d)
	return repeated, d
}

// add notes that a fresh batch was taken.
func (s *sequence) add(b stamp, d *delivery) {
	s.remember(b, d)
	s.last = d
}

// retire frees the numbers of the recent batches from that one on.
func (s *sequence) retire(from int, displaced bool) {
	for _, e := range s.recent[from:] {
		e.displaced = displaced
		s.former = append(s.former, e)
	}
	s.former = slices.DeleteFunc(s.former, func(e sent) bool { return !e.mayComeAgain() })
	s.former = s.former[max(len(s.former)-remembered, 0):]
	s.forget(from, len(s.recent))
}

// forget is the only way out of recent. A failure that nobody can ask for must not hold back later successes.
func (s *sequence) forget(from, to int) {
	for _, e := range s.recent[from:to] {
		e.delivery.dismissed.Store(true)
	}
	s.recent = slices.Delete(s.recent, from, to)
}

func (s *sequence) remember(b stamp, d *delivery) {
	if len(s.recent) == remembered {
		s.forget(0, 1)
	}
	s.recent = append(s.recent, sent{first: b.first, content: b.content, firstTime: b.firstTime, delivery: d})
	s.next = (b.first + b.content.count) & math.MaxInt32 // numbers wrap to zero
}
