package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/bench/internal/job"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

// bench is the cluster, the workers, and the state of the row being run.
type bench struct {
	programs
	options options
	cluster *kafkatest.Cluster
	admin   *kadm.Client
	workers map[string]*worker
	groups  int // consumer groups used so far

	records   []job.Record
	checking  bool            // the run is read back
	latencies []time.Duration // of the last run
	filled    int             // records in the row's file for commands, or in its topic for consumers
}

// measure returns what it could measure, and every failure.
func measure(ctx context.Context, o options, rows []row) (results []rowResult, failures error) {
	dir, err := os.MkdirTemp("", "evenkeel-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	log.Print("starting Kafka")
	cluster, err := kafkatest.Start(kafkatest.Config{FullJIT: true, Proxied: true, Properties: map[string]string{
		"min.insync.replicas":         "2",
		"socket.receive.buffer.bytes": "-1",
		"socket.send.buffer.bytes":    "-1",
		// A full run writes tens of gigabytes, so what it has checked must go at once.
		"log.retention.check.interval.ms": "500",
		"log.initial.task.delay.ms":       "0",
		"log.segment.delete.delay.ms":     "0",
	}})
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(cluster.DirectAddrs()...), kgo.DisableClientMetrics())
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	b := &bench{
		programs: programs{ctx: ctx, dir: dir, cache: filepath.Join(cache, "evenkeel", "bench"), kafkaJars: cluster.Classpath(), built: map[string]bool{}},
		options:  o, cluster: cluster, admin: admin, workers: map[string]*worker{},
	}
	defer func() {
		for _, w := range b.workers {
			w.stop()
		}
	}()
	if err := b.buildAll(rows); err != nil {
		return nil, err
	}
	for i, r := range rows {
		if i == 0 { // The brokers have compiled nothing yet, and take longer to with few requests.
			r.rehearsals = max(r.rehearsals, 4+2*r.passes)
		}
		if err := b.prepare(&r); err != nil {
			return results, errors.Join(failures, fmt.Errorf("%s: %w", r.Name, err))
		}
		var result rowResult
		if o.search {
			err = b.searchRow(r)
		} else {
			result, err = b.runRow(r)
		}
		if ctx.Err() != nil {
			return results, errors.Join(failures, ctx.Err())
		} else if !o.search {
			results = append(results, result)
		}
		_, deleteErr := admin.DeleteTopic(ctx, r.Name)
		failures = errors.Join(failures, err, deleteErr)
	}
	return results, failures
}

// prepare makes the row's records and topic, and warms the brokers up to its work.
func (b *bench) prepare(r *row) error {
	r.job.Topic, r.job.Corpus, r.job.Brokers = r.Name, filepath.Join(b.dir, "corpus-"+r.Name), b.cluster.DirectAddrs()
	if r.network != nil {
		r.job.Brokers = b.cluster.Addrs()
	}
	text, err := r.corpus.text()
	if err != nil {
		return err
	}
	if err := os.WriteFile(r.job.Corpus, text, 0o600); err != nil {
		return err
	}
	b.filled = 0
	if b.records, err = job.ReadCorpus(r.job.Corpus); err != nil {
		return err
	}
	var configs map[string]string
	if r.job.Duration > 0 { // or one turn could write 10 GB
		configs = map[string]string{"segment.bytes": "32000000", "retention.bytes": "64000000"}
	}
	if err := b.cluster.CreateTopic(r.Name, r.partitions, r.replicas, configs); err != nil {
		return err
	}
	// A broker names itself as leader before it has opened the log.
	err = eventually(func() error {
		_, err := b.endOffsets(r.Name)
		return err
	})
	for i := 0; i < r.rehearsals && err == nil && !r.once; i++ {
		_, err = r.run(b, r.brief(), r.entrants[0])
	}
	return err
}

// brief returns the row with turns that only warm something up.
func (r row) brief() row {
	if r.job.Duration > 0 {
		r.job.Skip, r.job.Duration = 0, time.Second
	}
	return r
}

// runRow gives the entrants turns, in a new order each time. In a fixed one,
// the same client would always follow a JVM that is still compiling.
func (b *bench) runRow(r row) (result rowResult, failures error) {
	result = rowResult{heading: r.heading, Commit: b.options.commit}
	failed := make([]error, len(r.entrants))
	for i, e := range r.entrants {
		result.Entrants = append(result.Entrants, entrantResult{Name: e.String(), Client: e.client})
		if failed[i] = b.check(r, e); failed[i] == nil {
			failed[i] = b.warmUp(r, e)
		}
	}
	order := rand.New(rand.NewPCG(1, 1))
	for round := 0; round < b.options.rounds && (round == 0 || !r.once); round++ {
		samples, latencies := make([]sample, len(r.entrants)), make([][]time.Duration, len(r.entrants))
		for range max(1, r.passes) {
			for _, i := range order.Perm(len(r.entrants)) {
				if e := r.entrants[i]; failed[i] == nil && (round == 0 || !e.once) {
					samples[i], failed[i] = r.run(b, r, e)
					latencies[i] = append(latencies[i], b.latencies...)
				}
			}
		}
		for i, s := range samples {
			if s != nil && failed[i] == nil {
				s.addLatencies(latencies[i])
				log.Printf("%s, %s: %v", r.Name, r.entrants[i], s)
				result.Entrants[i].Samples = append(result.Entrants[i].Samples, s)
			}
		}
	}
	for i, err := range failed {
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s, %s: %w", r.Name, r.entrants[i], err))
		}
	}
	return result, failures
}

// check reads back a short run, since a whole turn would take longer to read than to write.
func (b *bench) check(r row, e entrant) error {
	if r.job.Abandon {
		return nil
	}
	b.checking = true
	defer func() { b.checking = false }()
	if r = r.brief(); r.job.Duration > 0 {
		r.job.Records, r.job.WarmUp = len(b.records)+r.job.Warm, 0
	}
	_, err := r.run(b, r, e)
	return err
}

// warmUp discards a JVM's runs until it has nearly finished compiling.
func (b *bench) warmUp(r row, e entrant) error {
	const mostRuns, warmPercent = 6, 10
	if r.job.Abandon || !slices.Contains([]string{java, parallel, kroxylicious}, e.client) {
		return nil
	}
	if r.passes > 0 { // A compiler leaves alone what runs as seldom as in a latency row.
		busy := r
		busy.job.Sync, busy.job.Rate, busy.job.Duration = false, 20_000, 5*time.Second
		if _, err := r.run(b, busy, e); err != nil {
			return err
		}
	}
	for range mostRuns {
		s, err := r.run(b, r.brief(), e)
		if err != nil || s[compiling] < warmPercent {
			return err
		}
		log.Printf("%s, %s: warming up: %v", r.Name, e, s)
	}
	return nil
}

// ask has the entrant's worker do a job.
func (b *bench) ask(e entrant, j job.Job, ready, during func() error) (result job.Result, err error) {
	name := e.client
	if e.client == java || e.client == parallel {
		name += j.JVM
	}
	w := b.workers[name]
	if w == nil {
		if w, err = b.startWorker(e.client, j.JVM); err != nil {
			return result, err
		}
		b.workers[name] = w
	}
	if b.options.profile != "" {
		j.Profile = filepath.Join(b.options.profile, j.Topic+"-"+strings.NewReplacer(", ", "-", "/", "").Replace(e.String())+".prof")
	}
	result, err = w.do(j, ready, during)
	// Only Java's producer can be made to drop what it holds, and only it needs to stay warm.
	if err != nil || j.Abandon && e.client != java {
		w.stop()
		delete(b.workers, name)
	}
	return result, err
}
