package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

// group takes partitions on and gives them up, as the coordinator says. Without
// a consumer group it takes them all.
type group struct {
	*lifetime
	config  *Config
	held    *holdings
	catalog *catalog
	fetcher *fetcher
	commits *committer
	runner  *attempt.Runner
	client  *kgo.Client
}

// options leaves out BlockRebalanceOnPoll, which would starve the
// partitions that stay while a revoked one drains. See onAssigned.
func (g *group) options() []kgo.Opt {
	if g.config.Group == "" {
		return nil
	}
	opts := []kgo.Opt{
		kgo.ConsumerGroup(g.config.Group),
		kgo.ConsumeTopics(g.config.Topics...),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(g.config.SessionTimeout),
		kgo.HeartbeatInterval(min(time.Second, g.config.SessionTimeout/3)),
		kgo.RebalanceTimeout(max(time.Minute, g.config.DrainTimeout+2*lastCommitTimeout)),
		kgo.OnPartitionsAssigned(g.onAssigned),
		kgo.AdjustFetchOffsetsFn(g.onOffsets),
		kgo.OnPartitionsRevoked(g.onRevoked),
		kgo.OnPartitionsLost(g.onLost),
	}
	if g.config.InstanceID != "" {
		opts = append(opts, kgo.InstanceID(g.config.InstanceID))
	}
	return opts
}

// onAssigned first waits for the poll in progress. It may hold records from an
// earlier spell, and finishing those would carry the new frontier over a gap.
func (g *group) onAssigned(_ context.Context, _ *kgo.Client, added map[string][]int32) {
	g.fetcher.troubleOver()
	if len(added) == 0 {
		return
	}
	if done := g.fetcher.interruptPoll(); done != nil {
		<-done
	}
	for topic, partitions := range added {
		for _, partition := range partitions {
			g.held.open(topicPartition{topic, partition}, g.runner)
		}
	}
	g.fetcher.interruptPoll() // to size the fetches again
	g.logPartitions("partitions assigned", g.held.lookUp(added))
}

// onOffsets fails the session if the coordinator gave an error for a partition,
// which franz-go would keep assigned and never read.
func (g *group) onOffsets(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	for topic, partitions := range offsets {
		for partition, offset := range partitions {
			if a := g.held.of(topicPartition{topic, partition}); a != nil {
				partitions[partition] = g.begin(a, offset)
			}
		}
	}
	for _, a := range g.held.all() {
		if !a.begun.Load() {
			return nil, fmt.Errorf("the coordinator gave no offset for %v", a.topicPartition)
		}
	}
	return offsets, nil
}

func (g *group) onRevoked(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	revoked := g.held.lookUp(partitions)
	if len(revoked) == 0 {
		return
	}
	g.held.drain(revoked, g.config.DrainTimeout)
	if err := g.release(revoked); err != nil {
		g.warnOfRepeats(err)
	}
	g.logPartitions("partitions revoked", revoked)
}

func (g *group) onLost(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	lost := g.held.lookUp(partitions)
	g.held.forget(lost)
	g.logPartitions("partitions lost; their work is cancelled", lost)
}

// leave spares the group the wait for our session to time out. franz-go leaves
// only once its join is answered, which takes 3 s in an empty group and a whole
// session beside a killed member. A leave of our own ends that join.
func (g *group) leave() {
	ctx, cancel := context.WithTimeout(g.life, exitGrace)
	defer cancel()
	if g.config.Group != "" && g.config.InstanceID == "" {
		g.helpers.Go(func() {
			if !sleep.Within(ctx, 100*time.Millisecond) {
				return
			}
			req := kmsg.NewPtrLeaveGroupRequest()
			req.Group = g.config.Group
			req.MemberID, _ = g.client.GroupMetadata()
			req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
			_, _ = req.RequestWith(ctx, g.client)
		})
	}
	_ = g.client.LeaveGroupContext(ctx)
}

// begin decides where an assignment starts, given its committed offset if any.
func (g *group) begin(a *assignment, committed kgo.Offset) kgo.Offset {
	a.begun.Store(true)
	if mark := committed.EpochOffset(); mark.Offset >= 0 {
		a.committed.Store(mark.Offset)
		a.queue.Add(dispatch.Batch{End: mark})
		return committed
	}
	if first, ok := g.catalog.firsts[a.topicPartition]; ok {
		a.queue.Add(dispatch.Batch{End: dispatch.Mark{Epoch: -1, Offset: first}})
		return kgo.NewOffset().At(first)
	}
	return committed
}

// release commits drained assignments and gives them up.
func (g *group) release(assignments []*assignment) error {
	defer g.held.forget(assignments)
	return g.commits.commitLast(assignments)
}

func (g *group) logPartitions(message string, assignments []*assignment) {
	byTopic := map[string][]int32{}
	for _, a := range assignments {
		byTopic[a.topic] = append(byTopic[a.topic], a.partition)
	}
	for topic, partitions := range byTopic {
		g.log.Info(message, "topic", topic, "partitions", partitions)
	}
}

// assignDirectly starts to read the partitions that are not being read yet.
func (g *group) assignDirectly(topics kadm.TopicDetails) {
	added := map[string]map[int32]kgo.Offset{}
	for _, topic := range g.config.Topics {
		for partition := range topics[topic].Partitions {
			id := topicPartition{topic, partition}
			if a := g.held.open(id, g.runner); a != nil {
				if added[topic] == nil {
					added[topic] = map[int32]kgo.Offset{}
				}
				added[topic][partition] = g.begin(a, kgo.NewOffset().AtStart())
			}
		}
	}
	if len(added) > 0 {
		g.fetcher.interruptPoll() // to size the fetches again
		g.client.AddConsumePartitions(added)
	}
}

func (g *group) warnOfRepeats(failedCommit error) {
	g.log.Warn("the next owner will repeat some records", "error", failedCommit)
}
