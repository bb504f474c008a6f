package releases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/cluster"
)

var (
	errNoTopic = errors.New("it does not exist")
	errUnfit   = errors.New("it is not fit to hold releases")
)

// needsOperator reports an error that waiting will not cure.
func needsOperator(err error) bool {
	return errors.Is(err, errUnfit) || errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.InvalidTopicException)
}

// partitionLog is the only partition of a releases topic.
type partitionLog struct {
	id     [16]byte
	leader string
	epoch  int32
}

// describe looks a topic up. To be sure that one is missing it asks several
// brokers, but gives them no grace: most topics have no releases.
func (v *View) describe(ctx context.Context, name string, sure bool) (cluster.Metadata, error) {
	var absence cluster.Absence
	for ; ; v.control.Rotate() {
		metadata, err := v.control.Metadata(ctx, name)
		err = cmp.Or(err, metadata.Topics[name].Err)
		if !errors.Is(err, kerr.UnknownTopicOrPartition) || !sure || absence.Confirm(time.Now(), 0) {
			return metadata, err
		}
	}
}

func (v *View) locate(ctx context.Context, sure bool) (partitionLog, error) {
	metadata, err := v.describe(ctx, v.topic, sure)
	topic := metadata.Topics[v.topic]
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return partitionLog{}, errNoTopic
	case err != nil:
		return partitionLog{}, err
	case len(topic.Partitions) != 1:
		return partitionLog{id: topic.ID}, fmt.Errorf("%w: it has %d partitions, and must have 1", errUnfit, len(topic.Partitions))
	}
	leader, ok := metadata.Brokers[topic.Partitions[0].Leader]
	if !ok {
		return partitionLog{}, kerr.LeaderNotAvailable
	}
	return partitionLog{id: topic.ID, leader: leader, epoch: topic.Partitions[0].Epoch}, nil
}

// checkPolicy refuses a topic that would forget releases. A client that may not
// read the config takes it on trust.
func (v *View) checkPolicy(ctx context.Context) error {
	all, err := v.control.Settings(ctx, v.topic)
	switch settings := all[v.topic]; {
	case err != nil:
		return err
	case kerr.IsRetriable(settings.Err):
		return settings.Err
	case settings.Err == nil && (settings.Expires || !settings.Compacted):
		return fmt.Errorf("%w: retention would delete them, so set its cleanup.policy to compact", errUnfit)
	}
	return nil
}

func (v *View) offset(ctx context.Context, log partitionLog, position int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	offsets, err := v.control.Offsets(ctx, log.leader, v.topic, []int32{0}, position)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", log.leader, err)
	}
	return offsets[0].At, offsets[0].Err
}

// create gives the releases three copies where the cluster allows, and never
// fewer than the records that they are about.
func (v *View) create(ctx context.Context) error {
	metadata, err := v.describe(ctx, v.config.Topic, true)
	if err != nil {
		return cluster.TopicError(v.config.Topic, err)
	}
	replicas := max(min(len(metadata.Brokers), 3), metadata.Topics[v.config.Topic].Partitions[0].Replicas)
	err = v.control.CreateTopic(ctx, v.topic, 1, int16(replicas), map[string]string{
		"cleanup.policy":                 "compact",
		"min.insync.replicas":            strconv.Itoa(min(replicas, 2)),
		"unclean.leader.election.enable": "false",
		"segment.bytes":                  strconv.Itoa(64 << 20), // the open segment is never compacted
	})
	if err != nil {
		return fmt.Errorf("creating topic %q: %w", v.topic, err)
	}
	return nil
}
