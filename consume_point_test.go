package evenkeel_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
)

func TestConsumeStartsAndStopsAtPoints(t *testing.T) {
	minute := func(n float64) evenkeel.Point { return evenkeel.AtTime(time.Unix(int64(n*60), 0)) }
	at, end := evenkeel.AtOffset, evenkeel.BeforeEnd(0)
	for name, c := range map[string]struct {
		start, stop evenkeel.Point
		want        []int64
	}{
		"offsets":          {at(2), at(4), []int64{2, 3}},
		"times":            {minute(2), minute(4.5), []int64{2, 3, 4}},
		"before the end":   {evenkeel.BeforeEnd(3), evenkeel.BeforeEnd(1), []int64{3, 4}},
		"outside the log":  {evenkeel.BeforeEnd(99), at(99), []int64{1, 2, 3, 4, 5}},
		"a deleted offset": {at(0), at(2), []int64{1}},
		"a later time":     {minute(99), end, nil},
		"stop, then start": {at(4), at(2), nil},
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutGroup(t, 2, func(s consumeStory, group string) {
				for i := range int64(6) {
					s.produce(&kgo.Record{Timestamp: time.Unix(60*i, 0)})
				}
				s.must(s.cluster.Fake().DeleteRecords("in", 0, 1))
				m := s.read(evenkeel.ConsumerConfig{Group: group, Start: c.start, Stop: c.stop}, nil)
				s.must(m.wait())
				m.wantCalls(0, c.want...)
			})
		})
	}
}

func TestAGroupsCommitOutranksStartAndIsNotMovedBackByStop(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "abcde")
		s.commit(3)
		m := s.join(evenkeel.ConsumerConfig{Start: evenkeel.AtOffset(1), Stop: evenkeel.AtOffset(2)}, nil)
		s.must(m.wait())
		m.wantCalls(0)
		s.wantCommitted(3)
		if m.logged("not from the given start") != 1 {
			s.Error("it did not say so")
		}
	})
}

func TestConsumeReadsOnlyTheChosenPartitions(t *testing.T) {
	tellConsumeStory(t, 3, func(s consumeStory) {
		s.fill(6, 3, 3)
		m := s.read(evenkeel.ConsumerConfig{Partitions: []int32{1}, StopAtEnd: true}, nil)
		if s.must(m.wait()); len(m.calls) != 2 {
			s.Errorf("got %v", m.calls)
		}
		m.wantCalls(1, 0, 1)
		s.read(evenkeel.ConsumerConfig{Partitions: []int32{3}}, nil).wantError(`topic "in" has no partition 3`)
	})
}

func TestAPatternFollowsTopicsAsTheyComeAndGo(t *testing.T) {
	withAndWithoutGroup(t, 1, func(s consumeStory, group string) {
		create := func(topic string) {
			s.must(s.cluster.CreateTopic(topic, 1, nil))
			s.must(s.newClient().ProduceSync(s.Context(), &kgo.Record{Topic: topic}).FirstErr())
		}
		for _, topic := range []string{"old-orders", "orders-dead", "orders.evenkeel-releases"} {
			create(topic)
		}
		m := s.read(evenkeel.ConsumerConfig{Group: group, Topics: []string{}, TopicPattern: "orders|orders.*", DeadLetterTopic: "orders-dead"}, nil)
		time.Sleep(time.Second)
		create("orders-eu")
		m.awaitHandled(1)
		create("orders-us")
		s.must(s.cluster.MoveLeader("orders-us", 0, 1)) // kfake cannot take a deleted topic out of a fetch session
		m.awaitHandled(2)
		s.must(s.cluster.DeleteTopic("orders-eu"))
		m.awaitPartitions(1)
		create("orders-eu")
		m.awaitHandled(3)
		time.Sleep(time.Minute)
		if s.must(m.stop()); len(m.calls) != 3 || m.calls[2].Topic != "orders-eu" {
			s.Errorf("got %v", m.calls)
		}
	})
}

func TestARunToTheEndNeedsAMatch(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "a")
		if err := s.read(evenkeel.ConsumerConfig{Topics: []string{}, TopicPattern: "i", StopAtEnd: true}, nil).wait(); !errors.Is(err, evenkeel.ErrUnknownTopic) {
			s.Errorf("got %v", err)
		}
		m := s.read(evenkeel.ConsumerConfig{Topics: []string{}, TopicPattern: "i.", StopAtEnd: true}, nil)
		s.must(m.wait())
		m.wantCalls(0, 0)
	})
}

func TestResetNoneNeedsACommitForEveryPartition(t *testing.T) {
	tellConsumeStory(t, 2, func(s consumeStory) {
		s.commit(0)
		s.join(evenkeel.ConsumerConfig{Reset: evenkeel.ResetNone}, nil).wantError("partition 1 has no committed offset")
	})
}

func TestResetLatestTakesTheEndExceptOfNewPartitions(t *testing.T) {
	for name, committed := range map[string]int64{"deleted": 1, "beyond the end": 99} {
		t.Run(name, func(t *testing.T) {
			tellConsumeStory(t, 2, func(s consumeStory) {
				s.write(0, "abcde")
				s.write(1, "abc")
				s.commit(committed)
				s.must(s.cluster.Fake().DeleteRecords("in", 0, 3))
				m := s.join(evenkeel.ConsumerConfig{Reset: evenkeel.ResetLatest}, nil)
				s.awaitCommit(0, 5)
				s.grow(3)
				for partition := range int32(3) {
					s.write(partition, "z")
				}
				m.awaitHandled(3)
				m.wantCalls(0, 5)
				m.wantCalls(1, 3)
				m.wantCalls(2, 0)
				if m.logged("resuming=5") != 1 {
					s.Error("the skip was not logged once")
				}
			})
		})
	}
}

func TestRecordsFetchedBeforeTheLogWasCutAreFinishedFirst(t *testing.T) {
	tellConsumeStory(t, 2, func(s consumeStory) {
		m := s.join(evenkeel.ConsumerConfig{WindowRecords: 100}, func(context.Context, evenkeel.Message) error { time.Sleep(500 * time.Millisecond); return nil })
		for _, fetchable := range []bool{true, false} {
			s.write(0, strings.Repeat("a", 100))
			s.write(1, strings.Repeat("a", 110))
			if fetchable {
				m.awaitHandled(10)
			}
		}
		s.must(s.cluster.Fake().DeleteRecords("in", 0, 150))
		s.must(s.cluster.Fake().DeleteRecords("in", 1, 160))
		m.wantError("partition 0: offsets 100 to 149 were deleted", "partition 1: offsets 110 to 159 were deleted")
		if n := m.monitor.Stats().Handled; n != 210 || !errors.Is(m.err, kerr.OffsetOutOfRange) {
			s.Errorf("%d records were handled before %v", n, m.err)
		}
		s.wantCommitted(100, 110)
	})
}

func TestAMatchThatIsCreatedAgainIsReadWhole(t *testing.T) {
	withAndWithoutGroup(t, 1, func(s consumeStory, group string) {
		s.write(0, "old")
		m := s.read(evenkeel.ConsumerConfig{Group: group, Topics: []string{}, TopicPattern: "in", StartAtEnd: true}, nil)
		m.awaitPartitions(1)
		s.must(s.cluster.DeleteTopic("in"))
		m.awaitPartitions(0)
		s.must(s.cluster.CreateTopic("in", 1, nil))
		s.must(s.newClient().ProduceSync(s.Context(), keyedRecords(0, "again")...).FirstErr())
		m.awaitHandled(5)
	})
}

func TestARunThatStopsShortCommitsALeaderEpoch(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.must(s.cluster.MoveLeader("in", 0, 1))
		s.write(0, "abc")
		s.must(s.join(evenkeel.ConsumerConfig{Stop: evenkeel.AtOffset(2)}, nil).wait())
		offsets, err := s.admin.FetchOffsets(s.Context(), "g")
		if got := offsets["in"][0]; err != nil || got.At != 2 || got.LeaderEpoch < 1 {
			s.Errorf("got %+v, %v", got, err)
		}
	})
}
