package history

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// answerFromDisk acknowledges a record without an offset.
func (s *story) answerFromDisk(id ID) ID {
	s.acknowledge(&kgo.Record{Value: s.Value(nil, id), Partition: int32(s.home(id)), Offset: -1})
	return id
}

func TestASidecarMayRepeatWhatHadNoAnswerOrWasSpooled(t *testing.T) {
	s := newStory()
	spooled, unanswered := s.answerFromDisk(s.send(stock)), s.send(stock)
	s.store(spooled)
	s.store(unanswered)
	s.say(SidecarKilled, stock, 2)
	s.store(spooled)
	s.store(unanswered)
	s.deliver(unanswered)
	s.say(SidecarStopped, stock, 0)

	retried := s.send(plainStock)
	s.store(retried)
	s.say(SidecarStopped, plainStock, 0)
	s.deliver(retried)

	// Without a spool, a stop may fail a record, whose request may then arrive late.
	failed := s.sendBusiest(plainStock)
	s.say(SidecarStopping, plainStock, 0)
	s.tell(Unknown, failed)
	s.say(SidecarStopped, plainStock, 0)
	s.deliver(s.sendBusiest(plainStock))
	s.store(failed)

	// The next sidecar does not find the key hot.
	hot, cooled := s.sendBusiest(hotStock), s.sendBusiest(hotStock)
	s.storeOn(s.size-1, hot, "hot")
	s.store(cooled)
	s.say(SidecarKilled, hotStock, 0)
	s.deliver(hot)
	s.deliver(cooled)

	if got := s.end(t).Copies; got != 6 {
		t.Errorf("%d copies were counted", got)
	}
}

func TestAFaultOfASidecarIsCaught(t *testing.T) {
	twice := func(s *story, id ID) {
		s.store(id)
		s.store(id)
		s.say(SidecarStopped, id.Producer(), 0)
	}
	expectCaught(t, []plant{
		{"answered from disk, and lost", Lost, func(s *story) { s.answerFromDisk(s.send(stock)) }},
		{"a retry stored again while it lives", Duplicated, func(s *story) {
			id := s.send(plainStock)
			s.store(id)
			s.deliver(id)
		}},
		{"a copy of what had its offset before the kill", Duplicated, func(s *story) {
			s.say(SidecarKilled, stock, 5)
			s.store(NewID(stock, 0, 7))
			s.say(SidecarStopped, stock, 0)
		}},
		{"a copy of what came after the kill", Duplicated, func(s *story) {
			s.say(SidecarKilled, stock, 5)
			twice(s, s.answerFromDisk(s.send(stock)))
		}},
		{"a copy from a spool that was stopped", Duplicated, func(s *story) {
			id := s.answerFromDisk(s.send(stock))
			s.say(SidecarStopped, stock, 1)
			twice(s, id)
		}},
		{"a retry after a stop with a spool", Duplicated, func(s *story) {
			id := s.send(stock)
			s.store(id)
			s.say(SidecarStopped, stock, 0)
			s.deliver(id)
		}},
		{"a copy after the spool was empty", Duplicated, func(s *story) {
			id := s.answerFromDisk(s.send(stock))
			s.say(SidecarKilled, stock, 0)
			s.say(SidecarKilled, stock, 5)
			twice(s, id)
		}},
		{"more copies than the spool held", Duplicated, func(s *story) {
			first, second := s.answerFromDisk(s.send(stock)), s.answerFromDisk(s.send(stock))
			s.say(SidecarKilled, stock, 1)
			twice(s, first)
			twice(s, second)
		}},
		{"out of order across a kill", Reordered, func(s *story) {
			first, second := s.sendBusiest(plainStock), s.sendBusiest(plainStock)
			s.say(SidecarKilled, plainStock, 0)
			s.deliver(second)
			s.deliver(first)
		}},
		{"not on the partition that its client chose", Misreported, func(s *story) {
			id := s.answerFromDisk(s.sendBusiest(stock))
			s.storeOn((s.home(id)+1)%s.size, id, "")
		}},
		{"moved by a sidecar that was not told to", MovedUnasked, func(s *story) { s.deliverAway(s.sendBusiest(stock), "hot") }},
		{"failed while it runs", SidecarFailed, func(s *story) {
			s.say(SidecarStopping, plainStock, 0)
			s.say(SidecarStopped, plainStock, 0)
			s.tell(Unknown, s.send(plainStock))
		}},
		{"failed in a stop with a spool", SidecarFailed, func(s *story) {
			id := s.send(stock)
			s.say(SidecarStopping, stock, 0)
			s.tell(Unknown, id)
		}},
		{"never answered", NoOutcome, func(s *story) { s.store(s.send(stock)) }},
		{"left in its spool", SpoolNotDrained, func(s *story) { s.say(SidecarStopped, stock, 1) }},
	})
}
