package evenkeel_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/route"
)

// mustOnlyPushBack overloads a producer whose policy is to reject, which must never apply.
func mustOnlyPushBack(t *testing.T, r *rig, p *evenkeel.Producer) {
	t.Helper()
	o := r.offer(p, 3000, 8*time.Second)
	if o.refused > 0 || p.Stats().Stalls > 0 {
		t.Errorf("%+v; log:\n%s", o, &r.log)
	}
	mustSucceed(t, p.Close(t.Context()))
}

func TestDistantClusterIsNotSick(t *testing.T) {
	withRig(t, 6, func(t *testing.T, r *rig) {
		for id := range int32(3) {
			r.Delay(id, time.Duration(300+50*id)*time.Millisecond)
		}
		mustOnlyPushBack(t, r, r.producer(evenkeel.ProducerConfig{MemoryBytes: 1 << 20}))
		r.audit(r.readOptions())
	})
}

func TestClusterThatTurnsBusyEverywhereIsNotSick(t *testing.T) {
	withRig(t, 6, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{MemoryBytes: 1 << 20})
		r.offer(p, 1000, time.Second)
		for id := range int32(3) {
			r.Delay(id, time.Duration(2000+300*id)*time.Millisecond)
		}
		mustOnlyPushBack(t, r, p)
	})
}

func TestQuotaIsNotSickness(t *testing.T) {
	withRig(t, 6, func(t *testing.T, r *rig) {
		throttled := 0
		r.Fake().ControlKey(kmsg.Produce.Int16(), func(raw kmsg.Request) (kmsg.Response, error, bool) {
			request := raw.(*kmsg.ProduceRequest)
			if r.Fake().KeepControl(); r.Fake().CurrentNode() != 1 || len(request.Topics) == 0 {
				return nil, nil, false
			}
			throttled++
			response := request.ResponseKind().(*kmsg.ProduceResponse)
			response.ThrottleMillis = 3000
			response.Topics = []kmsg.ProduceResponseTopic{{Topic: rigTopic, TopicID: request.Topics[0].TopicID}}
			for _, asked := range request.Topics[0].Partitions {
				response.Topics[0].Partitions = append(response.Topics[0].Partitions, kmsg.ProduceResponseTopicPartition{Partition: asked.Partition})
			}
			return response, nil, true
		})
		start := time.Now()
		mustOnlyPushBack(t, r, r.producer(evenkeel.ProducerConfig{MemoryBytes: 1 << 20}))
		if most := int(time.Since(start)/(3*time.Second)) + 1; throttled < 3 || throttled > 5*most {
			t.Errorf("%d requests in %v", throttled, time.Since(start))
		}
	})
}

func TestOrdinaryElectionRejectsNothing(t *testing.T) {
	withRig(t, 6, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.offer(p, 1000, time.Second)
		r.Kill(1)
		o := r.offer(p, 2000, 10*time.Second)
		mustSucceed(t, r.MoveLeader(rigTopic, 1, 0))
		mustSucceed(t, r.MoveLeader(rigTopic, 4, 2))
		if o.refused > 0 || o.longestSend > 0 {
			t.Errorf("%+v", o)
		}
		r.finish(p)
	})
}

func TestLongLineForProducerIDsIsNotSickness(t *testing.T) {
	withRig(t, 600, func(t *testing.T, r *rig) {
		r.delayAll(150 * time.Millisecond)
		p := r.producer(evenkeel.ProducerConfig{Routing: route.Config{Strategy: route.RoundRobin}})
		r.send(p, 600)
		if mustSucceed(t, p.Close(t.Context())); p.Stats().Stalls > 0 {
			t.Errorf("%d stalls", p.Stats().Stalls)
		}
	})
}
