package evenkeel_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/evenkeel/evenkeel"
)

// withAndWithoutGroup tells a story once each way.
func withAndWithoutGroup(t *testing.T, partitions int32, story func(s consumeStory, group string)) {
	for _, group := range []string{"g", ""} {
		t.Run("group="+group, func(t *testing.T) {
			tellConsumeStory(t, partitions, func(s consumeStory) { story(s, group) })
		})
	}
}

func (s consumeStory) grow(total int32) {
	s.must(s.cluster.Grow("in", total))
	s.client.ForceMetadataRefresh()
	time.Sleep(200 * time.Millisecond)
}

func (s consumeStory) commit(offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset("in", 0, offset, -1)
	s.must(s.admin.CommitAllOffsets(s.Context(), "g", offsets))
}

func TestConsumeFromTheEndReadsNewPartitionsWhole(t *testing.T) {
	withAndWithoutGroup(t, 12, func(s consumeStory, group string) {
		s.write(0, "old")
		m := s.read(evenkeel.ConsumerConfig{Group: group, StartAtEnd: true}, nil)
		m.awaitPartitions(12)
		s.grow(18)
		grown := time.Now()
		for partition := range int32(18) {
			s.write(partition, "ab")
		}
		m.awaitHandled(36)
		m.wantCalls(0, 3, 4)
		m.wantCalls(17, 0, 1)
		if took := time.Since(grown); took > 6*time.Second {
			s.Errorf("took %v of fake time", took)
		}
	})
}

func TestConsumeFromTheEndMissesNothingWrittenWhileItWasAway(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "old")
		config := evenkeel.ConsumerConfig{StartAtEnd: true, StopAtEnd: true}
		first := s.join(config, nil)
		s.must(first.wait())
		first.wantCalls(0)

		s.grow(2)
		s.write(0, "a")
		s.write(1, "ab")
		second := s.join(config, nil)
		s.must(second.wait())
		second.wantCalls(0, 3)
		second.wantCalls(1, 0, 1)
	})
}

func TestConsumeFromTheEndOfATopicNewToARunningGroup(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "old")
		s.join(evenkeel.ConsumerConfig{Topics: []string{"dead"}}, nil).awaitPartitions(1)
		m := s.join(evenkeel.ConsumerConfig{StartAtEnd: true}, nil)
		s.awaitCommit(0, 3)
		m.wantCalls(0)
	})
}

func TestConsumeFindsTheEnd(t *testing.T) {
	for name, c := range map[string]struct {
		fill func(consumeStory)
		want []int64
	}{
		"empty":         {fill: func(consumeStory) {}},
		"commit marker": {func(s consumeStory) { s.transact(0, "ab", kgo.TryCommit) }, []int64{0, 1}},
		"aborted":       {func(s consumeStory) { s.write(0, "a"); s.transact(0, "zz", kgo.TryAbort) }, []int64{0}},
		"all deleted":   {fill: func(s consumeStory) { s.write(0, "ab"); s.must(s.cluster.Fake().DeleteRecords("in", 0, 2)) }},
		"aborted, with its marker behind an open transaction": {func(s consumeStory) {
			s.write(0, "a")
			aborted, open := s.newClient(kgo.TransactionalID("1")), s.newClient(kgo.TransactionalID("2"), kgo.TransactionTimeout(10*time.Minute))
			for _, client := range []*kgo.Client{aborted, open} {
				s.must(client.BeginTransaction())
				s.must(client.ProduceSync(s.Context(), keyedRecords(0, "zz")...).FirstErr())
			}
			s.must(aborted.EndTransaction(s.Context(), kgo.TryAbort))
		}, []int64{0}},
		"compacted": {func(s consumeStory) {
			_, err := s.admin.AlterTopicConfigs(s.Context(), []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}, "in")
			s.must(err)
			for _, key := range "abaaa" {
				s.write(0, string(key))
			}
			s.write(0, "c")
			s.cluster.Fake().Compact()
		}, []int64{1, 4, 5}},
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutGroup(t, 2, func(s consumeStory, group string) {
				c.fill(s)
				m := s.read(evenkeel.ConsumerConfig{Group: group, StopAtEnd: true}, nil)
				s.must(m.wait())
				m.wantCalls(0, c.want...)
			})
		})
	}
}

func TestConsumeStopsAtTheEndThatItSawFirst(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "ab")
		m := s.join(evenkeel.ConsumerConfig{StopAtEnd: true, PartitionOrder: true}, func(ctx context.Context, _ evenkeel.Message) error {
			defer time.Sleep(time.Second)
			return s.client.ProduceSync(ctx, keyedRecords(0, "more")...).FirstErr()
		})
		s.must(m.wait())
		m.wantCalls(0, 0, 1)
		s.wantCommitted(2)
	})
}

func TestConsumeStopsAfterACountAndCommitsExactlyThose(t *testing.T) {
	tellConsumeStory(t, 3, func(s consumeStory) {
		for partition := range int32(3) {
			s.write(partition, strings.Repeat("aaab", 5))
		}
		for run := range int64(4) {
			m := s.join(evenkeel.ConsumerConfig{StopAfter: 13}, nil)
			s.must(m.wait())
			var called, committed int64
			for partition := range int32(3) {
				called += int64(len(m.offsets(partition)))
				committed += max(s.committed(partition), 0)
			}
			if called != 13 || committed != 13*(run+1) {
				s.Errorf("run %d handled %d records, and %d are committed in all", run, called, committed)
			}
		}
	})
}

func TestConsumeNeverSkipsSilentlyWhenItsOffsetIsOutOfRange(t *testing.T) {
	for name, c := range map[string]struct {
		committed, start int64
		says             string
		left             []int64
	}{
		"deleted":        {1, 3, "offsets 1 to 2 were deleted", []int64{3, 4}},
		"all deleted":    {1, 5, "offsets 1 to 4 were deleted", nil},
		"beyond the end": {99, 3, "offset 99 was next, and it now ends at 5", []int64{3, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				for _, key := range "abcde" {
					s.write(0, string(key))
				}
				s.commit(c.committed)
				s.must(s.cluster.Fake().DeleteRecords("in", 0, c.start))

				strict := s.join(evenkeel.ConsumerConfig{StopAtEnd: true}, nil)
				strict.wantError(`topic "in" partition 0`, c.says)
				strict.wantCalls(0)
				s.wantCommitted(c.committed)
				if !errors.Is(strict.err, kerr.OffsetOutOfRange) {
					s.Errorf("%v does not wrap Kafka's error", strict.err)
				}

				lenient := s.join(evenkeel.ConsumerConfig{StopAtEnd: true, SkipLost: true}, nil)
				s.must(lenient.wait())
				lenient.wantCalls(0, c.left...)
				s.wantCommitted(5)
				if n := lenient.logged(c.says); n != 1 {
					s.Errorf("warned %d times", n)
				}
			})
		})
	}
}

func TestConsumeFindsTheEndWhenTheRestIsDeletedAfterItStarts(t *testing.T) {
	for name, begun := range map[string]bool{"new group": false, "skipping what is lost": true} {
		t.Run(name, func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				s.write(0, "abc")
				if begun {
					s.commit(1)
				}
				joins := s.cluster.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.CoordinatorLoadInProgress, Count: -1})
				m := s.join(evenkeel.ConsumerConfig{StopAtEnd: true, SkipLost: begun}, nil)
				time.Sleep(time.Second)
				s.write(0, "d")
				s.must(s.cluster.Fake().DeleteRecords("in", 0, 4))
				joins.Remove()
				s.must(m.wait())
				m.wantCalls(0)
				if begun && (m.logged("offsets 1 to 3 were deleted") != 1 || s.committed(0) != 4) {
					s.Errorf("committed %d, want 4 and one warning", s.committed(0))
				}
			})
		})
	}
}

func TestConsumeStopsWhenItsTopicIsDeleted(t *testing.T) {
	for _, createdAgain := range []bool{false, true} {
		withAndWithoutGroup(t, 1, func(s consumeStory, group string) {
			s.write(0, "a")
			m := s.read(evenkeel.ConsumerConfig{Group: group, CommitInterval: time.Hour}, nil)
			m.awaitHandled(1)
			s.must(s.cluster.DeleteTopic("in"))
			if createdAgain {
				s.must(s.cluster.CreateTopic("in", 1, nil))
			}
			m.wantError(`topic "in" was deleted`)
			s.wantCommitted(-1)
		})
	}
}

func TestConsumeCommitsNoOldOffsetToATopicOfTheSameName(t *testing.T) {
	byName := kversion.Stable()
	byName.SetMaxKeyVersion(kmsg.OffsetCommit.Int16(), 9)
	for name, versions := range map[string]*kversion.Versions{"commits by name": byName, "commits by id": kversion.Stable()} {
		t.Run(name, func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				s.write(0, "axb")
				handle, release := s.holdKey("x")
				m := s.join(evenkeel.ConsumerConfig{}, handle)
				s.awaitCommit(0, 1)
				s.must(s.cluster.DeleteTopic("in"))
				s.must(s.cluster.CreateTopic("in", 1, nil))
				release()
				m.wantError(`topic "in" was deleted`)
				s.wantCommitted(-1)
			}, kfake.MaxVersions(versions))
		})
	}
}

// electUncleanly gives partition 0 a leader that says its log differs from an offset on.
func (s consumeStory) electUncleanly(offset int64) {
	s.cluster.Fake().ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		resp.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{
			Topic: "in", Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: offset}},
		}}
		return resp, nil, true
	})
	s.must(s.cluster.MoveLeader("in", 0, 1))
}

func TestConsumeGoesBackToWhereANewLeadersLogDiffers(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "abcd")
		m := s.join(evenkeel.ConsumerConfig{}, nil)
		s.awaitCommit(0, 4)
		s.electUncleanly(2)
		m.awaitHandled(6)
		s.must(m.stop())
		m.wantCalls(0, 0, 1, 2, 2, 3, 3)
		s.wantCommitted(4)
		if n := m.logged("has lost records"); n != 1 {
			s.Errorf("warned %d times", n)
		}
	})
}

func TestConsumeFindsTheEndOfALogThatIsCutAfterItWasRead(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "xbcd")
		handle, release := s.holdKey("x")
		m := s.join(evenkeel.ConsumerConfig{StopAtEnd: true}, handle)
		m.awaitHandled(3)
		s.write(0, "e")
		time.Sleep(time.Second)
		s.electUncleanly(2)
		s.await("a warning", func() bool { return m.logged("has lost records") > 0 })
		release()
		s.must(m.wait())
		m.wantCalls(0, 0, 1, 2, 2, 3, 3)
		s.wantCommitted(4)
	})
}

// overstateEnd makes the first end that is listed one that the log has since lost.
func (s consumeStory) overstateEnd(end int64) {
	s.cluster.Fake().ControlKey(kmsg.ListOffsets.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		if req.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp != -1 {
			return nil, nil, false
		}
		resp := req.ResponseKind().(*kmsg.ListOffsetsResponse)
		resp.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: "in", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: end}}}}
		return resp, nil, true
	})
}

func TestConsumeFindsTheEndOfALogThatIsCutBeforeItIsRead(t *testing.T) {
	withAndWithoutGroup(t, 1, func(s consumeStory, group string) {
		s.write(0, "ab")
		s.overstateEnd(5)
		m := s.read(evenkeel.ConsumerConfig{Group: group, StopAtEnd: true}, nil)
		s.must(m.wait())
		m.wantCalls(0, 0, 1)
		if n := m.logged("from=2 to=4"); n != 1 {
			s.Errorf("warned %d times", n)
		}
	})
}

func TestConsumeFindsTheEndOfALogThatIsCutToNothing(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.commit(3)
		s.overstateEnd(5)
		s.must(s.join(evenkeel.ConsumerConfig{StopAtEnd: true, SkipLost: true}, nil).wait())
		s.wantCommitted(0)
	})
}
