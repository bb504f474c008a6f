package sidecar

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/route"
)

func (s *scene) within(limit time.Duration, step func()) {
	s.Helper()
	start := time.Now()
	if step(); time.Since(start) > limit {
		s.Errorf("it took %v, want at most %v", time.Since(start), limit)
	}
}

func (s *scene) healAll() {
	for id := range int32(3) {
		s.Heal(id)
	}
	time.Sleep(time.Minute)
}

func TestARetryJoinsTheBatchThatAStalledPartitionHolds(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w := s.connect()
		w.warmUp()
		s.LoseReplies(1)
		s.within(1500*time.Millisecond, func() {
			w.write(produce(numbered.batch(0, 0, "a"), numbered.batch(1, 0, "x")), ok, errStillOut)
		})
		s.within(time.Millisecond, func() {
			w.write(produce(numbered.batch(1, 1, "y"), numbered.batch(0, 1, "b")), errNoRoom, ok)
			s.connect().write(produce(numbered.batch(1, 0, "x"), numbered.batch(2, 0, "c")), errStillOut, ok)
		})
		s.healAll()
		renumbered := sender{id: numbered.id, epoch: 1} // as after another partition's failure
		if offset := w.write(produce(renumbered.batch(1, 0, "x")), ok)[0]; offset != 1 {
			s.Errorf("the offset is %d, want 1", offset)
		}
		w.write(produce(renumbered.batch(1, 1, "x")), ok) // an equal record is a new one
		s.wantStored("- a b", "- x x", "- c")
	})
}

func TestNoBatchSucceedsBeforeAnEarlierOneOfItsStream(t *testing.T) {
	config := spreading(Config{}, route.SpreadAll)
	play(t, config, func(s *scene) {
		w := s.connect()
		w.write(produce(plain.batch(0, -1, strings.Fields(strings.Repeat("- ", 30))...)), ok)
		s.BlackHole(1)
		w.write(produce(numbered.batch(0, 0, strings.Fields(strings.Repeat("a ", 300))...)), errStillOut)
		w.write(produce(numbered.batch(0, 300, "stored at once")), errStillOut)
		s.healAll()
		w.write(produce(numbered.batch(0, 300, "stored at once")), ok)
	})
}

// refuseOnce has Kafka refuse the next batch, which must be for partition 1.
func (s *scene) refuseOnce() {
	s.Fake().ControlKey(kmsg.Produce.Int16(), func(asked kmsg.Request) (kmsg.Response, error, bool) {
		request, response := asked.(*kmsg.ProduceRequest), asked.ResponseKind().(*kmsg.ProduceResponse)
		for _, t := range request.Topics {
			response.Topics = append(response.Topics, kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID,
				Partitions: []kmsg.ProduceResponseTopicPartition{{Partition: 1, ErrorCode: kerr.InvalidRecord.Code}}})
		}
		return response, nil, len(request.Topics) > 0
	})
}

func TestAFailureThatNobodyWillAskForHoldsNothingBack(t *testing.T) {
	for name, next := range map[string]addressed{
		"its retry is submitted afresh": numbered.batch(1, 0, "a"),
		"the client starts an epoch":    sender{id: numbered.id, epoch: 1}.batch(1, 0, "a", "b"),
	} {
		t.Run(name, func(t *testing.T) {
			play(t, Config{}, func(s *scene) {
				w := s.connect()
				w.warmUp()
				s.refuseOnce()
				s.BlackHole(1)
				w.write(produce(numbered.batch(1, 0, "a")), errStillOut)
				s.healAll()
				w.write(produce(next), ok)
			})
		})
	}
}

func TestNoBatchSucceedsBeforeItsClientHearsThatAnEarlierOneFailed(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w := s.connect()
		w.warmUp()
		s.refuseOnce()
		s.BlackHole(1)
		bad, good := produce(numbered.batch(1, 0, "bad")), produce(numbered.batch(1, 1, "good"))
		w.send(bad)
		time.Sleep(time.Millisecond)
		w.send(good)
		w.expect(errStillOut)
		w.expect(errStillOut)
		s.healAll()
		w.write(good, errStillOut)
		w.write(bad, kerr.InvalidRecord)
		w.write(good, ok)
		s.wantStored("-", "- good", "-")
	})
}

func TestTheSpoolAnswersInTimeWhenTheOnlyBrokerInUseIsSilent(t *testing.T) {
	play(t, spooling(t, 0), func(s *scene) {
		s.must(s.CreateTopic("single", 1, nil))
		w, request := s.connect(), produce(plain.batch(0, -1, "a"))
		request.Topics[0].Topic, request.TimeoutMillis = "single", 1000
		w.write(request, ok)
		s.BlackHole(0)
		w.write(request, ok)
	})
}

func TestWithoutIdempotenceABatchInDoubtIsNeverAskedForAgain(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w, alone := s.connect(), s.connect()
		w.warmUp()
		s.BlackHole(1)
		alone.send(produce(plain.batch(1, -1, "x")))
		time.Sleep(time.Millisecond)
		s.within(5*time.Second, func() {
			w.write(produce(plain.batch(0, -1, "a"), plain.batch(1, -1, "y")), ok, kerr.UnknownServerError)
		})
		w.write(produce(plain.batch(1, -1, "refused"), plain.batch(0, -1, "b")), errNoRoom, ok)
		whole := produce(plain.batch(0, -1, "whole"), plain.batch(1, -1, "refused"))
		whole.Version = newestOfKafkajs
		s.connectNameless().write(whole, errNoRoom, errNoRoom)
		s.Heal(1)
		alone.expect(ok) // it held up nobody, so it was left to wait
		s.healAll()
		s.wantStored("- a b", "- x y", "-")
	})
}

func TestWithoutIdempotenceAnUnansweredBatchIsRecognisedOnce(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w := s.connect()
		w.warmUp()
		s.Delay(1, 500*time.Millisecond)
		w.send(produce(plain.batch(1, -1, "x")))
		time.Sleep(10 * time.Millisecond)
		w.Close()
		time.Sleep(time.Millisecond)
		w = s.connect()
		w.write(produce(plain.batch(1, -1, "x")), ok)
		w.write(produce(plain.batch(1, -1, "x")), ok)
		s.wantStored("-", "- x x", "-")
	})
}

func TestWithoutIdempotenceBatchesBehindARefusedOneDoNotPassIt(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w := s.connect()
		w.warmUp()
		s.BlackHole(1)
		s.connect().write(produce(numbered.batch(1, 0, "x")), errStillOut)
		w.send(produce(plain.batch(1, -1, "first")))
		time.Sleep(time.Millisecond)
		s.Heal(1)
		time.Sleep(500 * time.Millisecond)
		w.send(produce(plain.batch(1, -1, "second")))
		w.expect(errNoRoom)
		w.expect(errNoRoom)
		time.Sleep(100 * time.Millisecond)
		w.write(produce(plain.batch(1, -1, "first", "second")), ok)
		s.wantStored("-", "- x first second", "-")
	})
}

func TestTheSpoolAnswersAndOutlastsARestartWithoutTheCluster(t *testing.T) {
	play(t, spreading(spooling(t, 0), route.SpreadNone), func(s *scene) {
		w := s.connect()
		w.warmUp()
		s.BlackHole(1)
		s.within(1500*time.Millisecond, func() {
			if offsets := w.write(produce(numbered.batch(0, 0, "a"), numbered.batch(1, 0, "x", "y")), ok, ok); offsets[0] != 1 || offsets[1] != noOffset(2) {
				s.Errorf("the offsets are %v", offsets)
			}
		})
		s.within(time.Millisecond, func() { w.write(produce(plain.batch(1, -1, "z")), ok) })
		s.BlackHole(0)
		s.BlackHole(2)
		s.stop()
		s.start()
		s.within(15*time.Second, func() {
			s.must(s.stock(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(s.Context(), &kgo.Record{Partition: 1, Value: []byte("new")}).FirstErr())
		})
		s.healAll()
		s.wantStored("- a", "- x y z new", "-")
	})
}

func noise(n int) string {
	bytes := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bytes)
	return string(bytes)
}

func TestAFullSpoolIsARetriableError(t *testing.T) {
	play(t, spooling(t, 1<<20), func(s *scene) {
		w := s.connect()
		w.warmUp()
		s.BlackHole(1)
		large, taken := noise(100_000), 0
		for ; taken < 20; taken++ {
			code := w.ask(produce(plain.batch(1, -1, large))).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode
			if code == errNoDisk.Code {
				break
			} else if code != 0 {
				s.Fatalf("batch %d got %v", taken, kerr.ErrorForCode(code))
			}
		}
		s.within(time.Millisecond, func() { w.write(produce(plain.batch(0, -1, "a")), ok) })
		s.healAll()
		stored := 0
		s.read(topic, func(r *kgo.Record) { stored += len(r.Value) / len(large) })
		if taken < 5 || taken > 10 || stored != taken {
			s.Errorf("%d batches were taken and %d stored", taken, stored)
		}
	})
}

func TestStoppingAnswersWhatWasTaken(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w, stuck := s.connect(), s.connect()
		w.warmUp()
		s.Delay(0, 500*time.Millisecond)
		s.BlackHole(1)
		w.send(produce(numbered.batch(0, 0, "a")), produce(numbered.batch(1, 0, "x")))
		stuck.send(produce(plain.batch(2, -1, "unread")))
		time.Sleep(time.Millisecond)
		var stopping sync.WaitGroup
		stopping.Go(func() { s.within(25*time.Second, s.stop) })
		w.expect(ok)
		w.expect(kerr.UnknownServerError) // the next process would not recognise a retry
		w.wantHungUp()
		stopping.Wait()
	})
}

// TestStockClientsThroughRandomFaults cuts both sides' connections at random.
func TestStockClientsThroughRandomFaults(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			var config Config
			if seed%2 == 1 {
				config = spooling(t, 0)
			}
			if seed%4 >= 2 {
				config = spreading(config, route.SpreadReleased)
			}
			play(t, config, func(s *scene) {
				random, client := rand.New(rand.NewPCG(seed, 0)), s.stock(kgo.RequestRetries(1000))
				checker := logcheck.NewChecker(logcheck.Mode{})
				var failures atomic.Int32
				for id := range uint64(600) {
					checker.Require(id)
					client.Produce(s.Context(), &kgo.Record{Key: fmt.Append(nil, id%7), Value: logcheck.Value(nil, id, id, 50)}, func(_ *kgo.Record, err error) {
						if err != nil && failures.Add(1) == 1 {
							s.Error(err)
						}
					})
					switch broker := random.Int32N(3); random.IntN(60) {
					case 0:
						s.BlackHole(broker)
					case 1:
						s.LoseReplies(broker)
					case 2, 3, 4:
						s.Heal(broker)
					case 5:
						s.server.eachConn((*conn).cut)
					}
					time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
				}
				s.healAll()
				s.must(client.Flush(s.Context()))
				s.read(topic, checker.Add)
				s.must(checker.Report().Err())
			})
		})
	}
}
