package sender

import (
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

// ReplicationWait is how long a leader may wait for its followers before it
// answers. It serves one request of a connection at a time, so a long wait for
// one partition would hold up all the others.
const ReplicationWait = time.Second

var errNotInResponse = errors.New("the broker's response leaves out the partition")

// Part is one partition's batch in an Exchange.
type Part struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
	Batch     *batch.Batch
	Stamp     batch.Stamp
	Answer    Answer // set by Do
}

// Answer is a broker's reply to a Part, with its hint at a newer leader.
type Answer struct {
	Reply
	Leader        int32
	LeaderEpoch   int32 // -1 without a hint
	LeaderAddress string
}

// Exchange is one produce request and its response. With no parts, it opens
// the connection or tests it.
type Exchange struct {
	Parts      []Part // at most one for each partition
	Acks       int16
	Compressor kgo.Compressor

	// RoundTrip is set by Do. It leaves out connecting, and is 0 without replies.
	RoundTrip time.Duration

	after   <-chan struct{}
	encoded chan struct{}
	release func()

	mu        sync.Mutex // held while reading or writing the batches
	abandoned bool
	sent      bool
	frame     *cluster.GappedFrame // through which the connection reads the batches, without the lock
}

// Follow makes e go on the wire after previous, which may be nil. Call it before Do.
func (e *Exchange) Follow(previous *Exchange) {
	e.encoded = make(chan struct{})
	e.release = sync.OnceFunc(func() { close(e.encoded) })
	if previous != nil {
		e.after = previous.encoded
	}
}

// Abandon takes the batches back: Do will not touch them again. It reports
// whether they may have been sent.
func (e *Exchange) Abandon() (sent bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.recall()
	e.abandoned = true
	return e.sent
}

func (e *Exchange) recall() {
	if e.frame != nil {
		e.frame.Recall()
		e.frame = nil
	}
}

// Repay is b.Repay for a batch of this exchange, whose loans Do may be reading.
func (e *Exchange) Repay(b *batch.Batch) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if b.Borrows() {
		e.recall()
		b.Repay()
	}
}

// AppendPlain is b.AppendPlain for a batch of this exchange, which Do may be sealing.
func (e *Exchange) AppendPlain(dst []byte, b *batch.Batch) []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	return b.AppendPlain(dst)
}

// Do sends the request, gives each part its Answer, and returns how long the
// broker asks us to hold off. After an error, Abandon says whether it was sent.
func (e *Exchange) Do(pipe *cluster.Pipe) (throttle time.Duration, err error) {
	defer e.release()
	request := e.build(pipe)
	if e.after != nil {
		<-e.after
	}
	var response *kmsg.ProduceResponse
	if e.Acks == 0 {
		response, err = pipe.Produce(request.copied())
	} else if response, err = pipe.Produce(request); err == nil {
		e.RoundTrip = time.Since(request.encodedAt)
	}
	if err != nil {
		return 0, err
	}
	e.read(request.topics, response)
	return time.Duration(response.ThrottleMillis) * time.Millisecond, nil
}

func (e *Exchange) build(pipe *cluster.Pipe) *wireRequest {
	request := &wireRequest{exchange: e, pipe: pipe}
	request.Acks, request.TimeoutMillis = e.Acks, int32(ReplicationWait.Milliseconds())
	topics, at := map[string]int{}, 0
	for i := range e.Parts {
		part := &e.Parts[i]
		if i == 0 || part.Topic != e.Parts[i-1].Topic {
			var known bool
			if at, known = topics[part.Topic]; !known {
				at, topics[part.Topic] = len(request.topics), len(request.topics)
				request.topics = append(request.topics, nil)
			}
		}
		request.topics[at] = append(request.topics[at], part)
		e.compress(part.Batch)
	}
	return request
}

// compress locks for one batch at a time, so that Abandon never waits long.
func (e *Exchange) compress(b *batch.Batch) {
	if e.Compressor == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.abandoned {
		b.Compress(e.Compressor)
	}
}

// read gives each part its answer. A broker keeps neither the topics' order nor the partitions'.
func (e *Exchange) read(topics []topicParts, response *kmsg.ProduceResponse) {
	type key struct {
		name string
		id   [16]byte
	}
	keyOf := func(name string, id [16]byte) key {
		if response.Version > cluster.LastVersionByName {
			return key{id: id}
		}
		return key{name: name}
	}
	unanswered := Answer{Reply: Reply{Sent: true, Offset: -1}, LeaderEpoch: -1}
	if e.Acks != 0 {
		unanswered.Err = errNotInResponse
	}
	index := make(map[key]map[int32]*Part, len(topics))
	for _, parts := range topics {
		byPartition := make(map[int32]*Part, len(parts))
		for _, part := range parts {
			part.Answer, byPartition[part.Partition] = unanswered, part
		}
		index[keyOf(parts[0].Topic, parts[0].TopicID)] = byPartition
	}
	for _, topic := range response.Topics {
		byPartition := index[keyOf(topic.Topic, topic.TopicID)]
		for i := range topic.Partitions {
			if part := byPartition[topic.Partitions[i].Partition]; part != nil {
				part.Answer = readAnswer(&topic.Partitions[i], response.Brokers)
			}
		}
	}
}

func readAnswer(p *kmsg.ProduceResponseTopicPartition, brokers []kmsg.ProduceResponseBroker) Answer {
	a := Answer{Reply: Reply{Sent: true, Code: p.ErrorCode, Offset: p.BaseOffset, LogStart: p.LogStartOffset}, LeaderEpoch: -1}
	if p.ErrorCode == 0 {
		return a
	}
	if p.ErrorMessage != nil {
		a.Message = *p.ErrorMessage
	}
	for _, bad := range p.ErrorRecords {
		a.BadRecords = append(a.BadRecords, bad.RelativeOffset)
	}
	for _, b := range brokers {
		if b.NodeID == p.CurrentLeader.LeaderID {
			a.Leader, a.LeaderEpoch, a.LeaderAddress = b.NodeID, p.CurrentLeader.LeaderEpoch, cluster.Address(b.Host, b.Port)
		}
	}
	return a
}
