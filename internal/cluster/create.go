package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	minInSyncName = "min.insync.replicas"
	uncleanName   = "unclean.leader.election.enable"
)

// NewTopic is a topic to create.
type NewTopic struct {
	Name       string
	Partitions int32
	Replicas   int16

	// Settings are stored on the topic.
	Settings map[string]string

	// Safety is stored only where the cluster's defaults differ from it, since
	// a cluster's policy may forbid these settings whatever their value.
	Safety map[string]string
}

// Create asks through send, and returns the settings that the topic was given.
// With dryRun the cluster only checks the topic.
func (t NewTopic) Create(send func(*kmsg.CreateTopicsRequest) (*kmsg.CreateTopicsResponse, error), dryRun bool) (map[string]string, error) {
	try := func(settings map[string]string, validate bool) (effective map[string]string, err error) {
		response, err := send(t.request(settings, validate))
		if err != nil {
			return nil, err
		}
		return creationOutcome(response)
	}
	// If the rehearsal fails, so will the real request, or else the policy demands these settings.
	defaults, _ := try(t.Settings, true)
	settings := map[string]string{}
	maps.Copy(settings, t.Safety)
	maps.DeleteFunc(settings, func(name, value string) bool { return defaults[name] == value })
	maps.Copy(settings, t.Settings)
	_, err := try(settings, dryRun)

	// Only a user with DescribeConfigs is told the defaults. Kafka's own is no unclean election.
	guessed := defaults[uncleanName] == "" && t.Settings[uncleanName] == "" && settings[uncleanName] != ""
	if guessed && (errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidConfig)) {
		delete(settings, uncleanName)
		_, err = try(settings, dryRun)
	}
	return settings, err
}

func (t NewTopic) request(settings map[string]string, validate bool) *kmsg.CreateTopicsRequest {
	topic := kmsg.CreateTopicsRequestTopic{Topic: t.Name, NumPartitions: t.Partitions, ReplicationFactor: t.Replicas}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: new(settings[name])})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics, request.ValidateOnly = []kmsg.CreateTopicsRequestTopic{topic}, validate
	return request
}

// creationOutcome gives every setting that the topic has, if the broker lists them.
func creationOutcome(response *kmsg.CreateTopicsResponse) (map[string]string, error) {
	if len(response.Topics) != 1 {
		return nil, errors.New("the broker left the topic out of its answer")
	}
	topic, settings := response.Topics[0], map[string]string{}
	err := kerr.ErrorForCode(topic.ErrorCode)
	if message := text(topic.ErrorMessage); err != nil && message != "" && !errors.Is(err, kerr.TopicAlreadyExists) {
		err = fmt.Errorf("%s (%w)", message, err)
	}
	for _, config := range topic.Configs {
		settings[config.Name] = text(config.Value)
	}
	return settings, err
}

// CreateTopic makes sure that a topic exists. It leaves one that does as it is.
// The minimum ISR and unclean election count as [NewTopic.Safety].
func (c *Control) CreateTopic(ctx context.Context, name string, partitions int32, replicas int16, configs map[string]string) error {
	topic := NewTopic{Name: name, Partitions: partitions, Replicas: replicas, Settings: map[string]string{}, Safety: map[string]string{}}
	for key, value := range configs {
		if key == minInSyncName || key == uncleanName {
			topic.Safety[key] = value
		} else {
			topic.Settings[key] = value
		}
	}
	_, err := topic.Create(func(request *kmsg.CreateTopicsRequest) (*kmsg.CreateTopicsResponse, error) {
		raw, err := c.ask(ctx, question{
			request: func() kmsg.Request { return new(*request) },
			check: func(response kmsg.Response) error {
				if _, err := creationOutcome(response.(*kmsg.CreateTopicsResponse)); kerr.IsRetriable(err) {
					return err // such as "not the controller"
				}
				return nil
			},
		})
		response, _ := raw.(*kmsg.CreateTopicsResponse)
		return response, err
	}, false)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}
