package producer

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	settingsInterval = 30 * time.Second

	// longestRefreshGap, with its jitter, still finds a new leader within 2 s.
	longestRefreshGap = 1600 * time.Millisecond
	// calmAfter is how long nobody must want metadata for a spell of trouble to be over.
	calmAfter = 2 * time.Second
)

var errRecreated = errors.New("the topic was deleted and created again")

// refreshGap is the pause between questions once trouble has lasted so long. An
// election is usually over in 10 s, and until then the pause stays under a second.
// Later, many producers must not keep a cluster busy for as long as a broker is down.
// The jitter is in [0, 1).
func refreshGap(trouble time.Duration, jitter float64) time.Duration {
	gap := min(max(trouble/14, RefreshGap), longestRefreshGap)
	return time.Duration(float64(gap) * (0.85 + 0.3*jitter))
}

// refresh is the goroutine that keeps leaders, partitions and configs current.
func (ct *catalog) refresh() {
	settingsAt, outage := time.Now(), outageLog{}
	for troubleSince := time.Now(); ; {
		waitingSince := time.Now()
		select {
		case <-ct.ctx.Done():
			return
		case <-ct.wakeRefresh:
		case <-time.After(ct.config.MetadataInterval):
			troubleSince = time.Now()
		}
		names, remembered, elected := ct.namesToRefresh()
		if elected || time.Since(waitingSince) >= calmAfter {
			troubleSince = time.Now()
		}
		if len(names) > 0 {
			ct.control.Rotate()
			if err := ct.refreshMetadata(names); err != nil && remembered && ct.ctx.Err() == nil && outage.due(err, time.Now()) {
				ct.config.Logger.Warn("the cluster still cannot be reached", "cause", err)
			} else if err == nil && (remembered || time.Since(settingsAt) >= settingsInterval) {
				settingsAt = time.Now()
				ct.refreshSettings(names)
			}
		}
		ct.forgetIdle()
		sleep.Within(ct.ctx, min(refreshGap(time.Since(troubleSince), rand.Float64()), ct.config.MetadataInterval))
	}
}

// outageLog paces the news of a cluster that has not answered since we started.
// Other lanes log their own trouble, but those of a remembered topic only lack a leader.
type outageLog struct {
	at       time.Time
	stranger bool // a broker of another cluster has answered
}

func (o *outageLog) due(err error, now time.Time) bool {
	stranger := errors.Is(err, cluster.ErrOtherCluster)
	if now.Sub(o.at) < time.Minute && (o.stranger || !stranger) {
		return false
	}
	o.at, o.stranger = now, o.stranger || stranger
	return true
}

// namesToRefresh also says whether any of them is only remembered, and whether a leader has changed since the last call.
func (ct *catalog) namesToRefresh() (names []string, remembered, elected bool) {
	ct.mu.Lock()
	defer ct.mu.Unlock()
	ct.disk.claimTopicsLocked()
	for name, t := range ct.byName {
		if t.lanes != nil {
			names, remembered = append(names, name), remembered || t.remembered
		}
	}
	elected, ct.links.elected = ct.links.elected, false
	return names, remembered, elected
}

func (ct *catalog) refreshMetadata(names []string) error {
	metadata, err := ct.control.Metadata(ct.ctx, names...)
	if err != nil {
		return err
	}
	var recreated []*topic
	ct.mu.Lock()
	now := time.Now()
	ct.links.learnBrokersLocked(metadata.Brokers, now)
	for _, name := range names {
		switch t, found := ct.byName[name], metadata.Topics[name]; {
		case found.Err != nil:
			ct.noteMissingLocked(t, found.Err, now)
		case found.ID == t.id || found.ID == [16]byte{} || t.id == [16]byte{}:
			if t.absence.Suspected() {
				t.absence.Refute()
				t.gone = nil
				ct.judgeLocked(t)
			}
			t.remembered = false
			t.former.Refute()
			ct.applyPartitionsLocked(t, found.Partitions, now)
			ct.learnLocked(t)
		case found.ID != t.formerID || t.former.Confirm(now, cluster.TopicGrace):
			recreated = append(recreated, t)
		default:
			ct.wakeRefresh.raise()
		}
	}
	ct.links.dispatchLocked(now)
	ct.mu.Unlock()

	for _, t := range recreated {
		ct.control.Rotate() // a second opinion, since one broker may be behind
		if found, err := ct.control.Describe(ct.ctx, t.name); err == nil && found.ID == metadata.Topics[t.name].ID {
			ct.replace(t, found)
		}
	}
	return nil
}

func (ct *catalog) refreshSettings(names []string) {
	all, err := ct.control.Settings(ct.ctx, names...)
	if err != nil {
		return
	}
	ct.mu.Lock()
	defer ct.mu.Unlock()
	for _, name := range names {
		if t, settings := ct.byName[name], all[name]; t != nil && t.lanes != nil && settings.Err == nil {
			ct.applySettingsLocked(t, settings)
			if t.gone == nil {
				ct.learnLocked(t)
			}
		}
	}
}

func (ct *catalog) noteMissingLocked(t *topic, cause error, now time.Time) {
	switch {
	case t.gone != nil:
	case !t.absence.Confirm(now, cluster.TopicGrace):
		ct.wakeRefresh.raise()
	default:
		t.gone, t.remembered = cluster.TopicError(t.name, cause), false
		ct.unlearnLocked(t.name)
		if spooled := t.spooled(); spooled > 0 {
			ct.disk.logStrandedLocked(t, spooled, t.gone)
		}
		ct.judgeLocked(t)
		ct.logErrorLocked("the topic can no longer be sent to", "topic", t.name, "cause", t.gone)
		ct.announceLocked()
	}
}

func (ct *catalog) applyPartitionsLocked(t *topic, partitions []cluster.Partition, now time.Time) {
	if had := len(t.lanes); len(partitions) > had {
		t.router.Resize(int32(len(partitions)))
		for len(t.lanes) < len(partitions) {
			ct.lanes.addLocked(t)
		}
		if had > 0 {
			ct.logLocked(slog.LevelWarn, "the topic has grown, so keys have new homes, and a key's new records may be read before its old ones",
				"topic", t.name, "from", had, "to", len(partitions))
			ct.announceLocked()
		}
	}
	for i, state := range partitions {
		l := t.lanes[i]
		// Without topic ids, epochs that start again are the only sign of a recreated topic.
		maybeRecreated := t.id == [16]byte{} && !l.lastReply.Stored()
		if state.Epoch >= l.state.Epoch || state.Epoch < 0 || maybeRecreated {
			ct.links.setLeaderLocked(l, state, now)
		}
	}
}

// replace starts afresh with a topic that has a new id. Records that
// cannot have been stored carry over, if their keys' homes are the same and they
// were not accepted on the strength of our memory.
func (ct *catalog) replace(old *topic, found cluster.Found) {
	if ct.config.spools() {
		ct.disk.round.Lock()
		defer ct.disk.round.Unlock()
		ct.disk.saveRemembered(old)
		ct.disk.removeDelivered()
	}
	ct.mu.Lock()
	defer ct.mu.Unlock()
	now := time.Now()
	ct.logErrorLocked("the topic was deleted and created again, so what was stored in it is gone", "topic", old.name)
	for _, l := range old.lanes {
		ct.lanes.retireLocked(l, now)
	}
	ct.lanes.all = slices.DeleteFunc(ct.lanes.all, func(l *lane) bool { return l.retired })

	t := &topic{name: old.name, formerID: old.id, usedAt: now}
	ct.byName[t.name], ct.recent = t, nil
	if err := ct.startLocked(t, found, now); err != nil {
		t.err, t.failedAt = err, now
	}
	for i, l := range old.lanes {
		if t.err == nil && len(t.lanes) == len(old.lanes) && !old.remembered {
			ct.lanes.carryOverLocked(l, t.lanes[i], now)
		}
		ct.lanes.abandonLocked(l, errRecreated)
	}
	ct.links.dispatchLocked(now)
	ct.announceLocked()
}

func (t *topic) spooled() (records int64) {
	for _, l := range t.lanes {
		records += l.disk.records
	}
	return records
}
