package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// lastCommitTimeout bounds the commit that follows a drain, BeforeCommit included.
	lastCommitTimeout = 15 * time.Second

	// topicCheckTimeout is how long a sick broker can delay a commit.
	topicCheckTimeout = time.Second

	firstCommitVersionByID = 10

	// commitMetadataBytes is shared by all partitions. The coordinator writes a
	// commit as one batch, which may take 1 MB by default.
	commitMetadataBytes = 512 << 10
)

// member is the client that has joined the group.
type member interface {
	kmsg.Requestor
	GroupMetadata() (memberID string, generation int32)
}

// committer chooses offsets and sends them. Methods whose names end in InTurn
// need the turn.
type committer struct {
	*lifetime
	config  *Config
	held    *holdings
	catalog *catalog
	client  member

	longest atomic.Int64 // metadata; it falls when the broker refuses some

	turn    chan struct{} // holds a value during a commit, and guards what follows
	failing bool
	byID    bool // the coordinator takes topic ids, so it refuses a deleted topic's offsets

	// refused is BeforeCommit's error. The output that it could not save may be
	// gone, so a later success would not make a commit safe.
	refused error
}

func newCommitter(l *lifetime, config *Config, held *holdings, catalog *catalog) *committer {
	c := &committer{lifetime: l, config: config, held: held, catalog: catalog, turn: make(chan struct{}, 1)}
	c.longest.Store(longestMetadata)
	return c
}

type chosenOffset struct {
	assignment *assignment
	mark       dispatch.Mark
	beyond     dispatch.Finished
	metadata   string // says beyond, or as much of it as fits
}

func (c *committer) commitRegularly() {
	for sleep.Within(c.running, c.config.CommitInterval) {
		_ = c.commit(c.life, c.held.all()) // logged, and the next one covers it
	}
}

// commitLast returns by its deadline even if BeforeCommit hangs.
func (c *committer) commitLast(assignments []*assignment) error {
	if len(c.chooseOffsets(assignments)) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.life, lastCommitTimeout)
	defer cancel()
	result := make(chan error, 1)
	c.helpers.Go(func() {
		err := c.commit(ctx, assignments)
		// Outside a revoke, the client joins again and then the commit is taken.
		// A member's epoch is renewed by the next heartbeat, also in a revoke.
		for (c.running.Err() != nil && isRebalance(err) || errors.Is(err, kerr.StaleMemberEpoch)) && sleep.Within(ctx, 100*time.Millisecond) {
			err = c.commit(ctx, assignments)
		}
		result <- err
	})
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("finished work was not committed within %v and will be repeated", lastCommitTimeout)
	}
}

// awaitOutput gives BeforeCommit as long as the caller does, when the work has
// come to its own end: a slow reader of the output is no failure.
func (c *committer) awaitOutput(caller context.Context) {
	saved := make(chan struct{})
	c.helpers.Go(func() {
		defer close(saved)
		c.turn <- struct{}{}
		_ = c.saveOutputInTurn() // it has failed the consumer
		<-c.turn
	})
	select {
	case <-saved:
	case <-caller.Done():
	}
}

func isRebalance(err error) bool {
	return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.StaleMemberEpoch)
}

// isDropped reports that a commit came from a member that the group no longer has.
func isDropped(err error) bool {
	return errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.FencedMemberEpoch)
}

// commit takes turns with other commits, so that an offset never goes back.
func (c *committer) commit(ctx context.Context, assignments []*assignment) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	chosen := c.chooseOffsets(assignments)
	if len(chosen) == 0 {
		return nil
	}
	if err := c.saveOutputInTurn(); err != nil {
		return err
	}
	if c.config.Group != "" {
		err := c.sendInTurn(ctx, chosen)
		for c.shortenInTurn(err, chosen) {
			err = c.sendInTurn(ctx, chosen)
		}
		c.noteInTurn(err)
		if err != nil {
			return fmt.Errorf("committing for group %q: %w", c.config.Group, err)
		}
	}
	for _, choice := range chosen {
		choice.assignment.committed.Store(choice.mark.Offset)
		choice.assignment.metadata.Store(&choice.metadata)
	}
	return nil
}

// chooseOffsets returns what each assignment has to commit, if that is news.
func (c *committer) chooseOffsets(assignments []*assignment) []chosenOffset {
	var chosen []chosenOffset
	for _, a := range assignments {
		choice, _ := c.choose(a)
		if offset := choice.mark.Offset; offset >= 0 && (offset != a.committed.Load() || choice.metadata != a.committedMetadata()) {
			chosen = append(chosen, choice)
		}
	}
	return chosen
}

func (c *committer) choose(a *assignment) (choice chosenOffset, whole bool) {
	choice.assignment = a
	choice.mark, choice.beyond = a.queue.Progress()
	return choice, c.encode(&choice)
}

func (c *committer) encode(choice *chosenOffset) (whole bool) {
	limit := min(int(c.longest.Load()), commitMetadataBytes/max(c.held.count(), 1))
	choice.metadata, whole = encodeFinished(choice.beyond, choice.assignment.placeAt(choice.mark.Offset), limit)
	return whole
}

// fits reports whether a commit now would leave nothing to be repeated.
func (c *committer) fits(a *assignment) bool {
	_, whole := c.choose(a)
	return whole || c.config.Group == ""
}

// shortenInTurn halves the metadata if the broker found it too long, and reports
// whether it did. It chooses nothing anew, so BeforeCommit still covers it all.
func (c *committer) shortenInTurn(err error, chosen []chosenOffset) bool {
	longest := 0
	for _, choice := range chosen {
		longest = max(longest, len(choice.metadata))
	}
	if longest == 0 || !errors.Is(err, kerr.OffsetMetadataTooLarge) && !errors.Is(err, kerr.InvalidCommitOffsetSize) {
		return false
	}
	if c.longest.Swap(int64(longest/2)) == longestMetadata {
		c.log.Warn("the broker allows less metadata in a commit than is usual, so a crash may repeat more records", "error", err)
	}
	for i := range chosen {
		c.encode(&chosen[i])
	}
	return true
}

func (c *committer) saveOutputInTurn() error {
	if c.config.BeforeCommit != nil && c.refused == nil {
		if err := c.config.BeforeCommit(c.life); err != nil {
			c.refused = fmt.Errorf("not committing: %w", err)
			c.fail(c.refused)
		}
	}
	return c.refused
}

// sendInTurn makes its own request. franz-go's commits wait through a whole
// rebalance and then go out under the new generation, whoever owns what by then.
func (c *committer) sendInTurn(ctx context.Context, chosen []chosenOffset) error {
	if !c.byID {
		var topics []string
		for _, choice := range chosen {
			topics = append(topics, choice.assignment.topic)
		}
		if err := c.catalog.refuseReplacedTopics(ctx, slices.Compact(topics)); err != nil {
			return err
		}
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = c.config.Group
	if c.config.InstanceID != "" {
		req.InstanceID = &c.config.InstanceID
	}
	// Brokers check the generation and not the owner. A partition is forgotten
	// before we join again, so one that is still ours below is ours in this one.
	req.MemberID, req.Generation = c.client.GroupMetadata()
	for _, choice := range chosen {
		a := choice.assignment
		if c.held.of(a.topicPartition) != a {
			continue
		}
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != a.topic {
			req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: a.topic, TopicID: a.topicID})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{
			Partition: a.partition, Offset: choice.mark.Offset, LeaderEpoch: choice.mark.Epoch, Metadata: &choice.metadata,
		})
	}
	if len(req.Topics) == 0 {
		return nil
	}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return err
	}
	c.byID = resp.Version >= firstCommitVersionByID
	return firstCommitError(resp)
}

func firstCommitError(resp *kmsg.OffsetCommitResponse) error {
	for _, topic := range resp.Topics {
		for _, partition := range topic.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *committer) noteInTurn(err error) {
	switch {
	case isRebalance(err) || errors.Is(err, context.Canceled):
	case errors.Is(err, kerr.GroupAuthorizationFailed) || errors.Is(err, kerr.TopicAuthorizationFailed):
		c.fail(fmt.Errorf("committing for group %q: %w", c.config.Group, err))
	case err != nil && !c.failing:
		c.failing = true
		c.log.Warn("commits are failing; retrying", "error", err)
	case err == nil && c.failing:
		c.failing = false
		c.log.Info("commits work again")
	}
}
