// Package top follows the rate, lag, leader and ISR of partitions.
//
// It sends only Metadata, ListOffsets, ListGroups and OffsetFetch requests. Each
// broker is asked on its own and has one question open at most, so a silent one holds up
// neither the others' figures nor the view.
package top

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cluster"
)

const leastResolution = 1500 * time.Millisecond

// Config says what to watch.
type Config struct {
	Brokers    []string
	Connection cluster.Connection

	// Topics default to those in which Groups have committed, or else to all but Kafka's own.
	Topics []string
	Groups []string

	// List asks the brokers for their groups, which gives each one's state.
	// Without Groups, all that they list are watched.
	List bool

	// Resolution is how far a short lag in seconds may be off. The least is 1.5 s.
	// Where readings are closer than this, they alone give that figure.
	Resolution time.Duration
}

// Watcher takes snapshots, one at a time.
type Watcher struct {
	control *cluster.Control
	prober  *cluster.Control // A search by time may be slow, and must not hold up the other questions.
	topics  []string
	ctx     context.Context
	cancel  context.CancelFunc
	asking  sync.WaitGroup

	mu      sync.Mutex
	board   board
	probing map[int32]bool // by broker
}

// Start fails if no broker answers, or if a named topic cannot be described.
// The caller closes the watcher.
func Start(ctx context.Context, config Config) (*Watcher, error) {
	seeds, err := cluster.Reach(ctx, config.Brokers, config.Connection)
	if err != nil {
		return nil, err
	}
	w := &Watcher{
		control: cluster.NewControl(config.Connection, seeds),
		topics:  slices.Compact(slices.Sorted(slices.Values(config.Topics))),
		prober:  cluster.NewControl(config.Connection, seeds),
		probing: map[int32]bool{},
		board: board{
			named: len(config.Topics) > 0, namedGroups: len(config.Groups) > 0, list: config.List, resolution: max(config.Resolution, leastResolution),
			groups: map[string]*group{}, listed: map[int32]bool{}, inquiries: map[int32]inquiry{},
		},
	}
	for _, name := range config.Groups {
		w.board.groups[name] = &group{coordinator: anyBroker}
	}
	w.ctx, w.cancel = context.WithCancel(ctx)
	err = w.askMetadata()
	for _, t := range w.board.topics {
		if w.board.named {
			err = errors.Join(err, t.err)
		}
	}
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Close ends the open questions.
func (w *Watcher) Close() {
	w.cancel()
	w.asking.Wait()
	w.control.Close()
	w.prober.Close()
}

// Snapshot asks the brokers, and waits for them for patience at most. Later
// answers go into a later snapshot. The first one has no rates, and no lost records.
func (w *Watcher) Snapshot(ctx context.Context, patience time.Duration) Snapshot {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, ask := range []func() []chan struct{}{w.askAll, w.askAges} {
		for _, answered := range ask() {
			select {
			case <-answered:
			case <-ctx.Done():
			}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.board.snapshot(time.Now())
}

func (w *Watcher) askAll() (answered []chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	inquire := func(broker int32, ask func() error) {
		last := w.board.inquiries[broker]
		if !last.open.IsZero() {
			return
		}
		w.board.inquiries[broker] = inquiry{open: now, err: last.err}
		done := make(chan struct{})
		answered = append(answered, done)
		w.asking.Go(func() {
			defer close(done)
			err := ask()
			w.update(func(b *board) { b.inquiries[broker] = inquiry{err: err} })
		})
	}
	inquire(anyBroker, w.askMetadata)
	w.board.round++
	var starts map[int32]*kmsg.ListOffsetsRequest
	if w.board.watchesGroups() {
		starts = w.board.offsetsRequests(earliest)
	}
	for broker, ends := range w.board.offsetsRequests(latest) {
		address, round := w.board.addresses[broker], w.board.round
		inquire(broker, func() error {
			if err := w.askOffsets(broker, address, ends, starts[broker]); err != nil {
				return err
			}
			return w.askGroups(broker, address, round)
		})
	}
	return answered
}

func (w *Watcher) update(change func(*board)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.board)
}

func (w *Watcher) askMetadata() error {
	response, err := w.control.Ask(w.ctx, func() kmsg.Request {
		request := kmsg.NewPtrMetadataRequest() // naming no topics means all
		for _, name := range w.topics {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
		return request
	})
	if err == nil {
		w.update(func(b *board) { b.noteMetadata(response.(*kmsg.MetadataResponse), time.Now()) })
	}
	return err
}

// askOffsets asks even a broker that leads nothing, to see whether it answers.
func (w *Watcher) askOffsets(broker int32, address string, ends, starts *kmsg.ListOffsetsRequest) error {
	response, err := w.control.AskBroker(w.ctx, address, ends)
	if err != nil {
		w.control.Rotate() // whoever named this leader may be behind
		return err
	}
	w.update(func(b *board) {
		if b.noteEnds(broker, response.(*kmsg.ListOffsetsResponse), time.Now()) {
			w.control.Rotate()
		}
	})
	if starts == nil {
		return nil
	}
	if response, err = w.control.AskBroker(w.ctx, address, starts); err == nil {
		w.update(func(b *board) { b.noteStarts(broker, response.(*kmsg.ListOffsetsResponse)) })
	}
	return err
}

func (w *Watcher) askGroups(broker int32, address string, round int) error {
	if w.board.list {
		response, err := w.control.AskBroker(w.ctx, address, kmsg.NewPtrListGroupsRequest())
		if err != nil {
			return err
		}
		w.update(func(b *board) { b.noteGroups(broker, response.(*kmsg.ListGroupsResponse)) })
	}
	var names []string
	w.update(func(b *board) { names = b.groupsToAsk(broker, time.Now()) })
	for len(names) > 0 {
		request := commitsRequest(names)
		response, err := w.control.AskBroker(w.ctx, address, request)
		if err != nil {
			return err
		}
		w.update(func(b *board) {
			names = names[b.noteCommits(broker, round, request, response.(*kmsg.OffsetFetchResponse)):]
		})
	}
	return nil
}
