package producer

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// lagInterval is the pace that route.Router.SetLag and SetZone are tuned to.
	lagInterval = time.Second
	// lagStale is how long the last figures steer when no new ones come.
	lagStale = 5 * time.Second
	// lagTimeout is for one request. It outlasts the sample that wanted the
	// answer, or a slow handshake would be begun again and again.
	lagTimeout = 8 * time.Second
)

var (
	errLagLate      = errors.New("the brokers did not answer in time")
	errLagNoCommits = errors.New("the group has committed nothing in this topic")
)

// offsetWatch steers one topic's spreading by its end offsets, for the lag of
// Config.FollowLag and for the preference of Config.Rack.
// It holds the producer's lock only to read leaders and to hand over figures.
type offsetWatch struct {
	*core
	topics *catalog
	asker  *cluster.Control
	topic  *topic

	requests sync.WaitGroup
	asking   sync.Map // of the lagQuestions that are unanswered

	coordinator string // empty when it has to be found
	freshAt     time.Time
	stale       bool
	rackless    bool // no leader is in our rack, which has been logged
}

type lagQuestion struct{ about, broker string }

// followOffsets is the goroutine that gives each topic its offsetWatch. They have
// connections of their own, so that metadata never queues behind them.
func (ct *catalog) followOffsets() {
	control := cluster.NewControl(ct.config.Connection, ct.config.Brokers)
	defer control.Close()
	var watches sync.WaitGroup
	defer watches.Wait()
	watched := map[*topic]bool{}
	for sleep.Within(ct.ctx, lagInterval/4) {
		ct.mu.Lock()
		maps.DeleteFunc(watched, func(t *topic, _ bool) bool { return ct.byName[t.name] != t })
		for _, t := range ct.byName {
			if t.lanes != nil && !watched[t] {
				watched[t] = true
				watches.Go((&offsetWatch{core: ct.core, topics: ct, asker: control, topic: t, freshAt: time.Now()}).run)
			}
		}
		ct.mu.Unlock()
	}
}

func (w *offsetWatch) run() {
	defer w.requests.Wait()
	ticker := time.NewTicker(lagInterval)
	defer ticker.Stop()
	for w.step() {
		select {
		case <-ticker.C:
		case <-w.ctx.Done():
			return
		}
	}
}

// step takes one sample. It reports false once the producer has dropped the topic.
func (w *offsetWatch) step() bool {
	t := w.topic
	ends, commits, err := w.sample()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.topics.byName[t.name] != t || w.ctx.Err() != nil {
		return false
	}
	if w.config.Rack != "" {
		w.preferRackLocked(ends)
	}
	if w.config.FollowLag != "" {
		w.followLagLocked(ends, commits, err)
	}
	return true
}

func (w *offsetWatch) preferRackLocked(ends []int64) {
	t, racked, led := w.topic, false, false
	local := make([]bool, len(t.lanes))
	for i, l := range t.lanes {
		local[i] = l.broker != nil && w.control.Rack(l.state.Leader) == w.config.Rack
		racked, led = racked || local[i], led || l.broker != nil
	}
	if led && !racked && !w.rackless {
		w.logLocked(slog.LevelWarn, "no leader of the topic has the producer's rack as its broker.rack, so none is preferred", "topic", t.name, "rack", w.config.Rack)
	}
	w.rackless = !racked && (led || w.rackless)
	t.router.SetZone(local, ends)
}

func (w *offsetWatch) followLagLocked(ends []int64, commits map[int32]int64, err error) {
	t, lag := w.topic, slices.Repeat([]int64{-1}, len(ends))
	committed, missing := slices.Clone(lag), errLagLate
	for partition, end := range ends {
		if commit, ok := commits[int32(partition)]; ok && end >= 0 {
			lag[partition], committed[partition], missing = max(end-commit, 0), commit, nil
		}
	}
	switch err = cmp.Or(err, missing); {
	case err == nil:
		if w.stale {
			w.logLocked(slog.LevelInfo, "spreading follows the group's lag", "topic", t.name, "group", w.config.FollowLag)
		}
		w.freshAt, w.stale = time.Now(), false
		t.router.SetLag(lag, committed)
	case !w.stale && time.Since(w.freshAt) >= lagStale:
		w.stale = true
		t.router.SetLag(nil, nil)
		w.logLocked(slog.LevelWarn, "the group's lag is not known, so spreading goes by counts", "topic", t.name, "group", w.config.FollowLag, "cause", err)
	}
}

// layout returns the topic's id, its partitions, and those that each address leads.
func (w *offsetWatch) layout() (id [16]byte, partitions []int32, led map[string][]int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	led = map[string][]int32{}
	for _, l := range w.topic.lanes {
		partitions = append(partitions, l.partition)
		if leader := w.topics.links.brokers[l.state.Leader]; leader != nil && leader.address != "" {
			led[leader.address] = append(led[leader.address], l.partition)
		}
	}
	return w.topic.id, partitions, led
}

// sample gives an end of -1 for a partition whose leader is late. Its error is of the commits.
func (w *offsetWatch) sample() (ends []int64, commits map[int32]int64, err error) {
	ctx, cancel := context.WithTimeout(w.ctx, lagInterval*9/10)
	defer cancel()
	id, partitions, led := w.layout()
	var answers []func() (map[int32]cluster.Offset, error)
	for leader, own := range led {
		answers = append(answers, askForLag(ctx, w, lagQuestion{"ends", leader}, func(ctx context.Context) (map[int32]cluster.Offset, error) {
			return w.asker.Offsets(ctx, leader, w.topic.name, own, cluster.End)
		}))
	}
	if w.config.FollowLag != "" {
		commits, err = w.commits(ctx, id, partitions)
	}
	ends = slices.Repeat([]int64{-1}, len(partitions))
	for _, await := range answers {
		offsets, _ := await()
		for _, partition := range partitions {
			if end, answered := offsets[partition]; answered && end.Err == nil {
				ends[partition] = end.At
			}
		}
	}
	return ends, commits, err
}

func (w *offsetWatch) commits(ctx context.Context, id [16]byte, partitions []int32) (map[int32]int64, error) {
	group, coordinator := w.config.FollowLag, w.coordinator
	w.coordinator = ""
	if coordinator == "" {
		var err error
		if coordinator, err = w.asker.Coordinator(ctx, group); err != nil {
			return nil, err
		}
	}
	commits, err := askForLag(ctx, w, lagQuestion{"commits", coordinator}, func(ctx context.Context) (map[int32]int64, error) {
		return w.asker.Committed(ctx, coordinator, group, w.topic.name, id, partitions)
	})()
	if err != nil {
		return nil, err
	}
	if w.coordinator = coordinator; len(commits) == 0 {
		return nil, errLagNoCommits
	}
	return commits, nil
}

// askForLag starts a request, unless the broker still owes an answer to the
// same one. The function that it returns waits for the answer until ctx ends.
func askForLag[T any](ctx context.Context, w *offsetWatch, question lagQuestion, ask func(context.Context) (T, error)) func() (T, error) {
	var none, answer T
	var err error
	if _, owed := w.asking.LoadOrStore(question, true); owed {
		return func() (T, error) { return none, errLagLate }
	}
	answered := make(chan struct{})
	w.requests.Go(func() {
		defer close(answered)
		defer w.asking.Delete(question)
		ctx, cancel := context.WithTimeout(w.ctx, lagTimeout)
		defer cancel()
		answer, err = ask(ctx)
	})
	return func() (T, error) {
		select {
		case <-answered:
		case <-ctx.Done():
		}
		select { // an answer that is there counts, however long another took
		case <-answered:
			return answer, err
		default:
			return none, errLagLate
		}
	}
}
