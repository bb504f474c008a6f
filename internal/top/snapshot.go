package top

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/evenkeel/evenkeel/route"
)

// Snapshot is the state of the watched topics. A figure that is not known now
// is nil: an old one would pass for the present.
type Snapshot struct {
	Time     time.Time `json:"time"`
	Group    string    `json:"group,omitempty"` // if just one was named
	Topics   []Topic   `json:"topics"`
	Groups   []Group   `json:"groups"` // by name
	Problems []string  `json:"problems"`

	// Unlisted are the brokers whose groups were asked for, and are not known.
	Unlisted []int32 `json:"-"`
}

// Progress is how far a group has read.
type Progress struct {
	Committed  *int64   `json:"committed"`
	Lag        *int64   `json:"lag"`
	LagSeconds *float64 `json:"lag_seconds"` // the age of the oldest unread record
	Lost       *int64   `json:"lost"`        // records that were deleted before they were committed
}

// Group is a consumer group.
type Group struct {
	Name      string     `json:"group"`
	State     string     `json:"-"` // Kafka's, if groups are listed
	Protocol  string     `json:"-"` // empty for a group that commits without members
	Problem   string     `json:"problem,omitempty"`
	Err       error      `json:"-"` // the coordinator's refusal
	Positions []Position `json:"partitions"`
}

// Position is a group's progress in one partition.
type Position struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Progress
}

// ByTopic gives the group's positions in each topic.
func (g Group) ByTopic() iter.Seq[[]Position] {
	return func(yield func([]Position) bool) {
		for rest := g.Positions; len(rest) > 0; {
			n := sort.Search(len(rest), func(i int) bool { return rest[i].Topic > rest[0].Topic })
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// Total sums the records that are known, and takes the greatest age.
func Total(positions []Position) (total Progress) {
	for _, at := range positions {
		add(&total.Lag, at.Lag)
		add(&total.Lost, at.Lost)
		if at.LagSeconds != nil && (total.LagSeconds == nil || *at.LagSeconds > *total.LagSeconds) {
			total.LagSeconds = at.LagSeconds
		}
	}
	return total
}

// Age writes seconds in the unit that suits them.
func Age(seconds float64) string {
	switch {
	case seconds < 120:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*3600:
		return fmt.Sprintf("%.0f min", seconds/60)
	case seconds < 48*3600:
		return fmt.Sprintf("%.1f h", seconds/3600)
	}
	return fmt.Sprintf("%.1f d", seconds/86400)
}

// Topic sums those of its partitions' figures that are known.
type Topic struct {
	Name       string      `json:"topic"`
	Rate       *float64    `json:"rate"`
	Imbalance  *float64    `json:"imbalance"` // of the rates, when all are known
	Lag        *int64      `json:"lag"`
	LagSeconds *float64    `json:"lag_seconds"`
	Lost       *int64      `json:"lost"`
	Partitions []Partition `json:"partitions"`
}

// Partition is one line of the view.
type Partition struct {
	Topic     string   `json:"-"`
	Partition int32    `json:"partition"`
	Leader    int32    `json:"leader"` // -1 for none
	Replicas  []int32  `json:"replicas"`
	ISR       []int32  `json:"isr"`
	End       *int64   `json:"end"`
	Rate      *float64 `json:"rate"` // offsets a second
	Progress           // of the group that has the most to read here
	Problem   string   `json:"problem,omitempty"`
}

func (b *board) snapshot(now time.Time) Snapshot {
	s := Snapshot{Time: now, Topics: []Topic{}, Groups: []Group{}}
	furthest := map[topicPartition]Progress{}
	for _, name := range slices.Sorted(maps.Keys(b.groups)) {
		g := b.groupSnapshot(name, now)
		if b.namedGroups || g.Problem != "" || len(g.Positions) > 0 {
			s.Groups = append(s.Groups, g)
		}
		for _, at := range g.Positions {
			place := topicPartition{at.Topic, at.Partition}
			if other, ok := furthest[place]; !ok || *at.Committed < *other.Committed {
				furthest[place] = at.Progress
			}
		}
	}
	if b.namedGroups && len(s.Groups) == 1 {
		s.Group = s.Groups[0].Name
	}
	b.addProblems(&s)
	for _, t := range b.shown() {
		topic := Topic{Name: t.name, Partitions: make([]Partition, len(t.partitions))}
		var rates []int64
		var positions []Position
		for i, p := range t.partitions {
			line := b.line(p, furthest[p.place], now)
			topic.Partitions[i], positions = line, append(positions, Position{Progress: line.Progress})
			add(&topic.Rate, line.Rate)
			if line.Rate != nil {
				rates = append(rates, int64(math.Round(*line.Rate*1000)))
			}
		}
		total := Total(positions)
		topic.Lag, topic.LagSeconds, topic.Lost = total.Lag, total.LagSeconds, total.Lost
		if len(rates) == len(t.partitions) && topic.Rate != nil && *topic.Rate > 0 {
			topic.Imbalance = new(route.Imbalance(rates))
		}
		s.Topics = append(s.Topics, topic)
	}
	return s
}

func add[T int64 | float64](total **T, part *T) {
	switch {
	case part == nil:
	case *total == nil:
		*total = new(*part)
	default:
		**total += *part
	}
}

// partitionProblem says why the partition's offsets cannot be taken as current.
func (b *board) partitionProblem(p *partition, now time.Time) string {
	switch {
	case p.leader < 0:
		return "no leader"
	case b.trouble(p.leader, now) != nil:
		return "leader unreachable"
	case p.err != nil:
		return p.err.Message
	}
	return ""
}

func (b *board) line(p *partition, progress Progress, now time.Time) Partition {
	line := Partition{
		Topic: p.place.topic, Partition: p.place.partition, Leader: p.leader, Replicas: p.replicas, ISR: p.isr,
		Progress: progress, Problem: b.partitionProblem(p, now),
	}
	if line.Problem == "" && len(p.ends) > 0 {
		first, last := p.ends[0], p.ends[len(p.ends)-1]
		line.End = &last.offset
		if span := last.at.Sub(first.at); span > 0 {
			line.Rate = new(float64(last.offset-first.offset) / span.Seconds())
		}
	}
	switch {
	case line.Problem != "":
	case line.Lost != nil && *line.Lost > 0:
		line.Problem = humanize.Comma(*line.Lost) + " lost"
	case len(p.isr) < len(p.replicas):
		line.Problem = "under-replicated"
	}
	return line
}

func (b *board) addProblems(s *Snapshot) {
	s.Problems = []string{}
	say := func(format string, args ...any) { s.Problems = append(s.Problems, fmt.Sprintf(format, args...)) }
	if b.trouble(anyBroker, s.Time) != nil {
		say("no broker answers: leaders and ISRs are %v old", s.Time.Sub(b.described).Round(time.Second))
	}
	for _, id := range slices.Sorted(maps.Keys(b.addresses)) {
		err := b.trouble(id, s.Time)
		if err == nil && b.list && !b.listed[id] {
			err = errors.New("it has not listed its groups")
		}
		if err != nil {
			say("broker %d (%s): %v", id, b.addresses[id], err)
		}
		if err != nil && b.list {
			s.Unlisted = append(s.Unlisted, id)
		}
	}
	for _, t := range b.topics {
		if t.err != nil {
			say("%v", t.err)
		}
	}
	for _, g := range s.Groups {
		if g.Problem != "" || len(g.Positions) == 0 {
			say("group %q: %s", g.Name, cmp.Or(g.Problem, "no offsets are committed here"))
		}
		for positions := range g.ByTopic() {
			if lost := Total(positions).Lost; lost != nil && *lost > 0 {
				say("group %q has lost %s of the records of %s, which were deleted before it committed them", g.Name, humanize.Comma(*lost), positions[0].Topic)
			}
		}
	}
}
