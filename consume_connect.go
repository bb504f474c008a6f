package evenkeel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// topicWatchInterval is how soon new partitions are noticed.
	topicWatchInterval = 3 * time.Second

	// lookupTimeout bounds a question to the cluster. It outlasts the election
	// that follows a broker's death.
	lookupTimeout = 20 * time.Second

	// fetchMaxWait is short because a resumed partition waits for the fetch in
	// flight to its broker, while the rest of its window runs out.
	fetchMaxWait = 100 * time.Millisecond
)

// connect checks all that can be checked, and only then joins the group.
func (c *consumer) connect() error {
	connection := cluster.Connection(c.config.Connection)
	seeds, err := cluster.Reach(c.running, c.config.Brokers, connection)
	if err != nil {
		return err
	}
	// A seed has answered, so a broker that hangs up is an outage, and no mismatch of TLS or SASL.
	base := append(connection.Options(seeds...), kgo.WithContext(c.life), kgo.MetadataMinAge(250*time.Millisecond), kgo.AlwaysRetryEOF())
	if c.adminClient, err = kgo.NewClient(base...); err != nil {
		return err
	}
	c.admin = kadm.NewClient(c.adminClient)

	ctx, cancel := context.WithTimeout(c.running, lookupTimeout)
	defer cancel()
	if c.topics, err = c.requireTopics(ctx); err != nil {
		return err
	}
	if err := c.locate(ctx); err != nil {
		return err
	}
	if c.deadLetters, err = openDeadLetters(ctx, c.config, seeds); err != nil {
		return err
	}
	if c.client, err = kgo.NewClient(slices.Concat(base, c.fetchOptions(), c.groupOptions())...); err != nil {
		return err
	}
	if c.config.Group == "" {
		c.assignDirectly(c.topics)
	}
	return nil
}

func (c *consumer) fetchOptions() []kgo.Opt {
	reset := kgo.NoResetOffset()
	if c.config.SkipLost {
		reset = kgo.NewOffset().AtStart()
	}
	total, each := c.sizer.limits(c.config.MemoryBytes, 1)
	return []kgo.Opt{
		kgo.FetchMaxBytes(total),
		kgo.FetchMaxPartitionBytes(each),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.ConsumeResetOffset(reset),
		kgo.FetchIsolationLevel(c.isolation()),
		kgo.KeepControlRecords(),
		kgo.FetchMaxWait(fetchMaxWait),
		kgo.MetadataMaxAge(topicWatchInterval),
		kgo.WithHooks(&brokerReachLog{consumer: c}, &c.sizer),
	}
}

func (c *consumer) isolation() kgo.IsolationLevel {
	if c.config.ReadUncommitted {
		return kgo.ReadUncommitted()
	}
	return kgo.ReadCommitted()
}

// requireTopics asks for each topic alone, since a denial does not say of which.
func (c *consumer) requireTopics(ctx context.Context) (kadm.TopicDetails, error) {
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

// requireTopic allows a second for word of a new topic to reach every broker.
func (c *consumer) requireTopic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	for attempt := 1; ; attempt++ {
		metadata, err := c.admin.Metadata(ctx, name)
		topic := metadata.Topics[name]
		switch {
		case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
			if attempt == 4 || !sleep.Within(ctx, 300*time.Millisecond) {
				return topic, fmt.Errorf("topic %q does not exist: %w", name, topic.Err)
			}
		case err != nil || topic.Err != nil && !kerr.IsRetriable(topic.Err):
			return topic, fmt.Errorf("looking up topic %q: %w", name, cmp.Or(err, topic.Err))
		default:
			return topic, nil
		}
	}
}

// watchTopics does what fetching does not: it notices a deleted topic, finds
// new partitions when there is no group to assign them, and sees the lag of
// paused partitions grow.
func (c *consumer) watchTopics() {
	misses := map[string]int{}
	for round := 1; sleep.Within(c.running, topicWatchInterval); round++ {
		if round == 2 && len(c.assignments()) == 0 {
			c.log.Info("waiting for partitions: other members have them all, or a killed one has not timed out yet")
		}
		ctx, cancel := context.WithTimeout(c.running, topicWatchInterval)
		if metadata, err := c.admin.Metadata(ctx, c.config.Topics...); err == nil {
			c.checkTopics(metadata.Topics, misses)
			if c.config.Group == "" {
				c.assignDirectly(metadata.Topics)
			}
		}
		if c.config.Monitor != nil {
			c.refreshPausedEnds(ctx)
		}
		cancel()
	}
}

// checkTopics stops the consumer once a topic has stayed away, or come back as
// another. One answer is not enough: a broker's metadata can be behind.
func (c *consumer) checkTopics(topics kadm.TopicDetails, misses map[string]int) {
	for _, name := range c.config.Topics {
		now := topics[name]
		if replaced := now.Err == nil && c.isReplaced(name, now.ID); !replaced && !errors.Is(now.Err, kerr.UnknownTopicOrPartition) {
			misses[name] = 0
		} else if misses[name]++; misses[name] == 3 {
			c.topicDeleted(name)
		}
	}
}

// isReplaced cannot tell on a cluster that has no topic ids.
func (c *consumer) isReplaced(name string, id kadm.TopicID) bool {
	was := c.topics[name].ID
	return was != kadm.TopicID{} && id != was
}

// topicDeleted commits nothing more for the topic. In a new one of that name,
// the old offsets would skip records.
func (c *consumer) topicDeleted(name string) {
	c.forget(slices.DeleteFunc(c.assignments(), func(a *assignment) bool { return a.topic != name }))
	c.fail(fmt.Errorf("topic %q was deleted while it was being read: %w", name, kerr.UnknownTopicOrPartition))
}

// assignDirectly starts to read the partitions that are not being read yet.
func (c *consumer) assignDirectly(topics kadm.TopicDetails) {
	added := map[string]map[int32]kgo.Offset{}
	for _, topic := range c.config.Topics {
		for partition := range topics[topic].Partitions {
			id := topicPartition{topic, partition}
			if a := c.open(id); a != nil {
				if added[topic] == nil {
					added[topic] = map[int32]kgo.Offset{}
				}
				added[topic][partition] = c.begin(a, kgo.NewOffset().AtStart())
			}
		}
	}
	if len(added) > 0 {
		c.interruptPoll() // to size the fetches again
		c.client.AddConsumePartitions(added)
	}
}

// brokerReachLog says when a broker stops and starts taking connections, which
// franz-go otherwise retries in silence.
type brokerReachLog struct {
	consumer *consumer
	down     sync.Map // of broker ids
}

func (l *brokerReachLog) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if broker.NodeID < 0 || errors.Is(err, context.Canceled) || l.consumer.running.Err() != nil {
		return
	}
	if err == nil {
		if _, was := l.down.LoadAndDelete(broker.NodeID); was {
			l.consumer.log.Info("broker is reachable again", "broker", broker.NodeID)
		}
	} else if _, was := l.down.LoadOrStore(broker.NodeID, true); !was {
		l.consumer.log.Warn("broker is unreachable; retrying", "broker", broker.NodeID, "error", err)
	}
}
