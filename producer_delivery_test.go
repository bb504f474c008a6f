package evenkeel_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/route"
)

func TestLostReplyIsStoredOnce(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.offer(p, 100, time.Second)
		r.LoseReplies(0)
		_, err := p.SendSync(within(t, time.Second), r.next())
		mustFailWith(t, err, evenkeel.ErrUnknown)
		r.offer(p, 100, 20*time.Second)
		r.Heal(0)
		r.finish(p)
	})
}

func TestDeadlineTellsUnknownFromNotWritten(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{DeliveryTimeout: 5 * time.Second})
		r.Kill(1)
		r.keysAt(2, 0)
		r.offer(p, 100, time.Second)
		r.LoseReplies(0)
		for partition, want := range []error{evenkeel.ErrUnknown, evenkeel.ErrNotWritten} {
			record := r.next()
			record.Key, record.Partition = nil, evenkeel.To(int32(partition))
			_, err := p.SendSync(within(t, 6*time.Second), record)
			mustFailWith(t, err, want, "not acknowledged within 5s")
			mustFailWith(t, err, evenkeel.ErrExpired)
		}
		r.Heal(0)
		r.Heal(1)
		r.offer(p, 100, 2*time.Second) // would be taken for duplicates if the doubtful sequences were used again
		mustFailWith(t, p.Close(t.Context()), evenkeel.ErrUnknown, "1 record not written", "1 record unknown")
		r.audit(r.readOptions())
	})
}

func TestRetriableErrorsLoseAndRepeatNothing(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		r.Delay(0, 50*time.Millisecond) // so that batches overlap
		p := r.producer(evenkeel.ProducerConfig{})
		for _, code := range []*kerr.Error{
			kerr.NotLeaderForPartition, kerr.LeaderNotAvailable, kerr.KafkaStorageError, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID,
			kerr.RequestTimedOut, kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend, kerr.InvalidProducerEpoch,
		} {
			r.offer(p, 200, time.Second)
			fault := r.failProduce(0, code, 2)
			if r.offer(p, 200, time.Second); fault.Hits() != 2 {
				t.Fatalf("%v was given %d times", code, fault.Hits())
			}
		}
		r.finish(p)
	})
}

func TestLeaderThatLacksAcknowledgedRecordsIsReported(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.offer(p, 100, time.Second)
		r.failProduce(0, kerr.OutOfOrderSequenceNumber, 1)
		r.offer(p, 100, time.Second)
		mustFailWith(t, p.Close(t.Context()), evenkeel.ErrLost, "lacks records that were acknowledged")
		r.audit(r.readOptions())
	})
}

func TestSendingResumesWithinASecondOfANewLeader(t *testing.T) {
	for name, fault := range brokerFaults {
		t.Run(name, func(t *testing.T) {
			withRig(t, 3, func(t *testing.T, r *rig) {
				p := r.producer(evenkeel.ProducerConfig{})
				r.offer(p, 500, time.Second)
				fault(r, 0)
				r.offer(p, 500, 9*time.Second)
				mustSucceed(t, r.MoveLeader(rigTopic, 0, 1))
				mustSucceed(t, p.Flush(within(t, time.Second)))
				r.Heal(0) // and with it come any late copies
				r.offer(p, 500, time.Second)
				r.finish(p)
			})
		})
	}
}

func TestGrownTopicIsUsedWithinSecondsWhileASpoolWaits(t *testing.T) {
	withRig(t, 12, func(t *testing.T, r *rig) {
		r.relax(logcheck.Mode{AllowSplitKeys: true})
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir()})
		r.Kill(2)
		r.offer(p, 1000, 1500*time.Millisecond)
		mustSucceed(t, r.Grow(rigTopic, 18))
		r.offer(p, 1000, time.Second)
		if s := p.Stats(); len(s.Partitions) != 18 || s.Partitions[15].Acknowledged == 0 || s.Spooled == 0 {
			t.Fatalf("a second after growing: %+v", s)
		}
		r.Heal(2)
		last := r.next()
		mustSucceed(t, p.Send(t.Context(), last))
		r.finish(p)
		for _, record := range r.stored() {
			if string(record.Value) == string(last.Value) && record.Partition != route.Murmur2.Partition(last.Key, 18) {
				t.Errorf("the last record is on partition %d", record.Partition)
			}
		}
		if told := r.log.count("keys have new homes"); told != 1 {
			t.Errorf("told %d times in:\n%s", told, &r.log)
		}
	})
}

func TestHealthyProducerNoticesGrowth(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.send(p, 1)
		mustSucceed(t, r.Grow(rigTopic, 5))
		time.Sleep(6 * time.Second)
		if n, err := p.Partitions(t.Context(), rigTopic); n != 5 {
			t.Errorf("%d partitions, %v", n, err)
		}
	})
}

func TestRecreatedTopicIsReportedAndUsed(t *testing.T) {
	for _, partitions := range []int32{3, 2} {
		withRig(t, 3, func(t *testing.T, r *rig) {
			p := r.producer(evenkeel.ProducerConfig{})
			r.offer(p, 100, time.Second)
			mustSucceed(t, p.Flush(t.Context()))
			mustSucceed(t, r.DeleteTopic(rigTopic))
			mustSucceed(t, r.CreateTopic(rigTopic, partitions, nil))
			r.relax(logcheck.Mode{}) // forgets the records of the old topic
			r.offer(p, 100, 3*time.Second)
			_ = p.Close(t.Context())
			if stored := r.audit(r.readOptions()).Records; stored < 250 || r.log.count("created again, so") != 1 {
				t.Errorf("%d of 300 stored; log:\n%s", stored, &r.log)
			}
		})
	}
}

func TestDeletedTopicFailsItsRecordsWithinSeconds(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.send(p, 10)
		mustSucceed(t, p.Flush(t.Context()))
		mustSucceed(t, r.DeleteTopic(rigTopic))
		r.send(p, 10)
		mustFailWith(t, p.Flush(within(t, 5*time.Second)), evenkeel.ErrUnknownTopic)
		mustFailWith(t, r.try(t.Context(), p), evenkeel.ErrUnknownTopic)
	})
}

func TestCloseMeetsItsDeadlineAndAccountsForEveryRecord(t *testing.T) {
	for name, fault := range brokerFaults {
		for _, spooling := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				withRig(t, 6, func(t *testing.T, r *rig) {
					config := evenkeel.ProducerConfig{MemoryBytes: 1 << 20}
					if spooling {
						config.SpoolDir = t.TempDir()
					}
					p := r.producer(config)
					r.offer(p, 1000, 100*time.Millisecond)
					for id := range int32(3) {
						fault(r, id)
					}
					for r.try(within(t, time.Millisecond), p) == nil { // until the memory is full
					}
					start := time.Now()
					err := p.Close(within(t, 200*time.Millisecond))
					s := balanced(t, p)
					if time.Since(start) > 200*time.Millisecond || s.Pending > 0 || s.MemoryBytes > 0 || (err == nil) != spooling || (s.Spooled > 0) != spooling {
						t.Fatalf("Close took %v and gave %v: %+v", time.Since(start), err, s)
					}
					for id := range int32(3) {
						r.Heal(id)
					}
					r.finish(r.producer(config)) // without duplicates, since a clean Close hands over its sequences
				})
			})
		}
	}
}

func TestOnlyOldRecordsExpire(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{DeliveryTimeout: 32 * time.Second})
		r.Kill(0)
		r.offer(p, 50, 33*time.Second)
		if failed := p.Stats().NotWritten; failed < 50 || failed > 110 {
			t.Errorf("%d records failed, but 50 are too old", failed)
		}
	})
}

func TestTopicRecreatedTooSmallForItsFixedKeysIsRefused(t *testing.T) {
	withRig(t, 6, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Routing: route.Config{Fixed: map[string]int32{"vip": 5}}})
		r.send(p, 1)
		time.Sleep(28 * time.Second) // so that its config is read again in the same round
		mustSucceed(t, r.DeleteTopic(rigTopic))
		mustSucceed(t, r.CreateTopic(rigTopic, 3, nil))
		time.Sleep(4 * time.Second)
		mustFailWith(t, r.try(t.Context(), p), evenkeel.ErrNotWritten, "vip")
	})
}

func TestRecreatedTopicIsUsedOnKafkaWithoutTopicIDs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 1, kfake.MaxVersions(kversion.V2_7_0()))
		for _, leader := range []int32{1, 2, 1, 2} {
			mustSucceed(t, r.MoveLeader(rigTopic, 0, leader))
		}
		p := r.producer(evenkeel.ProducerConfig{Acks: evenkeel.AcksLeader})
		r.offer(p, 50, time.Second)
		mustSucceed(t, r.DeleteTopic(rigTopic))
		mustSucceed(t, r.CreateTopic(rigTopic, 1, nil))
		_, err := p.SendSync(within(t, time.Second), r.next())
		mustSucceed(t, err)
	})
}

func TestBrokerThatIsBehindDoesNotBringBackADeletedTopic(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		client, err := r.Client()
		mustSucceed(t, err)
		ask := kmsg.NewPtrMetadataRequest()
		old, err := ask.RequestWith(t.Context(), client)
		mustSucceed(t, err)
		client.Close()
		mustSucceed(t, errors.Join(r.DeleteTopic(rigTopic), r.CreateTopic(rigTopic, 1, nil)))
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir()})
		_, err = p.SendSync(t.Context(), r.next())
		mustSucceed(t, err)
		var lagging atomic.Bool
		lagging.Store(true)
		r.Fake().ControlKey(kmsg.Metadata.Int16(), func(raw kmsg.Request) (kmsg.Response, error, bool) {
			r.Fake().KeepControl()
			if !lagging.Load() || r.Fake().CurrentNode() != 2 {
				return nil, nil, false
			}
			stale := *old
			stale.Version = raw.GetVersion()
			return &stale, nil, true
		})
		time.Sleep(20 * time.Second)
		lagging.Store(false)
		r.offer(p, 50, 10*time.Second)
		if _, err := p.SendSync(within(t, time.Minute), r.next()); err != nil {
			s := p.Stats()
			t.Errorf("10 s after every broker caught up: %v; acknowledged %d, spooled %d, stranded %d\n%s", err, s.Acknowledged, s.Spooled, s.Stranded, &r.log)
		}
	})
}
