package evenkeel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/evenkeel/evenkeel/internal/cluster"
)

// ErrNeverReleased is the error of [Releases.Fetch] for a key that the cluster
// has no release or pin of.
var ErrNeverReleased = errors.New("the key has never been released")

var errReleasesClosed = errors.New("the releases are closed")

// ReleasesConfig configures [OpenReleases]. Brokers and Topic are required.
type ReleasesConfig struct {
	// Brokers are host:port addresses of some of the cluster's brokers.
	Brokers    []string
	Connection Connection

	// Topic is the topic whose keys are meant. The releases themselves are kept
	// in the one that [ReleasesTopic] names.
	Topic string

	// Logger hears of each change of state once. Default [slog.Default].
	Logger *slog.Logger
}

func (c ReleasesConfig) validate() error {
	var problems []error
	if len(c.Brokers) == 0 {
		problems = append(problems, errors.New("ReleasesConfig.Brokers is empty"))
	}
	if longest := longestName - len(releasesSuffix); c.Topic == "" || len(c.Topic) > longest {
		problems = append(problems, fmt.Errorf("ReleasesConfig.Topic is %q: a topic with releases has a name of 1 to %d characters", c.Topic, longest))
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
type Releases struct {
	config  ReleasesConfig
	topic   string // the one that holds the releases
	log     *slog.Logger
	control *cluster.Control
	view    atomic.Pointer[releaseTable]
	watches keyWatches

	life  context.Context
	end   context.CancelFunc
	calls sync.WaitGroup // the follower, and calls that use the cluster

	opening chan struct{} // holds a value while the writer is opened

	mu       sync.Mutex
	progress releasesProgress
	changed  chan struct{} // closed when progress changes
	writer   *Producer     // nil until the first write
	closed   bool
}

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
	r := &Releases{
		config:  config,
		topic:   ReleasesTopic(config.Topic),
		control: cluster.NewControl(cluster.Connection(config.Connection), config.Brokers),
		opening: make(chan struct{}, 1),
		changed: make(chan struct{}),
	}
	r.log = config.Logger.With("topic", r.topic)
	r.view.Store(newReleaseTable())
	r.life, r.end = context.WithCancel(context.WithoutCancel(ctx))
	_, err := r.control.Metadata(ctx)
	if err == nil {
		r.calls.Go(r.follow)
		err = r.awaitLoad(ctx)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Released reports whether the key is known to be released. It allocates
// nothing and takes no lock, and is meant for [route.Config.Released].
func (r *Releases) Released(key []byte) bool {
	e := r.view.Load().get(key)
	return e != nil && e.state == keyReleased
}

// Lookup is Released with the key's payload, which must not be changed. A key
// that has been pinned again still has its payload.
func (r *Releases) Lookup(key []byte) (payload []byte, released bool) {
	e := r.view.Load().get(key)
	if e == nil {
		return nil, false
	}
	return e.payload(), e.state == keyReleased
}

// Fetch returns the payload of a key that is or was released, which must not
// be changed. If the view lacks the key, or has it pinned without a payload,
// Fetch first catches up with the cluster, so it finds the payload for any
// record that was spread as released.
func (r *Releases) Fetch(ctx context.Context, key []byte) ([]byte, error) {
	e := r.view.Load().get(key)
	if e == nil || e.state == keyPinned && e.payload() == nil {
		if err := r.Sync(ctx); err != nil {
			return nil, err
		}
		if e = r.view.Load().get(key); e == nil {
			return nil, ErrNeverReleased
		}
	}
	return e.payload(), nil
}

// All gives each key that has been released or pinned, in no order. Its bytes
// must not be changed.
func (r *Releases) All() iter.Seq[Release] {
	return func(yield func(Release) bool) {
		for e := range r.view.Load().entries() {
			if !yield(Release{Key: e.key(), Payload: e.payload(), Pinned: e.state == keyPinned}) {
				return
			}
		}
	}
}

// Close stops following, and ends the calls that wait for the cluster. The last
// view can still be read.
func (r *Releases) Close() {
	r.mu.Lock()
	again := r.closed
	r.closed = true
	r.mu.Unlock()
	if again {
		return
	}
	r.end()
	r.calls.Wait()
	r.control.Close()
	if r.writer != nil {
		_ = r.writer.Close(r.life) // each write has told its own caller
	}
}

// call runs work with a context that also ends at Close, which waits for it.
func (r *Releases) call(ctx context.Context, work func(context.Context) error) error {
	r.mu.Lock()
	if r.closed {
		r.mu.Unlock()
		return errReleasesClosed
	}
	r.calls.Add(1)
	r.mu.Unlock()
	defer r.calls.Done()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.life, func() { cancel(errReleasesClosed) })()
	return work(ctx)
}
