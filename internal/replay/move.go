package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/cluster"
)

// Destination is where a group goes in each partition. The zero value is the beginning.
type Destination struct {
	End    bool
	Time   time.Time // the first record at or after it, or else the end
	Offset *int64
}

// Move is a planned change of a group's commits.
type Move struct {
	Group   string `json:"group"`
	Members int    `json:"members"`
	Steps   []Step `json:"partitions"`
}

// Step is the change in one partition.
type Step struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"` // -1 without a commit
	To        int64  `json:"to"`
	End       int64  `json:"end"`
}

// PlanMove changes nothing. Without topics it takes those that the group has
// committed in, and without partitions all of theirs.
func PlanMove(ctx context.Context, admin *kadm.Client, group string, topics []string, partitions []int32, to Destination) (Move, error) {
	described, err := admin.DescribeGroups(ctx, group)
	if err = cmp.Or(err, described[group].Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return Move{}, fmt.Errorf("group %q: %w", group, err)
	}
	move := Move{Group: group, Members: len(described[group].Members)}
	if err != nil { // Kafka describes a group of the newer protocol only by another request.
		newer, _ := admin.DescribeConsumerGroups(ctx, group) // Apply meets any members that this misses.
		move.Members = len(newer[group].Members)
	}
	commits, err := admin.FetchOffsets(ctx, group)
	if err = cmp.Or(err, commits.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return Move{}, fmt.Errorf("group %q: %w", group, err)
	}
	if len(topics) == 0 {
		topics = slices.Collect(maps.Keys(commits))
	}
	if len(topics) == 0 {
		return Move{}, fmt.Errorf("group %q has no commits: check its name, or give its topics", group)
	}
	for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		steps, err := planTopic(ctx, admin, topic, partitions, to, commits)
		if err != nil {
			return Move{}, cluster.TopicError(topic, err)
		}
		move.Steps = append(move.Steps, steps...)
	}
	return move, nil
}

func planTopic(ctx context.Context, admin *kadm.Client, topic string, partitions []int32, to Destination, commits kadm.OffsetResponses) ([]Step, error) {
	// The end lies before any open transaction, whose records would otherwise be skipped.
	ends, err := admin.ListCommittedOffsets(ctx, topic)
	if err = cmp.Or(err, ends.Error()); err != nil {
		return nil, err
	}
	places := ends
	switch {
	case !to.Time.IsZero():
		places, err = admin.ListOffsetsAfterMilli(ctx, to.Time.UnixMilli(), topic)
	case !to.End:
		places, err = admin.ListStartOffsets(ctx, topic)
	}
	if err = cmp.Or(err, places.Error()); err != nil {
		return nil, err
	}
	if len(partitions) == 0 {
		partitions = slices.Collect(maps.Keys(ends[topic]))
	}
	var steps []Step
	for _, partition := range slices.Compact(slices.Sorted(slices.Values(partitions))) {
		end, hasEnd := ends.Lookup(topic, partition)
		place, hasPlace := places.Lookup(topic, partition)
		if !hasEnd || !hasPlace || place.Offset < 0 {
			return nil, fmt.Errorf("it has no partition %d", partition)
		}
		step := Step{Topic: topic, Partition: partition, From: -1, To: min(place.Offset, end.Offset), End: end.Offset}
		if commit, committed := commits.Lookup(topic, partition); committed {
			step.From = commit.At
		}
		if to.Offset != nil {
			if step.To = *to.Offset; step.To < place.Offset || step.To > end.Offset {
				return nil, fmt.Errorf("partition %d runs from offset %d to %d, and has no %d", partition, place.Offset, end.Offset, step.To)
			}
		}
		steps = append(steps, step)
	}
	return steps, nil
}

// Apply commits the steps. That also clears the commits' metadata, where a
// consumer keeps the later records that it has finished and would pass over.
func (m Move) Apply(ctx context.Context, admin *kadm.Client) error {
	running := fmt.Errorf("group %q is running: stop its members, and wait until their sessions have ended", m.Group)
	if m.Members > 0 {
		return running
	}
	offsets := kadm.Offsets{}
	for _, step := range m.Steps {
		offsets.Add(kadm.Offset{Topic: step.Topic, Partition: step.Partition, At: step.To, LeaderEpoch: -1})
	}
	switch err := admin.CommitAllOffsets(ctx, m.Group, offsets); {
	case errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress):
		return running
	case err != nil:
		return fmt.Errorf("moving group %q, of which some partitions may have moved: %w", m.Group, err)
	}
	return nil
}
