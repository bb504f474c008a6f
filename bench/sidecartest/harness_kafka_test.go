//go:build kafka

package sidecartest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

const (
	partitions = 6
	patience   = 2 * time.Minute
)

// The tests share a cluster and break it, so they run one at a time.
var (
	cluster *kafkatest.Cluster
	scratch string // holds the programs
	topics  atomic.Int32
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) (err error) {
	if scratch, err = os.MkdirTemp("", "evenkeel-sidecar-"); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := command("go", "build", "-C", "../..", "-o", scratch, "./cmd/evenkeel"); err != nil {
		return err
	}
	if cluster, err = kafkatest.Start(kafkatest.Config{Proxied: true, Properties: map[string]string{"min.insync.replicas": "2"}}); err != nil {
		return err
	}
	defer cluster.Close()
	m.Run()
	return nil
}

func command(argv ...string) error {
	if printed, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", argv[0], err, printed)
	}
	return nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitUntil(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func newTopic(t testing.TB, replicas int16, configs map[string]string) string {
	name := fmt.Sprint("topic-", topics.Add(1))
	must(t, cluster.CreateTopic(name, partitions, replicas, configs))
	return name
}

func read(t testing.TB, topic string, visit func(*kgo.Record)) {
	t.Helper()
	must(t, logcheck.Read(t.Context(), []kgo.Opt{kgo.SeedBrokers(cluster.DirectAddrs()...)}, topic, visit))
}

func blackHole(t testing.TB, brokers ...int32) {
	t.Cleanup(heal)
	for _, id := range brokers {
		cluster.BlackHole(id)
	}
}

func heal() {
	for id := range int32(3) {
		cluster.Heal(id)
	}
}

// sidecar is the real program, which keeps its address when it starts again.
type sidecar struct {
	t                testing.TB
	args             []string
	address, metrics string
	logPath          string
	cmd              *exec.Cmd
	child            kafkatest.Child
}

var ports atomic.Int32

// freeAddress is below the ports that Linux hands out, so nothing takes it during a restart.
func freeAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 10_000+os.Getpid()%100*100+int(ports.Add(1)))
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
}

func startSidecar(t testing.TB, args ...string) *sidecar {
	s := &sidecar{t: t, address: freeAddress(), metrics: freeAddress(), logPath: filepath.Join(t.TempDir(), "log")}
	s.args = append([]string{"sidecar", "-b", strings.Join(cluster.Addrs(), ","), "--listen", s.address, "--metrics", s.metrics}, args...)
	t.Cleanup(func() {
		if s.kill(); t.Failed() {
			t.Logf("the log of the sidecar at %s:\n%.3000s", s.address, regexp.MustCompile(`(?m)^.*(partition stalled|spooling the|moving again|recovered).*\n`).ReplaceAllString(s.log(), ""))
		}
	})
	must(t, s.start())
	return s
}

func (s *sidecar) start() error {
	logFile, err := os.OpenFile(s.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer logFile.Close()
	stdout, childEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdout.Close()
	s.cmd = exec.Command(filepath.Join(scratch, "evenkeel"), s.args...)
	s.cmd.Stdout, s.cmd.Stderr = childEnd, logFile
	s.child, err = kafkatest.StartChild(s.cmd)
	if childEnd.Close(); err == nil {
		_, err = bufio.NewReader(stdout).ReadString('\n')
	}
	return err
}

func (s *sidecar) stop() error {
	return errors.Join(s.cmd.Process.Signal(syscall.SIGTERM), s.child.Err())
}

func (s *sidecar) kill() {
	_ = s.cmd.Process.Kill() // it may have ended
	<-s.child.Exited()
}

func (s *sidecar) log() string {
	text, _ := os.ReadFile(s.logPath) // an empty one fails the test that wants it
	return string(text)
}

// metric takes a series without the prefix evenkeel_.
func (s *sidecar) metric(series string) float64 {
	response, err := http.Get("http://" + s.metrics + "/metrics")
	must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(s.t, err)
	found := regexp.MustCompile(`(?m)^(?:evenkeel_)?` + regexp.QuoteMeta(series) + ` (\S+)$`).FindSubmatch(text)
	if found == nil {
		s.t.Fatalf("there is no metric %s", series)
	}
	value, err := strconv.ParseFloat(string(found[1]), 64)
	must(s.t, err)
	return value
}

func (s *sidecar) batches(answer string) float64 {
	return s.metric(`sidecar_batches_total{answer="` + answer + `"}`)
}

func (s *sidecar) waitUntilDrained() {
	waitUntil(s.t, "the spool has drained", func() bool {
		return s.metric("producer_spooled_records")+s.metric("producer_pending_records") == 0
	})
}

func (s *sidecar) options(topic string) options {
	return options{brokers: []string{s.address}, topic: topic, codec: "none", idempotent: true}
}
