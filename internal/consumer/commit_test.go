package consumer

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// coordinator keeps the commits that it takes.
type coordinator struct {
	longest int
	taken   []kmsg.OffsetCommitRequestTopicPartition
}

func (*coordinator) GroupMetadata() (string, int32) { return "member", 1 }

func (c *coordinator) Request(_ context.Context, request kmsg.Request) (kmsg.Response, error) {
	var answer kmsg.OffsetCommitResponseTopicPartition
	if p := request.(*kmsg.OffsetCommitRequest).Topics[0].Partitions[0]; len(*p.Metadata) > c.longest {
		answer.ErrorCode = kerr.OffsetMetadataTooLarge.Code
	} else {
		c.taken = append(c.taken, p)
	}
	return &kmsg.OffsetCommitResponse{
		Version: firstCommitVersionByID, Topics: []kmsg.OffsetCommitResponseTopic{{Partitions: []kmsg.OffsetCommitResponseTopicPartition{answer}}},
	}, nil
}

// commitStory is a committer with one partition of 200 records and no cluster.
// Those with odd offsets are finished, and the others run until they are let go.
type commitStory struct {
	*Consumer
	coordinator *coordinator
	assignment  *assignment
	letGo       func()
}

func tellCommitStory(t *testing.T, story func(*testing.T, commitStory)) {
	synctest.Test(t, func(t *testing.T) {
		hold, letGo := context.WithCancel(t.Context())
		s := commitStory{coordinator: &coordinator{longest: longestMetadata}, letGo: func() { letGo(); synctest.Wait() }}
		s.Consumer = New(t.Context(), Config{
			Group: "g", Logger: slog.New(slog.DiscardHandler), WindowRecords: 1000, MemoryBytes: 1 << 20,
			Attempts: attempt.Config{Concurrency: 200, Handle: func(_ context.Context, r *kgo.Record, _ int) error {
				if r.Offset%2 == 0 {
					<-hold.Done()
				}
				return nil
			}},
		})
		defer s.close()
		defer letGo()
		s.commits.client, s.commits.byID = s.coordinator, true
		s.assignment = s.held.open(topicPartition{"t", 0}, kadm.TopicID{})
		defer s.assignment.halt()
		var records []*kgo.Record
		for offset := range int64(200) {
			records = append(records, &kgo.Record{Offset: offset})
		}
		s.assignment.queue.Add(dispatch.NewChunk(records))
		synctest.Wait()
		story(t, s)
	})
}

func (s commitStory) commit(t *testing.T, want ...int64) {
	t.Helper()
	err := s.commits.commit(t.Context(), []*assignment{s.assignment})
	var got []int64
	for _, p := range s.coordinator.taken {
		got = append(got, p.Offset)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("committed %v (%v), want %v", got, err, want)
	}
}

func TestACommitIsSentOnlyWhenItIsNews(t *testing.T) {
	tellCommitStory(t, func(t *testing.T, s commitStory) {
		s.commit(t, 0)
		s.commit(t, 0)
		s.letGo()
		s.commit(t, 0, 200)
		if metadata := *s.coordinator.taken[1].Metadata; metadata != "" {
			t.Errorf("a commit without holes has the metadata %q", metadata)
		}
	})
}

func TestAShortenedCommitStillSaysOnlyWhatBeforeCommitCovered(t *testing.T) {
	tellCommitStory(t, func(t *testing.T, s commitStory) {
		s.coordinator.longest = 100
		s.config.BeforeCommit = func(context.Context) error { s.letGo(); return nil }
		s.commit(t, 0)
		f, ok := decodeFinished(*s.coordinator.taken[0].Metadata, s.assignment.placeAt(0))
		if unfinished := int64(len(f.Entries) - 1); !ok || f.End != 2*unfinished || f.End >= 200 {
			t.Errorf("got %+v, want every other record of a first part", f)
		}
	})
}

func TestNothingIsSentForAPartitionThatIsLostDuringBeforeCommit(t *testing.T) {
	tellCommitStory(t, func(t *testing.T, s commitStory) {
		s.config.BeforeCommit = func(context.Context) error { s.held.forget(s.held.all()); return nil }
		s.commit(t)
	})
}
