package evenkeel_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/keeltest"
)

func (r *rig) onAll(fault func(int32)) {
	for id := range int32(3) {
		fault(id)
	}
}

// meetCluster returns the config of a spool that has seen the rig's topic, and holds nothing.
func (r *rig) meetCluster(t *testing.T) evenkeel.ProducerConfig {
	config := evenkeel.ProducerConfig{SpoolDir: t.TempDir()}
	p := r.producer(config)
	_, err := p.Partitions(t.Context(), r.topic)
	mustSucceed(t, errors.Join(err, p.Close(t.Context())))
	return config
}

func TestProducerStartsInAnOutageFromWhatItsSpoolRemembers(t *testing.T) {
	for name, fault := range brokerFaults {
		t.Run(name, func(t *testing.T) {
			withRig(t, 6, func(t *testing.T, r *rig) {
				config := r.meetCluster(t)
				r.onAll(func(id int32) { fault(r, id) })
				for range 2 {
					start := time.Now()
					p := r.producer(config)
					g, err := r.submit(within(t, time.Millisecond), p, 100)
					mustSucceed(t, err)
					mustSucceed(t, g.receipt.Wait(within(t, time.Millisecond)))
					if took := time.Since(start); took > 2*time.Second {
						t.Errorf("the first records were safe after %v", took)
					}
					mustSucceed(t, p.Close(within(t, 0)))
				}
				p := r.producer(config)
				r.offer(p, 50, 30*time.Second)
				r.onAll(r.Heal)
				if r.offer(p, 50, 4*time.Second); p.Stats().Spooled > 0 {
					t.Errorf("%+v", p.Stats())
				}
				r.finish(p)
			})
		})
	}
}

func TestSpoolRemembersNothingForOtherAddressesOrTopics(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		config := r.complete(r.meetCluster(t))
		r.onAll(r.Kill)
		p := startProducer(t, config)
		mustFailWith(t, p.Send(within(t, 5*time.Second), evenkeel.Record{Topic: "unheard-of"}), evenkeel.ErrNotWritten, "cannot reach")
		mustSucceed(t, p.Close(t.Context()))
		config.Brokers = []string{"localhost:1"}
		_, err := evenkeel.NewProducer(within(t, 10*time.Second), config)
		mustFailWith(t, err, nil, "cannot reach the cluster")
	})
}

func TestRememberedRecordsNeverGoToAnotherCluster(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		config := r.meetCluster(t)
		other := &rig{ledger: newLedger(t, rigTopic, logcheck.Mode{}), Cluster: keeltest.New(t, keeltest.Config{
			InMemory: true, Topics: map[string]int32{rigTopic: 1}, Options: []kfake.Opt{kfake.ClusterID("elsewhere")},
		})}
		other.onAll(other.Kill) // it has the same addresses
		p := other.producer(config)
		r.send(p, 10)
		other.onAll(other.Heal)
		r.offer(p, 50, 5*time.Second)
		mustSucceed(t, p.Close(within(t, time.Second)))
		if stored := len(other.stored()); stored > 0 || other.log.count(`belongs to cluster`) == 0 {
			t.Errorf("%d records went there; log:\n%s", stored, &other.log)
		}
		r.finish(r.producer(config))
	})
}

func TestRememberedRecordsNeverGoToAReplacedTopic(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		config := r.meetCluster(t)
		r.onAll(r.Kill)
		mustSucceed(t, errors.Join(r.DeleteTopic(rigTopic), r.CreateTopic(rigTopic, 3, nil)))
		p := r.producer(config)
		r.send(p, 100)
		r.onAll(r.Heal)
		time.Sleep(2 * time.Second)
		r.relax(logcheck.Mode{})
		r.send(p, 5)
		mustSucceed(t, p.Close(t.Context()))
		if s := balanced(t, p); r.audit(r.readOptions()).Records != 5 || s.Stranded != 100 {
			t.Errorf("%+v", s)
		}
	})
}

func TestCloseDoesNotWaitForTheSpoolOfADeletedTopic(t *testing.T) {
	for _, restart := range []bool{false, true} {
		withRig(t, 1, func(t *testing.T, r *rig) {
			config := evenkeel.ProducerConfig{SpoolDir: t.TempDir()}
			p := r.producer(config)
			r.Kill(0)
			r.send(p, 10)
			if mustSucceed(t, p.Flush(t.Context())); restart {
				mustSucceed(t, p.Close(within(t, 0)))
			}
			if mustSucceed(t, r.DeleteTopic(rigTopic)); restart {
				p = r.producer(config)
			}
			start := time.Now()
			mustSucceed(t, p.Close(t.Context()))
			if took := time.Since(start); took > 4*time.Second || balanced(t, p).Stranded != 10 || r.log.count("spool resend") != 1 {
				t.Errorf("Close took %v: %+v; log:\n%s", took, p.Stats(), &r.log)
			}
		})
	}
}

func TestMissingTopicCostsOneWait(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		missing := evenkeel.Record{Topic: "later"}
		mustFailWith(t, p.Send(t.Context(), missing), evenkeel.ErrUnknownTopic)
		start := time.Now()
		for range 200 {
			mustFailWith(t, p.Send(t.Context(), missing), evenkeel.ErrUnknownTopic)
			time.Sleep(100 * time.Millisecond)
		}
		if blocked := time.Since(start) - 20*time.Second; blocked > 0 {
			t.Errorf("blocked for %v", blocked)
		}
		mustSucceed(t, r.CreateTopic("later", 1, nil))
		time.Sleep(10 * time.Second)
		mustSucceed(t, p.Send(t.Context(), missing))
	})
}

func TestIdleAndDeletedTopicsAreForgotten(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir()})
		for i := range 10 {
			name := fmt.Sprint("brief-", i)
			mustSucceed(t, r.CreateTopic(name, 5, nil))
			_, err := p.SendSync(t.Context(), evenkeel.Record{Topic: name})
			if mustSucceed(t, err); i > 0 {
				mustSucceed(t, r.DeleteTopic(name))
			}
		}
		for _, want := range []int{7, 7, 7, 7, 2, 2} {
			r.send(p, 1)
			if time.Sleep(61 * time.Second); len(p.Stats().Partitions) != want {
				t.Fatalf("%d partitions, want %d", len(p.Stats().Partitions), want)
			}
		}
		time.Sleep(6 * time.Minute)
		r.onAll(r.BlackHole)
		mustSucceed(t, r.try(within(t, 3*time.Second), p)) // a forgotten topic is still good in an outage
		r.onAll(r.Heal)
		r.finish(p)
	})
}

func TestLongOutageSlowsTheQuestionsButNotTheRecovery(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.offer(p, 50, time.Second)
		r.Kill(0)
		r.offer(p, 50, 30*time.Second)
		asked := r.countRequests(kmsg.Metadata)
		if r.offer(p, 50, time.Minute); asked.Load() > 40 {
			t.Errorf("%d metadata requests in a minute", asked.Load())
		}
		mustSucceed(t, r.MoveLeader(rigTopic, 0, 1))
		mustSucceed(t, p.Flush(within(t, 2*time.Second)))
		r.finish(p)
	})
}

func TestDeadBrokersSpoolLeavesMemoryForTheHealthyOnes(t *testing.T) {
	for name, fault := range brokerFaults {
		t.Run(name, func(t *testing.T) {
			withRig(t, 120, func(t *testing.T, r *rig) {
				config := evenkeel.ProducerConfig{SpoolDir: t.TempDir(), MemoryBytes: 2 << 20}
				sendTo := func(p *evenkeel.Producer, partition int32, patience time.Duration) {
					t.Helper()
					record := r.next()
					record.Key, record.Partition = fmt.Append(nil, partition), evenkeel.To(partition)
					if _, err := p.SendSync(within(t, patience), record); !errors.Is(err, evenkeel.ErrSpooled) {
						mustSucceed(t, err)
					}
				}
				checkHealthy := func(p *evenkeel.Producer) {
					t.Helper()
					for range 10 {
						sendTo(p, 0, 10*time.Millisecond)
						time.Sleep(200 * time.Millisecond)
					}
					if used := balanced(t, p).MemoryBytes; used > config.MemoryBytes/4 {
						t.Errorf("stalled partitions hold %d bytes", used)
					}
				}
				r.size = 40_000
				r.Kill(1)
				p := r.producer(config)
				for i := range int32(120) {
					sendTo(p, 1+i%40*3, time.Second)
				}
				mustSucceed(t, p.Close(within(t, 0)))
				r.Heal(1)
				fault(r, 1)
				p = r.producer(config)
				checkHealthy(p)

				r.Heal(1)
				r.Delay(1, 100*time.Millisecond)
				for p.Stats().Spooled > 100 {
					time.Sleep(10 * time.Millisecond)
				}
				fault(r, 1) // during the replay
				checkHealthy(p)
				r.Heal(1)
				r.finish(p)
			})
		})
	}
}

func TestParkedBatchesInDoubtAreStoredOnce(t *testing.T) {
	withRig(t, 30, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir(), MemoryBytes: 1 << 20})
		r.offer(p, 1000, time.Second)
		r.size = 6000
		r.onAll(r.LoseReplies)
		r.offer(p, 500, time.Second)
		if time.Sleep(12 * time.Second); p.Stats().MemoryBytes > 1<<18 {
			t.Errorf("%d bytes are held", p.Stats().MemoryBytes)
		}
		r.onAll(r.Heal)
		r.finish(p)
	})
}

func TestFrozenFollowerIsNotMetWithALargeBatchEverySecond(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Compression: evenkeel.CompressionNone})
		r.offer(p, 50, time.Second)
		r.Delay(0, time.Second)
		frozen := r.failProduce(0, kerr.RequestTimedOut, -1)
		r.size = 900_000
		r.send(p, 1)
		if time.Sleep(9 * time.Second); frozen.Hits() > 4 {
			t.Errorf("it was sent %d times", frozen.Hits())
		}
		frozen.Remove()
		r.Heal(0)
		r.finish(p)
	})
}

func TestFullSpoolSendsNoRememberedRecordToAReplacedTopic(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		config := r.meetCluster(t)
		config.SpoolBytes = 1 << 20
		r.onAll(r.Kill)
		mustSucceed(t, errors.Join(r.DeleteTopic(rigTopic), r.CreateTopic(rigTopic, 1, nil)))
		p := r.producer(config)
		r.size = 10_000
		r.send(p, 200)
		time.Sleep(2 * time.Second)
		r.onAll(r.Heal)
		time.Sleep(5 * time.Second)
		if n := len(r.stored()); n > 0 {
			t.Errorf("%d records went to the new topic; %d stranded", n, p.Stats().Stranded)
		}
	})
}
