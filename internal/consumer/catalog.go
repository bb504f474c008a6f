package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cluster"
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
// the start. Nothing in it changes once the consumer has connected.
type catalog struct {
	config *Config
	client *kgo.Client // never joins the group
	admin  *kadm.Client

	topics  kadm.TopicDetails
	firsts  map[topicPartition]int64 // where StartAtEnd begins
	extents map[topicPartition]logExtent
}

// open checks that the topics exist, and finds where reading starts and stops.
func (c *catalog) open(ctx context.Context, options []kgo.Opt) (err error) {
	if c.client, err = kgo.NewClient(options...); err != nil {
		return err
	}
	c.admin = kadm.NewClient(c.client)
	if c.topics, err = c.requireTopics(ctx); err != nil {
		return err
	}
	return c.locate(ctx)
}

// requireTopics asks for each topic alone, since a denial does not say of which.
func (c *catalog) requireTopics(ctx context.Context) (kadm.TopicDetails, error) {
	names := c.config.Topics
	if c.config.DeadLetterTopic != "" {
		names = append(slices.Clip(names), c.config.DeadLetterTopic)
	}
	details, problems := make([]kadm.TopicDetail, len(names)), make([]error, len(names))
	var lookups sync.WaitGroup
	for i, name := range names {
		lookups.Go(func() { details[i], problems[i] = c.requireTopic(ctx, name) })
	}
	lookups.Wait()
	topics := kadm.TopicDetails{}
	for i, name := range names {
		topics[name] = details[i]
	}
	return topics, errors.Join(problems...)
}

func (c *catalog) requireTopic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	var absence cluster.Absence
	for {
		metadata, err := c.admin.Metadata(ctx, name)
		topic := metadata.Topics[name]
		switch {
		case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
			if absence.Confirm(time.Now(), startGrace) || !sleep.Within(ctx, 300*time.Millisecond) {
				return topic, fmt.Errorf("topic %q does not exist: %w", name, topic.Err)
			}
		case err != nil || topic.Err != nil && !kerr.IsRetriable(topic.Err):
			return topic, fmt.Errorf("looking up topic %q: %w", name, cmp.Or(err, topic.Err))
		default:
			return topic, nil
		}
	}
}

// isReplaced cannot tell on a cluster that has no topic ids.
func (c *catalog) isReplaced(name string, id kadm.TopicID) bool {
	was := c.topics[name].ID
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
