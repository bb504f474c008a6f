package releases

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/evenkeel/evenkeel/internal/cluster"
)

// ErrNeverReleased is the error of Fetch for a key that the cluster lacks.
var ErrNeverReleased = errors.New("the key has never been released")

var errClosed = errors.New("the releases are closed")

// Config is what the root has checked and filled in.
type Config struct {
	Brokers    []string
	Connection cluster.Connection
	Topic      string // the one whose keys are meant
	Logger     *slog.Logger

	// ClusterID, if known, lets the view open while no broker answers.
	ClusterID string

	// OpenWriter is called for the first write, so that a view which only reads
	// needs no producer.
	OpenWriter func(context.Context) (Writer, error)
}

// Writer stores records in the only partition of the releases topic.
type Writer interface {
	// Write waits out an outage for as long as ctx allows.
	Write(ctx context.Context, key, value []byte) (offset int64, err error)

	// Flush waits for the writes whose callers have given up.
	Flush(context.Context) error
	Close(context.Context) error
}

// View is a live view of one topic's releases. Package evenkeel documents what
// its methods promise.
type View struct {
	config  Config
	topic   string // the one that holds the releases
	log     *slog.Logger
	control *cluster.Control
	table   atomic.Pointer[table] // what readers see; never half loaded
	watches keyWatches

	life  context.Context
	end   context.CancelFunc
	calls sync.WaitGroup // the follower, and calls that use the cluster

	wanted  chan struct{} // holds a value when a caller waits for the follower
	opening chan struct{} // holds a value while the writer is opened

	mu       sync.Mutex // guards what follows
	progress progress
	changed  chan struct{} // closed when progress changes
	writer   Writer        // nil until the first write
	closed   bool
}

// Release has the fields of evenkeel.Release, to which it converts.
type Release struct {
	Key     []byte
	Payload []byte
	Pinned  bool
}

// Open loads the releases and follows them until Close.
func Open(ctx context.Context, config Config) (*View, error) {
	v := &View{
		config:  config,
		topic:   TopicOf(config.Topic),
		control: cluster.NewControl(config.Connection, config.Brokers),
		wanted:  make(chan struct{}, 1),
		opening: make(chan struct{}, 1),
		changed: make(chan struct{}),
	}
	v.log = config.Logger.With("topic", v.topic)
	v.table.Store(newTable())
	v.life, v.end = context.WithCancel(context.WithoutCancel(ctx))
	var err error
	if config.ClusterID != "" {
		v.control.Expect(config.ClusterID)
	} else {
		_, err = v.control.Metadata(ctx)
	}
	if err == nil {
		v.calls.Go(v.follow)
		err = v.awaitLoad(ctx)
	}
	if err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

// Released reports whether the key is known to be released. It takes no lock.
func (v *View) Released(key []byte) bool {
	e := v.table.Load().get(key)
	return e != nil && e.state == keyReleased
}

// Lookup is Released with the key's payload.
func (v *View) Lookup(key []byte) (payload []byte, released bool) {
	e := v.table.Load().get(key)
	if e == nil {
		return nil, false
	}
	return e.payload(), e.state == keyReleased
}

// Fetch returns a key's payload, and first catches up if the view lacks it.
func (v *View) Fetch(ctx context.Context, key []byte) ([]byte, error) {
	e := v.table.Load().get(key)
	if e == nil || e.state == keyPinned && e.payload() == nil {
		if err := v.Sync(ctx); err != nil {
			return nil, err
		}
		if e = v.table.Load().get(key); e == nil {
			return nil, ErrNeverReleased
		}
	}
	return e.payload(), nil
}

// All gives each key that has been released or pinned, in no order. Its bytes
// must not be changed.
func (v *View) All() iter.Seq[Release] {
	return func(yield func(Release) bool) {
		for e := range v.table.Load().entries() {
			if !yield(Release{Key: e.key(), Payload: e.payload(), Pinned: e.state == keyPinned}) {
				return
			}
		}
	}
}

// Close stops following, and ends the calls that wait for the cluster. The last
// view can still be read.
func (v *View) Close() {
	v.mu.Lock()
	again := v.closed
	v.closed = true
	v.mu.Unlock()
	if again {
		return
	}
	v.end()
	v.calls.Wait()
	v.control.Close()
	if v.writer != nil {
		_ = v.writer.Close(v.life) // each write has told its own caller
	}
}

// call runs work with a context that also ends at Close, which waits for it.
func (v *View) call(ctx context.Context, work func(context.Context) error) error {
	v.mu.Lock()
	if v.closed {
		v.mu.Unlock()
		return errClosed
	}
	v.calls.Add(1)
	v.mu.Unlock()
	defer v.calls.Done()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(v.life, func() { cancel(errClosed) })()
	return work(ctx)
}
