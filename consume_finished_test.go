package evenkeel_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
)

// waitOnKey stays in each record of a key until it is cancelled.
func waitOnKey(key string) messageHandler {
	return onKey(key, func(ctx context.Context, _ evenkeel.Message) error { <-ctx.Done(); return nil })
}

func TestWorkBehindAStuckRecordIsNotRepeated(t *testing.T) {
	for _, serverAssignment := range []bool{false, true} {
		t.Run("server assignment "+strconv.FormatBool(serverAssignment), func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				s.write(0, "x")
				s.fill(20_000, 1000, 1)
				config := evenkeel.ConsumerConfig{ServerAssignment: serverAssignment, DrainTimeout: time.Second}
				first := s.join(config, waitOnKey("x"))
				first.awaitHandled(20_000)
				s.must(first.stop())

				s.write(0, "ab")
				second := s.join(config, waitOnKey("x"))
				second.awaitHandled(2)
				s.must(second.stop())
				second.wantCalls(0, 0, 20_001, 20_002)

				config.StopAtEnd = true
				third := s.join(config, nil)
				s.must(third.wait())
				third.wantCalls(0, 0)
				s.wantCommitted(20_003)
			})
		})
	}
}

func TestAStopWaitsOnlyForRunningCallsHoweverLongAHotKeysBacklog(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		random, records := rand.New(rand.NewPCG(1, 2)), make([]*kgo.Record, 40_000)
		for i := range records {
			records[i] = kgo.KeyStringRecord(strconv.Itoa(random.IntN(2)*random.IntN(1000)), "")
		}
		s.produce(records...)
		first := s.join(evenkeel.ConsumerConfig{}, onKey("0", func(context.Context, evenkeel.Message) error { time.Sleep(100 * time.Millisecond); return nil }))
		first.awaitHandled(19_000)
		began := time.Now()
		if err := first.stop(); err != nil || time.Since(began) > 500*time.Millisecond {
			s.Errorf("got %v after %v", err, time.Since(began))
		}
		second := s.join(evenkeel.ConsumerConfig{StopAtEnd: true}, nil)
		s.must(second.wait())
		s.wantEachOnce(len(records), first, second)
	})
}

func (s consumeStory) wantEachOnce(records int, members ...*groupMember) {
	s.Helper()
	var all []int64
	for _, m := range members {
		all = append(all, m.offsets(0)...)
	}
	slices.Sort(all)
	if calls, distinct := len(all), len(slices.Compact(all)); calls != records || distinct != records {
		s.Errorf("%d calls for %d of %d records", calls, distinct, records)
	}
}

func TestAStopFillsTheHolesThatACommitCannotList(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, strings.Repeat("h-", 5000))
		config := evenkeel.ConsumerConfig{OrderKey: func(m evenkeel.Message) []byte { return m.Key }}
		first := s.join(config, onKey("h", func(context.Context, evenkeel.Message) error { time.Sleep(time.Millisecond); return nil }))
		first.awaitHandled(5000)
		s.must(first.stop())
		s.wantCommitted(10_000)
		s.wantEachOnce(10_000, first)
	})
}

func TestAnOperatorsResetRepeatsEverything(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "axbc")
		first := s.join(evenkeel.ConsumerConfig{DrainTimeout: time.Second}, waitOnKey("x"))
		first.awaitHandled(3)
		s.must(first.stop())

		fetched, err := s.admin.FetchOffsets(s.Context(), "g")
		s.must(err)
		ours, _ := fetched.Lookup("in", 0)
		if !strings.HasPrefix(ours.Metadata, "evenkeel:1:") {
			s.Fatalf("the commit is %+v", ours)
		}
		ours.At = 0 // and it keeps the metadata
		s.must(s.admin.CommitAllOffsets(s.Context(), "g", kadm.Offsets{"in": {0: ours.Offset}}))
		second := s.join(evenkeel.ConsumerConfig{StopAtEnd: true}, nil)
		s.must(second.wait())
		second.wantCalls(0, 0, 1, 2, 3)
	})
}

func TestFinishedRecordsAreKnownAcrossLeaders(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "xa")
		s.must(s.cluster.MoveLeader("in", 0, 1))
		s.write(0, "bxc")
		first := s.join(evenkeel.ConsumerConfig{DrainTimeout: time.Second}, waitOnKey("x"))
		first.awaitHandled(3)
		s.must(first.stop())
		second := s.join(evenkeel.ConsumerConfig{StopAtEnd: true}, nil)
		s.must(second.wait())
		second.wantCalls(0, 0, 3)
	})
}

func TestServerAssignmentRepeatsNothingInARebalance(t *testing.T) {
	eitherWay(t, 4, func(s consumeStory) {
		s.fill(4000, 40, 4)
		config := evenkeel.ConsumerConfig{ServerAssignment: true, Concurrency: 4, BatchRecords: 5, StopAtEnd: true}
		slowly := func(context.Context, evenkeel.Message) error { time.Sleep(50 * time.Millisecond); return nil }
		a := s.join(config, slowly)
		a.awaitHandled(100)
		b := s.join(config, slowly)
		b.awaitHandled(100)
		groups, err := s.admin.DescribeConsumerGroups(s.Context(), "g")
		if err != nil || len(groups["g"].Members) != 2 {
			s.Errorf("the broker has %+v, %v", groups, err)
		}
		s.must(a.stop())
		s.must(b.wait())
		s.wantCommitted(1000, 1000, 1000, 1000)
		s.wantEachOnce(1000, a, b)
	})
}
