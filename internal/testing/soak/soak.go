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
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

const (
	topic      = "soak"
	group      = "soak"
	brokers    = 5
	partitions = 12
	consumers  = 2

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
	Faults  map[Kind]int  // that were carried out
	Elapsed time.Duration // while records were sent
}

type run struct {
	Config
	scenario history.Scenario
	journal  *history.Journal
	cluster  *kafkatest.Cluster
	direct   []kgo.Opt // round the proxies
	admin    *kadm.Client
	clients  []*client // the producers first

	// One broker is down or frozen at a time, so that the controllers keep their
	// majority and every acknowledged record a copy.
	oneBroker sync.Mutex
	links     [brokers]sync.Mutex
	layout    sync.Mutex // guards size, and is held through a leader's move
	size      int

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
	r := &run{Config: config, scenario: scenario(config.Seed), size: partitions, done: map[Kind]int{}, grownAt: map[int]time.Time{}}
	// A record takes three events. The rest is for repeats, and for faults that outlast their plan.
	if r.journal, err = history.CreateJournal(filepath.Join(r.Dir, journalFile), 24*r.Records+10_000_000); err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, r.journal.Close()) }()

	r.Logger.Info("starting the cluster", "seed", r.Seed)
	if r.cluster, err = kafkatest.Start(clusterConfig); err != nil {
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
	if err := r.cluster.CreateTopic(topic, partitions, 3, nil); err != nil {
		return result, err
	}
	if result.Elapsed, err = r.exercise(ctx); err != nil {
		return result, err
	}
	result.Faults = r.done
	result.Report, err = r.judge(ctx)
	return result, err
}

var clusterConfig = kafkatest.Config{Brokers: brokers, Proxied: true, Properties: map[string]string{
	"min.insync.replicas":                     "2",
	"broker.session.timeout.ms":               "7000",
	"replica.lag.time.max.ms":                 "15000",
	"leader.imbalance.check.interval.seconds": "20", // so that a broker that is back soon leads again

	// On a busy machine, the controllers' own timers would start one election after another.
	"controller.quorum.fetch.timeout.ms":     "5000",
	"controller.quorum.request.timeout.ms":   "5000",
	"initial.broker.registration.timeout.ms": "600000",
}}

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
	}()
	if err := r.startClients(); err != nil {
		return 0, err
	}
	start := time.Now()
	commits := tally{journal: r.journal, kind: history.Committing}
	if err := await(ctx, "the first commit", commits.short(1)); err != nil {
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

// drain empties the spools, and lets the consumers finish the topic.
func (r *run) drain(ctx context.Context) error {
	stopAll := func(clients []*client) error {
		var stopping errgroup.Group
		for _, c := range clients {
			stopping.Go(func() error { return c.stop(ctx, patience) })
		}
		return stopping.Wait()
	}
	r.Logger.Info("draining")
	if err := stopAll(r.clients[:len(producers)]); err != nil {
		return err
	}
	if err := await(ctx, "the consumers", r.uncommitted); errors.Is(err, errStoodStill) {
		r.Logger.Error(err.Error())
		r.journal.Add(history.Event{Kind: history.Crashed, Client: uint8(len(producers))})
	} else if err != nil {
		return err
	}
	return stopAll(r.clients[len(producers):])
}

func (r *run) uncommitted(ctx context.Context) (records int, err error) {
	ends, endsErr := r.admin.ListEndOffsets(ctx, topic)
	commits, commitsErr := r.admin.FetchOffsets(ctx, group)
	ends.Each(func(end kadm.ListedOffset) {
		commit, _ := commits.Lookup(topic, end.Partition)
		records += int(max(end.Offset-max(commit.At, 0), 0))
	})
	return records, errors.Join(endsErr, commitsErr, ends.Error(), commits.Error())
}

func (r *run) judge(ctx context.Context) (history.Report, error) {
	if r.journal.Full() {
		return history.Report{}, errors.New("the history is full: the faults took far longer than planned")
	}
	r.Logger.Info("checking", "events", r.journal.Len())
	return history.Check(r.scenario, r.journal.Events(0, r.journal.Len()), func(visit func(*kgo.Record)) error {
		return logcheck.Read(ctx, r.direct, topic, visit)
	})
}
