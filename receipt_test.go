package evenkeel_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/route"
)

// group returns the ledger's next records, each with bytes of its own.
func (l *ledger) group(size int) (records []evenkeel.Record) {
	for range size {
		records, l.value = append(records, l.next()), nil
	}
	return records
}

// submitted is a group and its receipt.
type submitted struct {
	records []evenkeel.Record
	receipt *evenkeel.Receipt
}

// submit tells the ledger if the group is refused.
func (l *ledger) submit(ctx context.Context, p *evenkeel.Producer, size int) (submitted, error) {
	records := l.group(size)
	receipt, err := p.Submit(ctx, records...)
	for i := 0; err != nil && i < size; i++ {
		l.failed(evenkeel.Result{Record: records[i], Err: err})
	}
	return submitted{records, receipt}, err
}

// mustMatchLog checks each record's outcome against what the topic holds, and counts the outcomes.
func (r *rig) mustMatchLog(t *testing.T, groups ...submitted) map[error]int {
	t.Helper()
	log, counts := map[string]evenkeel.Position{}, map[error]int{}
	for _, record := range r.stored() {
		log[string(record.Value)] = evenkeel.Position{Partition: record.Partition, Offset: record.Offset}
	}
	for _, g := range groups {
		for i, record := range g.records {
			at, err := g.receipt.Outcome(i)
			actual, stored := log[string(record.Value)]
			kind, right := err, stored && at.Partition == actual.Partition && (at.Offset == -1 || at.Offset == actual.Offset)
			if errors.Is(err, evenkeel.ErrNotWritten) {
				kind, right = evenkeel.ErrNotWritten, !stored
			} else if errors.Is(err, evenkeel.ErrUnknown) {
				kind, right = evenkeel.ErrUnknown, true
			}
			if counts[kind]++; !right {
				t.Fatalf("record %d of %d got %+v and %v; stored: %v, at %+v", i, len(g.records), at, err, stored, actual)
			}
		}
	}
	return counts
}

func TestReceiptGivesEachRecordItsPositionWithoutLingering(t *testing.T) {
	withRig(t, 6, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Linger: time.Minute, BatchBytes: 3000})
		var groups []submitted
		for _, size := range []int{0, 1, 1, 7, 500} {
			r.send(p, 3)
			g, err := r.submit(t.Context(), p, size)
			mustSucceed(t, err)
			if groups = append(groups, g); size == 1 {
				_, err := g.receipt.Outcome(0)
				mustFailWith(t, err, evenkeel.ErrUnknown, "still on its way")
			}
			if mustSucceed(t, g.receipt.Wait(within(t, time.Millisecond))); g.receipt.Len() != size {
				t.Errorf("a receipt for %d records has %d", size, g.receipt.Len())
			}
		}
		r.finish(p)
		if counts := r.mustMatchLog(t, groups...); counts[nil] != 509 {
			t.Errorf("outcomes: %v", counts)
		}
	})
}

func TestOneCallersFailureIsItsOwn(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.failProduce(1, kerr.TopicAuthorizationFailed, -1)
		mixed, err := r.submit(t.Context(), p, 50)
		mustSucceed(t, err)
		r.keysAt(2, 0)
		r.send(p, 10)
		mustSucceed(t, p.Flush(t.Context()))
		mustFailWith(t, mixed.receipt.Wait(t.Context()), evenkeel.ErrDenied, "records not written")
		if counts := r.mustMatchLog(t, mixed); counts[nil] == 0 || counts[evenkeel.ErrNotWritten] == 0 {
			t.Errorf("outcomes: %v", counts)
		}
		mustFailWith(t, p.Close(t.Context()), evenkeel.ErrDenied)
	})
}

func TestEveryFlushOwnsUpToAFailureWithoutAReceipt(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.failProduce(0, kerr.InvalidRecord, 1)
		r.send(p, 1)
		for range 3 {
			mustFailWith(t, p.Flush(t.Context()), evenkeel.ErrRefused, "1 record not written")
			r.send(p, 1)
		}
	})
}

func TestGroupWithOneBadRecordLeavesNothingBehind(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{MemoryBytes: 1 << 20})
		good := evenkeel.Record{Topic: rigTopic, Value: make([]byte, 100_000)}
		for part, bad := range map[string]evenkeel.Record{
			"record 1 of the group": {Topic: rigTopic, Partition: evenkeel.Home(3)},
			"no such topic":         {Topic: "missing"},
			"its group takes":       good,
			"it takes 300":          {Topic: rigTopic, Value: make([]byte, 300_000)},
		} {
			_, err := p.Submit(t.Context(), good, bad)
			mustFailWith(t, err, evenkeel.ErrNotWritten, part)
		}
		if r.finish(p); p.Stats().Accepted != 0 || p.Stats().Rejected != 8 {
			t.Errorf("%+v", p.Stats())
		}
	})
}

func TestReceiptsOfASpoolingPartitionDoNotWaitForATimer(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir()})
		r.Kill(0)
		r.offer(p, 100, time.Second)
		var groups []submitted
		var waiters sync.WaitGroup
		for range 20 {
			g, err := r.submit(t.Context(), p, 5)
			mustSucceed(t, err)
			groups = append(groups, g)
			waiters.Go(func() {
				if err := g.receipt.Wait(within(t, time.Millisecond)); err != nil {
					t.Error(err)
				}
			})
		}
		waiters.Wait()
		r.send(p, 1)
		mustSucceed(t, p.Flush(within(t, time.Millisecond)))
		r.Heal(0)
		r.finish(p)
		if counts := r.mustMatchLog(t, groups...); counts[evenkeel.ErrSpooled] != 100 {
			t.Errorf("outcomes: %v", counts)
		}
	})
}

// Records move, split and expire under random faults, and their receipts must follow.
func TestReceiptsTellTheTruthUnderRandomFaults(t *testing.T) {
	seen := map[error]int{}
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			withRig(t, 6, func(t *testing.T, r *rig) {
				for kind, n := range receiptsUnderFaults(t, r, seed) {
					seen[kind] += n
				}
			})
		})
	}
	if len(seen) != 4 {
		t.Errorf("only these outcomes were reached: %v", seen)
	}
}

func receiptsUnderFaults(t *testing.T, r *rig, seed uint64) map[error]int {
	random := rand.New(rand.NewPCG(seed, 2))
	config := evenkeel.ProducerConfig{MemoryBytes: 1 << 20, BatchBytes: 1000 << random.IntN(6), DeliveryTimeout: 3 * time.Second}
	r.relax(logcheck.Mode{ExemptMoved: true})
	if seed%2 == 0 {
		config.SpoolDir = t.TempDir()
	}
	if seed%3 == 0 {
		config.OnStall = evenkeel.StallReroute
	} else {
		config.Routing = route.Config{Spread: route.SpreadReleased, Released: func(key []byte) bool { return key[len(key)-1]%2 == 0 }}
	}
	p := r.producer(config)
	var groups []submitted
	for range 40 {
		switch broker := random.Int32N(3); random.IntN(7) {
		case 0:
			r.Kill(broker)
		case 1:
			r.LoseReplies(broker)
		case 2:
			if config.SpoolDir == "" {
				r.failProduce(random.Int32N(6), kerr.MessageTooLarge, 1)
			}
		default:
			r.Heal(broker)
		}
		for range 3 {
			if g, err := r.submit(within(t, time.Second), p, 1+random.IntN(40)); err == nil {
				groups = append(groups, g)
			}
			r.offer(p, 100, time.Duration(random.IntN(400))*time.Millisecond)
		}
	}
	for id := range int32(3) {
		r.Heal(id)
	}
	time.Sleep(20 * time.Second)
	_ = p.Close(t.Context()) // the ledger has heard of each failure
	if slices.ContainsFunc(groups, func(g submitted) bool { return errors.Is(g.receipt.Wait(within(t, 0)), context.DeadlineExceeded) }) {
		t.Fatal("a receipt has not ended")
	}
	r.audit(r.readOptions())
	return r.mustMatchLog(t, groups...)
}

func TestNamedHomeHoldsColdKeysAndLetsHotOnesSpread(t *testing.T) {
	withRig(t, 6, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Routing: route.Config{Spread: route.SpreadHot}})
		for i := range 30_000 {
			key, home := []byte("hot"), 5
			if i%2 == 0 {
				key, home = fmt.Append(nil, i), i/2%6
			}
			mustSucceed(t, p.Send(t.Context(), evenkeel.Record{Topic: rigTopic, Key: key, Value: []byte{byte(home)}, Partition: evenkeel.Home(int32(home))}))
		}
		mustSucceed(t, p.Close(t.Context()))
		loads := make([]int64, 6)
		for _, record := range r.stored() {
			if loads[record.Partition]++; string(record.Key) != "hot" && int32(record.Value[0]) != record.Partition {
				t.Fatalf("key %s left its home %d for %d", record.Key, record.Value[0], record.Partition)
			}
		}
		if route.Imbalance(loads) > 1.02 {
			t.Errorf("loads: %v", loads)
		}
	})
}

func TestResultKeepsThePartitionThatItsSenderNamed(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		var got []evenkeel.Record
		p := r.producer(evenkeel.ProducerConfig{
			Routing: route.Config{Spread: route.SpreadAll}, OnFailure: func(result evenkeel.Result) { got = append(got, result.Record) },
		})
		for partition := range int32(3) {
			r.failProduce(partition, kerr.InvalidRecord, -1)
		}
		targets := []evenkeel.Target{{}, evenkeel.To(2), evenkeel.Home(1), evenkeel.Home(0), evenkeel.To(0)}
		for i := range 500 {
			mustSucceed(t, p.Send(t.Context(), evenkeel.Record{Topic: rigTopic, Key: []byte{byte(i % 5)}, Partition: targets[i%5]}))
		}
		mustFailWith(t, p.Flush(t.Context()), evenkeel.ErrRefused, "500 records")
		for _, record := range got {
			if record.Partition != targets[record.Key[0]] {
				t.Fatalf("sent with %+v, and reported with %+v", targets[record.Key[0]], record.Partition)
			}
		}
	})
}

func TestWithASpoolRerouteMovesNewRecordsAndSavesThoseInDoubt(t *testing.T) {
	withRig(t, 6, func(t *testing.T, r *rig) {
		r.relax(logcheck.Mode{ExemptMoved: true})
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir(), TopicOnStall: map[string]evenkeel.StallPolicy{rigTopic: evenkeel.StallReroute}})
		other := newLedger(t, "other", logcheck.Mode{})
		mustSucceed(t, r.CreateTopic("other", 3, nil))
		r.offer(p, 1000, time.Second)
		r.BlackHole(1)
		r.offer(p, 1000, 5*time.Second)
		mustSucceed(t, p.Flush(within(t, time.Millisecond)))
		if s := p.Stats(); s.Spooled == 0 || s.Spooled > 50 || s.Moved < 1500 {
			t.Errorf("%+v", s)
		}
		other.offer(p, 100, 2*time.Second)
		r.Heal(1)
		r.finish(p)
		if moved := other.audit(r.readOptions()).Moved; moved > 0 {
			t.Errorf("%d records of a topic that was not named have moved", moved)
		}
	})
}
