package producer

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/storage"
)

// The catalog keeps a few facts of each topic that it has used, and the spool
// keeps them for the next producer. When no broker answers they are enough to
// route and spool records. Nothing is sent on their strength: a remembered topic
// has no leaders until a broker of the same cluster names it with the same id.

const (
	// recallAfter is how long we wait for a silent cluster before we go by what we know.
	recallAfter = 2 * time.Second

	mostKnownTopics = 1000 // beside those in use
	mostKnownSeeds  = 100
)

var errSettingsUnread = errors.New("it could not be read when the cluster last answered")

// RememberedCluster returns the cluster that a spool has reached through any of these brokers.
func RememberedCluster(dir string, brokers []string) (id string, ok bool) {
	return rememberedCluster(nil, dir, brokers)
}

// rememberedCluster asks for a shared seed, or records meant for a mistyped
// address would be accepted, and later sent to the spool's own cluster.
func rememberedCluster(disk storage.Disk, dir string, brokers []string) (id string, ok bool) {
	if dir == "" {
		return "", false
	}
	known, ok := spool.Recall(disk, dir)
	return known.Cluster, ok && slices.ContainsFunc(brokers, func(seed string) bool { return slices.Contains(known.Seeds, seed) })
}

func mergeSeeds(current, earlier []string) []string {
	if len(earlier) >= mostKnownSeeds {
		earlier = nil
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(current, earlier))))
}

// reach returns the cluster's id. If only the spool could say, outage is why no broker did.
func (ct *catalog) reach(ctx context.Context) (id string, outage, err error) {
	id, remembered := rememberedCluster(ct.config.Disk, ct.config.SpoolDir, ct.config.Brokers)
	attempt := ctx
	if remembered {
		var cancel context.CancelFunc
		attempt, cancel = context.WithTimeout(ctx, recallAfter)
		defer cancel()
	}
	metadata, err := ct.control.Metadata(attempt)
	if err != nil && remembered && ctx.Err() == nil && cluster.IsOutage(err) {
		ct.control.Expect(id)
		return id, err, nil
	}
	return metadata.ClusterID, nil, err
}

// recallAllLocked starts every known topic, for a producer that starts in an outage.
func (ct *catalog) recallAllLocked(outage error) {
	ct.logLocked(slog.LevelWarn, "no broker answers, so records go to the spool, for the topics that it remembers", "topics", len(ct.known), "cause", outage)
	now := time.Now()
	for name := range ct.known {
		t := &topic{name: name, usedAt: now}
		if ct.byName[name] = t; ct.recallLocked(t, now) != nil {
			delete(ct.byName, name) // Send will look it up, and say why it cannot be used
		}
	}
}

func (ct *catalog) recallLocked(t *topic, now time.Time) error {
	known := ct.known[t.name]
	found := cluster.Found{
		Topic:    cluster.Topic{ID: known.ID, Partitions: slices.Repeat([]cluster.Partition{{Leader: -1, Epoch: -1}}, int(known.Partitions))},
		Settings: cluster.Settings{Compacted: known.Compacted, MaxBatchBytes: known.MaxBatchBytes},
	}
	if known.SettingsUnread {
		found.Settings.Err = errSettingsUnread
	}
	err := ct.startLocked(t, found, now)
	t.remembered = err == nil
	return err
}

// learnLocked notes a topic as it now is.
func (ct *catalog) learnLocked(t *topic) {
	known := spool.KnownTopic{
		ID: t.id, Partitions: int32(len(t.lanes)),
		Compacted: t.settings.Compacted, SettingsUnread: t.settings.Err != nil, MaxBatchBytes: t.settings.MaxBatchBytes,
	}
	if ct.known[t.name] == known {
		return
	}
	ct.known[t.name], ct.knownChanged = known, true
	for name := range ct.known {
		if len(ct.known) <= len(ct.byName)+mostKnownTopics {
			break
		}
		if ct.byName[name] == nil {
			delete(ct.known, name)
		}
	}
	ct.disk.wake.raise()
}

func (ct *catalog) unlearnLocked(name string) {
	if _, known := ct.known[name]; known {
		delete(ct.known, name)
		ct.knownChanged = true
		ct.disk.wake.raise()
	}
}

// remember saves what the catalog knows. A failure costs no record, and the next round tries again.
func (s *spooler) remember() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.topics.knownChanged && !s.forgetful {
		return
	}
	known := spool.Known{Cluster: s.spool.Cluster(), Seeds: s.seeds, Topics: maps.Clone(s.topics.known)}
	s.topics.knownChanged = false
	s.mu.Unlock()
	err := s.spool.Remember(known)
	s.mu.Lock()
	if err != nil && !s.forgetful {
		s.logLocked(slog.LevelWarn, "the spool cannot note the cluster's topics, so a restart during an outage may fail", "cause", err)
	}
	s.forgetful = err != nil
}

// saveRemembered puts on disk what was accepted for a remembered topic that has
// turned out to be replaced, so that none of it goes to the new one. The caller holds the round.
func (s *spooler) saveRemembered(t *topic) {
	s.mu.Lock()
	remembered := t.remembered
	for _, l := range t.lanes {
		s.pressLocked(l)
	}
	s.mu.Unlock()
	for rounds := s.config.MemoryBytes/roundBytes + len(t.lanes)/roundLanes; remembered && rounds >= 0 && s.save(); rounds-- {
	}
}
