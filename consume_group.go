package evenkeel

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

type topicPartition struct {
	topic     string
	partition int32
}

func (id topicPartition) String() string {
	return fmt.Sprintf("topic %q partition %d", id.topic, id.partition)
}

// assignment is one spell of owning a partition. Nothing carries over to the
// next spell, so a late handler has nothing that it could mark as finished.
type assignment struct {
	topicPartition
	queue  *dispatch.Queue
	ctx    context.Context // of its handlers
	cancel context.CancelFunc

	begun                     atomic.Bool  // it has been told where to start
	committed                 atomic.Int64 // -1 if nothing is
	logEnd                    atomic.Int64 // the high watermark last seen
	retryLogged, giveUpLogged atomic.Int64 // when, in Unix nanoseconds
	overdue                   sync.Map     // of overdueKey to a channel that closes when the call returns
}

// groupOptions leaves out BlockRebalanceOnPoll, which would starve the
// partitions that stay while a revoked one drains. See onAssigned.
func (c *consumer) groupOptions() []kgo.Opt {
	if c.config.Group == "" {
		return nil
	}
	opts := []kgo.Opt{
		kgo.ConsumerGroup(c.config.Group),
		kgo.ConsumeTopics(c.config.Topics...),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.DisableAutoCommit(),
		kgo.SessionTimeout(c.config.SessionTimeout),
		kgo.HeartbeatInterval(min(time.Second, c.config.SessionTimeout/3)),
		kgo.RebalanceTimeout(max(time.Minute, c.config.DrainTimeout+2*lastCommitTimeout)),
		kgo.OnPartitionsAssigned(c.onAssigned),
		kgo.AdjustFetchOffsetsFn(c.onOffsets),
		kgo.OnPartitionsRevoked(c.onRevoked),
		kgo.OnPartitionsLost(c.onLost),
	}
	if c.config.InstanceID != "" {
		opts = append(opts, kgo.InstanceID(c.config.InstanceID))
	}
	return opts
}

// onAssigned first waits for the poll in progress. It may hold records from an
// earlier spell, and finishing those would carry the new frontier over a gap.
func (c *consumer) onAssigned(_ context.Context, _ *kgo.Client, added map[string][]int32) {
	c.troubleOver()
	if len(added) == 0 {
		return
	}
	if done := c.interruptPoll(); done != nil {
		<-done
	}
	for topic, partitions := range added {
		for _, partition := range partitions {
			c.open(topicPartition{topic, partition})
		}
	}
	c.interruptPoll() // to size the fetches again
	c.logPartitions("partitions assigned", c.lookUp(added))
}

// onOffsets fails the session if the coordinator gave an error for a partition,
// which franz-go would keep assigned and never read.
func (c *consumer) onOffsets(_ context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	for topic, partitions := range offsets {
		for partition, offset := range partitions {
			if a := c.assignmentOf(topicPartition{topic, partition}); a != nil {
				partitions[partition] = c.begin(a, offset)
			}
		}
	}
	for _, a := range c.assignments() {
		if !a.begun.Load() {
			return nil, fmt.Errorf("the coordinator gave no offset for %v", a.topicPartition)
		}
	}
	return offsets, nil
}

func (c *consumer) onRevoked(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	revoked := c.lookUp(partitions)
	if len(revoked) == 0 {
		return
	}
	c.drain(revoked)
	if err := c.release(revoked); err != nil {
		c.warnOfRepeats(err)
	}
	c.logPartitions("partitions revoked", revoked)
}

func (c *consumer) onLost(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	lost := c.lookUp(partitions)
	c.forget(lost)
	c.logPartitions("partitions lost; their work is cancelled", lost)
}

// leave spares the group the wait for our session to time out. franz-go leaves
// only once its join is answered, which takes 3 s in an empty group and a whole
// session beside a killed member. A leave of our own ends that join.
func (c *consumer) leave() {
	ctx, cancel := context.WithTimeout(c.life, consumerExitGrace)
	defer cancel()
	if c.config.Group != "" && c.config.InstanceID == "" {
		c.helpers.Go(func() {
			if !sleep.Within(ctx, 100*time.Millisecond) {
				return
			}
			req := kmsg.NewPtrLeaveGroupRequest()
			req.Group = c.config.Group
			req.MemberID, _ = c.client.GroupMetadata()
			req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
			_, _ = req.RequestWith(ctx, c.client)
		})
	}
	_ = c.client.LeaveGroupContext(ctx)
}

// open returns nil if the partition is open already, or the consumer is stopping.
func (c *consumer) open(id topicPartition) *assignment {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.assigned[id] != nil || c.running.Err() != nil {
		return nil
	}
	a := &assignment{topicPartition: id}
	a.ctx, a.cancel = context.WithCancel(c.life)
	a.committed.Store(-1)
	a.queue = c.pool.Open(func(t dispatch.Task) bool { return c.attempt(a, t) })
	c.assigned[id] = a
	return a
}

// begin decides where an assignment starts, given its committed offset if any.
func (c *consumer) begin(a *assignment, committed kgo.Offset) kgo.Offset {
	a.begun.Store(true)
	if mark := committed.EpochOffset(); mark.Offset >= 0 {
		a.committed.Store(mark.Offset)
		a.queue.Add(dispatch.Batch{End: mark})
		return committed
	}
	if first, ok := c.firsts[a.topicPartition]; ok {
		a.queue.Add(dispatch.Batch{End: dispatch.Mark{Epoch: -1, Offset: first}})
		return kgo.NewOffset().At(first)
	}
	return committed
}

// drain lets started work finish until the deadline, and cancels the rest.
func (c *consumer) drain(assignments []*assignment) {
	ctx, cancel := context.WithTimeout(c.life, c.config.DrainTimeout)
	defer cancel()
	drained := make([]<-chan struct{}, len(assignments))
	for i, a := range assignments {
		drained[i] = a.queue.Drain()
	}
	for _, done := range drained {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	for i, a := range assignments {
		select {
		case <-drained[i]:
		default:
			c.log.Warn("work outlasted the drain deadline; it is cancelled and will be repeated",
				"topic", a.topic, "partition", a.partition, "offset", a.queue.State().Frontier.Offset)
		}
		a.halt()
	}
}

// release commits drained assignments and gives them up.
func (c *consumer) release(assignments []*assignment) error {
	defer c.forget(assignments)
	return c.commitLast(assignments)
}

// halt closes the queue first, as a cancelled handler may well return nil.
func (a *assignment) halt() {
	a.queue.Close()
	a.cancel()
}

func (c *consumer) forget(assignments []*assignment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range assignments {
		a.halt()
		if c.assigned[a.topicPartition] == a {
			delete(c.assigned, a.topicPartition)
		}
	}
}

func (c *consumer) assignmentOf(id topicPartition) *assignment {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.assigned[id]
}

// assignments returns them all, in order.
func (c *consumer) assignments() []*assignment {
	c.mu.Lock()
	all := slices.Collect(maps.Values(c.assigned))
	c.mu.Unlock()
	slices.SortFunc(all, func(a, b *assignment) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
	})
	return all
}

func (c *consumer) lookUp(partitions map[string][]int32) []*assignment {
	return slices.DeleteFunc(c.assignments(), func(a *assignment) bool {
		return !slices.Contains(partitions[a.topic], a.partition)
	})
}

func (c *consumer) logPartitions(message string, assignments []*assignment) {
	byTopic := map[string][]int32{}
	for _, a := range assignments {
		byTopic[a.topic] = append(byTopic[a.topic], a.partition)
	}
	for topic, partitions := range byTopic {
		c.log.Info(message, "topic", topic, "partitions", partitions)
	}
}
