package history

import (
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The clients of every story.
const (
	spooler = iota
	rerouter
	stock // behind a sidecar with a spool
	plainStock
	hotStock
	consumer
)

// story is a made-up history, with the topic that goes with it.
type story struct {
	Scenario
	events []Event
	log    [8][]*kgo.Record
	dead   []*kgo.Record
	size   int
	next   [consumer]ID
	read   [8]int
}

func newStory() *story {
	s := &story{size: 4, Scenario: Scenario{Seed: 1, FirstPartitions: 4, Producers: []Producer{
		spooler:    {MemoryBytes: 64 << 10, Spools: true, Spreads: true, SpreadsHot: true, KeepsMoving: true},
		rerouter:   {MemoryBytes: 64 << 10, Reroutes: true},
		stock:      {Relayed: true, Spools: true},
		plainStock: {Relayed: true},
		hotStock:   {Relayed: true, Spreads: true, SpreadsHot: true},
	}}}
	for p := range s.next {
		s.next[p] = NewID(p, 0, 0)
		s.say(Started, p, 0)
		s.say(Opened, p, 0)
		for range 200 {
			s.deliver(s.send(p))
		}
	}
	return s
}

func (s *story) say(kind Kind, client int, value uint64) {
	s.events = append(s.events, Event{Kind: kind, Client: uint8(client), Value: value})
}

func (s *story) tell(kind Kind, id ID) { s.say(kind, id.Producer(), uint64(id)) }

func (s *story) sayAt(kind Kind, client int, r *kgo.Record) {
	s.events = append(s.events, Event{kind, uint8(client), int16(r.Partition), int32(r.Offset), uint64(IDOf(r.Value))})
}

func (s *story) call(producer int, kind Kind) ID {
	s.tell(kind, s.next[producer])
	s.next[producer]++
	return s.next[producer] - 1
}

func (s *story) send(producer int) ID { return s.call(producer, Accepted) }

// sendBusiest has a record of the producer's busiest key accepted, and those before it refused.
func (s *story) sendBusiest(producer int) ID {
	for s.Key(s.next[producer]) != NewKey(producer, 1) {
		s.call(producer, Refused)
	}
	return s.send(producer)
}

func (s *story) home(id ID) int {
	if s.Key(id) == NoKey {
		return 0
	}
	return kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: s.Key(id).Append(nil)}, s.size)
}

func (s *story) store(id ID) *kgo.Record { return s.storeOn(s.home(id), id, "") }

func (s *story) storeOn(partition int, id ID, moved string) *kgo.Record {
	r := &kgo.Record{Key: s.Key(id).Append(nil), Value: s.Value(nil, id), Partition: int32(partition), Offset: int64(len(s.log[partition]))}
	if moved != "" {
		r.Headers = []kgo.RecordHeader{{Key: "evenkeel-moved", Value: []byte(moved)}}
	}
	s.log[partition] = append(s.log[partition], r)
	return r
}

func (s *story) acknowledge(r *kgo.Record) { s.sayAt(Acknowledged, IDOf(r.Value).Producer(), r) }

func (s *story) deliver(id ID) { s.acknowledge(s.store(id)) }

func (s *story) deliverAway(id ID, moved string) {
	s.acknowledge(s.storeOn((s.home(id)+1)%s.size, id, moved))
}

func (s *story) flush(producer int) { s.tell(Flushed, s.next[producer]) }

// restart ends a life, by Killed or Closed, with so many records in its spool.
func (s *story) restart(producer int, end Kind, spooled uint64) {
	s.say(end, producer, spooled)
	s.say(Started, producer, 0)
	s.say(Opened, producer, spooled)
	s.next[producer] = NewID(producer, s.next[producer].Life()+1, 0)
}

// grow takes a size at which the spooler's busiest key has a new home.
func (s *story) grow() (oldHome int) {
	id := NewID(spooler, 0, 0)
	for s.Key(id) != NewKey(spooler, 1) {
		id++
	}
	for oldHome = s.home(id); s.home(id) == oldHome; {
		s.size++
	}
	s.say(Growing, 0, uint64(s.size))
	return oldHome
}

// commit takes the number of events for the time.
func (s *story) commit(partition int32, offset int64) {
	s.events = append(s.events, Event{Committing, consumer, int16(partition), int32(offset), uint64(len(s.events))})
}

// consume handles and commits what is new.
func (s *story) consume() {
	for p, records := range s.log {
		for _, r := range records[s.read[p]:] {
			s.sayAt(Handled, consumer, r)
		}
		s.read[p] = len(records)
		s.commit(int32(p), int64(len(records)))
	}
}

// end finishes the story honestly, and demands just these violations.
func (s *story) end(t *testing.T, want ...Violation) Report {
	t.Helper()
	for p := range s.next {
		s.say(Closed, p, 0)
	}
	s.consume()
	return s.check(t, want...)
}

func (s *story) check(t *testing.T, want ...Violation) Report {
	t.Helper()
	report, err := Check(s.Scenario, slices.Values(s.events), topicOf(slices.Concat(s.log[:]...)), topicOf(s.dead))
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(report.Violations)); !slices.Equal(got, want) || (report.Err() == nil) != (want == nil) {
		t.Errorf("want the violations %q, got:\n%v", want, report.Err())
	}
	return report
}

func topicOf(records []*kgo.Record) Topic {
	return func(visit func(*kgo.Record)) error {
		for _, r := range records {
			visit(r)
		}
		return nil
	}
}
