package main

import (
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/bench/internal/job"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

// heading is what a report needs to know of a row.
type heading struct {
	Name, Title string
	Metrics     []metric // the search improves the first
	Targets     []target
}

// target asks that evenkeel be Ratio times as good as the best peer.
type target struct {
	Metric    metric
	Ratio     float64
	Against   string // if set, only this client counts as a peer
	NearFloor bool   // it is also enough to come within nearFloor of the floor
}

// row is one piece of work, which every entrant does in turn.
type row struct {
	heading
	entrants   []entrant
	job        job.Job
	tune       func(*job.Job, row) // where a peer's tuning starts
	knobs      func(row, string) []knob
	corpus     corpus
	partitions int32
	replicas   int16
	once       bool // one round is enough
	passes     int  // a round pools the latencies of this many short turns of each entrant
	rehearsals int  // discarded runs that warm the brokers up to a new kind of work

	run     func(*bench, row, entrant) (sample, error)
	network func(*kafkatest.Cluster) // a fault, set once the client has connected
}

const (
	sickBroker  = 1
	mostRecords = 1 << 30 // the Java worker counts in 32 bits
)

func (r row) scaled(factor float64) row {
	if r.job.Duration == 0 {
		r.job.Records = max(int(min(float64(r.job.Records)*factor, mostRecords)), r.job.Warm+1)
	}
	r.job.Duration = r.job.Skip + time.Duration(float64(r.job.Duration-r.job.Skip)*factor)
	r.job.WarmUp = min(r.job.WarmUp, r.job.Duration/3)
	return r
}

// cpuRow sends as fast as the client allows. It has one replica, since with
// three the brokers take most of two cores, and every client pays for waking up
// with a cold cache.
func cpuRow(name, title string, ratio float64, c corpus, edits ...func(*row)) row {
	size := c.meanValueBytes()
	r := row{
		heading: heading{
			Name: name, Title: title,
			Metrics: []metric{perCPUSecond, perSecond}, Targets: []target{{Metric: perCPUSecond, Ratio: ratio}},
		},
		entrants: slices.Concat(atDefaults(evenkeel), once(tuned(floor)), tuned(franz, java)),
		job: job.Job{
			Records: mostRecords, WarmUp: 400 * time.Millisecond, Duration: 5 * time.Second,
			Warm: min(2000, 1_000_000/size), Chunk: min(128, 1+128_000/size), Senders: 1, Codec: "none",
		},
		tune: forThroughput, knobs: throughputKnobs, corpus: c, partitions: 12, replicas: 1, run: (*bench).produce,
	}
	for _, edit := range edits {
		edit(&r)
	}
	return r
}

func replicated(r *row) { r.replicas = 3 }

func with(more ...entrant) func(*row) {
	return func(r *row) { r.entrants = append(r.entrants, more...) }
}

func codec(name string) func(*row) {
	return func(r *row) {
		r.job.Codec, r.Metrics, r.Targets[0].NearFloor = name, append(r.Metrics, storedBytes), true
		r.entrants[1].once = false // the floor, which may decide the result
	}
}

func cpuRows() []row {
	small := corpus{valueBytes: 100}
	return []row{
		cpuRow("json", "1 KB JSON, compressed, three replicas", 2, corpus{json: true}, replicated, codec(defaultCodec),
			with(once(tuned(librdkafka))...), with(once(atDefaults(franz, java))...)),
		cpuRow("100b", "100 B", 3, small, with(once(tuned(librdkafka))...)),
		cpuRow("spread", "100 B, hot keys spread", 3, corpus{valueBytes: 100, skewed: true}, func(r *row) {
			r.entrants[0].tunes = []string{`{"Spread":"hot"}`}
		}),
		cpuRow("senders", "100 B, 8 senders", 3, small, func(r *row) { r.job.Senders = 8 }),
		cpuRow("1kb", "1 KB", 2, corpus{valueBytes: 1000}),
		cpuRow("100kb", "100 KB", 1.2, corpus{valueBytes: 100_000},
			with(entrant{client: evenkeel, variant: "lending", tunes: []string{`{"Lend":true,"BufferRecords":40}`}})),
		cpuRow("lz4", "log lines, lz4", 2, corpus{skewed: true}, codec("lz4")),
		cpuRow("zstd", "log lines, zstd", 2, corpus{skewed: true}, codec("zstd")),
	}
}

// manyPartitionsRow comes last, since the brokers take long to clear it away.
func manyPartitionsRow() row {
	return cpuRow("partitions", "100 B, 2,000 partitions", 3, corpus{valueBytes: 100}, func(r *row) { r.partitions, r.rehearsals = 2000, 2 })
}

func commandRow() row {
	return cpuRow("command", "`produce` from a file, 100 B", 3, corpus{valueBytes: 100}, func(r *row) {
		r.entrants, r.job.Duration, r.job.Records = append(atDefaults(command), tuned(kcat)...), 0, 3_000_000
	})
}

func latencyRow(name, title string, j job.Job) row {
	j.Timed, j.Senders, j.Codec, j.Chunk, j.Warm = true, 1, "none", max(j.Rate/1000, 1), 24
	j.Records, j.Skip, j.Duration = mostRecords, 50*time.Millisecond, 550*time.Millisecond
	r := row{
		heading: heading{
			Name: name, Title: title,
			Metrics: []metric{p50, p99, timed}, Targets: []target{{Metric: p50, Ratio: 1}, {Metric: p99, Ratio: 1}},
		},
		job: j, passes: 7, rehearsals: 3,
		corpus: corpus{valueBytes: 100}, partitions: 12, replicas: 3, run: (*bench).produce,
	}
	// Each has the row's linger, and no batch fills at these rates. So little is left to tune that all of it is entered.
	r.entrants = []entrant{
		{client: evenkeel, tuned: true},
		{client: franz, tuned: true},
		{client: java, tuned: true, found: choices("JVM", largeNursery)[0]},
		{client: franz, variant: "one thread", tuned: true, found: choices("Procs", 1)[0]},
	}
	return r
}

func latencyRows() []row {
	keyless := latencyRow("keyless", "keyless, one broker 20 ms slower", job.Job{Rate: 2000, Keyless: true})
	keyless.Metrics = append(keyless.Metrics, toSickBroker)
	keyless.job.Skip, keyless.job.Duration, keyless.job.Warm = 2*time.Second, 5*time.Second, 200
	keyless.corpus, keyless.partitions, keyless.replicas = corpus{valueBytes: 512}, 3, 1
	keyless.passes, keyless.rehearsals = 0, 0
	keyless.network = func(c *kafkatest.Cluster) { c.Slow(sickBroker, 20*time.Millisecond) }
	keyless.entrants = keyless.entrants[:3]
	keyless.entrants[2].tunes = []string{`{"Properties":{"partitioner.availability.timeout.ms":"5"}}`}
	// Brokers take long to compile their code for small requests, and this row sends the most.
	sync := latencyRow("sync", "one record at a time", job.Job{Sync: true})
	sync.rehearsals = 24
	return []row{
		sync,
		latencyRow("latency-0ms", "1,000 a second, no linger", job.Job{Rate: 1000}),
		latencyRow("latency-5ms", "5,000 a second, linger 5 ms", job.Job{Rate: 5000, LingerMillis: 5}),
		keyless,
	}
}

// linkRow is bound by the five batches that Kafka allows in flight, and so by how well they are filled.
func linkRow() row {
	return cpuRow("link", "1 KB, one partition across 20 ms", 1, corpus{valueBytes: 1000}, func(r *row) {
		r.Metrics, r.Targets = []metric{storedRate}, []target{{Metric: storedRate, Ratio: 1}}
		r.entrants, r.partitions, r.knobs = append(atDefaults(evenkeel), tuned(franz)...), 1, nil
		r.job.WarmUp, r.job.Skip, r.job.Duration = 0, 400*time.Millisecond, 5400*time.Millisecond
		r.network = func(c *kafkatest.Cluster) {
			for id := range c.Addrs() {
				c.Delay(int32(id), 20*time.Millisecond)
			}
		}
	})
}

// faultRow offers 15 MB a second to each broker, which fills the largest of
// the clients' buffers before Skip is over.
func faultRow() row {
	var entrants []entrant
	for _, policy := range []string{"reject", "spool", "reroute", "wait"} {
		entrants = append(entrants, entrant{client: evenkeel, variant: policy, tunes: []string{`{"OnStall":"` + policy + `"}`}})
	}
	return row{
		heading: heading{Name: "silent", Title: "one of three brokers silent", Metrics: []metric{storedShare, failedShare, blockedShare}},
		job: job.Job{
			Records: mostRecords, Rate: 90_000, Skip: 4500 * time.Millisecond, Duration: 6500 * time.Millisecond,
			Warm: 2000, Chunk: 90, Senders: 1, Codec: "none", Abandon: true,
		},
		entrants: slices.Concat(entrants, atDefaults(franz, librdkafka, java), tuned(franz, java)),
		tune:     forFaults, corpus: corpus{valueBytes: 500}, partitions: 12, replicas: 1,
		once: true, run: (*bench).produce, network: func(c *kafkatest.Cluster) { c.BlackHole(sickBroker) },
	}
}

func consumeRow() row {
	return row{
		heading: heading{
			Name: "consume", Title: "consuming in key order, 100 B",
			Metrics: []metric{perCPUSecond, perSecond}, Targets: []target{{Metric: perCPUSecond, Ratio: 2}},
		},
		entrants: append(atDefaults(evenkeel), tuned(parallel)...), job: job.Job{Records: 600_000}, tune: forConsuming,
		corpus: corpus{valueBytes: 100}, partitions: 12, replicas: 1, run: (*bench).consume,
	}
}
