package producer

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const settingsInterval = 30 * time.Second

var errRecreated = errors.New("the topic was deleted and created again")

// refresh is the goroutine that keeps leaders, partitions and configs current.
func (ct *catalog) refresh() {
	settingsAt := time.Now()
	for {
		select {
		case <-ct.ctx.Done():
			return
		case <-ct.wakeRefresh:
		case <-time.After(ct.config.MetadataInterval):
		}
		if names := ct.namesToRefresh(); len(names) > 0 {
			ct.control.Rotate()
			ct.refreshMetadata(names)
			if time.Since(settingsAt) >= settingsInterval {
				settingsAt = time.Now()
				ct.refreshSettings(names)
			}
		}
		sleep.Within(ct.ctx, RefreshGap)
	}
}

// namesToRefresh also forgets failed look-ups, so that the next Send tries again.
func (ct *catalog) namesToRefresh() (names []string) {
	ct.mu.Lock()
	defer ct.mu.Unlock()
	maps.DeleteFunc(ct.byName, func(_ string, t *topic) bool {
		return t.lanes == nil && !t.loading && time.Since(t.failedAt) >= time.Second
	})
	ct.disk.claimTopicsLocked()
	for name, t := range ct.byName {
		if t.lanes != nil {
			names = append(names, name)
		}
	}
	return names
}

func (ct *catalog) refreshMetadata(names []string) {
	metadata, err := ct.control.Metadata(ct.ctx, names...)
	if err != nil {
		return // the lanes notice for themselves if it matters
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
			ct.applyPartitionsLocked(t, found.Partitions, now)
		case found.ID != t.formerID:
			recreated = append(recreated, t)
		}
	}
	ct.links.dispatchLocked(now)
	ct.mu.Unlock()

	for _, t := range recreated {
		if found, err := ct.control.Describe(ct.ctx, t.name); err == nil && found.ID == metadata.Topics[t.name].ID {
			ct.replace(t, found)
		}
	}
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
		}
	}
}

func (ct *catalog) noteMissingLocked(t *topic, cause error, now time.Time) {
	switch {
	case t.gone != nil:
	case !t.absence.Confirm(now, cluster.TopicGrace):
		ct.wakeRefresh.raise()
	default:
		t.gone = cluster.TopicError(t.name, cause)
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
// cannot have been stored carry over, if their keys' homes are the same.
func (ct *catalog) replace(old *topic, found cluster.Found) {
	if ct.config.spools() {
		ct.disk.round.Lock()
		defer ct.disk.round.Unlock()
	}
	ct.mu.Lock()
	defer ct.mu.Unlock()
	now := time.Now()
	ct.logErrorLocked("the topic was deleted and created again, so what was stored in it is gone", "topic", old.name)
	for _, l := range old.lanes {
		ct.lanes.retireLocked(l, now)
	}
	ct.lanes.all = slices.DeleteFunc(ct.lanes.all, func(l *lane) bool { return l.retired })

	t := &topic{name: old.name, formerID: old.id}
	ct.byName[t.name], ct.recent = t, nil
	if err := ct.startLocked(t, found, now); err != nil {
		t.err, t.failedAt = err, now
	}
	for i, l := range old.lanes {
		if t.err == nil && len(t.lanes) == len(old.lanes) {
			ct.lanes.carryOverLocked(l, t.lanes[i], now)
		}
		ct.lanes.abandonLocked(l, errRecreated)
	}
	ct.links.dispatchLocked(now)
	ct.announceLocked()
}
