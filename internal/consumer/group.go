package consumer

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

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
	lease   *lease
	client  *kgo.Client
}

// options leaves out BlockRebalanceOnPoll, which would starve the
// partitions that stay while a revoked one drains. See onAssigned.
func (g *group) options(topics []string) []kgo.Opt {
	if g.config.Group == "" {
		return nil
	}
	opts := []kgo.Opt{
		kgo.ConsumerGroup(g.config.Group),
		kgo.ConsumeTopics(topics...),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.DisableAutoCommit(),
		kgo.WithHooks(g.lease),
		kgo.SessionTimeout(g.config.SessionTimeout),
		kgo.HeartbeatInterval(min(time.Second, g.config.SessionTimeout/3)),
		kgo.RebalanceTimeout(max(time.Minute, g.config.DrainTimeout+2*lastCommitTimeout)),
		kgo.OnPartitionsAssigned(g.onAssigned),
		kgo.OnOffsetsFetched(g.onCommitsFetched),
		kgo.AdjustFetchOffsetsFn(g.onOffsets),
		kgo.OnPartitionsRevoked(g.onRevoked),
		kgo.OnPartitionsLost(g.onLost),
	}
	if g.config.ServerAssignment {
		opts = append(opts, kgo.ServerSideBalancer())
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
	g.lease.renew(time.Now())
	if done := g.fetcher.interruptPoll(); done != nil {
		<-done
	}
	for topic, partitions := range added {
		for _, partition := range partitions {
			g.held.open(topicPartition{topic, partition}, g.catalog.idOf(topic))
		}
	}
	g.fetcher.expectPartitions()
	g.logPartitions("partitions assigned", g.held.lookUp(added))
}

// onCommitsFetched keeps each commit's metadata for onOffsets, which follows.
func (g *group) onCommitsFetched(_ context.Context, _ *kgo.Client, response *kmsg.OffsetFetchResponse) error {
	for _, fetched := range response.Groups {
		for _, topic := range fetched.Topics {
			name := cmp.Or(topic.Topic, g.catalog.nameOf(topic.TopicID))
			for _, p := range topic.Partitions {
				if a := g.held.of(topicPartition{name, p.Partition}); a != nil && p.ErrorCode == 0 {
					a.metadata.Store(p.Metadata)
				}
			}
		}
	}
	return nil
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
	g.drain(revoked)
	if err := g.release(revoked); err != nil {
		g.warnOfRepeats(err)
	}
	g.logPartitions("partitions revoked", revoked)
}

// onLost forgets every partition, as franz-go does. Its list leaves out those that
// a broker had just taken away, and that were still to be revoked.
func (g *group) onLost(context.Context, *kgo.Client, map[string][]int32) {
	lost := g.held.all()
	g.held.forget(lost)
	g.logPartitions("partitions lost; their work is cancelled", lost)
}

// leave spares the group the wait for our session to time out. franz-go leaves
// only once its join is answered, which takes 3 s in an empty group and a whole
// session beside a killed member. A leave of our own ends that join.
func (g *group) leave() {
	ctx, cancel := context.WithTimeout(g.life, exitGrace)
	defer cancel()
	if g.config.Group != "" && g.config.InstanceID == "" && !g.config.ServerAssignment {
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
		a.queue.Add(dispatch.Chunk{End: mark})
		if finished, ok := decodeFinished(a.committedMetadata(), a.placeAt(mark.Offset)); ok {
			a.queue.Inherit(finished)
		} else {
			a.metadata.Store(nil) // another client's is no reason to commit
		}
		return committed
	}
	if first, ok := g.catalog.firstOf(a.topicPartition); ok {
		a.queue.Add(dispatch.Chunk{End: dispatch.Mark{Epoch: -1, Offset: first}})
		return kgo.NewOffset().At(first)
	}
	return committed
}

// drain waits, until the deadline, for the calls in progress, and then halts the
// assignments. One whose commit could not list all that is finished also runs
// the records that lie between those, so that the next owner repeats nothing.
func (g *group) drain(assignments []*assignment) {
	ctx, cancel := context.WithTimeout(g.life, g.config.DrainTimeout)
	defer cancel()
	var draining sync.WaitGroup
	for _, a := range assignments {
		stopped := a.queue.Drain()
		draining.Go(func() {
			defer a.halt()
			if !closes(ctx, stopped) || !g.commits.fits(a) && !closes(ctx, a.queue.Fill()) {
				g.log.Warn("work outlasted the drain deadline; it is cancelled and will be repeated",
					"topic", a.topic, "partition", a.partition, "offset", a.queue.State().Frontier.Offset)
			}
		})
	}
	draining.Wait()
}

// closes reports whether done closes before ctx ends.
func closes(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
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
	for _, topic := range g.catalog.names() {
		for partition := range topics[topic].Partitions {
			id := topicPartition{topic, partition}
			if !g.config.reads(partition) {
				continue
			}
			if a := g.held.open(id, g.catalog.idOf(topic)); a != nil {
				if added[topic] == nil {
					added[topic] = map[int32]kgo.Offset{}
				}
				added[topic][partition] = g.begin(a, kgo.NewOffset().AtStart())
			}
		}
	}
	if len(added) > 0 {
		g.fetcher.expectPartitions()
		g.client.AddConsumePartitions(added)
	}
}

func (g *group) warnOfRepeats(failedCommit error) {
	g.log.Warn("the next owner will repeat some records", "error", failedCommit)
}
