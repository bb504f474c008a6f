package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/bench/internal/job"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

// heading is what a report needs to know of a row.
type heading struct {
	Name, Group, Title string
	Metrics            []metric // the first is charted
	Targets            []target
	Chart              bool
}

// target asks that evenkeel be Ratio times as good as the best peer.
type target struct {
	Metric  metric
	Ratio   float64
	Against string // if set, only this client counts as a peer
	OfLimit bool   // Ratio is a share of the peer's imbalance
}

// row is one piece of work, which every entrant does in turn.
type row struct {
	heading
	entrants   []entrant
	job        job.Job
	tune       func(*job.Job, row)
	corpus     corpus
	partitions int32
	replicas   int16
	once       bool // one round is enough
	noisy      bool // it takes three times the rounds
	rehearsals int  // discarded runs that warm the brokers up to a new kind of work

	run     func(*bench, row, entrant) (sample, error)
	network func(*kafkatest.Cluster) // a fault, set once the client has connected
}

const (
	sickBroker  = 1
	mostRecords = 1 << 30 // the Java worker counts in 32 bits
)

var libraries = []string{evenkeel, franz, sarama, kafkaGo, confluent, java}

func (r row) scaled(factor float64) row {
	r.job.Records = max(int(min(float64(r.job.Records)*factor, mostRecords)), r.job.Warm+1)
	r.job.Duration = r.job.Skip + time.Duration(float64(r.job.Duration-r.job.Skip)*factor)
	return r
}

// cpuRow sends as fast as the client allows.
func cpuRow(name, title string, ratio float64, c corpus, edits ...func(*row)) row {
	size := c.meanValueBytes()
	r := row{
		heading: heading{
			Name: name, Group: "Healthy producing", Title: title,
			Metrics: []metric{perCPUSecond, perSecond}, Targets: []target{{Metric: perCPUSecond, Ratio: ratio}},
		},
		entrants: append(bothWays(libraries...), entrant{client: kcat, variant: "tuned", tuned: true, once: true}),
		job: job.Job{
			Records: 200_000_000 / (size + 30), Duration: 700 * time.Millisecond,
			Warm: min(2000, 1_000_000/size), Chunk: min(128, 1+128_000/size), Senders: 1, Codec: "none",
		},
		tune: forCPU, corpus: c, partitions: 12, replicas: 1, run: (*bench).produce,
	}
	for _, edit := range edits {
		edit(&r)
	}
	return r
}

func charted(r *row) { r.Chart = true }

// replicated changes nothing in a client's work, but leaves it a third of the records in the same time.
func replicated(r *row) { r.replicas = 3 }

func rehearsed(r *row) { r.rehearsals = 8 }

func senders(n int) func(*row) {
	return func(r *row) {
		r.Group, r.job.Senders, r.entrants = "Many senders and partitions", n, bothWays(libraries...)
	}
}

func codec(name string) func(*row) {
	return func(r *row) {
		r.Group, r.job.Codec, r.job.Records = "Compressed log lines", name, 500_000
		r.Metrics = append(r.Metrics, storedBytes)
	}
}

func cpuRows() []row {
	small := corpus{valueBytes: 100}
	return []row{
		cpuRow("100b", "100 B", 3, small, charted, replicated, rehearsed),
		cpuRow("1kb", "1 KB", 2, corpus{valueBytes: 1000}),
		cpuRow("100kb", "100 KB", 1, corpus{valueBytes: 100_000}),
		cpuRow("lz4", "lz4", 1, corpus{skewed: true}, codec("lz4")),
		cpuRow("zstd", "zstd", 1, corpus{skewed: true}, codec("zstd")),
		cpuRow("senders-8", "8 senders", 2, small, senders(8)),
		cpuRow("senders-256", "256 senders", 2, small, senders(256)),
		cpuRow("spread", "skewed keys, spreading on", 2, corpus{valueBytes: 100, skewed: true}, senders(1), func(r *row) {
			for i := range r.entrants[:2] {
				r.entrants[i].tunes = []string{`{"Spread":"hot"}`}
			}
		}),
		cpuRow("command", "a file of 100 B values", 3, small, replicated, func(r *row) {
			r.Group, r.entrants = "Command line", bothWays(command, kcat)
		}),
	}
}

// manyPartitionRows come last, since the brokers take long to clear them away.
func manyPartitionRows() []row {
	return []row{cpuRow("partitions-2000", "2,000 partitions", 2, corpus{valueBytes: 100}, senders(1), func(r *row) {
		r.partitions, r.job.Duration, r.rehearsals = 2000, 1500*time.Millisecond, 4
	})}
}

func latencyRow(name, title string, j job.Job) row {
	j.Timed, j.Senders, j.Codec, j.Chunk, j.Warm = true, 1, "none", max(j.Rate/1000, 1), 24
	j.Records, j.Skip, j.Duration = 100_000, 200*time.Millisecond, 1500*time.Millisecond
	r := row{
		heading: heading{
			Name: name, Group: "Latency", Title: title,
			Metrics: []metric{p99, p50}, Targets: []target{{Metric: p50, Ratio: 1}, {Metric: p99, Ratio: 1}},
		},
		job: j, tune: forLatency, noisy: true, rehearsals: 8,
		corpus: corpus{valueBytes: 100}, partitions: 12, replicas: 3, run: (*bench).produce,
	}
	for _, client := range libraries {
		r.entrants = append(r.entrants, entrant{client: client, tuned: true})
	}
	return r
}

func latencyRows() []row {
	keyless := latencyRow("keyless", "2,000 a second", job.Job{Rate: 2000, Keyless: true})
	keyless.Group, keyless.Metrics = "Keyless records and a slower broker", []metric{p99, p50, toSickBroker}
	keyless.Targets = []target{{Metric: p50, Ratio: 1}, {Metric: p99, Ratio: 1}}
	keyless.job.Skip, keyless.job.Duration, keyless.job.Warm = 500*time.Millisecond, 3*time.Second, 200
	keyless.corpus, keyless.partitions, keyless.replicas = corpus{valueBytes: 512}, 3, 1
	keyless.noisy, keyless.rehearsals = false, 0
	keyless.network = func(c *kafkatest.Cluster) { c.Slow(sickBroker, 20*time.Millisecond) }
	keyless.entrants = append(keyless.entrants[:2:2], entrant{client: java, variant: "adaptive", tuned: true}, entrant{
		client: java, variant: "availability timeout 5 ms", tuned: true,
		tunes: []string{`{"Properties":{"partitioner.availability.timeout.ms":"5"}}`},
	})
	// Brokers take about a minute of small requests to compile their code, and this row sends the most.
	sync := latencyRow("sync", "one at a time", job.Job{Sync: true})
	sync.rehearsals = 40
	return []row{
		sync,
		latencyRow("latency-5ms", "1,000 a second, linger 5 ms", job.Job{Rate: 1000, Linger: 5 * time.Millisecond}),
		latencyRow("latency-0ms", "500 a second, no linger", job.Job{Rate: 500}),
		keyless,
	}
}

func linkRows() (rows []row) {
	for _, partitions := range []int32{1, 12} {
		title := map[int32]string{1: "1 partition", 12: "12 partitions"}[partitions]
		rows = append(rows, cpuRow(fmt.Sprint("link-", partitions), title+" across 20 ms", 1, corpus{valueBytes: 1000}, func(r *row) {
			r.Group, r.Metrics = "A 20 ms link", []metric{storedRate}
			r.Targets = []target{{Metric: storedRate, Ratio: 1, Against: franz}}
			r.entrants, r.partitions, r.tune = bothWays(libraries...), partitions, forThroughput
			// The others' small default batches would take a minute to send what they have buffered.
			r.entrants = slices.DeleteFunc(r.entrants, func(e entrant) bool { return !e.tuned && e.client != evenkeel && e.client != franz })
			for i, e := range r.entrants {
				r.entrants[i].once = !slices.Contains([]string{evenkeel, franz, java}, e.client)
			}
			r.noisy, r.rehearsals = true, 4 // the leaders are close together
			r.job.Records, r.job.Skip, r.job.Duration = 2_000_000, 200*time.Millisecond, 800*time.Millisecond
			r.network = func(c *kafkatest.Cluster) {
				for id := range c.Addrs() {
					c.Delay(int32(id), 20*time.Millisecond)
				}
			}
		}))
	}
	return rows
}

// faultRows offer 15 MB a second to each broker, which fills the largest of
// the clients' buffers before Skip is over.
func faultRows() []row {
	var entrants []entrant
	for _, policy := range []string{"reject", "spool", "reroute", "wait"} {
		entrants = append(entrants, entrant{client: evenkeel, variant: policy, tunes: []string{`{"OnStall":"` + policy + `"}`}})
	}
	entrants = append(append(entrants, bothWays(franz, sarama, confluent, java)...), entrant{client: kafkaGo, variant: "defaults"})
	fault := func(name string, network func(*kafkatest.Cluster)) row {
		return row{
			heading: heading{
				Name: "fault-" + name, Group: "Keyed records and a sick broker", Title: name,
				Metrics: []metric{storedShare, failedShare, blockedShare}, Chart: name == "black-holed",
			},
			job: job.Job{
				Records: mostRecords, Rate: 90_000, Skip: 4500 * time.Millisecond, Duration: 6500 * time.Millisecond,
				Warm: 2000, Chunk: 90, Senders: 1, Codec: "none", Abandon: true,
			},
			entrants: entrants, tune: forFaults, corpus: corpus{valueBytes: 500}, partitions: 12, replicas: 1,
			once: true, run: (*bench).produce, network: network,
		}
	}
	return []row{
		fault("black-holed", func(c *kafkatest.Cluster) { c.BlackHole(sickBroker) }),
		fault("slow", func(c *kafkatest.Cluster) { c.Delay(sickBroker, 5*time.Second) }),
		fault("dead", func(c *kafkatest.Cluster) { c.Refuse(sickBroker) }),
	}
}

func consumeRows() []row {
	consume := func(name, title string, j job.Job) row {
		return row{
			heading: heading{
				Name: name, Group: "Consuming in key order", Title: title,
				Metrics: []metric{perCPUSecond, perSecond}, Targets: []target{{Metric: perCPUSecond, Ratio: 2}},
			},
			entrants: bothWays(evenkeel, parallel), job: j, tune: forConsuming,
			corpus: corpus{valueBytes: 100}, partitions: 12, replicas: 1, run: (*bench).consume,
		}
	}
	return []row{
		consume("consume-empty", "empty handler", job.Job{Records: 300_000}),
		consume("consume-5ms", "5 ms handler", job.Job{Records: 40_000, Handling: 5 * time.Millisecond, Concurrency: 256}),
	}
}

// drainRows has a row for each known trace in dir, or one for the made-up workload.
func drainRows(dir string) (rows []row, err error) {
	drain := func(name string, c corpus) row {
		c.valueBytes, c.skewed = 100, true
		return row{
			heading: heading{
				Name: "drain-" + name, Group: "Draining a skewed backlog", Title: name,
				Metrics: []metric{drainTime, imbalance}, Targets: []target{{Metric: drainTime, Ratio: 0.9, OfLimit: true}},
			},
			entrants: []entrant{{client: evenkeel, variant: "spreading hot keys", tunes: []string{`{"Spread":"hot"}`}}, {client: franz, variant: "hashing"}},
			job:      job.Job{Records: 1_000_000, Warm: 100, Chunk: 128, Senders: 1, Codec: "none", Handling: 25 * time.Microsecond},
			corpus:   c, partitions: 12, replicas: 1, run: (*bench).drain,
		}
	}
	if dir == "" {
		return []row{drain("workload", corpus{})}, nil
	}
	for _, trace := range []struct{ name, file, key string }{
		{"semicomplete", "semicomplete-2015.apache-combined.log.gz", ""},
		{"erddap", "erddap-2024.nginx-combined.log.gz", ""},
		{"nasa", "nasa-1995-08-01.tsv.gz", "url"},
		{"rubygems", "rubygems-2017.fastly.jsonl.gz", "request_host,request_path"},
		{"wikipedia-channel", "wikipedia-edits-2015-09-12.jsonl.gz", "channel"},
		{"wikipedia-user", "wikipedia-edits-2015-09-12.jsonl.gz", "user"},
	} {
		path := filepath.Join(dir, trace.file)
		if _, err = os.Stat(path); err == nil {
			rows = append(rows, drain(trace.name, corpus{trace: path, keyFields: trace.key}))
		}
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("-traces holds none of the traces that rows.go names: %w", err)
	}
	return rows, nil
}
