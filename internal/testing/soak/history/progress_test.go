package history

import "testing"

// watch tells of a fault that makes partition 0 sick.
func (s *story) watch(during func()) {
	s.events = append(s.events, Event{Kind: Watching, Offset: 7, Value: uint64(s.size)}, Event{Kind: Excused, Offset: 7, Partition: 0})
	during()
	s.events = append(s.events, Event{Kind: WatchOver, Offset: 7})
}

// sendTo has the spooler accept a record for each of these partitions.
func (s *story) sendTo(partitions ...int) (ids []ID) {
	for _, p := range partitions {
		for s.home(s.next[spooler]) != p {
			s.call(spooler, Refused)
		}
		ids = append(ids, s.send(spooler))
	}
	return ids
}

func (s *story) deliverAll(ids []ID) {
	for _, id := range ids {
		s.deliver(id)
	}
}

func (s *story) startInOutage(during func()) {
	s.restart(spooler, Killed, 0)
	s.say(CutOff, spooler, 0)
	during()
	s.say(WatchOver, 0, 0)
}

func TestClientsThatKeepMovingPass(t *testing.T) {
	s := newStory()
	s.watch(func() { s.deliverAll(s.sendTo(1, 2, 3)) })
	var spooled ID
	s.startInOutage(func() {
		spooled = s.send(spooler)
		s.tell(ReceiptSpooled, spooled)
	})
	s.deliver(spooled)
	if got := s.end(t); got.Watches != 1 || got.OutageStarts != 1 {
		t.Errorf("counted %+v", got.Counts)
	}
}

func TestStandingStillIsCaught(t *testing.T) {
	expectCaught(t, []plant{
		{"one healthy partition", HeldUp, func(s *story) { s.watch(func() { s.deliverAll(s.sendTo(0, 1, 2)) }) }},
		{"until the fault is over", HeldUp, func(s *story) {
			var ids []ID
			s.watch(func() { ids = s.sendTo(1, 2, 3) })
			s.deliverAll(ids)
		}},
		{"but for what it took before", HeldUp, func(s *story) {
			ids := s.sendTo(1, 2, 3)
			s.watch(func() { s.deliverAll(append(ids, s.sendTo(1)...)) })
		}},
		{"with healthy partitions' records only spooled", HeldUp, func(s *story) {
			var ids []ID
			s.watch(func() {
				ids = s.sendTo(1, 2, 3)
				for _, id := range ids {
					s.tell(ReceiptSpooled, id)
				}
			})
			s.deliverAll(ids)
		}},
		{"with another fault's excuse", HeldUp, func(s *story) {
			s.watch(func() {
				s.events = append(s.events, Event{Kind: Excused, Offset: 8, Partition: 3})
				s.deliverAll(s.sendTo(1, 2))
			})
		}},
		{"after a start during an outage", NoStart, func(s *story) {
			var id ID
			s.startInOutage(func() { id = s.send(spooler) })
			s.deliver(id)
		}},
		{"after the last fault", NotDrained, func(s *story) { s.say(Stuck, consumer, 12) }},
	})
}
