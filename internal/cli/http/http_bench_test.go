//go:build kafka

package http

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/route"
)

var (
	pipelineRequests = flag.Int("pipeline-requests", 10_000_000, "requests that BenchmarkHTTPPipeline ships")
	pipelineBrokers  = flag.Int("pipeline-brokers", 3, "its brokers, each of which holds every partition")
)

// tracedRequest is a line of input with a gap for its client, which carries the request's number.
type tracedRequest struct{ before, after string }

type pipelineBench struct {
	*testing.B
	cluster *kafkatest.Cluster

	seen              []atomic.Bool
	distinct, written atomic.Int64
}

func (b *pipelineBench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// BenchmarkHTTPPipeline runs two shippers and three extractors as processes, and
// kills an extractor a third of the way through. Run it with -benchtime 1x.
func BenchmarkHTTPPipeline(tb *testing.B) {
	dir := os.Getenv("EVENKEEL_TRACES")
	if dir == "" {
		tb.Skip("set EVENKEEL_TRACES to the directory of the traces")
	}
	total := int64(*pipelineRequests)
	b := &pipelineBench{B: tb, cluster: kafkatest.New(tb, kafkatest.Config{Brokers: *pipelineBrokers}), seen: make([]atomic.Bool, total)}
	requests := b.readTraces(dir)
	b.must(b.cluster.CreateTopic("http", 12, int16(*pipelineBrokers), map[string]string{"min.insync.replicas": strconv.Itoa(min(*pipelineBrokers, 2))}))
	victim := b.startExtractor()
	b.startExtractor()
	b.startExtractor()

	start := time.Now()
	var shippers errgroup.Group
	for first := range int64(2) {
		shippers.Go(func() error { return b.ship(requests, first) })
	}
	var shipErr error
	var shipping sync.WaitGroup
	shipping.Go(func() {
		shipErr = shippers.Wait()
		b.ReportMetric(float64(total)/time.Since(start).Seconds(), "shipped/s")
	})
	b.awaitOutput(total / 3)
	b.must(victim.Process.Kill())
	b.awaitOutput(total)
	elapsed := time.Since(start)
	shipping.Wait()
	b.must(shipErr)
	b.ReportMetric(float64(total)/elapsed.Seconds(), "requests/s")
	b.ReportMetric(float64(b.written.Load()-total), "repeated")
	fmt.Fprintf(os.Stderr, "all %d requests came out in %v; checking where they were stored\n", total, elapsed)
	b.checkPlacement(total)
}

func (b *pipelineBench) readTraces(dir string) (requests []tracedRequest) {
	content := func(name string) string {
		stream, err := input.OpenStream(filepath.Join(dir, name), nil)
		b.must(err)
		defer stream.Close()
		all, err := io.ReadAll(stream)
		b.must(err)
		return string(all)
	}
	parser, err := input.NewRequestParser(input.Config{})
	b.must(err)
	for line := range strings.Lines(content("semicomplete-2015.apache-combined.log.gz") + content("erddap-2024.nginx-combined.log.gz")) {
		if parser.Parse([]byte(line)) != nil {
			requests = append(requests, tracedRequest{after: line[strings.IndexByte(line, ' '):]})
		}
	}
	for line := range strings.Lines(content("nasa-1995-08-01.tsv.gz")) {
		if cells := strings.Split(line, "\t"); len(cells) > 6 && strings.HasPrefix(cells[4], "/") {
			seconds, _ := strconv.ParseInt(cells[2], 10, 64)
			line = fmt.Sprintf(" - - [%s] %q %s %s\n", time.Unix(seconds, 0).UTC().Format(input.TimeLayout), cells[3]+" "+cells[4]+" HTTP/1.0", cells[5], cells[6])
			requests = append(requests, tracedRequest{after: line})
		}
	}
	for line := range strings.Lines(content("rubygems-2017.fastly.jsonl.gz")) {
		requests = append(requests, tracedRequest{`{"client":"`, `",` + line[1:]})
	}
	for _, request := range gjson.Get(content("nytimes-2015.har.gz"), "log.entries.#.request").Array() {
		var line bytes.Buffer
		b.must(json.Compact(&line, []byte(request.Raw)))
		requests = append(requests, tracedRequest{`{"client":"`, `",` + line.String()[1:] + "\n"})
	}
	return requests
}

func (b *pipelineBench) command(args ...string) *exec.Cmd {
	return exec.CommandContext(b.Context(), "evenkeel", append(args, "-b", strings.Join(b.cluster.Addrs(), ","), "-t", "http")...)
}

// ship sends every second request.
func (b *pipelineBench) ship(requests []tracedRequest, first int64) error {
	cmd := b.command("http", "ship")
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	lines, random := bufio.NewWriterSize(stdin, 64<<10), rand.New(rand.NewPCG(uint64(first), 0))
	for id := first; id < int64(len(b.seen)); id += 2 {
		r := requests[random.IntN(len(requests))]
		line := strconv.AppendInt(append(lines.AvailableBuffer(), r.before...), id, 10)
		_, _ = lines.Write(append(line, r.after...)) // Flush reports it
	}
	return errors.Join(lines.Flush(), stdin.Close(), cmd.Wait())
}

// startExtractor returns once the extractor has partitions.
func (b *pipelineBench) startExtractor() *exec.Cmd {
	cmd := b.command("http", "extract", "-g", "extractors", "-X", "session.timeout.ms=10000")
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	stdout, err := cmd.StdoutPipe()
	b.must(err)
	stderr, err := cmd.StderrPipe()
	b.must(err)
	b.must(cmd.Start())
	var reading sync.WaitGroup
	b.Cleanup(func() { reading.Wait(); _ = cmd.Wait() })
	reading.Go(func() { b.tally(bufio.NewReaderSize(stdout, 1<<20)) })
	messages := bufio.NewReader(stderr)
	for line := ""; !strings.Contains(line, "partitions assigned"); {
		line, err = messages.ReadString('\n')
		b.must(err)
	}
	reading.Go(func() { _, _ = io.Copy(os.Stderr, messages) })
	return cmd
}

// tally passes over a last line that the kill cut short.
func (b *pipelineBench) tally(output *bufio.Reader) {
	for line, err := output.ReadSlice('\n'); err == nil; line, err = output.ReadSlice('\n') {
		_, rest, _ := bytes.Cut(line, []byte(`"client":"`))
		digits, _, _ := bytes.Cut(rest, []byte(`"`))
		id, err := strconv.Atoi(string(digits))
		if err != nil {
			b.Errorf("an extractor wrote %s", line)
		} else if b.written.Add(1); !b.seen[id].Swap(true) {
			b.distinct.Add(1)
		}
	}
}

func (b *pipelineBench) awaitOutput(requests int64) {
	last, grewAt := int64(0), time.Now()
	for ; last < requests; time.Sleep(20 * time.Millisecond) {
		if now := b.distinct.Load(); now > last {
			last, grewAt = now, time.Now()
		} else if time.Since(grewAt) > time.Minute {
			b.Fatalf("only %d of %d requests came out", last, len(b.seen))
		}
	}
}

// checkPlacement requires each key to keep to one partition until its release.
func (b *pipelineBench) checkPlacement(total int64) {
	seeds := []kgo.Opt{kgo.SeedBrokers(b.cluster.Addrs()...), kgo.FetchMaxBytes(4 << 20)}
	type keyFacts struct {
		released time.Time
		home     int32
	}
	keys, releases := map[string]*keyFacts{}, 0
	factsOf := func(r *kgo.Record) *keyFacts {
		if keys[string(r.Key)] == nil {
			keys[string(r.Key)] = &keyFacts{home: -1}
		}
		return keys[string(r.Key)]
	}
	b.must(logcheck.Read(b.Context(), seeds, evenkeel.ReleasesTopic("http"), func(r *kgo.Record) {
		if facts := factsOf(r); facts.released.IsZero() {
			facts.released = r.Timestamp
			releases++
		}
	}))
	loads := make([]int64, 12)
	var stored, spread, early, strayed int64
	var lingered time.Duration
	b.must(logcheck.Read(b.Context(), seeds, "http", func(r *kgo.Record) {
		facts := factsOf(r)
		loads[r.Partition]++
		if stored++; len(r.Headers) > 0 {
			// A record's time is read once in a burst, so it may be a tick old.
			if spread++; facts.released.IsZero() || r.Timestamp.Add(100*time.Millisecond).Before(facts.released) {
				early++
			}
			return
		}
		if facts.home >= 0 && facts.home != r.Partition {
			strayed++
		}
		if facts.home = r.Partition; !facts.released.IsZero() {
			lingered = max(lingered, r.Timestamp.Sub(facts.released))
		}
	}))
	if stored != total || early > 0 || strayed > 0 {
		b.Errorf("%d of %d are stored; %d were spread before their release, and %d pinned ones left home", stored, total, early, strayed)
	}
	b.ReportMetric(route.Imbalance(loads), "imbalance")
	b.ReportMetric(float64(len(keys)), "keys")
	b.ReportMetric(float64(releases), "released")
	b.ReportMetric(float64(spread), "spread")
	b.ReportMetric(lingered.Seconds(), "s/longest-home-after-release")
}
