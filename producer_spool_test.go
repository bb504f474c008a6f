package evenkeel_test

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/keeltest"
)

func segmentFiles(t *testing.T, dir string) (paths []string) {
	mustSucceed(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".seg" {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// leaveSpool closes a producer that could deliver none of the records, and returns its config.
func (r *rig) leaveSpool(t *testing.T, records int) evenkeel.ProducerConfig {
	config := evenkeel.ProducerConfig{SpoolDir: t.TempDir(), BatchBytes: 2000}
	r.Kill(0)
	p := r.producer(config)
	r.send(p, records)
	mustSucceed(t, errors.Join(p.Flush(t.Context()), p.Close(within(t, time.Second))))
	r.Heal(0)
	return config
}

func TestSpoolTakesEverythingAndReplaysInOrder(t *testing.T) {
	withSickBroker(t, evenkeel.ProducerConfig{OnStall: evenkeel.StallSpool}, func(t *testing.T, r *rig, p *evenkeel.Producer) {
		o := r.offer(p, 5000, 4*time.Second)
		if s := p.Stats(); o.accepted != 20_000 || o.longestSend > 0 || o.mostMemory > 2<<20 || s.Pending > 400 || waitingOnHealthyPartitions(p) > 0 {
			t.Errorf("%+v, %+v", o, s)
		}
		r.Heal(1)
		if r.offer(p, 1000, 7*time.Second); p.Stats().Spooled > 0 {
			t.Errorf("the spool has not drained: %+v", p.Stats())
		}
		if report := r.finish(p); report.Moved > 0 {
			t.Errorf("%d records moved", report.Moved)
		}
	})
}

func TestSpoolHoldsRecordsWithinASecondAndPastTheDeliveryTimeout(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir(), DeliveryTimeout: 3 * time.Second})
		r.offer(p, 100, time.Second)
		r.BlackHole(0)
		_, err := p.SendSync(within(t, time.Second), r.next())
		if !errors.Is(err, evenkeel.ErrSpooled) || errors.Is(err, evenkeel.ErrNotWritten) {
			t.Fatalf("SendSync gave %v", err)
		}
		r.send(p, 10)
		mustSucceed(t, p.Flush(within(t, 150*time.Millisecond)))
		time.Sleep(time.Minute)
		r.Heal(0)
		r.finish(p)
	})
}

func TestSpoolKeepsNullsEmptiesHeadersAndTimes(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		config := evenkeel.ProducerConfig{SpoolDir: t.TempDir(), BatchBytes: 200}
		r.Kill(0)
		p := r.producer(config)
		for _, record := range nullsAndEmpties() {
			mustSucceed(t, p.Send(t.Context(), record))
		}
		mustSucceed(t, p.Close(t.Context()))
		r.Heal(0)
		config.BatchBytes = 0
		mustSucceed(t, r.producer(config).Close(t.Context()))
		mustHoldExactly(t, r.stored(), nullsAndEmpties())
		if left := segmentFiles(t, config.SpoolDir); len(left) > 0 {
			t.Errorf("left on disk: %v", left)
		}
	})
}

func TestReplayOutrunsASenderThatNeverRests(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.size = 20_000
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir(), MemoryBytes: 8 << 20})
		r.Kill(0)
		r.offer(p, 100, 2*time.Second)
		r.Heal(0)
		r.Delay(0, 50*time.Millisecond)
		for p.Stats().Acknowledged == 0 {
			r.offer(p, 100, 20*time.Millisecond)
		}
		time.Sleep(30 * time.Millisecond) // fake time stands still while Send does not block
		r.send(p, 10)
		for p.Stats().Spooled > 0 {
			if r.send(p, 10); r.sent > 4000 {
				t.Fatalf("still spooling: %+v", p.Stats())
			}
		}
		r.finish(p)
	})
}

func TestFullSpoolRefusesAndDropsNothing(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir(), SpoolBytes: 1 << 20, MemoryBytes: 1 << 20})
		r.size = 1000
		r.Kill(1)
		o := r.offer(p, 1000, 5*time.Second)
		mustFailWith(t, o.lastRefusal, evenkeel.ErrSpoolFull, "partition 1")
		if s := p.Stats(); s.SpoolBytes > 1<<20 || s.SpoolBytes < 900_000 || waitingOnHealthyPartitions(p) > 0 || r.log.count("spool is full") != 1 {
			t.Errorf("%+v; log:\n%s", s, &r.log)
		}
		r.Heal(1)
		r.Delay(1, time.Second) // so that it drains a little and fills again
		if r.offer(p, 1000, 5*time.Second); r.log.count("cannot take") != 1 {
			t.Errorf("log:\n%s", &r.log)
		}
		r.Heal(1)
		r.finish(p)
	})
}

func TestSpoolThatCannotBeWrittenIsNamed(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		dir := t.TempDir()
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: dir, MemoryBytes: 1 << 20})
		obstacle := filepath.Join(dir, "v2", "cluster-kfake")
		mustSucceed(t, os.WriteFile(obstacle, nil, 0o600))
		r.Kill(0)
		mustFailWith(t, r.offer(p, 1000, 3*time.Second).lastRefusal, evenkeel.ErrNotWritten, obstacle)
		mustSucceed(t, os.Remove(obstacle))
		time.Sleep(200 * time.Millisecond)
		if o := r.offer(p, 1000, time.Second); o.refused > 0 {
			t.Errorf("after the disk recovered: %v", o.lastRefusal)
		}
		r.Heal(0)
		r.finish(p)
	})
}

func TestSpoolRefusesASecondOpenerAndAnotherCluster(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		config := r.leaveSpool(t, 10)
		other := &rig{ledger: r.ledger, Cluster: keeltest.New(t, keeltest.Config{InMemory: true, Options: []kfake.Opt{kfake.ClusterID("elsewhere")}})}
		_, err := evenkeel.NewProducer(t.Context(), other.complete(config))
		mustFailWith(t, err, nil, `cluster "kfake"`, `"elsewhere"`)

		p := r.producer(config)
		_, err = evenkeel.NewProducer(t.Context(), r.complete(config))
		mustFailWith(t, err, evenkeel.ErrSpoolInUse)
		r.finish(p)
	})
}

func TestSpoolIsNotReplayedIntoARecreatedTopic(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		config := r.leaveSpool(t, 10)
		mustSucceed(t, r.DeleteTopic(rigTopic))
		mustSucceed(t, r.CreateTopic(rigTopic, 1, nil))
		r.relax(logcheck.Mode{})
		p := r.producer(config)
		r.send(p, 5)
		mustSucceed(t, p.Close(within(t, 5*time.Second)))
		if r.audit(r.readOptions()); balanced(t, p).Stranded != 10 || r.log.count("stay on disk") != 1 {
			t.Errorf("%+v; log:\n%s", p.Stats(), &r.log)
		}
	})
}

func TestDamagedSpoolGivesWhatIsIntactAndReportsTheRest(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		config := r.leaveSpool(t, 100)
		path := segmentFiles(t, config.SpoolDir)[0]
		data, err := os.ReadFile(path)
		mustSucceed(t, err)
		data[len(data)/2] ^= 1
		mustSucceed(t, os.WriteFile(path, data, 0o600))
		p := r.producer(config)
		mustSucceed(t, p.Close(t.Context()))
		_, kept := os.Stat(path + ".damaged")
		if stored := len(r.stored()); stored < 90 || stored == 100 || balanced(t, p).SpoolDamage != 1 || r.log.count(path) != 1 || kept != nil {
			t.Errorf("%d stored; %v; log:\n%s", stored, kept, &r.log)
		}
	})
}

// Faults, leader moves and clean restarts come at random while lanes enter and leave the spool.
func TestRandomFaultsKeepEveryKeyInOrderAndOnce(t *testing.T) {
	seeds, _ := strconv.Atoi(os.Getenv("EVENKEEL_SEEDS"))
	for seed := range uint64(max(seeds, 8)) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			partitions := []int32{4, 4, 4, 48, 48}[seed%5] // 48 share a producer id
			withRig(t, partitions, func(t *testing.T, r *rig) { randomFaults(t, r, partitions, seed) })
		})
	}
}

func randomFaults(t *testing.T, r *rig, partitions int32, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	config := evenkeel.ProducerConfig{MemoryBytes: 1 << 20, BatchBytes: 500 << random.IntN(8), DeliveryTimeout: 4 * time.Second, RequestTimeout: 2 * time.Second}
	if seed%7 >= 5 { // batches that are large enough to be written from their own buffers
		config.MemoryBytes, config.BatchBytes, config.Compression, r.size = 16<<20, 0, evenkeel.CompressionNone, 5000
	}
	if seed%2 == 0 {
		config.SpoolDir = t.TempDir()
	} else if seed%4 == 1 {
		config.OnStall = evenkeel.StallReroute
		r.relax(logcheck.Mode{ExemptMoved: true})
	}
	codes := []*kerr.Error{kerr.NotLeaderForPartition, kerr.RequestTimedOut, kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend}
	p := r.producer(config)
	for range 30 {
		switch broker, partition := random.Int32N(3), random.Int32N(partitions); random.IntN(10) {
		case 0:
			r.Kill(broker)
		case 1:
			r.BlackHole(broker)
		case 2:
			r.LoseReplies(broker)
		case 3:
			r.Delay(broker, time.Duration(random.IntN(1500))*time.Millisecond)
		case 4:
			mustSucceed(t, r.MoveLeader(rigTopic, partition, broker))
		case 5:
			r.failProduce(partition, codes[random.IntN(len(codes))], 1+random.IntN(8))
		case 6:
			if config.SpoolDir != "" {
				mustSucceed(t, p.Close(within(t, 100*time.Millisecond)))
				r.Heal(broker)
				p = r.producer(config)
			}
		default:
			r.Heal(broker)
		}
		r.offer(p, 50*random.IntN(12), time.Duration(random.IntN(1500))*time.Millisecond)
	}
	for id := range int32(3) {
		r.Heal(id)
	}
	if config.SpoolDir == "" {
		_ = p.Close(t.Context()) // the ledger has heard of each failure
		r.audit(r.readOptions())
		return
	}
	time.Sleep(10 * time.Second)
	r.finish(p)
}

func TestRefusedBatchTakesNoOtherOutOfTheSpool(t *testing.T) {
	// After the first code the batches in doubt are not stored; after the second, they are.
	for _, code := range []*kerr.Error{kerr.NotLeaderForPartition, kerr.RequestTimedOut} {
		withRig(t, 1, func(t *testing.T, r *rig) {
			p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir()})
			r.offer(p, 50, 100*time.Millisecond)
			outage := r.failProduce(0, code, -1)
			r.Delay(0, 200*time.Millisecond)
			r.offer(p, 500, 100*time.Millisecond)
			time.Sleep(3 * time.Second)
			outage.Remove()
			r.failProduce(0, kerr.InvalidRecord, 1)
			mustFailWith(t, p.Close(t.Context()), kerr.InvalidRecord, "10 records set aside", "may have stored them")
			for id := range uint64(10) {
				r.checker.Allow(6 + id)
			}
			if r.audit(r.readOptions()); r.log.count("lacks records") > 0 {
				t.Errorf("log:\n%s", &r.log)
			}
		})
	}
}
