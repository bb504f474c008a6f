package evenkeel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// releasesRetry is also how soon the topic is noticed once it is created.
	releasesRetry = 250 * time.Millisecond

	releasesFetchWait  = time.Second // a broker answers sooner when a record arrives
	releasesFetchBytes = mebibyte
	releasesTimeout    = 15 * time.Second

	releasesLeaderCheck = 10 * time.Second

	// releasesPatience is how long trouble lasts before anyone is told of it.
	releasesPatience = 3 * time.Second
)

// releasesProgress says how far the view has come.
type releasesProgress struct {
	loaded bool     // the view has been whole at some time
	id     [16]byte // of the topic that the view is of
	next   int64    // the view holds all before this offset
	err    error    // why following has stopped for now
}

// releasesFollower reads the releases topic. It makes its own fetch requests,
// because a franz-go consumer tells nothing of the offsets that it passes
// without a record, and so cannot say when it has reached the end.
type releasesFollower struct {
	*Releases
	table *releaseTable // nil until the topic is found; the view once it is whole
	id    [16]byte
	next  int64

	troubleSince           time.Time
	warned, warnedOfUnread bool
}

func (r *Releases) follow() {
	f := releasesFollower{Releases: r}
	for {
		err := f.followLeader()
		if r.life.Err() != nil {
			return
		}
		f.noteTrouble(err)
		r.control.Rotate()
		if !sleep.Within(r.life, releasesRetry) {
			return
		}
	}
}

// followLeader returns when the leader fails, or with nil if there is no topic.
func (f *releasesFollower) followLeader() error {
	opinions := 1
	if f.table != nil {
		opinions = absenceOpinions
	}
	log, err := f.locate(f.life, opinions)
	if errors.Is(err, errNoReleasesTopic) {
		f.forget()
		return nil
	}
	if replaced := f.id != log.id && (err == nil || errors.Is(err, errUnfitForReleases)); replaced && f.table != nil {
		f.forget()
	}
	if err == nil && f.table == nil {
		err = f.begin(log)
	}
	for checked := time.Now(); err == nil; {
		if err = f.fetch(log); err == nil && time.Since(checked) >= releasesLeaderCheck {
			checked, err = time.Now(), f.checkLeader(log)
		}
	}
	if errors.Is(err, kerr.OffsetOutOfRange) {
		f.table = nil
	}
	return err
}

// checkLeader asks another broker. A leader that is cut off from the controller
// goes on answering fetches, with nothing new, long after it has been replaced.
func (f *releasesFollower) checkLeader(log releasesLog) error {
	f.control.Rotate()
	if now, err := f.locate(f.life, 1); err == nil && now.epoch > log.epoch {
		return kerr.FencedLeaderEpoch
	}
	return nil
}

// forget pins every key, since consumers can no longer get any key's payload.
func (f *releasesFollower) forget() {
	if f.table != nil {
		f.log.Warn("the releases topic was deleted, so every key is pinned")
	}
	f.table = nil
	f.view.Store(newReleaseTable())
	f.publish(func(p *releasesProgress) { *p = releasesProgress{loaded: true} })
}

func (f *releasesFollower) begin(log releasesLog) (err error) {
	if err := f.checkPolicy(f.life); err != nil {
		return err
	}
	if f.next, err = f.offset(f.life, log, cluster.Start); err != nil {
		return err
	}
	f.table, f.id = newReleaseTable(), log.id
	return nil
}

func (f *releasesFollower) fetch(log releasesLog) error {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset, partition.PartitionMaxBytes, partition.CurrentLeaderEpoch = f.next, releasesFetchBytes, log.epoch
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MinBytes = cluster.ReadCommitted, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: f.topic, TopicID: log.id, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	if f.view.Load() == f.table {
		request.MaxWaitMillis = int32(releasesFetchWait.Milliseconds())
	}
	ctx, cancel := context.WithTimeout(f.life, releasesTimeout)
	defer cancel()
	raw, err := f.control.Request(ctx, log.leader, request)
	if err != nil {
		return fmt.Errorf("%s: %w", log.leader, err)
	}
	response := raw.(*kmsg.FetchResponse)
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return errors.Join(fmt.Errorf("%s left the topic out of its answer", log.leader), kerr.ErrorForCode(response.ErrorCode))
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: f.next, IsolationLevel: kgo.ReadCommitted(), Topic: f.topic}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		return fetched.Err
	}
	f.apply(fetched.Records)
	f.next = next
	// Half of the log would show keys as released that its other half pins.
	if next >= fetched.LastStableOffset {
		f.view.Store(f.table)
	}
	f.noteTrouble(nil)
	return nil
}

func (f *releasesFollower) apply(records []*kgo.Record) {
	for _, record := range records {
		state, payload := decodeRelease(record.Value)
		if state == keyUnknown && record.Value != nil && !f.warnedOfUnread {
			f.warnedOfUnread = true
			f.log.Warn("a release is in a format that this version cannot read, so its key is pinned", "offset", record.Offset)
		}
		if record.Key != nil {
			f.table.set(record.Key, state, payload)
			f.watches.note(record)
		}
	}
}

// noteTrouble publishes the outcome of a step, and logs trouble that lasts.
func (f *releasesFollower) noteTrouble(err error) {
	switch {
	case err == nil:
		if f.warned {
			f.log.Info("releases can be read again")
		}
		f.troubleSince, f.warned = time.Time{}, false
	case f.troubleSince.IsZero():
		f.troubleSince = time.Now()
	case !f.warned && time.Since(f.troubleSince) >= releasesPatience:
		f.warned = true
		f.log.Warn("releases cannot be read; keeping the last view", "cause", err)
	}
	f.publish(func(p *releasesProgress) {
		if p.err = err; f.table == f.view.Load() {
			p.loaded, p.id, p.next = true, f.id, f.next
		}
	})
}

func (r *Releases) publish(change func(*releasesProgress)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.progress)
	close(r.changed)
	r.changed = make(chan struct{})
}

var errReleasesStuck = fmt.Errorf("no answer from its leader in %v", releasesPatience)

// await waits until reached, or until the follower has got nowhere for a while.
func (r *Releases) await(ctx context.Context, reached func(releasesProgress) bool) error {
	stuck := time.NewTimer(releasesPatience)
	defer stuck.Stop()
	for {
		r.mu.Lock()
		progress, changed := r.progress, r.changed
		r.mu.Unlock()
		switch {
		case reached(progress):
			return nil
		case needsOperator(progress.err):
			return progress.err
		case progress.err == nil && !progress.loaded:
			stuck.Reset(releasesPatience)
		}
		select {
		case <-changed:
		case <-stuck.C:
			return cmp.Or(progress.err, errReleasesStuck)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *Releases) awaitLoad(ctx context.Context) error {
	err := r.await(ctx, func(p releasesProgress) bool { return p.loaded })
	if err == nil {
		return nil
	}
	if needsOperator(err) || ctx.Err() != nil {
		return r.readError(err)
	}
	r.log.Warn("releases have not loaded; every key is pinned until they have", "cause", err)
	return nil
}

func (r *Releases) readError(cause error) error {
	return fmt.Errorf("reading topic %q: %w", r.topic, cause)
}

// Sync returns once the view holds every release and pin that had been stored
// when it was called. It waits out an outage for as long as ctx allows.
func (r *Releases) Sync(ctx context.Context) error { return r.call(ctx, r.sync) }

func (r *Releases) sync(ctx context.Context) error {
	for {
		err := r.catchUp(ctx)
		if err == nil {
			return nil
		}
		if needsOperator(err) || errors.Is(err, context.Cause(ctx)) {
			return r.readError(err)
		}
		if !sleep.Within(ctx, releasesRetry) {
			return r.readError(fmt.Errorf("%w; before that: %w", context.Cause(ctx), err))
		}
		r.control.Rotate()
	}
}

// catchUp asks for the log's end instead of trusting a fetch: a new leader may
// show fetches an older end than the last one did, but refuses to name it.
func (r *Releases) catchUp(ctx context.Context) error {
	log, err := r.locate(ctx, absenceOpinions)
	if errors.Is(err, errNoReleasesTopic) {
		return r.await(ctx, func(p releasesProgress) bool { return p.loaded && p.next == 0 })
	}
	if err != nil {
		return err
	}
	end, err := r.offset(ctx, log, cluster.End)
	if err != nil {
		return err
	}
	return r.await(ctx, func(p releasesProgress) bool { return p.loaded && p.id == log.id && p.next >= end })
}
