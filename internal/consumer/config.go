package consumer

import (
	"context"
	"hash/maphash"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
	"github.com/evenkeel/evenkeel/route"
)

// Config is what the root has checked and filled in. A field means what its
// namesake in evenkeel.ConsumerConfig does.
type Config struct {
	Brokers    []string
	Connection cluster.Connection
	Logger     *slog.Logger
	Monitored  bool // someone may ask for Stats

	Group          string
	InstanceID     string
	SessionTimeout time.Duration

	Topics          []string
	SkipLost        bool
	ReadUncommitted bool
	StartAtEnd      bool
	StopAtEnd       bool
	StopAfter       int64

	PartitionOrder bool
	WindowRecords  int
	MemoryBytes    int

	Attempts        attempt.Config
	DeadLetterTopic string
	OpenDeadLetters func(ctx context.Context, seeds []string) (attempt.Writer, error)

	BeforeCommit   func(context.Context) error
	CommitInterval time.Duration
	DrainTimeout   time.Duration
}

// ordering says which records must run one after another.
func (c *Config) ordering() dispatch.KeyFunc {
	if c.PartitionOrder {
		return func(*kgo.Record) (uint64, bool) { return 0, true }
	}
	seed := maphash.MakeSeed()
	return func(r *kgo.Record) (uint64, bool) {
		if _, moved := attempt.LastHeader(r.Headers, route.MovedHeader); moved || r.Key == nil {
			return 0, false
		}
		return maphash.Bytes(seed, r.Key), true
	}
}
