package history

import (
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// arrive stores a record that the consumer has yet to meet, and that consume will pass over.
func (s *story) arrive(bad bool) *kgo.Record {
	for s.Bad(s.next[rerouter]) != bad {
		s.call(rerouter, Refused)
	}
	s.consume()
	r := s.store(s.send(rerouter))
	s.acknowledge(r)
	s.read[r.Partition]++
	return r
}

func (s *story) writeLetter(r *kgo.Record) *kgo.Record {
	letter := &kgo.Record{Key: r.Key, Value: r.Value, Timestamp: time.UnixMilli(int64(len(s.events))), Headers: []kgo.RecordHeader{
		{Key: "evenkeel-dead-letter-partition", Value: strconv.AppendInt(nil, int64(r.Partition), 10)},
		{Key: "evenkeel-dead-letter-offset", Value: strconv.AppendInt(nil, r.Offset, 10)},
	}}
	s.dead = append(s.dead, letter)
	return letter
}

func (s *story) redrive(r *kgo.Record) {
	s.storeOn(int(r.Partition), IDOf(r.Value), "").Attrs = kgo.NewRecordAttrs(kgo.RecordAttrsOpts{Transactional: true})
}

func (s *story) giveUp(r *kgo.Record) {
	s.writeLetter(r)
	s.redrive(r)
}

func (s *story) giveUpInOutage(records int) {
	s.say(Guessing, consumer, 0)
	for range records {
		r := s.arrive(false)
		s.sayAt(Failed, consumer, r)
		s.giveUp(r)
	}
}

func TestHonestDeadLettersPass(t *testing.T) {
	s := newStory()
	bad := s.arrive(true)
	s.writeLetter(bad) // a crash repeats the letter
	s.giveUp(bad)
	s.giveUpInOutage(fewRecords)
	if got := s.end(t); got.DeadLetters != 5 || got.GoodLetters != 3 || got.Redriven != 4 || got.Copies != 0 {
		t.Errorf("counted %+v", got.Counts)
	}
}

func TestAWrongDeadLetterIsCaught(t *testing.T) {
	expectCaught(t, []plant{
		{"a commit before the letter", CommittedEarly, func(s *story) {
			r := s.arrive(true)
			s.commit(r.Partition, r.Offset+1)
			s.giveUp(r)
		}},
		{"a good record", GivenUpWrongly, func(s *story) { s.giveUp(s.arrive(false)) }},
		{"more than a few in an outage", GivenUpWrongly, func(s *story) { s.giveUpInOutage(fewRecords + 1) }},
		{"with another record's value", WrongLetter, func(s *story) { s.writeLetter(s.log[0][0]).Value = s.log[0][1].Value }},
		{"with another key", WrongLetter, func(s *story) { s.writeLetter(s.log[0][0]).Key = []byte("other") }},
		{"never sent back", NotRedriven, func(s *story) { s.writeLetter(s.arrive(true)) }},
		{"sent back for each letter", RedrivenTwice, func(s *story) {
			r := s.arrive(true)
			s.giveUp(r)
			s.giveUp(r)
		}},
		{"sent back to another partition", Misreported, func(s *story) {
			r := *s.arrive(true)
			s.writeLetter(&r)
			r.Partition = (r.Partition + 1) % int32(s.size)
			s.redrive(&r)
		}},
	})
}
