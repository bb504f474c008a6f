package evenkeel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer"
	"github.com/evenkeel/evenkeel/internal/releases"
)

// ErrNeverReleased is the error of [Releases.Fetch] for a key that the cluster
// has no release or pin of.
var ErrNeverReleased = releases.ErrNeverReleased

// ReleasesTopic names the compacted topic that holds a topic's releases.
func ReleasesTopic(topic string) string { return releases.TopicOf(topic) }

// ReleasesConfig configures [OpenReleases]. Brokers and Topic are required.
type ReleasesConfig struct {
	// Brokers are host:port addresses of some of the cluster's brokers.
	Brokers    []string
	Connection Connection

	// Topic is the topic whose keys are meant. The releases themselves are kept
	// in the one that [ReleasesTopic] names.
	Topic string

	// SpoolDir names the spool of a producer for the same brokers. If that has seen
	// the cluster, OpenReleases succeeds while no broker answers, as the producer
	// does, and every key is pinned until one does. The spool is only read.
	SpoolDir string

	// Logger hears of each change of state once. Default [slog.Default].
	Logger *slog.Logger
}

func (c ReleasesConfig) validate() error {
	var problems []error
	if len(c.Brokers) == 0 {
		problems = append(problems, errors.New("ReleasesConfig.Brokers is empty"))
	}
	if slices.Contains(c.Brokers, "") {
		problems = append(problems, fmt.Errorf("ReleasesConfig.Brokers is %q: give no empty address", c.Brokers))
	}
	if c.Topic == "" || len(c.Topic) > releases.LongestTopic {
		problems = append(problems, fmt.Errorf("ReleasesConfig.Topic is %q: a topic with releases has a name of 1 to %d characters", c.Topic, releases.LongestTopic))
	}
	return errors.Join(problems...)
}

// Releases is a live view of the keys of one topic that are free to leave their
// partitions. It is safe for use by many goroutines.
//
// Every view applies one Kafka partition's records in order, and a key's last
// record alone decides its state. So all views agree once they have caught up,
// whatever compaction has removed. Letting the first release win would not do:
// that is the record which compaction drops.
type Releases struct{ view *releases.View }

// Release is the state of a key that has been released or pinned.
type Release struct {
	Key     []byte
	Payload []byte

	// Pinned means that the key's last change was [Releases.Pin].
	Pinned bool
}

// OpenReleases loads a topic's releases and follows them until Close. It writes
// nothing: their topic is created by the first Release.
//
// A sick broker must not keep a producer from starting. So if the cluster
// answers but loading stands still for three seconds, OpenReleases logs a
// warning and returns, and every key is pinned until loading ends. Call
// [Releases.Sync] to be sure of the view.
func OpenReleases(ctx context.Context, config ReleasesConfig) (*Releases, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	var clusterID string
	if config.SpoolDir != "" {
		clusterID, _ = producer.RememberedCluster(config.SpoolDir, config.Brokers)
	}
	view, err := releases.Open(ctx, releases.Config{
		Brokers: config.Brokers, Connection: cluster.Connection(config.Connection), Topic: config.Topic, Logger: config.Logger,
		ClusterID: clusterID, OpenWriter: config.openWriter,
	})
	if err != nil {
		return nil, err
	}
	return &Releases{view}, nil
}

// Released reports whether the key is known to be released. It allocates
// nothing and takes no lock, and is meant for [route.Config.Released].
func (r *Releases) Released(key []byte) bool { return r.view.Released(key) }

// Lookup is Released with the key's payload, which must not be changed. A key
// that has been pinned again still has its payload.
func (r *Releases) Lookup(key []byte) (payload []byte, released bool) { return r.view.Lookup(key) }

// Fetch returns the payload of a key that is or was released, which must not
// be changed. If the view lacks the key, or has it pinned without a payload,
// Fetch first catches up with the cluster, so it finds the payload for any
// record that was spread as released.
func (r *Releases) Fetch(ctx context.Context, key []byte) ([]byte, error) {
	return r.view.Fetch(ctx, key)
}

// All gives each key that has been released or pinned, in no order. Its bytes
// must not be changed.
func (r *Releases) All() iter.Seq[Release] {
	return func(yield func(Release) bool) {
		r.view.All()(func(release releases.Release) bool { return yield(Release(release)) })
	}
}

// Sync returns once the view holds every release and pin that had been stored
// when it was called. It waits out an outage for as long as ctx allows.
func (r *Releases) Sync(ctx context.Context) error { return r.view.Sync(ctx) }

// Release frees a key to leave its partition, whatever its state, and returns
// once that is stored and in this view. The payload, such as the key's rule,
// replaces the one that the key has; nil keeps it. Of two releases, the one
// stored last holds.
//
// It waits out an outage for as long as ctx allows. After an error the release
// may or may not be stored. It is safe to repeat.
func (r *Releases) Release(ctx context.Context, key, payload []byte) error {
	return r.view.Release(ctx, key, payload)
}

// TryRelease is Release for a consumer that has learned a key's payload. It
// reports false, and leaves the key alone, if the key has a payload already or
// [Releases.Pin] has pinned it. If it overtakes a pin that was stored while it
// ran, it pins the key again before it returns.
func (r *Releases) TryRelease(ctx context.Context, key, payload []byte) (released bool, err error) {
	return r.view.TryRelease(ctx, key, payload)
}

// Pin calls a key home and keeps it there until the next [Releases.Release],
// also if it has not been released yet. It returns once that is stored and in
// this view. The key keeps its payload, for the records that were spread before
// producers heard.
func (r *Releases) Pin(ctx context.Context, key []byte) error { return r.view.Pin(ctx, key) }

// Close stops following, and ends the calls that wait for the cluster. The last
// view can still be read.
func (r *Releases) Close() { r.view.Close() }

// releasesWriter is the producer that a view writes with.
type releasesWriter struct {
	*Producer
	topic string
}

func (c ReleasesConfig) openWriter(ctx context.Context) (releases.Writer, error) {
	writer, err := NewProducer(ctx, ProducerConfig{
		Brokers: c.Brokers, Connection: c.Connection, Logger: c.Logger,
		OnStall:         StallWait,
		DeliveryTimeout: 365 * 24 * time.Hour, // each caller's context sets its own limit
		OnFailure:       func(Result) {},      // SendSync returns it
	})
	if err != nil {
		return nil, err
	}
	return releasesWriter{writer, ReleasesTopic(c.Topic)}, nil
}

func (w releasesWriter) Write(ctx context.Context, key, value []byte) (offset int64, err error) {
	at, err := w.SendSync(ctx, Record{Topic: w.topic, Key: key, Value: value, Partition: To(0)})
	return at.Offset, err
}
