package evenkeel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/consumer"
	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
)

// ConsumerConfig configures [Consume] and [ConsumeBatches]. Only Brokers, and Topics or
// TopicPattern, are required: the zero value of every other field is its safe default.
type ConsumerConfig struct {
	// Brokers are host:port addresses of some of the cluster's brokers.
	Brokers    []string
	Connection Connection

	// Group is the consumer group to join. Without one, every partition is read
	// and nothing is committed.
	Group string

	// Topics must all exist.
	Topics []string

	// TopicPattern adds each topic whose whole name matches this regular
	// expression, within about 10 s of its creation. Kafka's own topics,
	// evenkeel's and the dead-letter topic never match.
	TopicPattern string

	// Partitions, unless empty, are the only ones of each topic to read. A group
	// assigns partitions itself, so there must be none.
	Partitions []int32

	// Start is where each partition begins, if the group has never committed in
	// its topic. Default: at its first record, as partitions added later always do.
	Start Point

	// Stop is StopAtEnd with an earlier end. The record at it is not read.
	Stop Point

	// Reset is Kafka's auto.offset.reset. Start, StartAtEnd and SkipLost outrank it.
	Reset OffsetReset

	// StartAtEnd is a Start at the end: it skips what the topics already hold.
	StartAtEnd bool

	// StopAtEnd returns once the records that the topics held at the start are
	// finished, by this member or by others of its group.
	StopAtEnd bool

	// StopAfter, unless zero, returns once that many records are finished. No
	// more than that are started.
	StopAfter int64

	// SkipLost logs a warning and goes on from a partition's earliest record
	// when its position is no longer in the log, as after retention. By default
	// Consume finishes what it has fetched, and stops with an error that says
	// what is missing.
	SkipLost bool

	// ReadUncommitted also delivers records of open and aborted transactions.
	ReadUncommitted bool

	// Concurrency is how many calls of the handler run at once, over all
	// partitions. Default 64, or 8 for batches.
	Concurrency int

	// PartitionOrder handles each partition's records one at a time, where the
	// default does so for each key's.
	PartitionOrder bool

	// OrderKey replaces the record's key, and its [MovedHeader], in deciding the
	// order. A partition's records with equal results are handled in order, and
	// those with a nil result in any order. It is called once for each record.
	OrderKey func(Message) []byte

	// Released frees keys from their order although producers have not spread
	// them, and so lets one hot key use all the concurrency. It must be as quick
	// as [Releases.Released], since no record starts while it runs.
	Released func(topic string, key []byte) bool

	// BatchRecords and BatchBytes bound a batch of [ConsumeBatches]. The bytes are
	// those of keys, values and headers; a larger record goes alone. Defaults 500
	// and 1 MiB.
	BatchRecords int
	BatchBytes   int

	// BatchWait is how long a batch may wait to fill. Default 10 ms; negative
	// means not at all.
	BatchWait time.Duration

	// WindowRecords is how many unfinished records pause their partition.
	// Default 50,000. A key's backlog holds up other keys once it is this long.
	WindowRecords int

	// MemoryBytes is shared equally by the assigned partitions. One whose
	// unfinished records reach its share is paused. Default 64 MiB, least 1 MiB.
	MemoryBytes int

	// MaxAttempts is how often a record is tried before it is given up. Default 5.
	// Attempts during an outage, and in a batch with others, do not count.
	MaxAttempts int

	// OutageTimeout stops Consume with [ErrOutage] when an outage has lasted this
	// long. Default 5 minutes with StopAtEnd or Stop, and otherwise no limit,
	// which a negative value also means.
	OutageTimeout time.Duration

	// BlameRecords counts each failure against its record, however many fail,
	// unless it is [Unavailable]. An outage can then give up a whole topic.
	BlameRecords bool

	// Backoff is the wait before the second attempt. Default 200 ms. It doubles
	// with each attempt, up to 30 s, and is varied by a fifth.
	Backoff time.Duration

	// HandlerTimeout, unless zero, cancels an attempt's context and counts the
	// attempt as failed. Until that call returns, no other is made for its key:
	// attempts spend their time waiting for it. It costs a goroutine a record.
	HandlerTimeout time.Duration

	// DeadLetterTopic receives the records that are given up, and must exist.
	// Without one, Consume stops at such a record.
	DeadLetterTopic string

	// BeforeCommit lets a handler buffer its output and return at once. It runs
	// after the offsets to commit are chosen and before they are sent, and must
	// make safe all output of the handler calls that had returned when it began.
	// If it fails, Consume stops and commits nothing more. It runs beside
	// handlers, never beside itself, and also when there is no group.
	BeforeCommit func(context.Context) error

	// CommitInterval is how often finished work is committed. Default 1 s.
	CommitInterval time.Duration

	// DrainTimeout is how long started work may go on when a partition is
	// revoked or Consume stops. Default 10 s.
	DrainTimeout time.Duration

	// SessionTimeout is how long the group waits for a silent member before it
	// gives its partitions to others. Default 45 s; brokers allow 6 s to 30
	// minutes unless set otherwise. A member that the group has not answered
	// for three quarters of this starts no more calls until it does.
	SessionTimeout time.Duration

	// InstanceID makes this a static member, whose partitions wait for it for
	// SessionTimeout when it stops. No two members may share one.
	InstanceID string

	// ServerAssignment is Kafka's group.protocol=consumer: the broker assigns the
	// partitions, and sets the session timeout. With brokers that lack it, as
	// before Kafka 4.0, the classic protocol is used. If the broker's session
	// timeout is under 45 s, set SessionTimeout to it.
	ServerAssignment bool

	// Rack is Kafka's client.rack. Brokers that have a replica selector serve it
	// from a replica in that rack.
	Rack string

	// Monitor, if set, gives snapshots of this consumer.
	Monitor *ConsumerMonitor

	// Logger hears of each change of state once. Default [slog.Default].
	Logger *slog.Logger
}

func (c ConsumerConfig) withDefaults() ConsumerConfig {
	c.Topics = slices.Compact(slices.Sorted(slices.Values(c.Topics)))
	c.BatchRecords = cmp.Or(c.BatchRecords, 500)
	c.BatchBytes = cmp.Or(c.BatchBytes, 1<<20)
	c.BatchWait = cmp.Or(c.BatchWait, 10*time.Millisecond)
	if c.StopAtEnd {
		c.Stop = cmp.Or(c.Stop, BeforeEnd(0))
	}
	if c.Stop != (Point{}) {
		c.OutageTimeout = cmp.Or(c.OutageTimeout, 5*time.Minute)
	}
	c.Concurrency = cmp.Or(c.Concurrency, 64)
	c.WindowRecords = cmp.Or(c.WindowRecords, 50_000)
	c.MemoryBytes = cmp.Or(c.MemoryBytes, 64<<20)
	c.MaxAttempts = cmp.Or(c.MaxAttempts, 5)
	c.Backoff = cmp.Or(c.Backoff, 200*time.Millisecond)
	c.CommitInterval = cmp.Or(c.CommitInterval, time.Second)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 10*time.Second)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 45*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

// validate reports every problem of a config whose defaults are filled in.
func (c ConsumerConfig) validate() error {
	var problems []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf("ConsumerConfig."+format, args...))
		}
	}
	require(len(c.Brokers) > 0, "Brokers is empty")
	require(!slices.Contains(c.Brokers, ""), "Brokers is %q: give no empty address", c.Brokers)
	require(len(c.Topics) > 0 || c.TopicPattern != "", "Topics is empty")
	_, err := regexp.Compile(c.TopicPattern)
	require(err == nil, "TopicPattern: %w", err)
	require(len(c.Partitions) == 0 || c.Group == "" && c.TopicPattern == "", "Partitions cannot be chosen with a Group or a TopicPattern")
	require(!slices.ContainsFunc(c.Partitions, func(p int32) bool { return p < 0 }), "Partitions is %v, want none below 0", c.Partitions)
	require(!c.StartAtEnd || c.Start == Point{}, "Start and StartAtEnd are both set")
	require(c.Start.valid(), "Start has a negative number")
	require(c.Stop.valid(), "Stop has a negative number")
	require(c.Reset >= ResetDefault && c.Reset <= ResetNone, "Reset is %d: use one of its constants", c.Reset)
	require(!c.PartitionOrder || c.OrderKey == nil, "PartitionOrder and OrderKey are both set")
	require(c.Released == nil || !c.PartitionOrder && c.OrderKey == nil, "Released cannot be combined with PartitionOrder or OrderKey")
	require(c.BatchRecords > 0, "BatchRecords is %d, want at least 1", c.BatchRecords)
	require(c.BatchBytes > 0, "BatchBytes is %d, want at least 1", c.BatchBytes)
	require(!slices.Contains(c.Topics, ""), "Topics holds an empty name")
	require(c.DeadLetterTopic == "" || !slices.Contains(c.Topics, c.DeadLetterTopic),
		"DeadLetterTopic %q is also in Topics, so a bad record would go round for ever", c.DeadLetterTopic)
	require(c.InstanceID == "" || c.Group != "", "InstanceID needs a Group")
	require(c.StopAfter >= 0, "StopAfter is %d, want at least 0", c.StopAfter)
	require(c.Concurrency > 0, "Concurrency is %d, want at least 1", c.Concurrency)
	require(c.WindowRecords > 0, "WindowRecords is %d, want at least 1", c.WindowRecords)
	require(c.MemoryBytes >= 1<<20, "MemoryBytes is %d, want at least 1 MiB", c.MemoryBytes)
	require(c.MaxAttempts > 0, "MaxAttempts is %d, want at least 1", c.MaxAttempts)
	require(c.Backoff > 0, "Backoff is %v, want more than 0", c.Backoff)
	require(c.HandlerTimeout >= 0, "HandlerTimeout is %v, want at least 0", c.HandlerTimeout)
	require(c.CommitInterval > 0, "CommitInterval is %v, want more than 0", c.CommitInterval)
	require(c.DrainTimeout > 0 && c.DrainTimeout <= 24*time.Hour, "DrainTimeout is %v, want more than 0 and at most 24h", c.DrainTimeout)
	require(c.SessionTimeout >= 100*time.Millisecond, "SessionTimeout is %v, want at least 100ms", c.SessionTimeout)
	return errors.Join(problems...)
}

// forEngine converts a config that has its defaults and is valid.
func (c ConsumerConfig) forEngine() consumer.Config {
	engine := consumer.Config{
		Brokers: c.Brokers, Connection: cluster.Connection(c.Connection), Logger: c.Logger, Monitored: c.Monitor != nil,
		Group: c.Group, InstanceID: c.InstanceID, SessionTimeout: c.SessionTimeout, ServerAssignment: c.ServerAssignment, Rack: c.Rack,
		Topics: c.Topics, Partitions: slices.Clone(c.Partitions), ReadUncommitted: c.ReadUncommitted,
		Start: c.Start.place, Stop: c.Stop.place, StopAfter: c.StopAfter,
		PartitionOrder: c.PartitionOrder, Released: c.Released, WindowRecords: c.WindowRecords, MemoryBytes: c.MemoryBytes,
		Attempts: attempt.Config{
			Concurrency: c.Concurrency, MaxAttempts: c.MaxAttempts, Backoff: c.Backoff, Timeout: c.HandlerTimeout,
			OutageTimeout: c.OutageTimeout, BlameRecords: c.BlameRecords,
		},
		DeadLetterTopic: c.DeadLetterTopic, OpenDeadLetters: c.openDeadLetters,
		BeforeCommit: c.BeforeCommit, CommitInterval: c.CommitInterval, DrainTimeout: c.DrainTimeout,
	}
	if engine.Uncommitted, engine.Lost = c.Reset.fallbacks(); c.SkipLost {
		engine.Lost = consumer.ToStart
	}
	if c.StartAtEnd {
		engine.Start = BeforeEnd(0).place
	}
	if c.OrderKey != nil {
		engine.OrderKey = func(r *kgo.Record) []byte { return c.OrderKey(messageOf(r, 1)) }
	}
	if c.TopicPattern != "" {
		pattern := regexp.MustCompile(c.TopicPattern)
		pattern.Longest()
		engine.Matches = func(topic string) bool {
			return pattern.FindString(topic) == topic && topic != c.DeadLetterTopic && !strings.Contains(topic, ".evenkeel-")
		}
	}
	return engine
}
