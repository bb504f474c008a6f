package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// topicWatchInterval is how soon new partitions are noticed.
	topicWatchInterval = 3 * time.Second

	// patternRounds makes the listing of all topics, which is costly in a large
	// cluster, rarer than that.
	patternRounds = 3
)

// topicWatch does what fetching does not: it notices a deleted topic, finds new
// topics, and new partitions when there is no group to assign them, and sees the lag of paused
// partitions grow.
type topicWatch struct {
	*lifetime
	config  *Config
	held    *holdings
	catalog *catalog
	group   *group

	absences map[string]*cluster.Absence
}

func (w *topicWatch) run() {
	w.absences = map[string]*cluster.Absence{}
	for round := 1; sleep.Within(w.running, topicWatchInterval); round++ {
		if round == 2 && w.held.count() == 0 && len(w.catalog.names()) > 0 {
			w.log.Info("waiting for partitions: other members have them all, or a killed one has not timed out yet")
		}
		ctx, cancel := context.WithTimeout(w.running, topicWatchInterval)
		if round%patternRounds == 0 && !w.config.stopsAtEnd() {
			w.findMatches(ctx)
		}
		w.lookAtTopics(ctx)
		if w.config.Monitored {
			w.refreshPausedEnds(ctx)
		}
		cancel()
	}
}

func (w *topicWatch) findMatches(ctx context.Context) {
	if w.config.Matches == nil {
		return
	}
	metadata, _ := w.catalog.admin.Metadata(ctx) // it is asked again soon
	for name := range w.catalog.adoptMatches(metadata.Topics) {
		w.log.Info("a new topic matches the pattern", "topic", name)
		if w.config.Group != "" {
			w.group.client.AddConsumeTopics(name)
		}
	}
}

func (w *topicWatch) lookAtTopics(ctx context.Context) {
	names := w.catalog.names()
	if len(names) == 0 {
		return
	}
	if metadata, err := w.catalog.admin.Metadata(ctx, names...); err == nil {
		w.checkTopics(metadata.Topics)
		if w.config.Group == "" {
			w.group.assignDirectly(metadata.Topics)
		}
	}
}

// checkTopics acts once a topic has stayed away, or come back as another.
// One answer is not enough: a broker's metadata can be behind.
func (w *topicWatch) checkTopics(topics kadm.TopicDetails) {
	for _, name := range w.catalog.names() {
		now := topics[name]
		if replaced := now.Err == nil && w.catalog.isReplaced(name, now.ID); !replaced && !errors.Is(now.Err, kerr.UnknownTopicOrPartition) {
			delete(w.absences, name)
			continue
		}
		if w.absences[name] == nil {
			w.absences[name] = new(cluster.Absence)
		}
		if w.absences[name].Confirm(time.Now(), cluster.TopicGrace) {
			w.topicDeleted(name)
		}
	}
}

// topicDeleted commits nothing more for the topic. In a new one of that name,
// the old offsets would skip records. It stops the consumer, unless the topic was
// only a match of the pattern.
func (w *topicWatch) topicDeleted(name string) {
	w.held.forget(slices.DeleteFunc(w.held.all(), func(a *assignment) bool { return a.topic != name }))
	if slices.Contains(w.config.Topics, name) || w.config.stopsAtEnd() {
		w.fail(missingTopicError{fmt.Errorf("topic %q was deleted while it was being read: %w", name, kerr.UnknownTopicOrPartition)})
		return
	}
	w.log.Warn("a topic that matched the pattern was deleted", "topic", name)
	w.group.client.PurgeTopicsFromClient(name)
	w.catalog.drop(name)
	delete(w.absences, name)
}

func (w *topicWatch) refreshPausedEnds(ctx context.Context) {
	paused := slices.DeleteFunc(w.held.all(), func(a *assignment) bool { return !a.queue.State().Full })
	if len(paused) == 0 {
		return
	}
	ends, _ := w.catalog.admin.ListEndOffsets(ctx, w.catalog.names()...) // whatever is missing keeps its last value
	for _, a := range paused {
		if end, ok := ends.Lookup(a.topic, a.partition); ok && end.Err == nil {
			a.logEnd.Store(end.Offset)
		}
	}
}
