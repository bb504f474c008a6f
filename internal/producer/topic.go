package producer

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/route"
)

// kafkaBatchLimit is the default of max.message.bytes.
const kafkaBatchLimit = 1_048_588

// catalog finds topics on first use (topic.go), and keeps their leaders,
// partitions and configs current (metadata.go).
type catalog struct {
	*core
	lanes *laneSet
	links *linkSet
	disk  *spooler

	byName map[string]*topic
	recent *topic // the last one sent to, while it is usable
}

// topic is a topic that the producer has been asked to send to.
type topic struct {
	name        string
	router      *route.Router
	lanes       []*lane // by partition; nil until the topic is found
	policy      StallPolicy
	moves       bool // its keys may be spread or rerouted
	available   int  // lanes whose weight is above zero
	batchBytes  int
	largestBody int

	recordLimit int
	limitName   string

	id       [16]byte
	formerID [16]byte // which a broker that is behind may still report
	settings cluster.Settings

	usedAt time.Time // when it last got a new batch

	loading  bool
	err      error     // why Send refuses its records
	failedAt time.Time // of the look-up that failed
	absence  cluster.Absence
	gone     error // set once it is really missing
}

// Partitions returns how many partitions a topic has.
func (p *Producer) Partitions(ctx context.Context, topic string) (int32, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t, err := p.topics.usableLocked(ctx, topic)
	if err != nil {
		return 0, err
	}
	return int32(len(t.lanes)), nil
}

// usableLocked returns the named topic, looking it up on first use.
func (ct *catalog) usableLocked(ctx context.Context, name string) (*topic, error) {
	if name == "" || len(name) > LongestName {
		return nil, fmt.Errorf("the record's topic is %q: a name has 1 to %d characters", name, LongestName)
	}
	for ct.refusal == nil {
		t := ct.byName[name]
		if t == nil {
			t = ct.loadLocked(name)
		}
		if t.err != nil {
			ct.wakeRefresh.raise() // it may have been created or mended since
			return nil, t.err
		}
		if !t.loading {
			ct.recent = t
			return t, nil
		}
		if err := ct.awaitLocked(ctx, &ct.changed); err != nil {
			return nil, fmt.Errorf("looking up topic %q: %w", name, err)
		}
	}
	return nil, ct.refusal
}

func (ct *catalog) loadLocked(name string) *topic {
	t := &topic{name: name, loading: true}
	ct.byName[name] = t
	ct.workers.Go(func() {
		found, err := ct.control.Find(ct.ctx, name)
		ct.mu.Lock()
		defer ct.mu.Unlock()
		if t.loading = false; err == nil {
			err = ct.startLocked(t, found, time.Now())
		}
		if err != nil {
			t.err, t.failedAt = err, time.Now()
			ct.disk.reportUnclaimedLocked(t)
		}
		ct.announceLocked()
	})
	return t
}

func (ct *catalog) startLocked(t *topic, found cluster.Found, now time.Time) (err error) {
	random := rand.New(rand.NewPCG(ct.random.Uint64(), ct.random.Uint64()))
	if t.router, err = route.New(ct.config.routing(t.name), int32(len(found.Partitions)), random); err != nil {
		return cluster.TopicError(t.name, err)
	}
	t.id, t.policy = found.ID, ct.config.policy(t.name)
	t.moves = ct.config.routing(t.name).MovesKeys() || t.policy == StallReroute
	ct.applySettingsLocked(t, found.Settings)
	ct.links.learnBrokersLocked(found.Brokers, now)
	ct.applyPartitionsLocked(t, found.Partitions, now)
	ct.disk.reportUnclaimedLocked(t)
	ct.links.dispatchLocked(now)
	return nil
}

func (ct *catalog) applySettingsLocked(t *topic, s cluster.Settings) {
	if t.batchBytes == 0 || s.MaxBatchBytes != t.settings.MaxBatchBytes {
		topicLimit := cmp.Or(s.MaxBatchBytes, kafkaBatchLimit)
		inRequest := ct.config.requestRoom() - partOverhead - len(t.name)
		t.batchBytes = min(ct.config.BatchBytes, topicLimit, ct.config.MemoryBytes/16, inRequest)
		switch {
		case ct.config.MaxRecordBytes > 0:
			t.recordLimit, t.limitName = ct.config.MaxRecordBytes, "the producer's limit"
		case topicLimit > LargestRecord(ct.config.MemoryBytes):
			t.recordLimit, t.limitName = LargestRecord(ct.config.MemoryBytes), "the limit that the producer's memory sets"
		case s.MaxBatchBytes == 0:
			t.recordLimit, t.limitName = topicLimit, "Kafka's default max.message.bytes"
		default:
			t.recordLimit, t.limitName = topicLimit, "the topic's max.message.bytes"
		}
		if inRequest < t.recordLimit {
			t.recordLimit, t.limitName = inRequest, "what the producer's limit for a request leaves"
		}
		t.largestBody = batch.LargestBody(t.recordLimit)
	}
	t.settings = s
	ct.judgeLocked(t)
}

// judgeLocked decides whether Send may use the topic.
func (ct *catalog) judgeLocked(t *topic) {
	switch {
	case t.gone != nil:
		t.err = t.gone
	case t.moves && t.settings.Compacted:
		t.err = fmt.Errorf("%w: each partition of %q would keep a stale value, so turn off spreading and rerouting for it", outcome.ErrCompacted, t.name)
	case t.moves && t.settings.Err != nil:
		t.err = fmt.Errorf("keys may be moved only on a topic that is not compacted, and the config of %q cannot be read: %w", t.name, t.settings.Err)
	default:
		t.err = nil
	}
	ct.recent = nil
}

func (t *topic) describeLimit() string {
	if t.settings.MaxBatchBytes == 0 {
		return "is lower"
	}
	return "was last seen as " + strconv.Itoa(t.settings.MaxBatchBytes)
}
