package skew

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/top"
	"github.com/evenkeel/evenkeel/route"
)

// Topic is what only a live topic can tell.
type Topic struct {
	Name  string `json:"name"`
	Group string `json:"group,omitempty"`

	// WindowSeconds is 0 when all that the topic retains was looked at.
	WindowSeconds float64 `json:"window_seconds"`
	Sampled       int64   `json:"sampled"`
	Complete      bool    `json:"complete"` // the sample is the whole window

	Hashes      []HashUse `json:"hashes"`
	Unexplained float64   `json:"unexplained"` // share of pinned records that no hash accounts for
	Moved       int64     `json:"moved"`       // records that were spread on purpose

	// Split is the number of sampled keys whose pinned records are on several
	// partitions, and so in no order. SplitKeys are the busiest of them.
	Split     int        `json:"split"`
	SplitKeys []SplitKey `json:"split_keys"`

	// IgnoredReleases are the busiest released keys whose latest records were not spread.
	IgnoredReleases []Name `json:"ignored_releases"`

	// Compacted means that no key may be spread. It is false if the settings cannot be read.
	Compacted bool `json:"compacted"`
}

// SplitKey is a pinned key that is on several partitions.
type SplitKey struct {
	Name
	Places []SplitPlace `json:"places"`
}

// SplitPlace is one of those partitions, with the hash that leads there, if one does.
type SplitPlace struct {
	Partition int32       `json:"partition"`
	Records   int64       `json:"records"`
	Hash      *route.Hash `json:"hash,omitempty"`
}

// Limits of a [Query].
const (
	MinSample = 1000
	MaxSample = 10_000_000

	// No round starts after sampleTime, or once the keys held take sampleKeyBytes.
	sampleTime     = 20 * time.Second
	sampleKeyBytes = 256 << 20

	// patience is how long one step may go without an answer.
	patience = 20 * time.Second
)

// Query says what to read of a topic.
type Query struct {
	Topic string

	// Group, if set, is the consumer group whose lag to report.
	Group string

	// Window is how far back to look, by the records' timestamps; 0 means all.
	Window time.Duration

	// WidenIfEmpty looks at all that is retained if the window has no record.
	WidenIfEmpty bool

	// Sample is the most records to keep.
	Sample int64

	// Released, if set, says which keys are released.
	Released func(key []byte) bool

	// Progress, if set, is told the number of records kept so far.
	Progress func(records int64)
}

// Validate reports every field that is out of range.
func (q Query) Validate() error {
	var problems []error
	if q.Sample < MinSample || q.Sample > MaxSample {
		problems = append(problems, fmt.Errorf("cannot sample %d records: choose from %d to %d", q.Sample, MinSample, MaxSample))
	}
	if q.Window < 0 {
		problems = append(problems, fmt.Errorf("the window cannot be negative (%v)", q.Window))
	}
	return errors.Join(problems...)
}

// ReadTopic samples a topic. It joins no group and writes nothing.
func ReadTopic(ctx context.Context, client *kgo.Client, query Query, options Options) (*Report, error) {
	if err := errors.Join(query.Validate(), options.Validate()); err != nil {
		return nil, err
	}
	f := &fetcher{client: client, topic: query.Topic}
	where, err := locate(ctx, f, query)
	if err != nil {
		return nil, fmt.Errorf("topic %q: %w", query.Topic, err)
	}
	s, err := takeSample(ctx, f, where.windows, query, sampleTime)
	if err != nil {
		return nil, fmt.Errorf("topic %q: %w", query.Topic, err)
	}
	options.Zones = f.zones
	topic := Topic{Name: query.Topic, Group: query.Group, WindowSeconds: where.window.Seconds(), Compacted: isCompacted(ctx, client, query.Topic)}
	r, err := s.report(topic, options, query.Released)
	if err != nil {
		return nil, err
	}
	for i, leftOut := range where.leftOut() {
		p := &r.Partitions[i]
		p.Lag, p.Lost, p.Zone, p.LeftOut = where.lags[i], where.lost[i], f.zones[i], leftOut
	}
	return r, nil
}

// isCompacted only shapes the advice, so it is not worth a long wait or a permission.
func isCompacted(ctx context.Context, client *kgo.Client, topic string) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	described, _ := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	return len(described) == 1 && slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool {
		return c.Key == "cleanup.policy" && strings.Contains(c.MaybeValue(), "compact")
	})
}

// location is where a query's records lie. Its slices go by partition.
type location struct {
	window            time.Duration
	windows, retained []offsets
	lags              []*int64
	lost              []int64
}

// leftOut finds the partitions of which the window holds under half as much as
// is usual. A window goes by timestamps, so such a partition may be busy with old ones.
func (l location) leftOut() []int64 {
	inWindow := func(p int) float64 { return float64(l.windows[p].length()) / float64(l.retained[p].length()) }
	var shares []float64
	for p, retained := range l.retained {
		if retained.length() > 0 {
			shares = append(shares, inWindow(p))
		}
	}
	slices.Sort(shares)
	counts := make([]int64, len(l.windows))
	for p, retained := range l.retained {
		if retained.length() > 0 && inWindow(p) <= shares[len(shares)/2]/2 {
			counts[p] = retained.length() - l.windows[p].length()
		}
	}
	return counts
}

func locate(ctx context.Context, f *fetcher, query Query) (where location, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := f.findLeaders(ctx); err != nil {
		return where, err
	}
	admin := kadm.NewClient(f.client)
	// In this order no commit can be past its end, and one before its start proves a loss.
	starts, err := f.byPartition(admin.ListStartOffsets(ctx, query.Topic))
	if err != nil {
		return where, err
	}
	var committed kadm.OffsetResponses
	if query.Group != "" {
		if committed, err = fetchCommitted(ctx, admin, query); err != nil {
			return where, fmt.Errorf("group %q: %w", query.Group, err)
		}
	}
	recent := starts
	if query.Window > 0 {
		if recent, err = f.byPartition(admin.ListOffsetsAfterMilli(ctx, time.Now().Add(-query.Window).UnixMilli(), query.Topic)); err != nil {
			return where, err
		}
	}
	ends, err := f.byPartition(admin.ListEndOffsets(ctx, query.Topic))
	if err != nil {
		return where, err
	}
	where = location{window: query.Window, windows: between(recent, ends), retained: between(starts, ends), lags: make([]*int64, len(ends)), lost: make([]int64, len(ends))}
	if query.WidenIfEmpty && totalLength(where.windows) == 0 {
		where.window, where.windows = 0, where.retained
	}
	for p := range ends {
		if commit, ok := committed.Lookup(query.Topic, int32(p)); ok && commit.At >= 0 {
			lag, lost := top.Lag(commit.At, starts[p], ends[p])
			where.lags[p], where.lost[p] = &lag, lost
		}
	}
	return where, nil
}

func between(starts, ends []int64) []offsets {
	windows := make([]offsets, len(ends))
	for p, end := range ends {
		windows[p] = offsets{min(starts[p], end), end}
	}
	return windows
}

func totalLength(windows []offsets) (total int64) {
	for _, window := range windows {
		total += window.length()
	}
	return total
}

// byPartition fails unless every partition answered: a missing one might be the hot one.
func (f *fetcher) byPartition(listed kadm.ListedOffsets, err error) ([]int64, error) {
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && shards.Errs[0].Broker.NodeID >= 0 {
		return nil, fmt.Errorf("cannot list offsets on broker %d: %w", shards.Errs[0].Broker.NodeID, plainly(shards.Errs[0].Err))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list offsets: %w", err)
	}
	found := make([]int64, len(f.leaders))
	for p := range found {
		offset, ok := listed.Lookup(f.topic, int32(p))
		if !ok {
			offset.Err = kerr.UnknownTopicOrPartition
		}
		if offset.Err != nil {
			return nil, fmt.Errorf("cannot list the offsets of partition %d: %w", p, offset.Err)
		}
		found[p] = offset.Offset
	}
	return found, nil
}

// fetchCommitted looks the group up in the list first, because asking for a
// coordinator makes a cluster that has no offsets topic create one.
func fetchCommitted(ctx context.Context, admin *kadm.Client, query Query) (kadm.OffsetResponses, error) {
	groups, err := admin.ListGroups(ctx)
	if _, listed := groups[query.Group]; err == nil && !listed {
		return nil, errors.New("there is no such group, or no permission to describe it")
	}
	committed, err := admin.FetchOffsets(ctx, query.Group)
	if err != nil {
		return nil, err
	}
	if len(committed[query.Topic]) == 0 {
		return nil, errors.New("it has committed no offsets for this topic")
	}
	return committed, kadm.OffsetResponses{query.Topic: committed[query.Topic]}.Error()
}

func takeSample(ctx context.Context, f *fetcher, windows []offsets, query Query, limit time.Duration) (*sample, error) {
	s := &sample{windows: windows, covered: make([]int64, len(windows))}
	fraction := min(1, float64(query.Sample)/float64(max(totalLength(windows), 1)))
	rng := rand.New(rand.NewPCG(5, 6))
	started, keyBytes := time.Now(), 0
	for ; s.rounds < rounds && time.Since(started) < limit && keyBytes < sampleKeyBytes; s.rounds++ {
		part := partOf(s.rounds)
		runs := make([]offsets, len(windows))
		for p, window := range windows {
			runs[p] = window.run(part, fraction, rng)
		}
		err := f.read(ctx, runs, func(record *kgo.Record) {
			run := runs[record.Partition]
			s.records = append(s.records, newSeen(record, float64(part)+(float64(record.Offset-run.start)+0.5)/float64(run.length())))
			keyBytes += len(record.Key)
		})
		if err != nil {
			return nil, err
		}
		for p, run := range runs {
			s.covered[p] += run.length()
		}
		if query.Progress != nil {
			query.Progress(int64(len(s.records)))
		}
	}
	return s, nil
}
