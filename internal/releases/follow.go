package releases

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// The pause after a failure grows from the first of these to the second,
	// which is also how soon the topic is noticed once it is created.
	retryPause   = 250 * time.Millisecond
	longestPause = 2500 * time.Millisecond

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

	caughtUp time.Time // when the latest fetch began that reached the end
	failures int       // in a row; finding no topic is one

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
		f.failures++
		if !f.rest(pauseAfter(f.failures, rand.Float64())) {
			return
		}
	}
}

// pauseAfter is about a quarter of the time that the trouble has lasted. It
// varies by a fifth, so that many views do not ask in step. random is in [0, 1).
func pauseAfter(failures int, random float64) time.Duration {
	pause := min(float64(retryPause)*math.Pow(1.25, float64(max(failures-4, 0))), float64(longestPause))
	return time.Duration(pause * (0.8 + 0.4*random))
}

// rest reports false if the view is closed. A caller who waits for the view
// cuts it short.
func (f *follower) rest(pause time.Duration) bool {
	over := time.After(pause)
	if !sleep.Within(f.life, min(pause, retryPause)) {
		return false
	}
	select {
	case <-over:
	case <-f.wanted:
	case <-f.life.Done():
	}
	return f.life.Err() == nil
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
	if errors.Is(err, kerr.OffsetOutOfRange) || errors.Is(err, errCompactedAway) {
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
	began := time.Now()
	fetched, err := fetch.One(ctx, f.control.Broker(log.leader))
	if err != nil {
		return fmt.Errorf("%s: %w", log.leader, err)
	}
	if fetched.Err != nil {
		return fetched.Err
	}
	if holes := fetched.Next-f.next > int64(len(fetched.Records)); holes && f.table.Load() == f.own && f.wasAway() {
		return errCompactedAway
	}
	f.apply(fetched.Records)
	f.next, f.failures = fetched.Next, 0
	// Half of the log would show keys as released that its other half pins.
	if f.next >= fetched.LastStableOffset {
		f.table.Store(f.own)
		f.caughtUp = began
	}
	f.noteTrouble(nil)
	return nil
}

// A record that compaction removed before we read it may have been a tombstone,
// whose key only a fresh load forgets. Holes in the offsets show this whatever
// delete.retention.ms is. Those that a view meets while it keeps up are only
// the markers of transactions.
var errCompactedAway = errors.New("records were compacted away before they were read")

// wasAway also asks the wall clock, which alone counts the sleep of a machine.
func (f *follower) wasAway() bool {
	return max(time.Since(f.caughtUp), time.Since(f.caughtUp.Round(0))) > patience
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
