package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const findRetry = 150 * time.Millisecond

// Found is all that is needed to start sending to a topic.
type Found struct {
	Topic
	ClusterID string
	Brokers   map[int32]string
	Settings  Settings
}

// Find is Describe, tried until the topic is really missing, with an error that
// names the topic. Other trouble gets TopicGrace to pass.
func (c *Control) Find(ctx context.Context, name string) (Found, error) {
	var absence Absence
	for start := time.Now(); ; c.Rotate() {
		found, err := c.Describe(ctx, name)
		switch {
		case err == nil:
			return found, nil
		case found.Brokers == nil && !c.reached():
			return found, err
		case errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.InvalidTopicException):
			return found, TopicError(name, err)
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			if absence.Confirm(time.Now(), TopicGrace) {
				return found, TopicError(name, err)
			}
		case time.Since(start) >= TopicGrace:
			return found, TopicError(name, err)
		}
		if !sleep.Within(ctx, findRetry) {
			return found, ctx.Err()
		}
	}
}

func (c *Control) reached() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.brokers) > 0
}

// Describe asks once for a topic's partitions and settings.
func (c *Control) Describe(ctx context.Context, name string) (Found, error) {
	metadata, err := c.Metadata(ctx, name)
	found := Found{Topic: metadata.Topics[name], ClusterID: metadata.ClusterID, Brokers: metadata.Brokers}
	if err = cmp.Or(err, found.Err); err != nil {
		return found, err
	}
	all, err := c.Settings(ctx, name)
	if found.Settings = all[name]; kerr.IsRetriable(found.Settings.Err) {
		err = found.Settings.Err
	}
	return found, err
}

// TopicError names the topic in err, which may be nil.
func TopicError(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("%w: %q", outcome.ErrUnknownTopic, name)
	default:
		return fmt.Errorf("topic %q: %w", name, err)
	}
}
