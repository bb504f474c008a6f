package evenkeel_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
)

// ownedPartition is the only one that the member has.
func (m *groupMember) ownedPartition() int32 {
	m.story.Helper()
	m.awaitPartitions(1)
	return m.monitor.Stats().Partitions[0].Partition
}

// expel makes the group forget a static member, as a session timeout would.
func (s consumeStory) expel(instance string) {
	left, err := s.admin.LeaveGroup(s.Context(), kadm.LeaveGroup("g").InstanceIDs(instance))
	s.must(err)
	s.must(left.Error())
}

func TestConsumeNeverCommitsPastAHeldRecord(t *testing.T) {
	const held = 6 // after two records, a marker, and two aborted records with theirs
	tellConsumeStory(t, 2, func(s consumeStory) {
		for partition := range int32(2) {
			s.transact(partition, "ab", kgo.TryCommit)
			s.transact(partition, "zz", kgo.TryAbort)
			s.write(partition, "x"+strings.Repeat("abcde", 100))
		}
		hold, _ := s.holdKey("x")
		a := s.join(evenkeel.ConsumerConfig{}, hold)
		a.awaitHandled(2 * 502)
		time.Sleep(2 * time.Second)
		s.wantCommitted(held, held) // all that a kill would leave

		b := s.join(evenkeel.ConsumerConfig{}, hold)
		moved := b.ownedPartition()
		time.Sleep(5 * time.Second)
		s.wantCommitted(held, held)
		if got := b.offsets(moved); !slices.Equal(got, []int64{held}) || a.logged("outlasted the drain deadline") != 1 {
			s.Errorf("the new owner was called for %v", got)
		}
		s.must(a.stop())
		s.must(b.stop())
		s.wantCommitted(held, held)
	})
}

func TestConsumeIgnoresALateResultAfterThePartitionCameBack(t *testing.T) {
	tellConsumeStory(t, 2, func(s consumeStory) {
		s.write(0, "xa")
		s.write(1, "xa")
		holdOld, releaseOld := s.holdKey("x")
		holdNew, releaseNew := s.holdKey("x")
		var calls atomic.Int32
		a := s.join(evenkeel.ConsumerConfig{Concurrency: 3}, onKey("x", func(ctx context.Context, m evenkeel.Message) error {
			if calls.Add(1) <= 2 {
				return holdOld(ctx, m)
			}
			return holdNew(ctx, m)
		}))
		a.awaitHandled(2)
		b := s.join(evenkeel.ConsumerConfig{DrainTimeout: time.Second}, holdNew)
		moved := b.ownedPartition()
		s.must(b.stop())
		s.await("the held record again", func() bool { return calls.Load() == 3 })
		a.wantCalls(moved, 0, 0, 1)

		releaseOld()
		s.awaitCommit(1-moved, 2)
		time.Sleep(5 * time.Second)
		if got := s.committed(moved); got != 0 {
			s.Errorf("the late result moved the commit to %d", got)
		}
		releaseNew()
		s.awaitCommit(moved, 2)
		if lag := a.monitor.Stats().Partitions[moved].Lag; lag != 0 {
			s.Errorf("lag is %d", lag)
		}
	})
}

func TestConsumeRepeatsNothingInACleanRebalance(t *testing.T) {
	tellConsumeStory(t, 4, func(s consumeStory) {
		for partition := range int32(4) {
			s.write(partition, strings.Repeat("aabcd", 100))
		}
		config := evenkeel.ConsumerConfig{Concurrency: 4, StopAtEnd: true, DrainTimeout: 30 * time.Second}
		slowly := func(context.Context, evenkeel.Message) error { time.Sleep(100 * time.Millisecond); return nil }
		a := s.join(config, slowly)
		a.awaitHandled(100)
		b := s.join(config, slowly)
		b.awaitHandled(100)
		s.must(a.stop())
		s.must(b.wait())
		s.wantCommitted(500, 500, 500, 500)
		if total := a.monitor.Stats().Handled + b.monitor.Stats().Handled; total != 2000 {
			s.Errorf("handled %d records, want 2000", total)
		}
	})
}

func TestConsumeGoesOnWithOtherPartitionsDuringADrain(t *testing.T) {
	tellConsumeStory(t, 2, func(s consumeStory) {
		s.write(0, "x")
		s.write(1, "x")
		hold, _ := s.holdKey("x")
		a := s.join(evenkeel.ConsumerConfig{DrainTimeout: 2 * time.Minute}, hold)
		a.awaitPartitions(2)
		b := s.join(evenkeel.ConsumerConfig{}, nil)
		time.Sleep(10 * time.Second)
		s.write(0, "abc")
		s.write(1, "abc")
		a.awaitHandled(3)
		b.awaitPartitions(0)

		time.Sleep(2 * time.Minute) // longer than a session, and than the usual rebalance
		s.awaitCommit(b.ownedPartition(), 4)
		if a.logged("partitions lost") > 0 {
			s.Error("the draining member was dropped from the group")
		}
		a.cancel()
		time.Sleep(2 * time.Minute)
	})
}

func TestConsumeHandsOverARecordThatIsBetweenAttempts(t *testing.T) {
	tellConsumeStory(t, 2, func(s consumeStory) {
		s.write(0, "ax")
		s.write(1, "ax")
		a := s.join(evenkeel.ConsumerConfig{Backoff: time.Minute, MaxAttempts: 2, DeadLetterTopic: "dead"}, onKey("x", failMessage))
		a.awaitHandled(2)
		b := s.join(evenkeel.ConsumerConfig{}, nil)
		moved := b.ownedPartition()
		time.Sleep(2 * time.Minute)
		a.wantCalls(moved, 0, 1)
		b.wantCalls(moved, 1)
		s.wantCommitted(2, 2)
		if got := a.monitor.Stats().DeadLettered; got != 1 {
			s.Errorf("%d dead letters, want only that of the partition that stayed", got)
		}
	})
}

func TestConsumeCancelsALostPartitionAndCannotCommitIt(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "ax")
		flushes := make(chan struct{})
		var flushing, cancelled atomic.Bool
		a := s.join(evenkeel.ConsumerConfig{InstanceID: "a", BeforeCommit: func(context.Context) error {
			if !flushing.Swap(true) {
				<-flushes
			}
			return nil
		}}, onKey("x", func(ctx context.Context, _ evenkeel.Message) error {
			<-ctx.Done()
			cancelled.Store(true)
			return nil
		}))
		s.await("offset 1 to be chosen", flushing.Load)
		s.expel("a")
		s.await("the handler to be cancelled", cancelled.Load)
		a.awaitHandled(2) // it has joined again, so the group would take its commit
		flushes <- struct{}{}
		time.Sleep(500 * time.Millisecond)
		s.wantCommitted(-1)
		if a.logged("partitions lost") != 1 {
			s.Error("the loss was not logged once")
		}
	})
}

// A heartbeat would have told it the same, a moment later.
func TestConsumeStopsCleanlyWhenItsLastCommitFindsItDropped(t *testing.T) {
	for refusal, dropped := range map[*kerr.Error]bool{kerr.UnknownMemberID: true, kerr.GroupIDNotFound: true, kerr.InvalidCommitOffsetSize: false} {
		t.Run(refusal.Message, func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				s.write(0, "a")
				m := s.join(evenkeel.ConsumerConfig{CommitInterval: time.Hour}, nil)
				m.awaitHandled(1)
				s.cluster.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: refusal})
				if err := m.stop(); dropped && err != nil || !dropped && !errors.Is(err, refusal) {
					s.Errorf("Consume returned %v", err)
				}
				if warned := m.logged("the next owner will repeat") == 1; warned != dropped {
					s.Errorf("warned of repeats: %v", warned)
				}
				s.wantCommitted(-1)
			})
		})
	}
}

func TestConsumeSaysHowToJoinAGroupWithAnotherAssignor(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.newClient(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("in"), kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit())
		time.Sleep(5 * time.Second)
		s.join(evenkeel.ConsumerConfig{}, nil).wantError("lack the cooperative-sticky assignor", "INCONSISTENT_GROUP_PROTOCOL")
	})
}

// A broker holds a join for 3 s in an empty group, and here for a killed member.
func TestConsumeLeavesTheGroupWhileItsJoinIsHeld(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		gone := s.join(evenkeel.ConsumerConfig{InstanceID: "gone"}, nil)
		gone.awaitPartitions(1)
		s.must(gone.stop())

		m := s.join(evenkeel.ConsumerConfig{}, nil)
		time.Sleep(time.Second)
		s.must(m.stop())
		groups, err := s.admin.DescribeGroups(s.Context(), "g")
		s.must(err)
		if members := groups["g"].Members; len(members) != 1 {
			s.Errorf("the group has %d members, want only the static one", len(members))
		}
	})
}

func TestConsumeAsksAgainForAnOffsetThatItWasNotGiven(t *testing.T) {
	tellConsumeStory(t, 2, func(s consumeStory) {
		s.write(0, "a")
		s.write(1, "a")
		s.commit(0)
		s.cluster.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Topic: "in", Partitions: []int32{1}, Err: kerr.UnknownTopicOrPartition})
		s.join(evenkeel.ConsumerConfig{}, nil).awaitHandled(2)
	})
}
