package evenkeel

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/sender"
	"github.com/evenkeel/evenkeel/route"
)

const (
	// kafkaBatchLimit is the default of max.message.bytes.
	kafkaBatchLimit = 1_048_588
	longestName     = 249
)

// topic is a topic that the producer has been asked to send to.
type topic struct {
	name        string
	router      *route.Router
	lanes       []*laneQueue // by partition; nil until the topic is found
	available   int          // lanes whose weight is above zero
	batchBytes  int
	largestBody int

	recordLimit int
	limitName   string

	id       [16]byte
	formerID [16]byte // which a broker that is behind may still report
	settings cluster.Settings

	loading      bool
	err          error     // why Send refuses its records
	missingSince time.Time // zero while it exists
	gone         error     // set once it has been missing for cluster.TopicGrace
}

// Partitions returns how many partitions a topic has, or the error that Send
// would give for any of its records. Calling it first spares Send the look-up.
func (p *Producer) Partitions(ctx context.Context, topic string) (int32, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t, err := p.usableTopic(ctx, topic)
	if err != nil {
		return 0, err
	}
	return int32(len(t.lanes)), nil
}

// usableTopic returns the named topic, looking it up on first use.
func (p *Producer) usableTopic(ctx context.Context, name string) (*topic, error) {
	if name == "" || len(name) > longestName {
		return nil, fmt.Errorf("the record's topic is %q: a name has 1 to %d characters", name, longestName)
	}
	for p.refusal == nil {
		t := p.topics[name]
		if t == nil {
			t = p.loadTopic(name)
		}
		if t.err != nil {
			p.wakeRefresh.raise() // it may have been created or mended since
			return nil, t.err
		}
		if !t.loading {
			p.recent = t
			return t, nil
		}
		if err := p.await(ctx); err != nil {
			return nil, fmt.Errorf("looking up topic %q: %w", name, err)
		}
	}
	return nil, p.refusal
}

func (p *Producer) loadTopic(name string) *topic {
	t := &topic{name: name, loading: true}
	p.topics[name] = t
	p.workers.Go(func() {
		found, err := p.control.Find(p.ctx, name)
		p.mu.Lock()
		defer p.mu.Unlock()
		if t.loading = false; err == nil {
			err = p.startTopic(t, found, time.Now())
		}
		if err != nil {
			t.err, t.missingSince = err, time.Now()
			p.reportUnclaimed(t)
		}
		p.announce()
	})
	return t
}

func (p *Producer) startTopic(t *topic, found cluster.Found, now time.Time) (err error) {
	random := rand.New(rand.NewPCG(p.random.Uint64(), p.random.Uint64()))
	if t.router, err = route.New(p.config.routing(t.name), int32(len(found.Partitions)), random); err != nil {
		return cluster.TopicError(t.name, err)
	}
	t.id = found.ID
	p.applySettings(t, found.Settings)
	p.learnBrokers(found.Brokers, now)
	p.applyPartitions(t, found.Partitions, now)
	p.reportUnclaimed(t)
	p.dispatch(now)
	return nil
}

func (p *Producer) addLane(t *topic) {
	l := &laneQueue{
		topic:     t,
		partition: int32(len(t.lanes)),
		account:   p.budget.Open(),
		window:    sender.NewWindow(p.config.Acks == AcksAll),
		state:     cluster.Partition{Leader: -1, Epoch: -1},
		weight:    1,
	}
	t.lanes, p.lanes = append(t.lanes, l), append(p.lanes, l)
	t.available++
	if p.disk != nil {
		p.claimQueue(l)
	}
}

func (p *Producer) applySettings(t *topic, s cluster.Settings) {
	if t.batchBytes == 0 || s.MaxBatchBytes != t.settings.MaxBatchBytes {
		topicLimit := cmp.Or(s.MaxBatchBytes, kafkaBatchLimit)
		t.batchBytes = min(p.config.BatchBytes, topicLimit, p.config.MemoryBytes/16)
		switch {
		case p.config.MaxRecordBytes > 0:
			t.recordLimit, t.limitName = p.config.MaxRecordBytes, "the producer's limit"
		case topicLimit > p.config.largestRecord():
			t.recordLimit, t.limitName = p.config.largestRecord(), "the limit that the producer's memory sets"
		case s.MaxBatchBytes == 0:
			t.recordLimit, t.limitName = topicLimit, "Kafka's default max.message.bytes"
		default:
			t.recordLimit, t.limitName = topicLimit, "the topic's max.message.bytes"
		}
		t.largestBody = batch.LargestBody(t.recordLimit)
	}
	t.settings = s
	p.judgeTopic(t)
}

// judgeTopic decides whether Send may use the topic.
func (p *Producer) judgeTopic(t *topic) {
	moves := p.config.routing(t.name).MovesKeys() || p.config.OnStall == StallReroute
	switch {
	case t.gone != nil:
		t.err = t.gone
	case moves && t.settings.Compacted:
		t.err = fmt.Errorf("%w: each partition of %q would keep a stale value, so turn off spreading and rerouting for it", ErrCompacted, t.name)
	case moves && t.settings.Err != nil:
		t.err = fmt.Errorf("keys may be moved only on a topic that is not compacted, and the config of %q cannot be read: %w", t.name, t.settings.Err)
	default:
		t.err = nil
	}
	p.recent = nil
}

func (t *topic) describeLimit() string {
	if t.settings.MaxBatchBytes == 0 {
		return "is lower"
	}
	return "was last seen as " + strconv.Itoa(t.settings.MaxBatchBytes)
}
