// Package demo runs the experiments that `evenkeel demo` draws. Each client
// gets an embedded cluster of its own, and every figure is measured there.
package demo

import (
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/keeltest"
)

// The shape of every cluster.
const (
	Brokers    = 3
	Partitions = 12
)

const (
	topic = "demo"
	tick  = 5 * time.Millisecond // at which a paced sender wakes
)

var quiet = slog.New(slog.DiscardHandler)

type stage struct{ *keeltest.Cluster }

// onStage gives a fresh cluster to an experiment.
func onStage(experiment func(stage) error) error {
	cluster, err := keeltest.Start(keeltest.Config{Brokers: Brokers, InMemory: true, Topics: map[string]int32{topic: Partitions}})
	if err != nil {
		return err
	}
	defer cluster.Close()
	return experiment(stage{cluster})
}

func (s stage) connection() evenkeel.Connection { return evenkeel.Connection{Dial: s.Dial} }

func (s stage) producerConfig() evenkeel.ProducerConfig {
	return evenkeel.ProducerConfig{Brokers: s.Addrs(), Connection: s.connection(), Logger: quiet}
}

// readBack uses a plain consumer, which shares no code with evenkeel's producer.
func (s stage) readBack(ctx context.Context, visit func(*kgo.Record)) error {
	small := kgo.FetchMaxBytes(256 << 10) // these records unpack to many times their size
	return logcheck.Read(ctx, []kgo.Opt{kgo.SeedBrokers(s.Addrs()...), kgo.Dialer(s.Dial), small}, topic, visit)
}
