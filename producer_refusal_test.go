package evenkeel_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/route"
)

func TestProducerConfigReportsEveryProblem(t *testing.T) {
	_, err := evenkeel.NewProducer(t.Context(), evenkeel.ProducerConfig{
		Acks: 7, MemoryBytes: 10, OnStall: evenkeel.StallSpool, RequestTimeout: time.Millisecond,
		TopicRouting: map[string]route.Config{"a": {Spread: route.SpreadReleased}},
	})
	mustFailWith(t, err, nil, "Brokers", "Acks is 7", "MemoryBytes is 10", "needs a SpoolDir", "RequestTimeout is 1ms", `TopicRouting["a"]`)
}

func TestUnreachableClusterIsNamedWithinSeconds(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.Kill(0)
		r.BlackHole(1)
		r.BlackHole(2)
		_, err := evenkeel.NewProducer(within(t, 10*time.Second), r.complete(evenkeel.ProducerConfig{}))
		mustFailWith(t, err, nil, "cannot reach the cluster", r.Addrs()[0], "connection refused", r.Addrs()[2]+": no answer")
	})
}

func TestUnknownTopicIsNamedAndUsedOnceItExists(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.topic = "later"
		mustFailWith(t, r.try(within(t, 5*time.Second), p), evenkeel.ErrUnknownTopic, `"later"`)
		mustFailWith(t, r.try(within(t, time.Millisecond), p), evenkeel.ErrUnknownTopic)
		mustSucceed(t, r.CreateTopic("later", 2, nil))
		if o := r.offer(p, 100, 3*time.Second); o.accepted < 150 {
			t.Errorf("after the topic was created: %+v", o)
		}
		r.finish(p)
	})
}

func TestNothingIsMovedOnACompactedTopic(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.topic = "table"
		mustSucceed(t, r.CreateTopic("table", 3, map[string]string{"cleanup.policy": "compact,delete"}))
		for _, config := range []evenkeel.ProducerConfig{
			{Routing: route.Config{Spread: route.SpreadHot}},
			{Routing: route.Config{Strategy: route.RoundRobin}},
			{OnStall: evenkeel.StallReroute},
		} {
			mustFailWith(t, r.try(within(t, time.Second), r.producer(config)), evenkeel.ErrCompacted, `"table"`)
		}
		p := r.producer(evenkeel.ProducerConfig{Routing: route.Config{Spread: route.SpreadHot}, TopicRouting: map[string]route.Config{"table": {}}})
		r.send(p, 10)
		r.finish(p)
	})
}

func TestSendRefusesWhatCannotBeStored(t *testing.T) {
	withRig(t, 2, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Routing: route.Config{NullKeys: route.NullRefuse}})
		for part, record := range map[string]evenkeel.Record{
			"1 to 249 characters":   {},
			"partitions are 0 to 1": {Topic: rigTopic, Partition: evenkeel.To(2)},
			"before 1970":           {Topic: rigTopic, Time: time.Unix(-1, 0)},
			"null keys are refused": {Topic: rigTopic},
		} {
			mustFailWith(t, p.Send(t.Context(), record), evenkeel.ErrNotWritten, part)
		}
		r.finish(p)
		mustFailWith(t, r.try(t.Context(), p), evenkeel.ErrClosed)
		mustSucceed(t, p.Flush(t.Context()))
		if rejected := p.Stats().Rejected; rejected != 5 {
			t.Errorf("%d rejected", rejected)
		}
	})
}

func TestOneHugeRecordFailsAlone(t *testing.T) {
	for name, test := range map[string]struct {
		topicLimit, clientLimit int
		spool                   bool
	}{
		"equal limits":                  {topicLimit: 1_048_588},
		"the topic's is lower":          {topicLimit: 500_000, clientLimit: 4_000_000},
		"the topic's is lower, on disk": {topicLimit: 500_000, clientLimit: 4_000_000, spool: true},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, 1, func(t *testing.T, r *rig) {
				r.topic = "limited"
				mustSucceed(t, r.CreateTopic(r.topic, 1, map[string]string{"max.message.bytes": strconv.Itoa(test.topicLimit)}))
				config := evenkeel.ProducerConfig{MaxRecordBytes: test.clientLimit, Compression: evenkeel.CompressionNone}
				if test.spool {
					config.SpoolDir = t.TempDir()
					r.Kill(0)
				}
				p := r.producer(config)
				r.send(p, 20)
				r.size = 2_000_000
				refusal := r.try(t.Context(), p)
				if r.size = 200; test.spool {
					r.checker.Forbid(r.sent) // it is set aside, and so no callback tells of it
				}
				r.send(p, 29)
				time.Sleep(2 * time.Second)
				r.Heal(0)
				mustFailWith(t, errors.Join(refusal, p.Close(within(t, 5*time.Second))), evenkeel.ErrTooLarge, "takes 20000", strconv.Itoa(test.topicLimit))
				if s := balanced(t, p); r.audit(r.readOptions()).Records != 49 || (s.SetAside == 1) != test.spool || s.Spooled != s.SetAside || s.Stalls > 0 != test.spool {
					t.Errorf("%+v", s)
				}
			})
		})
	}
}

func TestBatchThatTheBrokerFindsTooLargeIsSplitInOrder(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.failProduce(0, kerr.MessageTooLarge, 3)
		r.send(p, 1000)
		at, err := p.SendSync(t.Context(), r.next())
		if mustSucceed(t, err); at.Offset != 1000 {
			t.Errorf("the last record is at %+v", at)
		}
		r.finish(p)
	})
}

func TestOnlyTheRecordsThatTheBrokerNamesFail(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.Fake().ControlKey(kmsg.Produce.Int16(), func(raw kmsg.Request) (kmsg.Response, error, bool) {
			request := raw.(*kmsg.ProduceRequest)
			if len(request.Topics) == 0 {
				return nil, nil, false
			}
			partition := kmsg.NewProduceResponseTopicPartition()
			partition.ErrorCode = kerr.InvalidRecord.Code
			partition.ErrorRecords = []kmsg.ProduceResponseTopicPartitionErrorRecord{{RelativeOffset: 0}, {RelativeOffset: 7}}
			response := request.ResponseKind().(*kmsg.ProduceResponse)
			response.Topics = []kmsg.ProduceResponseTopic{{Topic: rigTopic, TopicID: request.Topics[0].TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{partition}}}
			return response, nil, true
		})
		p := r.producer(evenkeel.ProducerConfig{})
		r.send(p, 10)
		mustFailWith(t, p.Flush(t.Context()), kerr.InvalidRecord, "2 records not written")
		r.send(p, 10)
		mustFailWith(t, p.Flush(t.Context()), evenkeel.ErrRefused, "2 records not written")
		if stored := r.audit(r.readOptions()).Records; stored != 18 {
			t.Errorf("%d records are stored", stored)
		}
	})
}

func TestRefusedBatchFailsAndLaterOnesGoOn(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.send(p, 5)
		mustSucceed(t, p.Flush(t.Context()))
		r.failProduce(0, kerr.TopicAuthorizationFailed, 1)
		r.send(p, 5)
		mustFailWith(t, p.Flush(t.Context()), kerr.TopicAuthorizationFailed, "5 records not written")
		r.send(p, 5)
		mustFailWith(t, p.Close(t.Context()), evenkeel.ErrNotWritten)
		r.audit(r.readOptions())
	})
}

func TestProducerStopsRatherThanDropIdempotence(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, TopLevel: true, Err: kerr.ClusterAuthorizationFailed, Count: -1})
		p := r.producer(evenkeel.ProducerConfig{})
		r.send(p, 1)
		mustFailWith(t, p.Flush(within(t, time.Second)), kerr.ClusterAuthorizationFailed)
		mustFailWith(t, r.try(context.Background(), p), kerr.ClusterAuthorizationFailed)
		r.audit(r.readOptions())
	})
}
