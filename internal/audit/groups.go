package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/shell"
	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/top"
)

const (
	// stoppedAge outlasts the checkpoints of Flink and Spark, which commit without joining a group.
	stoppedAge = 5 * time.Minute

	// One partition holds a group's lag if it has heldShare of it, and is heldAge behind.
	heldShare = 0.8
	heldAge   = time.Minute

	// A group that is far behind gets so many samples' time to commit. Clients do so every 5 s by default.
	commitSamples = 10
)

// Groups are consumer groups at two moments.
type Groups struct {
	Before, After top.Snapshot
	Watched       time.Duration // between the two; 0 says nothing of whether commits move
	Err           error         // why nothing was read
}

// ReadGroups takes longer than one sample only while some group may have stopped, or its age is not known yet.
func ReadGroups(ctx context.Context, config top.Config, options Options) Groups {
	config.Topics, config.List = options.Topics, true
	watcher, err := top.Start(ctx, config)
	if err != nil {
		return Groups{Err: err}
	}
	defer watcher.Close()
	groups := Groups{Before: watcher.Snapshot(ctx, options.Timeout)}
	for sample := range commitSamples {
		if len(groups.Before.Groups) > 0 {
			sleep.Within(ctx, options.Sample)
		}
		groups.After, groups.Watched = watcher.Snapshot(ctx, options.Timeout), time.Duration(sample+1)*options.Sample
		if !slices.ContainsFunc(groups.After.Groups, func(g top.Group) bool {
			return slices.ContainsFunc(g.Positions, ageless) || !hasLeft(g) && groups.stopped(g)
		}) {
			break
		}
	}
	return groups
}

// hasLeft is true of a group that had members, and has none now.
func hasLeft(g top.Group) bool { return g.State == "Empty" && g.Protocol != "" }

// waits ignores a lag of one, which the marker of a finished transaction can leave for good.
func waits(at top.Position, age time.Duration) bool {
	return at.Lag != nil && *at.Lag > 1 && (age == 0 || at.LagSeconds != nil && *at.LagSeconds >= age.Seconds())
}

func ageless(at top.Position) bool { return waits(at, 0) && at.LagSeconds == nil }

func (groups Groups) stopped(g top.Group) bool {
	i, seen := slices.BinarySearchFunc(groups.Before.Groups, g.Name, func(g top.Group, name string) int { return cmp.Compare(g.Name, name) })
	still := seen && slices.EqualFunc(groups.Before.Groups[i].Positions, g.Positions, func(a, b top.Position) bool { return *a.Committed == *b.Committed })
	return still && slices.ContainsFunc(g.Positions, func(at top.Position) bool {
		return hasLeft(g) && waits(at, 0) || groups.Watched > 0 && waits(at, stoppedAge)
	})
}

// CheckGroups judges each group on the topics that were read.
func (s *Snapshot) CheckGroups(groups Groups) []Finding {
	f := findings{subject: "cluster"}
	if groups.Err != nil {
		f.add(unreadGroup, cause(groups.Err), "run doctor again once the topics can be described")
	}
	for _, id := range groups.After.Unlisted {
		if b, _ := s.broker(id); (described{err: b.SettingsErr}).answered() { // A silent broker has a finding already.
			f.subject = brokerSubject(id)
			f.add(unreadGroup, "it did not list its groups", "run doctor again, with a longer --timeout")
		}
	}
	for _, g := range groups.After.Groups {
		f.subject = "group " + g.Name
		switch {
		case errors.Is(g.Err, kerr.GroupAuthorizationFailed):
			f.add(unreadGroup, "permission denied", s.grant("Describe", "--group '*'"))
		case g.Problem != "":
			f.add(unreadGroup, g.Problem, "run doctor again when the brokers answer")
		case len(g.Positions) == 0:
			f.add(unreadGroup, "it has committed no offsets in these topics", "check the names given to -g and -t")
		}
		for positions := range g.ByTopic() {
			s.checkGroupTopic(&f, g, positions, groups)
		}
	}
	return f.list
}

func (s *Snapshot) checkGroupTopic(f *findings, g top.Group, positions []top.Position, groups Groups) {
	topic, total := positions[0].Topic, top.Total(positions)
	where := func(matches func(top.Position) bool) (ids []int32) {
		for _, at := range positions {
			if matches(at) {
				ids = append(ids, at.Partition)
			}
		}
		return ids
	}
	command := func(name string) string {
		return fmt.Sprintf("evenkeel %s -b %s -t %s -g %s", name, shell.Quote(s.Seed), shell.Quote(topic), shell.Quote(g.Name))
	}
	if ids := where(func(at top.Position) bool { return at.Lag == nil }); len(ids) > 0 {
		f.add(unreadGroup, fmt.Sprintf("topic %s: no offsets from the leader of %s", topic, partitionList(ids)), "run doctor again when the brokers answer")
	}
	if ids := where(ageless); len(ids) > 0 {
		f.add(unreadGroup, fmt.Sprintf("topic %s: no age for the records that wait on %s", topic, partitionList(ids)),
			"run doctor again with a longer --timeout, unless those records have no timestamps")
	}
	if ids := where(func(at top.Position) bool { return at.Lost != nil && *at.Lost > 0 }); len(ids) > 0 {
		f.add(lostRecords, fmt.Sprintf("topic %s: %s lost on %s", topic, records(*total.Lost), partitionList(ids)),
			"send them again from their source, and raise the topic's retention.ms and retention.bytes; this shows the partitions: "+command("top"))
	}
	if len(where(func(at top.Position) bool { return waits(at, 0) })) == 0 {
		return
	}
	worst := slices.MaxFunc(positions, func(a, b top.Position) int { return cmp.Compare(lagOf(a), lagOf(b)) })
	held := len(positions) > 1 && waits(worst, heldAge) && float64(*worst.Lag) >= heldShare*float64(*total.Lag)
	waiting := fmt.Sprintf("topic %s: %s unread", topic, records(*total.Lag))
	if total.LagSeconds != nil {
		waiting += ", the oldest for " + top.Age(*total.LagSeconds)
	}
	start := "start its consumers or, if it is no longer used: " + s.tool("consumer-groups") + " --delete --group=" + shell.Quote(g.Name)
	switch stopped := groups.stopped(g); {
	case stopped && hasLeft(g):
		f.add(stoppedGroup, waiting+"; it has no members", start)
	case held:
		f.add(heldLag, fmt.Sprintf("%s; partition %d has %s of them", waiting, worst.Partition, humanize.Comma(*worst.Lag)),
			"look for a record that its consumer keeps failing on, or for a hot key: "+command("skew"))
	case stopped && g.State == "Empty":
		f.add(stoppedGroup, fmt.Sprintf("%s; no commit in %v", waiting, groups.Watched), start)
	case stopped:
		f.add(stoppedGroup, fmt.Sprintf("%s; no commit in %v", waiting, groups.Watched), "read its consumers' logs, and watch: "+command("top"))
	}
}

func lagOf(at top.Position) int64 { return *cmp.Or(at.Lag, new(int64)) }

func records(n int64) string {
	if n == 1 {
		return "1 record"
	}
	return humanize.Comma(n) + " records"
}
