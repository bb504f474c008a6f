package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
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

	records  []job.Record
	round    int
	hasInput bool // the row's file for commands, or its topic for consumers, is filled
}

// measure returns what it could measure, and every failure.
func measure(ctx context.Context, o options, rows []row) (results []rowResult, failures error) {
	dir, err := os.MkdirTemp("", "evenkeel-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	log.Print("starting Kafka")
	cluster, err := kafkatest.Start(kafkatest.Config{FullJIT: true, Proxied: true, Properties: map[string]string{
		"min.insync.replicas":         "2",
		"socket.receive.buffer.bytes": "-1",
		"socket.send.buffer.bytes":    "-1",
		// A full run writes tens of gigabytes, so what it has checked must go at once.
		"log.retention.check.interval.ms": "1000",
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
		programs: programs{ctx: ctx, dir: dir, kafkaJars: cluster.Classpath(), built: map[string]bool{}},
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
	for _, r := range rows {
		result, err := b.runRow(r)
		results, failures = append(results, result), errors.Join(failures, err)
		if ctx.Err() != nil {
			break
		}
	}
	return results, failures
}

func (b *bench) prepare(r *row) error {
	r.job.Topic, r.job.Corpus, r.job.Brokers = r.Name, filepath.Join(b.dir, "corpus"), b.cluster.DirectAddrs()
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
	b.hasInput = false
	if b.records, err = job.ReadCorpus(r.job.Corpus); err != nil {
		return err
	}
	if err := b.cluster.CreateTopic(r.Name, r.partitions, r.replicas, nil); err != nil {
		return err
	}
	// A broker names itself as leader before it has opened the log.
	return eventually(func() error {
		_, err := b.endOffsets(r.Name)
		return err
	})
}

// runRow gives the entrants turns, in a new order each round. In a fixed one,
// the same client would always follow a JVM that is still compiling.
func (b *bench) runRow(r row) (result rowResult, failures error) {
	result.heading = r.heading
	if err := b.prepare(&r); err != nil {
		return result, fmt.Errorf("%s: %w", r.Name, err)
	}
	for _, e := range r.entrants {
		result.Entrants = append(result.Entrants, entrantResult{Name: e.String(), Client: e.client})
	}
	b.round = 1 // not the round that is read back
	for range r.rehearsals {
		if _, err := r.run(b, r, r.entrants[0]); err != nil {
			break // its turn will show why
		}
	}
	rounds := b.options.rounds
	if r.once {
		rounds = 1
	} else if r.noisy {
		rounds *= 3
	}
	order := rand.New(rand.NewPCG(1, 1))
	for b.round = range rounds {
		for _, i := range order.Perm(len(r.entrants)) {
			if r.entrants[i].once && b.round > 0 {
				continue
			}
			s, err := b.runWarm(r, r.entrants[i])
			if b.ctx.Err() != nil {
				return result, b.ctx.Err()
			} else if err != nil {
				err = fmt.Errorf("%s, %s: %w", r.Name, r.entrants[i], err)
				log.Print(err)
				failures = errors.Join(failures, err)
				continue
			}
			log.Printf("%s, %s: %v", r.Name, r.entrants[i], s)
			result.Entrants[i].Samples = append(result.Entrants[i].Samples, s)
		}
	}
	_, err := b.admin.DeleteTopic(b.ctx, r.Name)
	return result, errors.Join(failures, err)
}

// runWarm discards a new worker's first run, whose memory is untouched, and
// those of a JVM that is still busy compiling.
func (b *bench) runWarm(r row, e entrant) (sample, error) {
	const mostTries, warmPercent, longestWarmUp = 4, 15, 5 * time.Second
	for try := 1; ; try++ {
		cold := b.workers[e.workerName()] == nil && !e.isCommand() && !r.job.Abandon
		run := r
		if cold && r.job.Duration > longestWarmUp {
			run = r.scaled(float64(longestWarmUp) / float64(r.job.Duration))
		}
		s, err := r.run(b, run, e)
		if err != nil || !cold && s[compiling] < warmPercent || try == mostTries {
			return s, err
		}
		log.Printf("%s, %s: warming up: %v", r.Name, e, s)
	}
}

// ask has the entrant's worker do a job.
func (b *bench) ask(e entrant, j job.Job, ready, during func() error) (result job.Result, err error) {
	name := e.workerName()
	w := b.workers[name]
	if w == nil {
		if w, err = b.startWorker(e); err != nil {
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
