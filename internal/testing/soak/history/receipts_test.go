package history

import "testing"

func TestHonestReceiptsPass(t *testing.T) {
	s := newStory()

	// Any callback of a group may come before Submit returns.
	first := s.next[spooler]
	s.say(Offered, spooler, 3)
	s.deliver(first)
	stored := s.store(first + 1)
	s.acknowledge(stored)
	for range 3 {
		s.send(spooler)
	}
	s.sayAt(ReceiptAcknowledged, spooler, stored)
	s.tell(ReceiptSpooled, first+2)
	s.deliver(first + 2)

	// A failure that a receipt tells of leaves Flush nil, and any other does not.
	s.say(Offered, rerouter, 1)
	failed := s.send(rerouter)
	s.tell(ReceiptNotWritten, failed)
	s.tell(NotWritten, failed)
	s.flush(rerouter)
	s.tell(Unknown, s.send(rerouter))
	s.tell(FlushFailed, s.next[rerouter])

	if got := s.end(t).Receipts; got != 3 {
		t.Errorf("%d receipts were counted", got)
	}
}

func TestAWrongReceiptOrFlushIsCaught(t *testing.T) {
	expectCaught(t, []plant{
		{"acknowledged, and lost in a kill", Lost, func(s *story) {
			s.tell(ReceiptAcknowledged, s.send(rerouter))
			s.restart(rerouter, Killed, 0)
		}},
		{"not written, and stored before a kill", Forbidden, func(s *story) {
			id := s.send(rerouter)
			s.tell(ReceiptNotWritten, id)
			s.store(id)
			s.restart(rerouter, Killed, 0)
		}},
		{"at another offset", Misreported, func(s *story) {
			r := *s.store(s.send(rerouter))
			s.acknowledge(&r)
			r.Offset--
			s.sayAt(ReceiptAcknowledged, rerouter, &r)
		}},
		{"against an earlier callback", WrongReceipt, func(s *story) {
			id := s.send(rerouter)
			s.deliver(id)
			s.tell(ReceiptUnknown, id)
		}},
		{"against a later callback", WrongReceipt, func(s *story) {
			id := s.send(rerouter)
			s.tell(ReceiptUnknown, id)
			s.tell(NotWritten, id)
		}},
		{"spooled without a spool", WrongReceipt, func(s *story) {
			id := s.send(rerouter)
			s.tell(ReceiptSpooled, id)
			s.deliver(id)
		}},
		{"a nil Flush after a failure", FailureHidden, func(s *story) {
			s.tell(NotWritten, s.send(rerouter))
			s.flush(rerouter)
		}},
		{"a failed Flush that did not wait", NoOutcome, func(s *story) {
			id := s.send(rerouter)
			s.tell(FlushFailed, s.next[rerouter])
			s.deliver(id)
		}},
	})
}
