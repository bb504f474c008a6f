package plan

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/audit"
	"github.com/evenkeel/evenkeel/internal/cluster"
)

const visibleTimeout = 5 * time.Second

// Topic is a topic to create.
type Topic struct {
	Name       string            `json:"topic"`
	Partitions int32             `json:"partitions"`
	Replicas   int16             `json:"replicas"`
	Settings   map[string]string `json:"settings"` // stored on the topic

	// Safety is added to Settings where the cluster's defaults lack it.
	Safety map[string]string `json:"-"`
}

// SafeSettings let a topic lose nothing when one broker dies.
func SafeSettings(replicas int16) map[string]string {
	return map[string]string{audit.MinISRName: fmt.Sprint(min(audit.SafeMinISR, replicas)), audit.UncleanName: "false"}
}

// Validate has the cluster check the topic, and the user's right to create it.
func (t *Topic) Validate(ctx context.Context, client *kgo.Client) error {
	return t.request(ctx, client, true)
}

// Create returns once the cluster lists the topic, so that the next command finds it.
func (t *Topic) Create(ctx context.Context, client *kgo.Client) error {
	if err := t.request(ctx, client, false); err != nil {
		return err
	}
	// The topic exists by now, so nothing that happens here is a failure.
	ctx, cancel := context.WithTimeout(ctx, visibleTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest() // kadm would answer from its cache
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &t.Name}}
	for {
		response, err := request.RequestWith(ctx, client)
		if err != nil || len(response.Topics) == 0 || !kerr.IsRetriable(kerr.ErrorForCode(response.Topics[0].ErrorCode)) {
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (t *Topic) request(ctx context.Context, client *kgo.Client, dryRun bool) (err error) {
	topic := cluster.NewTopic{Name: t.Name, Partitions: t.Partitions, Replicas: t.Replicas, Settings: t.Settings, Safety: t.Safety}
	t.Settings, err = topic.Create(func(request *kmsg.CreateTopicsRequest) (*kmsg.CreateTopicsResponse, error) {
		return request.RequestWith(ctx, client)
	}, dryRun)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return fmt.Errorf("create topic %q: permission denied, it needs Create on the topic or the cluster: %w", t.Name, err)
	}
	return fmt.Errorf("create topic %q: %w", t.Name, err)
}
