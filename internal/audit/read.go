package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// absentTopic is asked about to learn whether the user may describe any name:
// Kafka leaves forbidden topics out of its list without saying so.
const absentTopic = "evenkeel-doctor-absent-topic"

// bulkPatience is how many timeouts a broker that has answered gets for a
// question about every partition.
const bulkPatience = 10

// Options say what Read looks at.
type Options struct {
	// Topics limits the users' topics. Kafka's own are always read.
	Topics []string

	// Sample is how long traffic is measured; 0 skips that.
	Sample time.Duration

	// Timeout bounds a broker's first answer, so a frozen one costs no more than this.
	Timeout time.Duration
}

// Read takes a snapshot through the client's first seed, which should be known
// to answer, and asks each broker about itself. It changes nothing. What it
// cannot read is noted in the snapshot.
//
// It uses plain requests because kadm fails a whole call on one denied topic,
// and may send it to a frozen broker.
func Read(ctx context.Context, client *kgo.Client, options Options) (*Snapshot, error) {
	seed := asker{client.SeedBrokers()[0], bulkPatience * options.Timeout}
	s, err := readMetadata(ctx, seed, options.Topics)
	if err != nil {
		return nil, fmt.Errorf("read the cluster's metadata: %w", err)
	}
	if seeds, ok := client.OptValue(kgo.SeedBrokers).([]string); ok {
		s.Seed = seeds[0]
	}
	var readers sync.WaitGroup
	for i := range s.Brokers {
		readers.Go(func() { s.readBroker(ctx, client.Opts(), &s.Brokers[i], options) })
	}
	s.readTopicSettings(ctx, seed)
	readers.Wait()
	return s, ctx.Err()
}

// asker sends requests to one broker, without retries.
type asker struct {
	broker  *kgo.Broker
	timeout time.Duration
}

func (a asker) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, a.timeout, fmt.Errorf("no answer within %v", a.timeout))
	defer cancel()
	response, err := a.broker.Request(ctx, request)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return response, err
}

// metadata asks for all topics if none is named. It never creates one.
func metadata(ctx context.Context, from asker, topics ...string) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = false
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request.RequestWith(ctx, from)
}

func readMetadata(ctx context.Context, seed asker, chosen []string) (*Snapshot, error) {
	listed, err := metadata(ctx, seed, chosen...)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Filtered: len(chosen) > 0}
	extra := []string{offsetsTopic, transactionTopic}
	if !s.Filtered {
		extra = append(extra, absentTopic)
	}
	named, err := metadata(ctx, seed, extra...)
	if err != nil {
		return nil, err
	}
	for _, b := range listed.Brokers {
		address := net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		s.Brokers = append(s.Brokers, Broker{ID: b.NodeID, Address: address, Rack: orEmpty(b.Rack)})
	}
	for _, reply := range slices.Concat(listed.Topics, named.Topics) {
		topic := topicOf(reply)
		missing := errors.Is(topic.Err, kerr.UnknownTopicOrPartition) || errors.Is(topic.Err, kerr.InvalidTopicException)
		switch {
		case missing && slices.Contains(chosen, topic.Name):
			return nil, fmt.Errorf("there is no topic %q", topic.Name)
		case missing:
		case topic.Name == absentTopic && topic.Err != nil:
			s.Hidden = true
		default:
			s.Topics = append(s.Topics, topic)
		}
	}
	slices.SortFunc(s.Brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortStableFunc(s.Topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	s.Topics = slices.CompactFunc(s.Topics, func(a, b Topic) bool { return a.Name == b.Name })
	return s, nil
}

func topicOf(reply kmsg.MetadataResponseTopic) Topic {
	topic := Topic{Name: orEmpty(reply.Topic), Err: kerr.ErrorForCode(reply.ErrorCode)}
	for _, p := range reply.Partitions {
		topic.Partitions = append(topic.Partitions, Partition{
			ID: p.Partition, Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR, Offline: p.OfflineReplicas,
		})
	}
	slices.SortFunc(topic.Partitions, func(a, b Partition) int { return cmp.Compare(a.ID, b.ID) })
	return topic
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

// described is the settings of one topic or broker, or why there are none.
type described struct {
	values    map[string]string
	overrides []string
	err       error
}

func (d described) answered() bool { return d.err == nil || errors.As(d.err, new(*kerr.Error)) }

func describe(ctx context.Context, from asker, kind kmsg.ConfigResourceType, resources, names []string) map[string]described {
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, resource := range resources {
		request.Resources = append(request.Resources,
			kmsg.DescribeConfigsRequestResource{ResourceType: kind, ResourceName: resource, ConfigNames: names})
	}
	results := make(map[string]described)
	response, err := request.RequestWith(ctx, from)
	if err != nil {
		for _, resource := range resources {
			results[resource] = described{err: err}
		}
		return results
	}
	for _, resource := range response.Resources {
		values := make(map[string]string)
		var overrides []string
		for _, config := range resource.Configs {
			if config.Value != nil {
				values[config.Name] = *config.Value
			}
			if config.Source == kmsg.ConfigSourceDynamicBrokerConfig {
				overrides = append(overrides, config.Name)
			}
		}
		results[resource.ResourceName] = described{values, overrides, kerr.ErrorForCode(resource.ErrorCode)}
	}
	return results
}

// readTopicSettings asks in batches, since a broker builds every setting of a
// topic before it picks the two that were asked for.
func (s *Snapshot) readTopicSettings(ctx context.Context, seed asker) {
	var silence error // once the seed fails, each batch would wait as long
	for batch := range slices.Chunk(s.Topics, 500) {
		if silence != nil {
			for i := range batch {
				batch[i].SettingsErr = silence
			}
			continue
		}
		names := make([]string, len(batch))
		for i, topic := range batch {
			names[i] = topic.Name
		}
		results := describe(ctx, seed, kmsg.ConfigResourceTypeTopic, names, []string{MinISRName, UncleanName})
		for i, name := range names {
			batch[i].Settings, batch[i].SettingsErr = results[name].values, results[name].err
		}
		if first := results[names[0]]; !first.answered() {
			silence = first.err
		}
	}
}

// readBroker has a client of its own, which needs no other broker to find this one.
func (s *Snapshot) readBroker(ctx context.Context, opts []kgo.Opt, b *Broker, options Options) {
	client, err := kgo.NewClient(append(slices.Clone(opts), kgo.SeedBrokers(b.Address))...)
	if err != nil {
		b.SettingsErr, b.RatesErr = err, err
		return
	}
	defer client.Close()
	direct, id := asker{client.SeedBrokers()[0], options.Timeout}, strconv.Itoa(int(b.ID))
	result := describe(ctx, direct, kmsg.ConfigResourceTypeBroker, []string{id}, serverNames)[id]
	b.Settings, b.Overrides, b.SettingsErr = result.values, result.overrides, result.err

	if !result.answered() {
		b.RatesErr = result.err
	} else if options.Sample > 0 {
		direct.timeout *= bulkPatience
		b.RatesErr = s.measureRates(ctx, direct, b.ID, options.Sample)
	}
}
