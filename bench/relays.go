package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

// A relay stands between stock Java and the brokers. Its figure for CPU time is its own.
const (
	sidecar      = "evenkeel sidecar"
	kroxylicious = "kroxylicious"
)

const clientPerCPUSecond metric = "the client's records per CPU-second"

func relayRows() []row {
	cost := func(name, title, codec, spread string, ratio float64) row {
		return cpuRow("sidecar-"+name, "Java through the sidecar, "+title, ratio, corpus{valueBytes: 100, skewed: spread != ""}, func(r *row) {
			r.Metrics, r.knobs = []metric{perCPUSecond, clientPerCPUSecond, perSecond}, nil
			r.Targets = []target{{Metric: perCPUSecond, Ratio: ratio, Against: java}, {Metric: perCPUSecond, Ratio: 2, Against: kroxylicious}}
			r.entrants = []entrant{{client: java}, {client: sidecar}, {client: kroxylicious}}
			r.job.Codec, r.job.Spread, r.job.Duration, r.run = codec, spread, 0, (*bench).relay
			r.job.Records, r.job.WarmUp = 1_000_000, 0
		})
	}
	sync := latencyRow("sidecar-sync", "Java through the sidecar, one record at a time", job.Job{Sync: true})
	sync.Targets = []target{{Metric: p50, Ratio: 1 / 1.5, Against: java}}
	sync.entrants = []entrant{{client: java, tuned: true}, {client: sidecar, tuned: true}, {client: kroxylicious, tuned: true}}
	sync.run, sync.rehearsals, sync.passes = (*bench).relay, 8, 3
	return []row{
		cost("none", "no key moves", "none", "", 8), cost("lz4", "no key moves, lz4", "lz4", "", 8),
		cost("hot", "hot keys spread", "none", "hot", 3), cost("hot-lz4", "hot keys spread, lz4", "lz4", "hot", 3), sync,
	}
}

// traceRows has a row for each known trace in dir, whose keys the sidecar is to spread.
func traceRows(dir string) (rows []row, err error) {
	if dir == "" {
		return nil, nil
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
		if _, err = os.Stat(path); err != nil {
			continue
		}
		rows = append(rows, row{
			heading: heading{Name: "sidecar-even-" + trace.name, Title: "the sidecar's spreading of " + trace.name, Metrics: []metric{imbalance}},
			// A client that is behind sends a batch of each partition in turn, which hides the skew in its own buffer.
			entrants: []entrant{
				{client: java}, {client: sidecar, variant: "flat out"}, {client: sidecar, variant: "50,000 a second", tunes: []string{`{"Rate":50000}`}},
			},
			job:    job.Job{Records: 1_000_000, Warm: 100, Chunk: 128, Senders: 1, Codec: "none", Spread: "hot"},
			corpus: corpus{valueBytes: 100, skewed: true, trace: path, keyFields: trace.key}, partitions: 12, replicas: 1,
			once: true, run: (*bench).relay,
		})
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("-traces holds none of the traces that relays.go names: %w", err)
	}
	return rows, nil
}

// relay has Java send the row's records through the entrant, or directly if that is Java.
func (b *bench) relay(r row, e entrant) (sample, error) {
	client := entrant{client: java, tuned: e.tuned, tunes: e.tunes}
	if e.client == java {
		s, err := b.produce(r, client)
		if err == nil {
			s[clientPerCPUSecond] = s[perCPUSecond]
		}
		return s, err
	}
	w, err := b.relayFor(r, e)
	if err != nil {
		return nil, err
	}
	r.job.Brokers, r.job.AnyCodec = []string{w.address}, true
	before, err := b.endOffsets(r.job.Topic)
	if err != nil {
		return nil, err
	}
	workBefore, compilingBefore := threadTimes(w.cmd.Process.Pid)
	s, err := b.produce(r, client)
	if err != nil {
		return nil, err
	}
	work, compiled := threadTimes(w.cmd.Process.Pid)
	after, err := b.endOffsets(r.job.Topic)
	records := float64(after.since(before).total())
	s[clientPerCPUSecond], s[perCPUSecond] = s[perCPUSecond], records/(work-workBefore).Seconds()
	s[compiling] += 100 * (compiled - compilingBefore).Seconds() / (work - workBefore).Seconds()
	return s, err
}

// relayFor keeps a JVM warm from row to row. The sidecar starts again, since its flags name the topic and it remembers hot keys.
func (b *bench) relayFor(r row, e entrant) (*worker, error) {
	if w := b.workers[e.client]; w != nil {
		if w.purpose == r.Name+e.variant || e.client != sidecar {
			return w, nil
		}
		w.stop()
	}
	brokers := strings.Join(r.job.Brokers, ",")
	args := []string{brokers, strconv.Itoa(20_000 + rand.IntN(10_000))} // below the ports that Linux hands out
	if e.client == sidecar {
		args = []string{"-b", brokers, "--listen", "0", "--spool", "spool-" + r.Name}
		if r.job.Spread != "" {
			args = append(args, "--spread", r.job.Topic+"="+r.job.Spread)
		}
	}
	w, err := b.startWorker(e.client, "", args...)
	if err != nil {
		return nil, err
	}
	b.workers[e.client], w.purpose = w, r.Name+e.variant
	_, err = fmt.Fscanln(w.out, &w.address)
	return w, err
}

func (p *programs) kroxyliciousArgv() ([]string, error) {
	jars, err := p.jarsOf("worker/kroxylicious/pom.xml")
	if err != nil {
		return nil, err
	}
	classes := filepath.Join(p.dir, "relay-classes")
	_, err = p.buildOnce(classes, "javac", "-proc:none", "-cp", jars+"/*", "-d", classes, "worker/kroxylicious/Relay.java")
	return []string{"java", "-cp", classes + ":" + jars + "/*", "Relay"}, err
}

// threadTimes sets a JVM's compilers apart, as its worker does. Neither relay ends its threads.
func threadTimes(pid int) (work, compiling time.Duration) {
	tasks, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid)) // only a bad pattern fails
	for _, task := range tasks {
		name, _ := os.ReadFile(task + "/comm")
		stats, _ := os.ReadFile(task + "/schedstat")
		var spent int64
		_, _ = fmt.Sscan(string(stats), &spent)
		if strings.Contains(string(name), "CompilerThre") {
			compiling += time.Duration(spent)
		} else {
			work += time.Duration(spent)
		}
	}
	return work, compiling
}
