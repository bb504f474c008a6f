// Package soak runs producers and consumers as processes of their own, on a
// real five-broker cluster under random faults, and has package history judge
// what happened. See docs/soak.md.
package soak

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

const (
	topic     = "soak"
	deadTopic = "soak-dead"
	group     = "soak"
	minInSync = 2
	brokers   = 5

	// patience bounds every wait for something that must come.
	patience = 5 * time.Minute
)

// Config describes a run. Every field is required.
type Config struct {
	Seed    uint64
	Faults  int
	Records int           // at least so many are accepted
	Gap     time.Duration // between the starts of faults, on average

	// Dir is an empty directory for the history, the spools and the clients' logs.
	Dir    string
	Logger *slog.Logger
}

// Validate refuses sizes that a history has no room for.
func (c Config) Validate() error {
	if c.Faults < 1 || c.Faults > 100_000 || c.Records < 1 || c.Records > 1_000_000_000 || c.Gap < 100*time.Millisecond || c.Gap > time.Hour {
		return fmt.Errorf("a soak has 1 to 100,000 faults that are 100ms to 1h apart and 1 to a billion records, not %d, %v and %d",
			c.Faults, c.Gap, c.Records)
	}
	return nil
}

// rate is the records a second that fill the time of the faults.
func (c Config) rate() float64 { return float64(c.Records) / (float64(c.Faults) * c.Gap.Seconds()) }

// Result is what a run did, and the verdict on it.
type Result struct {
	history.Report
	Setup   Setup
	Faults  map[Kind]int  // that were carried out
	Elapsed time.Duration // while records were sent
}

type run struct {
	Config
	setup    Setup
	scenario history.Scenario
	program  string // this one, which also plays every client
	access   access
	journal  *history.Journal
	cluster  *kafkatest.Cluster
	direct   []kgo.Opt // round the proxies
	admin    *kadm.Client
	clients  []*client        // by number
	sidecars map[int]*sidecar // by their clients' numbers

	// A fault holds the turn of what it hurts. The brokers' processes share one,
	// so that at most two are down and every acknowledged record keeps a copy.
	processes, layout, dependency, redriving sync.Mutex
	links                                    [brokers]sync.Mutex

	size    atomic.Int32          // partitions that the topic is known to have
	sick    [brokers]atomic.Int32 // faults of each broker and its link
	overdue atomic.Int32          // watches

	mu      sync.Mutex
	done    map[Kind]int
	grownAt map[int]time.Time // by size, until the history has been told
}

// Run returns an error if it could not reach a verdict. Violations are in the
// result. The program must have called [ServeIfChild].
func Run(ctx context.Context, config Config) (result Result, err error) {
	if err := config.Validate(); err != nil {
		return result, err
	}
	r := &run{Config: config, setup: setupOf(config.Seed), scenario: scenario(config.Seed)}
	r.sidecars, r.done, r.grownAt = map[int]*sidecar{}, map[Kind]int{}, map[int]time.Time{}
	r.size.Store(int32(r.setup.Partitions))
	// A record takes up to four events. The rest is for repeats, and for faults that outlast their plan.
	if r.journal, err = history.CreateJournal(filepath.Join(r.Dir, journalFile), 40*r.Records+50_000_000); err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, r.journal.Close()) }()

	if err := r.buildDrivers(); err != nil {
		return result, err
	}
	r.Logger.Info("starting the cluster", "seed", r.Seed, "setup", r.setup)
	if err := r.startCluster(); err != nil {
		return result, err
	}
	defer func() {
		if err != nil || result.Err() != nil {
			r.Logger.Info("keeping the brokers' logs", "dir", r.cluster.KeepLogs())
		}
		r.cluster.Close()
	}()
	r.direct = []kgo.Opt{kgo.SeedBrokers(r.cluster.DirectAddrs()...), kgo.DisableClientMetrics()}
	if r.admin, err = kadm.NewOptClient(append(r.direct, kgo.MetadataMinAge(100*time.Millisecond))...); err != nil {
		return result, err
	}
	defer r.admin.Close()
	if err := r.furnish(ctx); err != nil {
		return result, err
	}
	if result.Elapsed, err = r.exercise(ctx); err != nil {
		return result, err
	}
	result.Setup, result.Faults = r.setup, r.done
	result.Report, err = r.judge(ctx)
	return result, err
}

// exercise returns once every client is gone, and says for how long they sent.
func (r *run) exercise(ctx context.Context) (time.Duration, error) {
	var clock sync.WaitGroup
	defer clock.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	clock.Go(func() { r.keepTime(ctx) })

	defer func() {
		for _, c := range r.clients {
			c.kill()
		}
		for _, s := range r.sidecars {
			_ = s.kill(ctx) // only a run that has failed leaves one alive
		}
	}()
	if err := errors.Join(r.setCondition(working), r.startClients()); err != nil {
		return 0, err
	}
	start := time.Now()
	// Until then, a spool has not seen the cluster and the topic.
	answers, commits := tally{journal: r.journal, kind: history.Acknowledged}, tally{journal: r.journal, kind: history.Committing}
	if err := errors.Join(await(ctx, "each producer's first answer", answers.shortOfClients(producers)), await(ctx, "the first commit", commits.short(1))); err != nil {
		return 0, err
	}
	if err := r.injectAll(ctx); err != nil {
		return 0, err
	}
	elapsed := time.Since(start)
	return elapsed, r.drain(ctx)
}

// keepTime also notes when growth is old enough for every producer to know of it.
func (r *run) keepTime(ctx context.Context) {
	for sleep.Within(ctx, 100*time.Millisecond) {
		r.journal.Add(history.Event{Kind: history.Clock, Value: uint64(time.Now().UnixMilli())})
		r.mu.Lock()
		for size, at := range r.grownAt {
			if time.Since(at) > time.Minute {
				r.journal.Add(history.Event{Kind: history.Grown, Value: uint64(size)})
				delete(r.grownAt, size)
			}
		}
		r.mu.Unlock()
	}
}

func (r *run) judge(ctx context.Context) (history.Report, error) {
	if r.journal.Full() {
		return history.Report{}, errors.New("the history is full: the faults took far longer than planned")
	}
	r.Logger.Info("checking", "events", r.journal.Len())
	read := func(name string) history.Topic {
		return func(visit func(*kgo.Record)) error {
			return logcheck.Read(ctx, append(r.direct, kgo.FetchIsolationLevel(kgo.ReadCommitted())), name, visit)
		}
	}
	return history.Check(r.scenario, r.journal.Events(0, r.journal.Len()), read(topic), read(deadTopic))
}
