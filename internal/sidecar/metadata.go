package sidecar

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cluster"
)

const (
	mostLookups = 16

	// A client waits for the cluster's answer for briefLookup if we could answer
	// from memory, and else for longLookup. Its later requests wait as long.
	briefLookup = 300 * time.Millisecond
	longLookup  = 2 * time.Second
)

// catalog knows how many partitions each topic has. It asks the cluster each
// time, so that clients see a change as soon as they would directly, and
// answers from memory while the cluster does not.
type catalog struct {
	control *cluster.Control
	allowed []string // sorted; empty for all

	ctx     context.Context
	cancel  context.CancelFunc
	slots   chan struct{}
	lookups sync.WaitGroup

	mu     sync.Mutex
	known  map[string]topicInfo // those that existed when last asked about
	silent bool                 // the cluster was late, and has not answered since
}

type topicInfo struct {
	partitions int32
	internal   bool
	code       int16
}

func newCatalog(control *cluster.Control, allowed []string) *catalog {
	c := &catalog{
		control: control, allowed: slices.Sorted(slices.Values(allowed)),
		slots: make(chan struct{}, mostLookups), known: map[string]topicInfo{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

func (c *catalog) close() {
	c.cancel()
	c.lookups.Wait()
	c.control.Close()
}

func (c *catalog) allows(topic string) bool {
	_, listed := slices.BinarySearch(c.allowed, topic)
	return listed || len(c.allowed) == 0
}

// describe answers for the named topics, or for all if names is nil. inUse has
// the producer's own counts, which outlast a restart if there is a spool.
func (c *catalog) describe(ctx context.Context, names []string, create bool, inUse map[string]int32) map[string]topicInfo {
	asked := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !c.allows(name) })
	found, complete := c.recall(asked, inUse)
	if names == nil || len(asked) > 0 {
		patience := longLookup
		if complete {
			patience = briefLookup
		}
		if fresh := c.lookUp(ctx, asked, create, patience); fresh != nil {
			found = fresh
		}
	}
	answer := map[string]topicInfo{}
	for name, info := range found {
		if info.code == 0 {
			info.partitions = max(info.partitions, inUse[name]) // the broker may be behind
		}
		if c.allows(name) {
			answer[name] = info
		}
	}
	for _, name := range names {
		if _, ok := answer[name]; !c.allows(name) {
			answer[name] = topicInfo{code: kerr.TopicAuthorizationFailed.Code}
		} else if !ok {
			answer[name] = topicInfo{code: kerr.LeaderNotAvailable.Code}
		}
	}
	return answer
}

// recall also reports whether memory has an answer for all that is asked.
func (c *catalog) recall(names []string, inUse map[string]int32) (found map[string]topicInfo, complete bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := names == nil
	if all {
		names = slices.AppendSeq(slices.Collect(maps.Keys(c.known)), maps.Keys(inUse))
	}
	found, complete = map[string]topicInfo{}, !all
	for _, name := range names {
		if info, ok := c.known[name]; ok || inUse[name] > 0 {
			found[name] = info
		} else {
			complete = false
		}
	}
	return found, complete
}

// lookUp returns nil if the cluster does not answer in time. While it is
// silent nobody waits for it, and the questions go on in the background.
func (c *catalog) lookUp(ctx context.Context, names []string, create bool, patience time.Duration) map[string]topicInfo {
	c.mu.Lock()
	silent := c.silent
	c.mu.Unlock()
	if silent && len(c.slots) >= mostLookups/4 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answers := make(chan map[string]topicInfo, 1)
	select {
	case c.slots <- struct{}{}:
		c.lookups.Go(func() {
			defer func() { <-c.slots }()
			answers <- c.ask(names, create)
		})
	case <-ctx.Done():
		return nil
	}
	var briefly <-chan time.Time
	if silent {
		briefly = time.After(watchInterval / 2) // enough for a nearby cluster that is back
	}
	select {
	case found := <-answers:
		return found
	case <-briefly:
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		c.silent = true
	}
	return nil
}

// ask leaves it to the client's wish and the cluster's settings whether a topic is created.
func (c *catalog) ask(names []string, create bool) map[string]topicInfo {
	raw, err := c.control.Ask(c.ctx, func() kmsg.Request {
		request := kmsg.NewPtrMetadataRequest()
		request.AllowAutoTopicCreation = create
		for i := range names {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &names[i]})
		}
		return request
	})
	if err != nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.silent = false; names == nil {
		clear(c.known)
	}
	found := map[string]topicInfo{}
	for _, t := range raw.(*kmsg.MetadataResponse).Topics {
		if t.Topic == nil {
			continue
		}
		info := topicInfo{code: t.ErrorCode, internal: t.IsInternal}
		if delete(c.known, *t.Topic); t.ErrorCode == 0 {
			info.partitions = int32(len(t.Partitions))
			c.known[*t.Topic] = info
		}
		found[*t.Topic] = info
	}
	return found
}

// ourID is the only broker's id. Given several ids at one address, kafkajs
// reports success and sends only the last one's partitions.
const ourID = 0

var onlyUs = []int32{ourID}

func (c *conn) metadata(r request) (*reply, error) {
	names, create, err := r.body.metadata(r.version)
	if err != nil {
		return nil, &offence{badRequest, err}
	}
	s := c.server
	topics := s.topics.describe(c.ctx, names, create, s.health.Load().partitions)
	weight := partWeight
	for name, info := range topics {
		weight += partWeight + 256*int(info.partitions)
		if !s.topics.allows(name) {
			c.warn("a client asked for a topic that is not on the list", "topic", name)
		}
	}
	return c.respondLarge(r, weight, func() (kmsg.Response, error) {
		response := kmsg.NewPtrMetadataResponse()
		response.Brokers = []kmsg.MetadataResponseBroker{{NodeID: ourID, Host: s.host, Port: s.port}}
		response.ClusterID, response.ControllerID = new("evenkeel-sidecar"), ourID
		for _, name := range slices.Sorted(maps.Keys(topics)) {
			topic, info := kmsg.NewMetadataResponseTopic(), topics[name]
			topic.Topic, topic.ErrorCode, topic.IsInternal = &name, info.code, info.internal
			topic.Partitions = make([]kmsg.MetadataResponseTopicPartition, info.partitions)
			for i := range topic.Partitions {
				topic.Partitions[i] = kmsg.MetadataResponseTopicPartition{Partition: int32(i), Leader: ourID, Replicas: onlyUs, ISR: onlyUs}
			}
			response.Topics = append(response.Topics, topic)
		}
		return response, nil
	})
}
