package httprules

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/keeltest"
)

// withOutput runs a story twice: Send finds what is over the topic's limit, and then only the broker does.
func withOutput(t *testing.T, limit string, tale func(*story, *TopicOutput)) {
	for finder, maxRecordBytes := range map[string]int{"Send": 0, "broker": 1 << 20} {
		t.Run(finder, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &story{T: t, cluster: keeltest.New(t, keeltest.Config{InMemory: true})}
				s.must(s.cluster.CreateTopic("typed", 1, map[string]string{"max.message.bytes": limit}))
				out, err := OpenTopicOutput(t.Context(), evenkeel.ProducerConfig{
					Brokers: s.cluster.Addrs(), Connection: evenkeel.Connection{Dial: s.cluster.Dial}, Logger: slog.New(slog.DiscardHandler),
					Compression: evenkeel.CompressionNone, MaxRecordBytes: maxRecordBytes,
				}, "typed")
				s.must(err)
				defer out.Close()
				tale(s, out)
			})
		})
	}
}

func outputRecord(offset, padding int) []byte {
	return fmt.Appendf(nil, `{"partition":3,"offset":%d%s}`, offset, strings.Repeat(" ", padding))
}

// refuseOnce answers the next batch with an error.
func (s *story) refuseOnce(refusal *kerr.Error) {
	s.cluster.Fake().ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		topics, response := request.(*kmsg.ProduceRequest).Topics, request.ResponseKind().(*kmsg.ProduceResponse)
		if len(topics) == 0 {
			return nil, nil, false
		}
		response.Topics = []kmsg.ProduceResponseTopic{{
			Topic: topics[0].Topic, TopicID: topics[0].TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: refusal.Code}},
		}}
		return response, nil, true
	})
}

func (s *story) wantStored(want ...string) {
	s.Helper()
	options := []kgo.Opt{kgo.SeedBrokers(s.cluster.Addrs()...), kgo.Dialer(s.cluster.Dial)}
	s.must(logcheck.Read(s.Context(), options, "typed", func(r *kgo.Record) { s.written = append(s.written, string(r.Key)+" "+string(r.Value)) }))
	slices.Sort(s.written)
	s.want(want...)
}

func TestARecordThatIsTooLargeLeavesOneStandIn(t *testing.T) {
	withOutput(t, "1000", func(s *story, out *TopicOutput) {
		s.must(out.Write(s.Context(), []byte("a"), outputRecord(1, 0)))
		s.must(out.Write(s.Context(), []byte("b"), outputRecord(2, 2000)))
		s.must(out.Write(s.Context(), []byte(strings.Repeat("k", 2000)), outputRecord(3, 0)))
		s.must(out.Write(s.Context(), []byte("c"), outputRecord(4, 0)))
		s.must(out.Save(s.Context()))
		s.must(out.Save(s.Context()))
		s.wantStored(
			` {"key":"","partition":3,"offset":3,"rule":"refused","bytes":26}`,
			`a {"partition":3,"offset":1}`,
			`b {"key":"b","partition":3,"offset":2,"rule":"refused","bytes":2026}`,
			`c {"partition":3,"offset":4}`,
		)
		if out.Replaced() != 2 {
			s.Errorf("%d are counted", out.Replaced())
		}
	})
}

func TestAnInvalidRecordLeavesAStandIn(t *testing.T) {
	withOutput(t, "1000", func(s *story, out *TopicOutput) {
		s.refuseOnce(kerr.InvalidRecord)
		s.must(out.Write(s.Context(), []byte("a"), outputRecord(1, 0)))
		s.must(out.Save(s.Context()))
		s.wantStored(`a {"key":"a","partition":3,"offset":1,"rule":"refused","bytes":26}`)
	})
}

func TestNothingIsSavedWithoutItsStandIn(t *testing.T) {
	withOutput(t, "100", func(s *story, out *TopicOutput) {
		err := out.Write(s.Context(), []byte("a"), outputRecord(1, 2000))
		if err = errors.Join(err, out.Save(s.Context())); !errors.Is(err, evenkeel.ErrTooLarge) {
			s.Errorf("got %v", err)
		}
	})
}

func TestARefusalHidesNoOtherFailure(t *testing.T) {
	withOutput(t, "1000", func(s *story, out *TopicOutput) {
		s.refuseOnce(kerr.PolicyViolation)
		s.must(out.Write(s.Context(), []byte("a"), outputRecord(1, 0)))
		_ = out.Write(s.Context(), []byte("b"), outputRecord(2, 2000)) // its stand-in may share the failed batch
		if err := out.Save(s.Context()); !errors.Is(err, kerr.PolicyViolation) {
			s.Errorf("got %v", err)
		}
	})
}
