package plan

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
)

const (
	// ScratchPrefix starts the name of every topic that Measure creates.
	ScratchPrefix = "evenkeel-measure-"

	// scratchRetention frees the disk even if this process is killed.
	scratchRetention = "600000"

	removeTimeout = 20 * time.Second
	keyBytes      = 8

	// noiseBytes is more than any codec's window in one batch, so values do not compress.
	noiseBytes = 4 << 20
)

// Trial describes a load test.
type Trial struct {
	Producer    evenkeel.ProducerConfig
	Replicas    int16
	RecordBytes int

	// Writing at each count ends at whichever of these comes first.
	Duration time.Duration
	MaxBytes int64
}

// Measurement is the rate of acknowledged keys and values at one partition count.
type Measurement struct {
	Partitions     int32   `json:"partitions"`
	Records        int64   `json:"records"`
	Seconds        float64 `json:"seconds"`
	BytesPerSecond float64 `json:"bytes_per_second"`
}

// Steps are the partition counts worth trying on so many brokers.
func Steps(brokers int32) []int32 {
	return slices.Compact([]int32{1, brokers, 2 * brokers, 4 * brokers, 8 * brokers})
}

// Plateau is the first measurement within a tenth of the best.
func Plateau(all []Measurement) Measurement {
	var best float64
	for _, m := range all {
		best = max(best, m.BytesPerSecond)
	}
	return all[slices.IndexFunc(all, func(m Measurement) bool { return m.BytesPerSecond >= 0.9*best })]
}

// Measure writes to a scratch topic as fast as one producer can, and removes the
// topic, also after a failure or when ctx ends.
func (t Trial) Measure(ctx context.Context, client *kgo.Client, partitions int32) (_ Measurement, err error) {
	topic := Topic{ScratchPrefix + strings.ToLower(rand.Text()[:12]), partitions, t.Replicas, map[string]string{}, SafeSettings(t.Replicas)}
	topic.Settings["retention.ms"] = scratchRetention
	topic.Settings["cleanup.policy"] = "delete"

	// A request that is abandoned could create the topic after its removal.
	err = topic.Create(context.WithoutCancel(ctx), client)
	if refusal, ok := errors.AsType[*kerr.Error](err); ok && !refusal.Retriable {
		return Measurement{}, err
	}
	defer func() { err = errors.Join(err, remove(context.WithoutCancel(ctx), client, topic.Name)) }()
	if err != nil {
		return Measurement{}, err
	}
	producer, err := evenkeel.NewProducer(ctx, t.Producer)
	if err != nil {
		return Measurement{}, err
	}
	m, err := t.load(ctx, producer, topic)
	if err != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		cancel() // what is left is not worth waiting for
	}
	if closeErr := producer.Close(ctx); err == nil {
		err = closeErr
	}
	return m, err
}

func (t Trial) load(ctx context.Context, producer *evenkeel.Producer, topic Topic) (Measurement, error) {
	valueBytes := t.RecordBytes - keyBytes
	noise := make([]byte, noiseBytes+valueBytes)
	_, _ = mathrand.NewChaCha8([32]byte{}).Read(noise) // never fails

	// Connections, producer ids and leaders come first, off the clock.
	for partition := range topic.Partitions {
		if err := producer.Send(ctx, evenkeel.Record{Topic: topic.Name, Partition: evenkeel.To(partition)}); err != nil {
			return Measurement{}, err
		}
	}
	if err := producer.Flush(ctx); err != nil {
		return Measurement{}, err
	}

	record := evenkeel.Record{Topic: topic.Name, Key: make([]byte, keyBytes)}
	sent, most, start := int64(0), max(1, t.MaxBytes/int64(t.RecordBytes)), time.Now()
	for ; sent < most && time.Since(start) < t.Duration && ctx.Err() == nil; sent++ {
		binary.BigEndian.PutUint64(record.Key, uint64(sent))
		record.Value = noise[sent*int64(valueBytes)%noiseBytes:][:valueBytes]
		if err := producer.Send(ctx, record); err != nil {
			return Measurement{}, err
		}
	}
	if err := producer.Flush(ctx); err != nil {
		return Measurement{}, err
	}
	seconds := max(time.Since(start), time.Nanosecond).Seconds()
	return Measurement{topic.Partitions, sent, seconds, float64(sent) * float64(t.RecordBytes) / seconds}, ctx.Err()
}

func remove(ctx context.Context, client *kgo.Client, topic string) error {
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	_, err := kadm.NewClient(client).DeleteTopic(ctx, topic)
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("the scratch topic %s is left, so delete it yourself: %w", topic, err)
	}
	return nil
}
