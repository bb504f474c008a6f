package history

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAnHonestHistoryPassesAndIsCounted(t *testing.T) {
	s := newStory()

	s.call(rerouter, Refused)
	s.tell(NotWritten, s.send(rerouter))
	s.tell(Unknown, s.send(rerouter))
	s.deliverAway(s.sendBusiest(rerouter), "stalled")
	s.say(Releasing, consumer, uint64(NewKey(spooler, 1)))
	s.deliverAway(s.sendBusiest(spooler), "released")
	s.deliverAway(s.sendBusiest(spooler), "hot")

	// A callback may come before Send returns.
	s.deliver(s.next[rerouter])
	s.send(rerouter)

	// A kill repeats what is spooled, and may lose or delay what is not.
	spooled := s.send(spooler)
	s.flush(spooler)
	s.deliver(spooled)
	late := s.sendBusiest(spooler)
	s.send(spooler)
	s.restart(spooler, Killed, 1)
	s.deliver(spooled)
	s.deliver(s.sendBusiest(spooler))
	s.store(late)

	// Close hands records over, and a producer hears of growth late.
	left := s.send(spooler)
	s.restart(spooler, Closed, 1)
	s.deliver(left)
	oldHome := s.grow()
	s.acknowledge(s.storeOn(oldHome, s.sendBusiest(spooler), ""))
	s.deliver(s.sendBusiest(spooler))

	s.consume()
	s.sayAt(Handled, consumer, s.log[0][0])

	got := s.end(t).Counts
	want := Counts{
		Accepted: 1013, Acknowledged: 1009, NotWritten: 1, Unknown: 1, Unanswered: 2, Missing: 1,
		Recovered: 2, Stored: 1011, Copies: 1, Late: 1, SpreadReleased: 1, SpreadHot: 1, Relayed: 600, Rerouted: 1,
		Handled: 1011, HandledAgain: 1, Commits: 2 * len(s.log), Releases: 1,
		Refused: got.Refused, Partitions: got.Partitions, Large: got.Large,
	}
	if got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

type plant struct {
	name string
	want Violation
	tell func(s *story)
}

func expectCaught(t *testing.T, plants []plant) {
	for _, p := range plants {
		t.Run(p.name, func(t *testing.T) {
			s := newStory()
			p.tell(s)
			s.end(t, p.want)
		})
	}
}

func TestAPlantedLossIsCaught(t *testing.T) {
	expectCaught(t, []plant{
		{"acknowledged", Lost, func(s *story) { s.tell(Acknowledged, s.send(rerouter)) }},
		{"flushed before a kill", Lost, func(s *story) {
			s.send(spooler)
			s.flush(spooler)
			s.restart(spooler, Killed, 0)
		}},
		{"spooled by a receipt before a kill", Lost, func(s *story) {
			s.tell(ReceiptSpooled, s.send(spooler))
			s.restart(spooler, Killed, 0)
		}},
		{"spooled by Close, in the next life's kill", Lost, func(s *story) {
			s.send(spooler)
			s.restart(spooler, Closed, 1)
			s.restart(spooler, Killed, 0)
		}},
	})
}

func TestAPlantedDuplicateIsCaught(t *testing.T) {
	expectCaught(t, []plant{
		{"without a kill", Duplicated, func(s *story) { s.store(NewID(spooler, 0, 7)) }},
		{"after Close", Duplicated, func(s *story) {
			id := s.send(spooler)
			s.store(id)
			s.restart(spooler, Closed, 1)
			s.deliver(id)
		}},
		{"after a kill without a spool", Duplicated, func(s *story) {
			s.restart(rerouter, Killed, 0)
			s.store(NewID(rerouter, 0, 7))
		}},
		{"after a kill with an empty spool", Duplicated, func(s *story) {
			s.restart(spooler, Killed, 0)
			s.store(NewID(spooler, 0, 7))
		}},
		{"twice for one kill", Duplicated, func(s *story) {
			s.restart(spooler, Killed, 1)
			s.store(NewID(spooler, 0, 7))
			s.deliver(NewID(spooler, 0, 7))
		}},
		{"more than the spool held", Duplicated, func(s *story) {
			s.restart(spooler, Killed, 1)
			s.store(NewID(spooler, 0, 7))
			s.deliver(NewID(spooler, 0, 8))
		}},
		{"of a record from after the kill", Duplicated, func(s *story) {
			s.restart(spooler, Killed, 1)
			s.deliver(NewID(spooler, 0, 7))
			id := s.send(spooler)
			s.store(id)
			s.deliver(id)
		}},
	})
}

func TestAPlantedReorderingIsCaught(t *testing.T) {
	expectCaught(t, []plant{
		{"in one life", Reordered, func(s *story) {
			first := s.sendBusiest(spooler)
			s.deliver(s.sendBusiest(spooler))
			s.deliver(first)
		}},
		{"of an unknown record in one life", Reordered, func(s *story) {
			first := s.sendBusiest(rerouter)
			s.tell(Unknown, first)
			s.deliver(s.sendBusiest(rerouter))
			s.store(first)
		}},
		{"of a spooled record after a kill", Reordered, func(s *story) {
			first := s.sendBusiest(spooler)
			s.restart(spooler, Killed, 1)
			s.deliver(s.sendBusiest(spooler))
			s.deliver(first)
		}},
	})
}

func TestAWrongOutcomeIsCaught(t *testing.T) {
	expectCaught(t, []plant{
		{"refused and stored", Forbidden, func(s *story) { s.store(s.call(rerouter, Refused)) }},
		{"not written and stored", Forbidden, func(s *story) {
			id := s.send(rerouter)
			s.tell(NotWritten, id)
			s.store(id)
		}},
		{"none by Close", NoOutcome, func(s *story) { s.store(s.send(rerouter)) }},
		{"none by Flush", NoOutcome, func(s *story) {
			id := s.send(rerouter)
			s.flush(rerouter)
			s.deliver(id)
		}},
		{"two", TwoOutcomes, func(s *story) { s.acknowledge(s.log[0][len(s.log[0])-1]) }},
		{"refused and failed", TwoOutcomes, func(s *story) { s.tell(NotWritten, s.call(rerouter, Refused)) }},
		{"spooled and then unknown", TwoOutcomes, func(s *story) {
			id := s.send(spooler)
			s.flush(spooler)
			s.store(id)
			s.tell(Unknown, id)
		}},
		{"none, and not counted as spooled", Miscounted, func(s *story) { s.store(s.send(spooler)) }},
		{"at another offset", Misreported, func(s *story) {
			r := *s.store(s.send(rerouter))
			r.Offset--
			s.acknowledge(&r)
		}},
		{"for a record that nobody sent", Invented, func(s *story) { s.tell(Acknowledged, s.next[rerouter]+5) }},
		{"under another key", Invented, func(s *story) {
			r := s.store(s.send(rerouter))
			r.Key = []byte("other")
			s.acknowledge(r)
		}},
	})
}

func TestAWrongPlaceIsCaught(t *testing.T) {
	expectCaught(t, []plant{
		{"no header", AwayFromHome, func(s *story) { s.deliverAway(s.sendBusiest(rerouter), "") }},
		{"the old home after the new", AwayFromHome, func(s *story) {
			oldHome := s.grow()
			s.deliver(s.sendBusiest(spooler))
			s.acknowledge(s.storeOn(oldHome, s.sendBusiest(spooler), ""))
		}},
		{"the old home long after growth", AwayFromHome, func(s *story) {
			oldHome := s.grow()
			s.say(Grown, 0, uint64(s.size))
			s.acknowledge(s.storeOn(oldHome, s.sendBusiest(spooler), ""))
		}},
		{"spread before its release", MovedUnasked, func(s *story) {
			s.deliverAway(s.sendBusiest(spooler), "released")
			s.say(Releasing, consumer, uint64(NewKey(spooler, 1)))
		}},
		{"spread by a producer that was not told to", MovedUnasked, func(s *story) {
			s.say(Releasing, consumer, uint64(NewKey(rerouter, 1)))
			s.deliverAway(s.sendBusiest(rerouter), "released")
		}},
		{"hot, from a producer that was not told to", MovedUnasked, func(s *story) { s.deliverAway(s.sendBusiest(rerouter), "hot") }},
		{"rerouted under another policy", MovedUnasked, func(s *story) { s.deliverAway(s.sendBusiest(spooler), "stalled") }},
	})
}

func TestAnOverrunOrACrashIsCaught(t *testing.T) {
	expectCaught(t, []plant{
		{"owned up to", OverBudget, func(s *story) { s.say(Holding, spooler, 64<<10+1) }},
		{"kept quiet", OverBudget, func(s *story) {
			first := s.next[rerouter]
			for range 3000 {
				s.send(rerouter)
			}
			for i := range ID(3000) {
				s.deliver(first + i)
			}
		}},
		{"a crash", ClientCrashed, func(s *story) { s.say(Crashed, consumer, 0) }},
	})
}

func TestBadConsumingIsCaught(t *testing.T) {
	two := func(s *story) (first, second *kgo.Record) {
		s.consume()
		first, second = s.store(s.sendBusiest(spooler)), s.store(s.sendBusiest(spooler))
		s.acknowledge(first)
		s.acknowledge(second)
		return first, second
	}
	expectCaught(t, []plant{
		{"out of order", HandledEarly, func(s *story) {
			_, second := two(s)
			s.sayAt(Handled, consumer, second)
		}},
		{"a commit one too far", CommittedEarly, func(s *story) {
			first, second := two(s)
			s.sayAt(Handled, consumer, first)
			s.commit(second.Partition, second.Offset+1)
		}},
	})
	t.Run("never handled", func(t *testing.T) {
		s := newStory()
		two(s)
		s.say(Closed, spooler, 0)
		s.check(t, NotHandled)
	})
}

func TestASpoolMustEndEmpty(t *testing.T) {
	s := newStory()
	s.store(s.send(spooler))
	s.say(Closed, spooler, 1)
	s.consume()
	s.check(t, SpoolNotDrained)
}
