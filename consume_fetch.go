package evenkeel

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

// pauseGrace is how long a full window may take to empty before its partition
// is paused. Pausing throws away a fetch, which quick handlers would feel.
const pauseGrace = 10 * time.Millisecond

// pollRound is one poll and the queueing of what it returned.
type pollRound struct {
	interrupt context.CancelFunc
	done      chan struct{}
}

// interruptPoll returns a channel that closes when the round in progress is
// over, or nil before the first. It takes no lock.
func (c *consumer) interruptPoll() <-chan struct{} {
	round := c.round.Load()
	if round == nil {
		return nil
	}
	round.interrupt()
	return round.done
}

// fetcher moves records from the client into the windows. It alone pauses and
// resumes partitions.
type fetcher struct {
	*consumer
	filled      []*assignment // by the last poll
	filledAt    time.Time
	paused      []*assignment
	ended       map[*assignment]bool // read past the end, under StopAtEnd
	lastTrouble string               // as logged
}

func (c *consumer) fetch() {
	f := fetcher{consumer: c, ended: map[*assignment]bool{}}
	for c.running.Err() == nil {
		ctx, interrupt := context.WithCancel(c.running)
		round := &pollRound{interrupt, make(chan struct{})}
		c.round.Store(round)
		f.poll(ctx)
		interrupt()
		close(round.done)
	}
}

func (f *fetcher) poll(ctx context.Context) {
	f.sizeFetches()
	f.resume()
	if !f.pause(ctx) {
		return
	}
	if f.pool.Overfull() {
		sleep.Within(ctx, pauseGrace)
		return
	}
	fetches := f.client.PollFetches(ctx)
	// Errors go first: word of a cut log comes after the records that follow the cut.
	fetches.EachError(func(topic string, partition int32, err error) {
		if !errors.Is(err, ctx.Err()) {
			f.trouble(topicPartition{topic, partition}, err)
		}
	})
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if a := f.assignmentOf(topicPartition{p.Topic, p.Partition}); a != nil && len(p.Records) > 0 {
			f.admit(a, p.FetchPartition)
		}
	})
}

func (f *fetcher) sizeFetches() {
	f.mu.Lock()
	partitions := max(len(f.assigned), 1)
	f.mu.Unlock()
	f.client.UpdateFetchMaxBytes(f.sizer.limits(f.config.MemoryBytes, partitions))
}

func (f *fetcher) wantsNoMore(a *assignment) bool {
	return a.queue.State().Full || f.ended[a] && a.ctx.Err() == nil
}

// resume also covers revoked partitions, since a pause outlives a revoke.
func (f *fetcher) resume() {
	resumed := map[string][]int32{}
	f.paused = slices.DeleteFunc(f.paused, func(a *assignment) bool {
		if f.wantsNoMore(a) {
			return false
		}
		resumed[a.topic] = append(resumed[a.topic], a.partition)
		f.log.Debug("partition resumed", "topic", a.topic, "partition", a.partition)
		return true
	})
	if len(resumed) > 0 {
		f.client.ResumeFetchPartitions(resumed)
	}
}

// pause reports false if the round was interrupted, usually because a window
// has room again.
func (f *fetcher) pause(ctx context.Context) bool {
	f.filled = slices.DeleteFunc(f.filled, func(a *assignment) bool { return !f.wantsNoMore(a) })
	if len(f.filled) == 0 {
		return true
	}
	if !sleep.Within(ctx, time.Until(f.filledAt.Add(pauseGrace))) {
		return false
	}
	paused := map[string][]int32{}
	for _, a := range f.filled {
		paused[a.topic] = append(paused[a.topic], a.partition)
		f.log.Debug("partition paused", "topic", a.topic, "partition", a.partition)
	}
	f.client.PauseFetchPartitions(paused)
	f.paused, f.filled = append(f.paused, f.filled...), nil
	return true
}

func (f *fetcher) admit(a *assignment, p kgo.FetchPartition) {
	f.troubleOver()
	a.logEnd.Store(p.HighWatermark)
	next, first := a.queue.State().End, p.Records[0].Offset
	// Under SkipLost franz-go jumps without a word. Otherwise it never does.
	if f.config.SkipLost && (first < next || next >= 0 && next < p.LogStartOffset) {
		f.reportLost(a.topicPartition, next, p.LogStartOffset, p.HighWatermark)
	}
	if a.queue.Add(f.batchOf(a, p.Records, next)) && !slices.Contains(f.filled, a) {
		f.filled, f.filledAt = append(f.filled, a), time.Now()
	}
}

// batchOf leaves out what was written after the end, under StopAtEnd.
func (f *fetcher) batchOf(a *assignment, records []*kgo.Record, next int64) dispatch.Batch {
	end := f.extents[a.topicPartition].end
	if !f.config.StopAtEnd || records[len(records)-1].Offset < end {
		return dispatch.NewBatch(records)
	}
	if !f.ended[a] {
		f.ended[a] = true
		f.filled, f.filledAt = append(f.filled, a), time.Time{}
	}
	var batch dispatch.Batch
	if n := slices.IndexFunc(records, func(r *kgo.Record) bool { return r.Offset >= end }); n > 0 {
		batch = dispatch.NewBatch(records[:n])
	}
	batch.End = dispatch.Mark{Epoch: -1, Offset: max(end, next)}
	return batch
}

// trouble stops the consumer for an error that waiting will not cure.
func (f *fetcher) trouble(id topicPartition, err error) {
	a := f.assignmentOf(id)
	if errors.Is(err, context.Canceled) {
		return
	}
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
		f.log.Warn("the broker has lost records that were already read; going on from where its log differs",
			"topic", id.topic, "partition", id.partition, "from", loss.ConsumedTo, "to", loss.ResetTo)
		if a != nil && loss.ResetTo < a.queue.State().End {
			a.queue.Add(dispatch.Batch{End: dispatch.Mark{Epoch: -1, Offset: loss.ResetTo}})
			delete(f.ended, a)
		}
		return
	}
	if errors.Is(err, kerr.OffsetOutOfRange) {
		if a != nil {
			f.outOfRange(a)
		}
		return
	}
	if errors.Is(err, kerr.UnknownTopicID) && id.topic != "" {
		return // watchTopics tells a deleted topic from a broker that is behind
	}
	_, inGroup := errors.AsType[*kgo.ErrGroupSession](err)
	switch {
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		err = fmt.Errorf("group %q has members that lack the cooperative-sticky assignor; stop them or give it to them: %w",
			f.config.Group, kerr.InconsistentGroupProtocol)
	case inGroup:
		err = fmt.Errorf("group %q: %w", f.config.Group, errors.Unwrap(err))
	case id.topic != "":
		err = fmt.Errorf("%v: %w", id, err)
	}
	if !passesWithTime(err, inGroup) {
		f.fail(err)
	} else if !f.troubled.Swap(true) || err.Error() != f.lastTrouble {
		f.lastTrouble = err.Error()
		f.log.Warn("consuming is interrupted; retrying", "error", err)
	}
}

// troubleOver is called when a record comes or the group takes us in.
func (c *consumer) troubleOver() {
	if c.troubled.Swap(false) {
		c.log.Info("consuming has resumed")
	}
}

// passesWithTime tells outages from refusals and from data that cannot be read.
func passesWithTime(err error, inGroup bool) bool {
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		_, network := errors.AsType[net.Error](err)
		// A proxy before a dead broker closes each connection. After a minute
		// franz-go blames the TLS or SASL settings, but ours have worked.
		_, closed := errors.AsType[*kgo.ErrFirstReadEOF](err)
		return inGroup || network || closed || kgo.IsRetryableBrokerErr(err)
	}
	switch code {
	case kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress:
		return true // franz-go joins again
	case kerr.UnknownServerError:
		return true
	case kerr.CorruptMessage:
		return false // franz-go reports it only once it has lasted
	}
	return code.Retriable
}
