package consumer

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// Config is what the root has checked and filled in. A field means what its
// namesake in evenkeel.ConsumerConfig does.
type Config struct {
	Brokers    []string
	Connection cluster.Connection
	Logger     *slog.Logger
	Monitored  bool // someone may ask for Stats

	Group            string
	InstanceID       string
	SessionTimeout   time.Duration
	ServerAssignment bool
	Rack             string

	Topics          []string
	Matches         func(topic string) bool // nil without a TopicPattern
	Partitions      []int32
	ReadUncommitted bool
	Start, Stop     Point // Stop is set under StopAtEnd too
	StopAfter       int64
	Uncommitted     Fallback // where a partition begins that has no commit and no Start
	Lost            Fallback // where one goes on whose position is not in the log

	PartitionOrder bool
	OrderKey       func(*kgo.Record) []byte
	Released       func(topic string, key []byte) bool
	Batch          dispatch.BatchLimits
	WindowRecords  int
	MemoryBytes    int

	Attempts        attempt.Config
	DeadLetterTopic string
	OpenDeadLetters func(ctx context.Context, seeds []string) (attempt.Writer, error)

	BeforeCommit   func(context.Context) error
	CommitInterval time.Duration
	DrainTimeout   time.Duration
}

// Point is a place in each partition. The zero value is none.
type Point struct {
	Kind  PointKind
	Value int64
}

// PointKind says what a point's Value is.
type PointKind uint8

// A time is in milliseconds since 1970.
const (
	NoPoint PointKind = iota
	AtOffset
	AtTime
	BeforeEnd
)

// Fallback is what to do with a partition that has no position.
type Fallback uint8

// Refuse stops the consumer.
const (
	Refuse Fallback = iota
	ToStart
	ToEnd
)

func (c *Config) stopsAtEnd() bool { return c.Stop.Kind != NoPoint }

// reads reports whether a partition of a topic that is read is wanted.
func (c *Config) reads(partition int32) bool {
	return len(c.Partitions) == 0 || slices.Contains(c.Partitions, partition)
}
