//go:build kafka

package sidecartest

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

type options struct {
	brokers      []string
	topic, codec string
	idempotent   bool
	properties   []string // for Java and librdkafka
}

// answer is what a client told its application. The offset is negative if it gave none.
type answer struct {
	partition int32
	offset    int64
	err       error
}

// client is a Kafka client, and its driver.
type client struct {
	name        string
	idempotence []bool // the ways to try it, its default first
	codecs      []string
	inProcess   goClient
	argv        func(testing.TB) []string
}

var (
	allCodecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}
	java      = client{name: "java", idempotence: []bool{true, false}, codecs: allCodecs, argv: func(t testing.TB) []string { return javaArgv(t, "Send") }}
	kcat      = client{name: "kcat", idempotence: []bool{false, true}, codecs: allCodecs}
	confluent = client{name: "confluent-kafka", idempotence: []bool{false, true}, codecs: allCodecs, argv: pythonArgv("confluent-kafka")}
	python    = client{name: "kafka-python", idempotence: []bool{true, false}, codecs: allCodecs, argv: pythonArgv("kafka-python")}
)

func clients() []client {
	all := []client{
		java, kcat,
		{name: "franz-go", idempotence: []bool{true, false}, codecs: allCodecs, inProcess: franzGo},
		{name: "sarama", idempotence: []bool{false, true}, codecs: allCodecs, inProcess: ibmSarama},
		{name: "kafka-go", idempotence: []bool{false}, codecs: allCodecs, inProcess: kafkaGo},
	}
	if kafkatest.Full() {
		all = append(all, confluent, python, client{name: "kafkajs", idempotence: []bool{false, true}, codecs: allCodecs[:2], argv: nodeArgv})
	}
	return all
}

var compileJava = sync.OnceValue(func() error {
	return command("javac", "-proc:none", "-cp", cluster.Classpath(), "-d", scratch, "testdata/Send.java")
})

func javaArgv(t testing.TB, class string) []string {
	jars, err := kafkatest.Classpath(kafkatest.DefaultVersion)
	must(t, errors.Join(err, compileJava()))
	return []string{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=off", "-cp", scratch + ":" + jars, class}
}

var installPython = sync.OnceValue(func() error {
	return errors.Join(command("python3", "-m", "venv", filepath.Join(scratch, "python")),
		command(filepath.Join(scratch, "python/bin/pip"), "install", "confluent-kafka==2.16.2", "kafka-python==3.0.13", "lz4", "zstandard", "python-snappy"))
})

func pythonArgv(library string) func(testing.TB) []string {
	return func(t testing.TB) []string {
		must(t, installPython())
		return []string{filepath.Join(scratch, "python/bin/python"), "testdata/send.py", library}
	}
}

var installNode = sync.OnceValue(func() error { return command("npm", "install", "--prefix", scratch, "kafkajs@2.2.4") })

func nodeArgv(t testing.TB) []string {
	must(t, installNode())
	return []string{"env", "NODE_PATH=" + filepath.Join(scratch, "node_modules"), "node", "--no-warnings", "testdata/send.js"}
}

// run is one client at work.
type run struct {
	t     testing.TB
	sent  []*kgo.Record
	queue chan *kgo.Record // long, so that a client that blocks does not stop the story
	ended chan error

	mu      sync.Mutex
	answers map[int]answer
	heard   func(number int) // if set, it is called under mu
}

func (c client) start(t testing.TB, o options) *run {
	r := &run{t: t, queue: make(chan *kgo.Record, 1<<20), ended: make(chan error, 1), answers: map[int]answer{}}
	switch {
	case c.inProcess != nil:
		go func() {
			r.ended <- c.inProcess(o, func(yield func(int, *kgo.Record) bool) {
				number := 0
				for record := range r.queue {
					if number++; !yield(number-1, record) {
						return
					}
				}
			}, r.report)
		}()
	case c.argv != nil:
		r.spawn(slices.Concat(c.argv(t), []string{strings.Join(o.brokers, ","), o.topic, o.codec, strconv.FormatBool(o.idempotent)}, o.properties), driverLine)
	default:
		argv := []string{"kcat", "-P", "-E", "-Z", "-K:", "-H", "from=kcat", "-b", strings.Join(o.brokers, ","), "-t", o.topic, "-z", o.codec}
		for _, property := range append(o.properties, fmt.Sprint("enable.idempotence=", o.idempotent), "batch.size=200000") {
			argv = append(argv, "-X", property)
		}
		r.spawn(argv, kcatLine)
	}
	return r
}

func driverLine(w io.Writer, r *kgo.Record) {
	field := func(b []byte) string {
		if b == nil {
			return "-"
		}
		return "=" + base64.StdEncoding.EncodeToString(b)
	}
	fmt.Fprint(w, field(r.Key), " ", field(r.Value), " ", r.Timestamp.UnixMilli())
	for _, h := range r.Headers {
		fmt.Fprint(w, " ", h.Key, " ", field(h.Value))
	}
	fmt.Fprintln(w)
}

// kcatLine has no room for times and headers. kcat's only answer is its exit status.
func kcatLine(w io.Writer, r *kgo.Record) { fmt.Fprintf(w, "%s:%x\n", r.Key, r.Value) }

func (r *run) spawn(argv []string, line func(io.Writer, *kgo.Record)) {
	var stderr strings.Builder
	cmd := exec.CommandContext(r.t.Context(), argv[0], argv[1:]...)
	stdin, err := cmd.StdinPipe()
	must(r.t, err)
	stdout, childEnd, err := os.Pipe()
	must(r.t, err)
	defer childEnd.Close()
	cmd.Stdout, cmd.Stderr = childEnd, &stderr
	child, err := kafkatest.StartChild(cmd)
	must(r.t, err)
	go func() {
		defer stdin.Close()
		buffered := bufio.NewWriter(stdin)
		for record := range r.queue {
			if line(buffered, record); len(r.queue) == 0 {
				_ = buffered.Flush() // a client that has died says so by its status
			}
		}
	}()
	go func() {
		defer stdout.Close()
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			var a answer
			number := -1
			if _, err := fmt.Sscan(lines.Text(), &number, &a.partition, &a.offset); err != nil {
				a.err = errors.New(lines.Text())
			}
			r.report(number, a)
		}
		if err := child.Err(); err != nil {
			r.ended <- fmt.Errorf("%w: %.2000s", err, &stderr)
		}
		close(r.ended)
	}()
}

func (r *run) report(number int, a answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answers[number] = a; r.heard != nil {
		r.heard(number)
	}
}

func (r *run) answered() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.answers)
}

func (r *run) send(records ...*kgo.Record) {
	for _, record := range records {
		r.sent = append(r.sent, record)
		r.queue <- record
	}
}

// end waits for the client, and returns its first failure.
func (r *run) end() (err error) {
	close(r.queue)
	select {
	case err = <-r.ended:
	case <-time.After(patience):
		return fmt.Errorf("the client is stuck, with %d of %d records answered", r.answered(), len(r.sent))
	}
	for number, a := range r.answers {
		if a.err != nil {
			return fmt.Errorf("record %d: %w", number, a.err)
		}
	}
	if n := len(r.answers); err == nil && n > 0 && n != len(r.sent) {
		return fmt.Errorf("%d of %d records were answered", n, len(r.sent))
	}
	return err
}
