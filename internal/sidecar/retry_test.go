package sidecar

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// sentLater is a request as kafkajs makes it, with records of a later time than usual.
func sentLater(by time.Duration, batches ...addressed) *kmsg.ProduceRequest {
	for i := range batches {
		batch := batches[i].Records
		for _, at := range []int{firstTimeAt, firstTimeAt + 8} {
			binary.BigEndian.PutUint64(batch[at:], binary.BigEndian.Uint64(batch[at:])+uint64(by.Milliseconds()))
		}
		batches[i].Records = seal(batch)
	}
	request := produce(batches...)
	request.Version = newestOfKafkajs
	return request
}

func TestARetryIsRecognisedAfterItsNumbersWentToAnotherSend(t *testing.T) {
	for _, c := range []struct {
		name   string
		other  []string
		after  time.Duration
		stored []string
	}{
		{"as many records", []string{"b"}, 0, []string{"- a b", "- x b", "-"}},
		{"more records", []string{"b", "c"}, 0, []string{"- a b c", "- x b c", "-"}},
		{"perhaps a new send", []string{"b"}, 2 * time.Second, []string{"- a b a", "- x b x", "-"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			play(t, Config{}, func(s *scene) {
				w := s.connectNameless()
				w.warmUp()
				s.BlackHole(1)
				w.write(sentLater(0, numbered.batch(0, 0, "a"), numbered.batch(1, 0, "x")), ok, errStillOut)
				s.healAll()
				w.write(sentLater(time.Second, numbered.batch(0, 0, c.other...), numbered.batch(1, 0, c.other...)), ok, ok)
				next := int32(len(c.other))
				w.write(sentLater(c.after, numbered.batch(0, next, "a"), numbered.batch(1, next, "x")), ok, ok)
				s.wantStored(c.stored...)
			})
		})
	}
}

func TestAClientThatRetriesByPartitionIsNotTakenForOneThatReusesNumbers(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w := s.connectNameless()
		w.warmUp()
		s.BlackHole(1)
		w.write(sentLater(0, numbered.batch(0, 0, "on"), numbered.batch(1, 0, "x", "y")), ok, errStillOut)
		s.healAll()
		w.write(sentLater(0, numbered.batch(1, 0, "x")), kerr.OutOfOrderSequenceNumber)
		w.write(sentLater(0, numbered.batch(0, 1, "off")), ok)
		w.write(sentLater(0, sender{id: numbered.id, epoch: 1}.batch(0, 0, "on")), ok)
		s.wantStored("- on off on", "- x y", "-")
	})
}

func TestARequestThatIsRefusedWholeDoesNotCloseItsHealthyPartitions(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w := s.connectNameless()
		w.warmUp()
		s.BlackHole(1)
		s.connect().write(produce(numbered.batch(1, 0, "x")), errStillOut)
		w.write(sentLater(0, plain.batch(0, -1, "barred"), plain.batch(1, -1, "refused")), errNoRoom, errNoRoom)
		w.write(sentLater(0, plain.batch(0, -1, "a"), plain.batch(2, -1, "b")), ok, ok)
		s.healAll()
		s.wantStored("- a", "- x", "- b")
	})
}

func TestBatchesDoNotPassOneThatWasRefusedWhileItsTopicWasLookedUp(t *testing.T) {
	play(t, spooling(t, 0), func(s *scene) {
		w := s.connect()
		w.warmUp()
		time.Sleep(7 * time.Minute) // the producer forgets an idle topic
		for id := range int32(3) {
			s.BlackHole(id)
		}
		for _, value := range []string{"1", "2", "3"} {
			w.send(produce(plain.batch(0, -1, value)))
		}
		for range 3 {
			w.expect(errNoRoom)
		}
		time.Sleep(2 * time.Second)
		w.write(produce(plain.batch(0, -1, "1", "2", "3")), ok)
		s.healAll()
		s.wantStored("- 1 2 3", "-", "-")
	})
}

func TestABatchDoesNotPassOneThatTheTableOfStreamsHadNoRoomFor(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		s.server.streams.limit = 1
		w := s.connect()
		w.write(produce(sender{id: 7}.batch(0, 0, "other")), ok)
		time.Sleep(leastMemory - 10*time.Millisecond)
		w.send(produce(numbered.batch(1, 0, "first")))
		time.Sleep(20 * time.Millisecond)
		w.send(produce(numbered.batch(1, 1, "second")))
		w.expect(errNoRoom)
		w.expect(errNoRoom)
		time.Sleep(2 * refusalEcho)
		w.write(produce(numbered.batch(1, 0, "first")), ok)
		w.write(produce(numbered.batch(1, 1, "second")), ok)
		s.wantStored("other", "first second", "")
	})
}

func TestARequestWaitsOnlyOnceForATopicThatCannotBeLookedUp(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w := s.connect()
		for id := range int32(3) {
			s.BlackHole(id)
		}
		s.within(lookupPatience*3/2, func() {
			w.write(produce(numbered.batch(0, 0, "a"), numbered.batch(1, 0, "b"), numbered.batch(2, 0, "c")), errNoRoom, errNoRoom, errNoRoom)
		})
	})
}
