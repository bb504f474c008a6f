package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/route"
)

const (
	// kafkaBatchLimit is the default of max.message.bytes.
	kafkaBatchLimit = 1_048_588

	// A topic that could not be found is looked for again, at most this often,
	// while Send refuses its records at once.
	lookAgainGap = 500 * time.Millisecond
	// A refusal this old is not repeated without a short wait for a new answer.
	staleRefusal  = 2 * time.Second
	lookAgainWait = 500 * time.Millisecond
)

// catalog finds topics on first use (topic.go), and keeps their leaders,
// partitions and configs current (metadata.go). It forgets the idle ones (forget.go).
type catalog struct {
	*core
	lanes *laneSet
	links *linkSet
	disk  *spooler

	byName map[string]*topic
	recent *topic // the last one sent to, while it is usable

	// known lets us accept a topic's records when no broker answers; see known.go.
	known        map[string]spool.KnownTopic
	knownChanged bool // since the spool last saved it
}

// topic is a topic that the producer has been asked to send to.
type topic struct {
	name        string
	router      *route.Router
	marker      route.Marker
	lanes       []*lane   // by partition; nil until the topic is found
	open        []*queued // by partition, and not in the lanes, since thousands of those would not stay in the cache
	policy      StallPolicy
	moves       bool // its keys may be spread or rerouted
	hash        route.Hash
	hashesKeys  bool // every key goes to its hash, and the router only counts it
	takesPairs  bool // it takes any short record; see Producer.SendPair
	rehearses   bool
	avoidsSlow  bool // its free records avoid a slow broker
	available   int  // lanes whose weight is above zero
	batchBytes  int
	largestBody int

	recordLimit int
	limitName   string

	id       [16]byte
	formerID [16]byte        // which a broker that is behind may still report
	former   cluster.Absence // of id, while only formerID is reported: then the broker that named id was behind
	settings cluster.Settings

	usedAt time.Time // when it last got a new batch, or was asked for

	remembered bool // it was started from catalog.known, and no broker has confirmed it
	loading    bool
	err        error     // why Send refuses its records
	failedAt   time.Time // of the look-up that failed
	absence    cluster.Absence
	gone       error // set once it is really missing
}

// Partitions returns how many partitions a topic has.
func (p *Producer) Partitions(ctx context.Context, topic string) (int32, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t, err := p.topics.usableLocked(ctx, topic)
	if err != nil {
		return 0, err
	}
	t.usedAt = time.Now()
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
			if ct.reconsiderLocked(ctx, t); ct.byName[name] == t && t.err != nil {
				return nil, t.err
			}
			continue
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

// reconsiderLocked sees to it that a refused topic is used soon after it is created or mended.
func (ct *catalog) reconsiderLocked(ctx context.Context, t *topic) {
	now := time.Now()
	stale := now.Sub(t.usedAt) >= staleRefusal && now.Sub(t.failedAt) >= staleRefusal
	if t.usedAt = now; t.lanes != nil {
		ct.wakeRefresh.raise()
		return
	}
	if ct.lookAgainLocked(t, now); stale {
		ctx, cancel := context.WithTimeout(ctx, lookAgainWait)
		defer cancel()
		for t.loading && ct.awaitLocked(ctx, &ct.changed) == nil { // until the look-up ends
		}
	}
}

func (ct *catalog) loadLocked(name string) *topic {
	t := &topic{name: name, usedAt: time.Now()}
	ct.byName[name] = t
	ct.lookUpLocked(t, ct.control.Find)
	return t
}

func (ct *catalog) lookAgainLocked(t *topic, now time.Time) {
	if !t.loading && now.Sub(t.failedAt) >= lookAgainGap {
		ct.control.Rotate()
		ct.lookUpLocked(t, func(ctx context.Context, name string) (cluster.Found, error) {
			found, err := ct.control.Describe(ctx, name)
			return found, cluster.TopicError(name, err)
		})
	}
}

// lookUpLocked starts a topic that has no lanes yet, in the background.
func (ct *catalog) lookUpLocked(t *topic, find func(context.Context, string) (cluster.Found, error)) {
	_, known := ct.known[t.name]
	t.loading = true
	ct.workers.Go(func() {
		found, err := ct.find(t.name, known, find)
		ct.mu.Lock()
		defer ct.mu.Unlock()
		now := time.Now()
		switch t.loading = false; {
		case err == nil:
			err = ct.startLocked(t, found, now)
		case known && found.Brokers == nil && cluster.IsOutage(err) && !ct.stopped:
			err = ct.recallLocked(t, now)
		case errors.Is(err, outcome.ErrUnknownTopic):
			ct.unlearnLocked(t.name)
		}
		if err != nil {
			t.err, t.failedAt = err, now
			ct.disk.reportUnclaimedLocked(t)
		}
		ct.announceLocked()
	})
}

// find gives a silent cluster only a short time if we can do without its answer.
func (ct *catalog) find(name string, known bool, find func(context.Context, string) (cluster.Found, error)) (cluster.Found, error) {
	if known {
		ctx, cancel := context.WithTimeout(ct.ctx, recallAfter)
		defer cancel()
		if found, err := ct.control.Describe(ctx, name); err == nil || found.Brokers == nil {
			return found, err
		}
	}
	return find(ct.ctx, name)
}

func (ct *catalog) startLocked(t *topic, found cluster.Found, now time.Time) (err error) {
	routing := ct.config.routing(t.name)
	random := rand.New(rand.NewPCG(ct.random.Uint64(), ct.random.Uint64()))
	if t.router, err = route.New(routing, int32(len(found.Partitions)), random); err != nil {
		return cluster.TopicError(t.name, err)
	}
	t.id, t.policy, t.marker = found.ID, ct.config.policy(t.name), route.NewMarker(t.name)
	t.moves = routing.MovesKeys() || t.policy == StallReroute
	t.hash, t.hashesKeys = routing.Hash, !routing.MovesKeys() && !routing.Rehearse && routing.Func == nil && len(routing.Fixed) == 0
	t.rehearses, t.avoidsSlow = routing.Rehearse, routing.Strategy == route.ByKey
	ct.applySettingsLocked(t, found.Settings)
	ct.links.learnBrokersLocked(found.Brokers, now)
	ct.applyPartitionsLocked(t, found.Partitions, now)
	ct.learnLocked(t)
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
		t.takesPairs = t.largestBody >= batch.ShortBody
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
