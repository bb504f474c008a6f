package consumer

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

// A broker answers a fetch as soon as it has a record, so a long wait costs
// nothing while the fetch names every partition. One that is resumed or newly
// assigned must wait for the fetch in flight, so the wait is short while there
// may be such a partition.
const (
	idleFetchWait    = 600 * time.Millisecond
	hurriedFetchWait = 100 * time.Millisecond
	settlingTime     = 3 * time.Second // for new partitions to find their offsets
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
func (f *fetcher) interruptPoll() <-chan struct{} {
	round := f.round.Load()
	if round == nil {
		return nil
	}
	round.interrupt()
	return round.done
}

// fetcher moves records from the client into the windows. It alone pauses and
// resumes partitions.
type fetcher struct {
	*lifetime
	config  *Config
	held    *holdings
	catalog *catalog
	client  *kgo.Client
	sizer   *fetchSizer
	order   ordering

	round      atomic.Pointer[pollRound]
	anyPaused  atomic.Bool
	assignedAt atomic.Pointer[time.Time]
	troubled   atomic.Bool // an interruption is logged, and its end is not

	// Only the goroutine of run uses the rest.
	filled      []*assignment // by the last poll
	filledAt    time.Time
	paused      []*assignment
	ended       map[*assignment]bool // read past the end, under StopAtEnd
	gap         *gap                 // set once records are known to be lost
	lastTrouble string               // as logged
}

func (f *fetcher) options() []kgo.Opt {
	reset := kgo.NoResetOffset()
	if f.config.Lost == ToStart {
		reset = kgo.NewOffset().AtStart()
	}
	isolation := kgo.ReadCommitted()
	if f.config.ReadUncommitted {
		isolation = kgo.ReadUncommitted()
	}
	total, each := f.sizer.limits(1)
	return append(f.config.Connection.FetchWaits(idleFetchWait, hurriedFetchWait, f.hurried),
		kgo.FetchMaxBytes(total),
		kgo.FetchMaxPartitionBytes(each),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.ConsumeResetOffset(reset),
		kgo.FetchIsolationLevel(isolation),
		kgo.KeepControlRecords(),
		kgo.WithPools(newSlabs(f.config.MemoryBytes)),
		kgo.Rack(f.config.Rack),
		kgo.WithDecompressor(f.sizer),
		kgo.MetadataMaxAge(topicWatchInterval),
		kgo.WithHooks(&brokerReachLog{lifetime: f.lifetime}, f.sizer),
	)
}

func (f *fetcher) hurried() bool {
	assignedAt := f.assignedAt.Load()
	return f.anyPaused.Load() || assignedAt != nil && time.Since(*assignedAt) < settlingTime
}

// expectPartitions is told of new ones before they are fetched.
func (f *fetcher) expectPartitions() {
	f.assignedAt.Store(new(time.Now()))
	f.interruptPoll() // to size the fetches again
}

// run returns when the consumer should stop.
func (f *fetcher) run() {
	f.ended = map[*assignment]bool{}
	for f.running.Err() == nil {
		ctx, interrupt := context.WithCancel(f.running)
		round := &pollRound{interrupt, make(chan struct{})}
		f.round.Store(round)
		f.poll(ctx)
		interrupt()
		close(round.done)
	}
}

func (f *fetcher) poll(ctx context.Context) {
	if f.gap != nil {
		f.finishBeforeGap(ctx)
		return
	}
	f.sizeFetches()
	f.resume()
	if !f.pause(ctx) {
		return
	}
	if f.held.pool.Overfull() {
		<-ctx.Done() // the pool interrupts when it has room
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
		id := topicPartition{p.Topic, p.Partition}
		f.sizer.polled(id)
		if a := f.held.of(id); a != nil && len(p.Records) > 0 {
			f.admit(a, p.FetchPartition)
		}
	})
	// This goes last: the position is out of range only after the records before it.
	fetches.EachError(func(topic string, partition int32, err error) {
		if a := f.held.of(topicPartition{topic, partition}); a != nil && errors.Is(err, kerr.OffsetOutOfRange) {
			f.outOfRange(a)
		}
	})
}

func (f *fetcher) sizeFetches() {
	f.client.UpdateFetchMaxBytes(f.sizer.limits(max(f.held.count(), 1)))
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
		f.anyPaused.Store(len(f.paused) > 0)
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
	f.anyPaused.Store(true)
	f.client.PauseFetchPartitions(paused)
	f.paused, f.filled = append(f.paused, f.filled...), nil
	return true
}

func (f *fetcher) admit(a *assignment, p kgo.FetchPartition) {
	f.troubleOver()
	a.logEnd.Store(p.HighWatermark)
	next, first := a.queue.State().End, p.Records[0].Offset
	// Under SkipLost franz-go jumps without a word. Otherwise it never does.
	if f.config.Lost == ToStart && (first < next || next >= 0 && next < p.LogStartOffset) {
		f.warnOfLoss(a.topicPartition, next, logExtent{p.LogStartOffset, p.HighWatermark}, p.LogStartOffset)
	}
	f.order.prepare(p.Records)
	if a.queue.Add(f.chunkOf(a, p.Records, next)) && !slices.Contains(f.filled, a) {
		f.filled, f.filledAt = append(f.filled, a), time.Now()
	}
}

// chunkOf leaves out what was written after the end, under StopAtEnd.
func (f *fetcher) chunkOf(a *assignment, records []*kgo.Record, next int64) dispatch.Chunk {
	end := f.catalog.extents[a.topicPartition].end
	if stops := f.config.stopsAtEnd(); !stops || records[len(records)-1].Offset < end {
		chunk := dispatch.NewChunk(records)
		chunk.Last = stops && chunk.End.Offset == end
		return chunk
	}
	if !f.ended[a] {
		f.ended[a] = true
		f.filled, f.filledAt = append(f.filled, a), time.Time{}
	}
	// The commit needs an epoch, or the next run could not tell that the log was cut.
	n := slices.IndexFunc(records, func(r *kgo.Record) bool { return r.Offset >= end })
	position := dispatch.Mark{Epoch: records[n].LeaderEpoch, Offset: max(end, next)}
	var chunk dispatch.Chunk
	if n > 0 {
		chunk = dispatch.NewChunk(records[:n])
	}
	chunk.End, chunk.Last = position, true
	return chunk
}
