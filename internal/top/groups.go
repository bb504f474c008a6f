package top

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Lag counts the records that a group has yet to read, and those that were
// deleted before it had committed them.
func Lag(committed, start, end int64) (lag, lost int64) {
	return max(end-max(committed, start), 0), max(start-committed, 0)
}

// group is what a coordinator has said of a consumer group.
type group struct {
	coordinator int32 // anyBroker until one has answered for the group
	commits     map[topicPartition]int64
	round       int // in which the commits were asked for
	err         error

	state, protocol string // if groups are listed
}

// groupsAtOnce bounds one request for commits.
const groupsAtOnce = 200

func (b *board) watchesGroups() bool { return b.list || len(b.groups) > 0 }

// noteGroups takes a broker's list of the groups that it coordinates.
func (b *board) noteGroups(broker int32, response *kmsg.ListGroupsResponse) {
	b.listed[broker] = response.ErrorCode == 0
	here := map[string]bool{}
	for _, listed := range response.Groups {
		here[listed.Group] = true
		if b.groups[listed.Group] == nil && !b.namedGroups {
			b.groups[listed.Group] = new(group)
		}
		if g := b.groups[listed.Group]; g != nil {
			g.coordinator, g.state, g.protocol = broker, listed.GroupState, listed.ProtocolType
		}
	}
	if b.listed[broker] && !b.namedGroups {
		maps.DeleteFunc(b.groups, func(name string, g *group) bool { return g.coordinator == broker && !here[name] })
	}
}

// groupsToAsk names the groups whose commits a broker is asked for. Until one
// answers, all are: FindCoordinator would make a new cluster create its offsets topic.
func (b *board) groupsToAsk(broker int32, now time.Time) (names []string) {
	for name, g := range b.groups {
		if g.coordinator == broker || b.groupProblem(g, now) != "" {
			names = append(names, name)
		}
	}
	return names
}

// commitsRequest asks for the first group alone before version 8.
func commitsRequest(names []string) *kmsg.OffsetFetchRequest {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = names[0]
	for _, name := range names[:min(len(names), groupsAtOnce)] {
		one := kmsg.NewOffsetFetchRequestGroup() // naming no topics means all
		one.Group = name
		request.Groups = append(request.Groups, one)
	}
	return request
}

// noteCommits knows the response's three shapes: one group up to version 7, then
// a list of groups, whose topics have ids in place of names from version 10. It
// returns the number of groups that the request dealt with.
func (b *board) noteCommits(broker int32, round int, request *kmsg.OffsetFetchRequest, response *kmsg.OffsetFetchResponse) int {
	var commits map[topicPartition]int64
	note := func(topic string, partition int32, offset int64, code int16) {
		if code == 0 && offset >= 0 {
			commits[topicPartition{topic, partition}] = offset
		}
	}
	if response.Version < 8 {
		commits = map[topicPartition]int64{}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				note(t.Topic, p.Partition, p.Offset, p.ErrorCode)
			}
		}
		b.groups[request.Group].answered(broker, round, response.ErrorCode, commits)
		return 1
	}
	names := map[[16]byte]string{}
	for _, t := range b.topics {
		names[t.id] = t.name
	}
	for _, answer := range response.Groups {
		commits = map[topicPartition]int64{}
		for _, t := range answer.Topics {
			for _, p := range t.Partitions {
				note(cmp.Or(t.Topic, names[t.TopicID]), p.Partition, p.Offset, p.ErrorCode)
			}
		}
		b.groups[answer.Group].answered(broker, round, answer.ErrorCode, commits)
	}
	return len(request.Groups)
}

func (g *group) answered(broker int32, round int, code int16, commits map[topicPartition]int64) {
	switch err := kerr.ErrorForCode(code); {
	case g == nil: // It has left the list meanwhile.
	case err == nil, errors.Is(err, kerr.GroupIDNotFound):
		g.coordinator, g.commits, g.round, g.err = broker, commits, round, nil
	case !kerr.IsRetriable(err):
		g.err = err
	case broker == g.coordinator:
		g.coordinator = anyBroker
	}
}

// groupProblem says why the commits cannot be taken as current.
func (b *board) groupProblem(g *group, now time.Time) string {
	switch {
	case g.err != nil:
		return g.err.Error()
	case g.coordinator == anyBroker || g.commits == nil:
		return "no broker has answered as its coordinator"
	case b.trouble(g.coordinator, now) != nil:
		return fmt.Sprintf("its coordinator, broker %d, is unreachable", g.coordinator)
	}
	return ""
}

// unread gives the offsets at which groups go on in each partition.
func (b *board) unread() map[*partition][]int64 {
	offsets := map[*partition][]int64{}
	for _, g := range b.groups {
		for place, committed := range g.commits {
			if p := b.byPlace[place]; p != nil {
				offsets[p] = append(offsets[p], max(committed, p.start.offset))
			}
		}
	}
	return offsets
}

// groupSnapshot lists the group's positions in the order of the topics and partitions.
func (b *board) groupSnapshot(name string, now time.Time) Group {
	g := b.groups[name]
	view := Group{Name: name, State: g.state, Protocol: g.protocol, Problem: b.groupProblem(g, now), Err: g.err, Positions: []Position{}}
	for place, committed := range g.commits {
		if p := b.byPlace[place]; p != nil && view.Problem == "" {
			view.Positions = append(view.Positions, Position{place.topic, place.partition, b.progress(p, committed, g.round, now)})
		}
	}
	slices.SortFunc(view.Positions, func(a, b Position) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return view
}

func (b *board) progress(p *partition, committed int64, round int, now time.Time) Progress {
	progress := Progress{Committed: &committed}
	if b.partitionProblem(p, now) != "" || len(p.ends) == 0 || p.start.round == 0 {
		return progress
	}
	lag, _ := Lag(committed, p.start.offset, p.ends[len(p.ends)-1].offset)
	progress.Lag, progress.LagSeconds = &lag, new(0.0)
	if lag > 0 {
		progress.LagSeconds = p.history.age(max(committed, p.start.offset), now, b.resolution)
	}
	// Only a start that was read before the commit proves a loss. Kafka Streams,
	// for one, deletes records as soon as it has committed them.
	for _, start := range []logStart{p.earlierStart, p.start} {
		if 0 < start.round && start.round < round {
			_, lost := Lag(committed, start.offset, 0)
			progress.Lost = &lost
		}
	}
	return progress
}
