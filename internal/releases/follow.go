package releases

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// retryPause is also how soon the topic is noticed once it is created.
	retryPause = 250 * time.Millisecond

	fetchWait      = time.Second // a broker answers sooner when a record arrives
	fetchBytes     = 1 << 20
	requestTimeout = 15 * time.Second

	leaderCheck = 10 * time.Second

	// patience is how long trouble lasts before anyone is told of it.
	patience = 3 * time.Second
)

// progress says how far the view has come.
type progress struct {
	loaded bool     // the view has been whole at some time
	id     [16]byte // of the topic that the view is of
	next   int64    // the view holds all before this offset
	err    error    // why following has stopped for now
}

// follower reads the releases topic. Only its goroutine uses its own fields.
type follower struct {
	*View
	own  *table // nil until the topic is found; shown to readers once it is whole
	id   [16]byte
	next int64

	troubleSince           time.Time
	warned, warnedOfUnread bool
}

func (v *View) follow() {
	f := follower{View: v}
	for {
		err := f.followLeader()
		if v.life.Err() != nil {
			return
		}
		f.noteTrouble(err)
		v.control.Rotate()
		if !sleep.Within(v.life, retryPause) {
			return
		}
	}
}

// followLeader returns when the leader fails, or with nil if there is no topic.
func (f *follower) followLeader() error {
	log, err := f.locate(f.life, f.own != nil)
	if errors.Is(err, errNoTopic) {
		f.forget()
		return nil
	}
	if replaced := f.id != log.id && (err == nil || errors.Is(err, errUnfit)); replaced && f.own != nil {
		f.forget()
	}
	if err == nil && f.own == nil {
		err = f.begin(log)
	}
	for checked := time.Now(); err == nil; {
		if err = f.fetch(log); err == nil && time.Since(checked) >= leaderCheck {
			checked, err = time.Now(), f.checkLeader(log)
		}
	}
	if errors.Is(err, kerr.OffsetOutOfRange) {
		f.own = nil
	}
	return err
}

// checkLeader asks another broker. A leader that is cut off from the controller
// goes on answering fetches, with nothing new, long after it has been replaced.
func (f *follower) checkLeader(log partitionLog) error {
	f.control.Rotate()
	if now, err := f.locate(f.life, false); err == nil && now.epoch > log.epoch {
		return kerr.FencedLeaderEpoch
	}
	return nil
}

// forget pins every key, since consumers can no longer get any key's payload.
func (f *follower) forget() {
	if f.own != nil {
		f.log.Warn("the releases topic was deleted, so every key is pinned")
	}
	f.own = nil
	f.table.Store(newTable())
	f.publish(func(p *progress) { *p = progress{loaded: true} })
}

func (f *follower) begin(log partitionLog) (err error) {
	if err := f.checkPolicy(f.life); err != nil {
		return err
	}
	if f.next, err = f.offset(f.life, log, cluster.Start); err != nil {
		return err
	}
	f.own, f.id = newTable(), log.id
	return nil
}

func (f *follower) fetch(log partitionLog) error {
	fetch := cluster.Fetch{Topic: f.topic, TopicID: log.id, Parts: []cluster.FetchPart{{Offset: f.next, MaxBytes: fetchBytes, LeaderEpoch: log.epoch}}}
	if f.table.Load() == f.own {
		fetch.Wait = fetchWait
	}
	ctx, cancel := context.WithTimeout(f.life, requestTimeout)
	defer cancel()
	fetched, err := fetch.One(ctx, f.control.Broker(log.leader))
	if err != nil {
		return fmt.Errorf("%s: %w", log.leader, err)
	}
	if fetched.Err != nil {
		return fetched.Err
	}
	f.apply(fetched.Records)
	f.next = fetched.Next
	// Half of the log would show keys as released that its other half pins.
	if f.next >= fetched.LastStableOffset {
		f.table.Store(f.own)
	}
	f.noteTrouble(nil)
	return nil
}

func (f *follower) apply(records []*kgo.Record) {
	for _, record := range records {
		state, payload := decode(record.Value)
		if state == keyUnknown && record.Value != nil && !f.warnedOfUnread {
			f.warnedOfUnread = true
			f.log.Warn("a release is in a format that this version cannot read, so its key is pinned", "offset", record.Offset)
		}
		if record.Key != nil {
			f.own.set(record.Key, state, payload)
			f.watches.note(record)
		}
	}
}

// noteTrouble publishes the outcome of a step, and logs trouble that lasts.
func (f *follower) noteTrouble(err error) {
	switch {
	case err == nil:
		if f.warned {
			f.log.Info("releases can be read again")
		}
		f.troubleSince, f.warned = time.Time{}, false
	case f.troubleSince.IsZero():
		f.troubleSince = time.Now()
	case !f.warned && time.Since(f.troubleSince) >= patience:
		f.warned = true
		f.log.Warn("releases cannot be read; keeping the last view", "cause", err)
	}
	f.publish(func(p *progress) {
		if p.err = err; f.own == f.table.Load() {
			p.loaded, p.id, p.next = true, f.id, f.next
		}
	})
}
