package top

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cluster"
)

const (
	// rateWindow smooths over batches, and still shows a stop within seconds.
	rateWindow = 5 * time.Second

	// Silence is how long a broker may take to answer before it counts as unreachable.
	Silence = 2 * time.Second

	anyBroker = -1
	latest    = -1 // ListOffsets' timestamp for the high watermark
	earliest  = -2 // and for the log's start
)

// board holds what the brokers have said. It does no I/O and reads no clock.
type board struct {
	named, namedGroups bool // the user named the topics, or the groups
	list               bool // see Config.List
	resolution         time.Duration
	round              int // counts the readings, from 1

	addresses map[int32]string
	topics    []*topic // by name
	described time.Time
	byPlace   map[topicPartition]*partition

	groups map[string]*group
	listed map[int32]bool // by broker: it has given the whole list of its groups

	inquiries map[int32]inquiry // by broker; metadata is asked of anyBroker
}

type topicPartition struct {
	topic     string
	partition int32
}

type topic struct {
	name       string
	id         [16]byte
	partitions []*partition
	err        error
}

type partition struct {
	place         topicPartition
	leader        int32
	replicas, isr []int32
	ends          []reading // oldest first
	err           *kerr.Error

	// These are kept only while groups are watched.
	start, earlierStart logStart
	history             history
}

type logStart struct {
	round  int // that was the latest when the answer came; 0 for none
	offset int64
}

type reading struct {
	at     time.Time
	offset int64
}

// inquiry is the state of the questions to one broker.
type inquiry struct {
	open time.Time // when the unanswered one was asked, or zero
	err  error     // of the last one
}

func (b *board) trouble(broker int32, now time.Time) error {
	q := b.inquiries[broker]
	if q.err == nil && !q.open.IsZero() && now.Sub(q.open) >= Silence {
		return fmt.Errorf("no answer for %v", now.Sub(q.open).Round(time.Second))
	}
	return q.err
}

// shown narrows a whole cluster to the named groups' topics, once those are known.
func (b *board) shown() []*topic {
	read := map[string]bool{}
	if b.namedGroups && !b.named {
		for p := range b.unread() {
			read[p.place.topic] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(b.topics), func(t *topic) bool { return t.err != nil || len(read) > 0 && !read[t.name] })
}

func (b *board) noteMetadata(response *kmsg.MetadataResponse, now time.Time) {
	b.described, b.addresses = now, map[int32]string{}
	for _, broker := range response.Brokers {
		b.addresses[broker.NodeID] = cluster.Address(broker.Host, broker.Port)
	}
	for _, g := range b.groups {
		if _, ok := b.addresses[g.coordinator]; !ok {
			g.coordinator = anyBroker
		}
	}
	before := b.byPlace
	b.topics, b.byPlace = nil, map[topicPartition]*partition{}
	for _, described := range response.Topics {
		if described.Topic == nil || described.IsInternal && !b.named {
			continue
		}
		t := &topic{name: *described.Topic, id: described.TopicID}
		if err := kerr.ErrorForCode(described.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) {
			t.err = fmt.Errorf("topic %q does not exist", t.name)
		} else if err != nil {
			t.err = fmt.Errorf("topic %q: %w", t.name, err)
		}
		for _, d := range described.Partitions {
			place := topicPartition{t.name, d.Partition}
			p := cmp.Or(before[place], &partition{place: place})
			p.leader, p.replicas, p.isr = d.Leader, d.Replicas, d.ISR
			t.partitions, b.byPlace[place] = append(t.partitions, p), p
		}
		slices.SortFunc(t.partitions, func(a, b *partition) int { return cmp.Compare(a.place.partition, b.place.partition) })
		b.topics = append(b.topics, t)
	}
	slices.SortFunc(b.topics, func(a, b *topic) int { return cmp.Compare(a.name, b.name) })
}

// offsetsRequests asks every broker about the partitions that it leads.
func (b *board) offsetsRequests(moment int64) map[int32]*kmsg.ListOffsetsRequest {
	led := map[int32]map[topicPartition]int64{}
	for id := range b.addresses {
		led[id] = map[topicPartition]int64{}
	}
	for _, t := range b.shown() {
		for _, p := range t.partitions {
			if moments := led[p.leader]; moments != nil {
				moments[p.place] = moment
			}
		}
	}
	requests := map[int32]*kmsg.ListOffsetsRequest{}
	for id, moments := range led {
		requests[id] = offsetsRequest(moments)
	}
	return requests
}

func offsetsRequest(moments map[topicPartition]int64) *kmsg.ListOffsetsRequest {
	byTopic := map[string][]kmsg.ListOffsetsRequestTopicPartition{}
	for place, moment := range moments {
		wanted := kmsg.NewListOffsetsRequestTopicPartition()
		wanted.Partition, wanted.Timestamp = place.partition, moment
		byTopic[place.topic] = append(byTopic[place.topic], wanted)
	}
	request := kmsg.NewPtrListOffsetsRequest()
	for name, partitions := range byTopic {
		request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: name, Partitions: partitions})
	}
	return request
}

func (b *board) eachAnswer(response *kmsg.ListOffsetsResponse, note func(*partition, kmsg.ListOffsetsResponseTopicPartition)) {
	for _, t := range response.Topics {
		for _, answer := range t.Partitions {
			if p := b.byPlace[topicPartition{t.Topic, answer.Partition}]; p != nil {
				note(p, answer)
			}
		}
	}
}

// noteEnds reports whether the broker refused a partition, as it does when the metadata is behind.
func (b *board) noteEnds(broker int32, response *kmsg.ListOffsetsResponse, now time.Time) (refused bool) {
	b.eachAnswer(response, func(p *partition, answer kmsg.ListOffsetsResponseTopicPartition) {
		if p.leader != broker {
			return // a late answer from a former leader
		}
		if p.err = kerr.TypedErrorForCode(answer.ErrorCode); p.err != nil {
			refused = true
			return
		}
		p.noteEnd(reading{now, answer.Offset})
		if b.watchesGroups() {
			p.history.add(mark{now.UnixMilli(), answer.Offset})
		}
	})
	return refused
}

func (p *partition) noteEnd(r reading) {
	if n := len(p.ends); n > 0 && r.offset < p.ends[n-1].offset {
		p.ends, p.history, p.start = nil, nil, logStart{} // the log was cut, or the topic made anew
	}
	p.ends = append(p.ends, r)
	for len(p.ends) > 2 && r.at.Sub(p.ends[1].at) >= rateWindow {
		p.ends = p.ends[1:]
	}
}

func (b *board) noteStarts(broker int32, response *kmsg.ListOffsetsResponse) {
	b.eachAnswer(response, func(p *partition, answer kmsg.ListOffsetsResponseTopicPartition) {
		if p.leader == broker && answer.ErrorCode == 0 {
			p.earlierStart, p.start = p.start, logStart{b.round, answer.Offset}
		}
	})
}
