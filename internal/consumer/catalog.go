package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// lookupTimeout bounds a question to the cluster. It outlasts the election
	// that follows a broker's death.
	lookupTimeout = 20 * time.Second

	// startGrace is how long word of a new topic may take to reach every broker.
	startGrace = 900 * time.Millisecond
)

// catalog asks the cluster about topics and offsets, and keeps what was true at
// the start.
type catalog struct {
	config *Config
	log    *slog.Logger
	client *kgo.Client // never joins the group
	admin  *kadm.Client

	extents map[topicPartition]logExtent // under a Stop, which is their end; fixed once connected

	mu     sync.Mutex               // guards what follows, once the consumer has connected
	ids    map[string]kadm.TopicID  // of the topics that are read
	firsts map[topicPartition]int64 // where those without a commit begin, if not at their start
}

// open checks that the topics exist, finds where reading starts and stops, and
// returns the topics.
func (c *catalog) open(ctx context.Context, seeds []string, options []kgo.Opt) (topics kadm.TopicDetails, err error) {
	if c.client, err = kgo.NewClient(options...); err != nil {
		return nil, err
	}
	c.admin = kadm.NewClient(c.client)
	control := cluster.NewControl(c.config.Connection, seeds)
	defer control.Close()
	if topics, err = c.requireTopics(ctx, control); err != nil {
		return nil, err
	}
	delete(topics, c.config.DeadLetterTopic)
	for name, topic := range topics {
		c.adopt(name, topic.ID)
		for _, partition := range c.config.Partitions {
			if _, ok := topic.Partitions[partition]; !ok {
				return nil, fmt.Errorf("topic %q has no partition %d: it has %d, which count from 0", name, partition, len(topic.Partitions))
			}
		}
	}
	if c.config.Matches != nil {
		all, err := lookUp(ctx, control)
		if err != nil {
			return nil, fmt.Errorf("listing the topics: %w", err)
		}
		maps.Copy(topics, c.adoptMatches(all))
	}
	switch {
	case len(topics) > 0:
		return topics, c.locate(ctx)
	case c.config.stopsAtEnd():
		return nil, fmt.Errorf("%w: none matches the pattern", outcome.ErrUnknownTopic)
	}
	c.log.Warn("no topic matches the pattern yet; waiting for one")
	return topics, nil
}

// adoptMatches returns the topics that match the pattern and are new.
func (c *catalog) adoptMatches(all kadm.TopicDetails) kadm.TopicDetails {
	matches := kadm.TopicDetails{}
	for name, topic := range all {
		if topic.Err == nil && !topic.IsInternal && c.config.Matches(name) && c.adopt(name, topic.ID) {
			matches[name] = topic
		}
	}
	return matches
}

func (c *catalog) adopt(name string, id kadm.TopicID) (isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.ids[name]; known {
		return false
	}
	c.ids[name] = id
	return true
}

func (c *catalog) drop(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.ids, name)
	// In a new topic of that name they would skip records.
	maps.DeleteFunc(c.firsts, func(id topicPartition, _ int64) bool { return id.topic == name })
}

// firstOf returns zero and false for a partition that begins at its start.
func (c *catalog) firstOf(id topicPartition) (offset int64, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	offset, ok = c.firsts[id]
	return offset, ok
}

// names returns those of the topics that are read, in order.
func (c *catalog) names() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.ids))
}

func (c *catalog) idOf(name string) kadm.TopicID {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ids[name]
}

func (c *catalog) nameOf(id kadm.TopicID) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, known := range c.ids {
		if known == id {
			return name
		}
	}
	return ""
}

// requireTopics waits for its topics at the same time.
func (c *catalog) requireTopics(ctx context.Context, control *cluster.Control) (kadm.TopicDetails, error) {
	names := c.config.Topics
	if c.config.DeadLetterTopic != "" {
		names = append(slices.Clip(names), c.config.DeadLetterTopic)
	}
	details, problems := make([]kadm.TopicDetail, len(names)), make([]error, len(names))
	var lookups sync.WaitGroup
	for i, name := range names {
		lookups.Go(func() { details[i], problems[i] = requireTopic(ctx, control, name) })
	}
	lookups.Wait()
	topics := kadm.TopicDetails{}
	for i, name := range names {
		topics[name] = details[i]
	}
	return topics, errors.Join(problems...)
}

func requireTopic(ctx context.Context, control *cluster.Control, name string) (kadm.TopicDetail, error) {
	var absence cluster.Absence
	for {
		found, err := lookUp(ctx, control, name)
		topic := found[name]
		switch {
		case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
			if absence.Confirm(time.Now(), startGrace) || !sleep.Within(ctx, 300*time.Millisecond) {
				return topic, missingTopicError{fmt.Errorf("topic %q does not exist: %w", name, topic.Err)}
			}
		case err != nil || topic.Err != nil && !kerr.IsRetriable(topic.Err):
			return topic, fmt.Errorf("looking up topic %q: %w", name, cmp.Or(err, topic.Err))
		default:
			return topic, nil
		}
	}
}

// missingTopicError is an ErrUnknownTopic, whose text says so already.
type missingTopicError struct{ error }

func (e missingTopicError) Unwrap() []error { return []error{outcome.ErrUnknownTopic, e.error} }

// isReplaced cannot tell on a cluster that has no topic ids.
func (c *catalog) isReplaced(name string, id kadm.TopicID) bool {
	was := c.idOf(name)
	return was != kadm.TopicID{} && id != was
}

// refuseReplacedTopics keeps a commit by name from reaching a new topic of that
// name, whose records it would skip. The topic watch takes seconds to be sure of a
// deletion. Without an answer the commit goes ahead.
func (c *catalog) refuseReplacedTopics(ctx context.Context, names []string) error {
	ctx, cancel := context.WithTimeout(ctx, topicCheckTimeout)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest() // kadm would answer from a cache
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	if resp, err := req.RequestWith(ctx, c.client); err == nil {
		for _, topic := range resp.Topics {
			if topic.ErrorCode == 0 && topic.Topic != nil && c.isReplaced(*topic.Topic, topic.TopicID) {
				return fmt.Errorf("topic %q was deleted and created again: %w", *topic.Topic, kerr.UnknownTopicID)
			}
		}
	}
	return nil
}
