//go:build unix

package http

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/keeltest"
)

// webServer writes numbered requests to a log at a steady rate, in pieces that end anywhere.
type webServer struct {
	*testing.T
	path string
	rate int // lines a second

	mu        sync.Mutex
	file      *os.File
	pending   []byte
	lines     int
	rotations int
}

func (w *webServer) must(err error) {
	if w.Helper(); err != nil {
		w.Error(err)
	}
}

func (w *webServer) serve(stop <-chan struct{}) {
	for start, ticks := time.Now(), time.Tick(2*time.Millisecond); ; {
		select {
		case <-stop:
			return
		case <-ticks:
		}
		w.mu.Lock()
		for due := int(time.Since(start).Seconds() * float64(w.rate)); w.lines < due; w.lines++ {
			w.pending = fmt.Appendf(w.pending, `192.0.2.1 - - [17/May/2015:10:05:03 +0000] "GET /api/orders/%d?page=2 HTTP/1.1" 200 5 "-" "curl/8.5.0"`+"\n", w.lines)
		}
		w.write(max(len(w.pending)-rand.IntN(40), 0))
		w.mu.Unlock()
	}
}

func (w *webServer) write(bytes int) {
	_, err := w.file.Write(w.pending[:bytes])
	w.must(err)
	w.pending = w.pending[bytes:]
}

// reopen ends the line that it is writing, as a server does when it is told of a rotation.
func (w *webServer) reopen() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file != nil {
		w.write(len(w.pending))
		w.must(w.file.Close())
	}
	var err error
	w.file, err = os.OpenFile(w.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	w.must(err)
}

// rotate takes turns at the two kinds. The server stands still for a copy, since
// what it wrote between the copying and the truncation would be in no file.
func (w *webServer) rotate(lateWrites time.Duration) {
	for n := w.rotations; n > 0; n-- {
		w.must(os.Rename(fmt.Sprint(w.path, ".", n), fmt.Sprint(w.path, ".", n+1)))
	}
	if w.rotations++; w.rotations%2 == 0 {
		w.must(os.Rename(w.path, w.path+".1"))
		w.must(os.WriteFile(w.path, nil, 0o600))
		time.Sleep(lateWrites)
		w.reopen()
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.write(len(w.pending))
	content, err := os.ReadFile(w.path)
	w.must(err)
	w.must(os.WriteFile(w.path+".1", content, 0o600))
	w.must(w.file.Truncate(0))
}

// shipper is a process of http ship --follow.
type shipper struct {
	*exec.Cmd
	messages *bufio.Reader
}

func startShipper(t *testing.T, state string, args ...string) shipper {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "evenkeel", append([]string{"http", "ship", "--follow", "--templates"}, args...)...)
	cmd.Env = append(os.Environ(), "XDG_STATE_HOME="+state, "GORACE=atexit_sleep_ms=0")
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	messages, said := bufio.NewReader(stderr), ""
	for line := ""; err == nil && !strings.HasPrefix(line, "following"); said += line {
		line, err = messages.ReadString('\n')
	}
	if err != nil {
		t.Fatalf("the shipper did not start: %v: %s", err, said)
	}
	return shipper{cmd, messages}
}

// end allows one failure after SIGTERM: a slow Kafka leaves records in the spool, for the next run.
func (s shipper) end(t *testing.T, signal syscall.Signal) (clean bool) {
	t.Helper()
	if err := s.Process.Signal(signal); err != nil {
		t.Fatal(err)
	}
	said, _ := io.ReadAll(s.messages)
	err := s.Wait()
	if signal == syscall.SIGTERM && err != nil && !strings.Contains(string(said), "spool drain") || strings.Contains(string(said), "can no longer be found") {
		t.Errorf("the shipper ended with %v: %s", err, said)
	}
	return err == nil
}

// ordeal has as many rotations as restarts. Half of the rotations come while the shipper is down.
type ordeal struct {
	brokers        []string
	topic          string
	signal         syscall.Signal
	rate, restarts int
	uptime         time.Duration
}

func (o ordeal) run(t *testing.T) {
	w := &webServer{T: t, path: filepath.Join(t.TempDir(), "access.log"), rate: o.rate}
	w.reopen()
	state, stop := t.TempDir(), make(chan struct{})
	var serving sync.WaitGroup
	serving.Go(func() { w.serve(stop) })
	halt := sync.OnceFunc(func() { close(stop); serving.Wait(); w.reopen() })
	defer halt()
	start := func() shipper {
		return startShipper(t, state, "-b", strings.Join(o.brokers, ","), "-t", o.topic, w.path)
	}

	began, cleanEnds := time.Now(), 0
	for restart := range o.restarts {
		s := start()
		if time.Sleep(rand.N(o.uptime)); restart%4 < 2 {
			w.rotate(o.uptime / 4)
		}
		if time.Sleep(rand.N(o.uptime)); s.end(t, o.signal) {
			cleanEnds++
		}
		if restart%4 == 3 {
			w.rotate(o.uptime / 4)
			time.Sleep(o.uptime / 4)
			w.rotate(o.uptime / 4)
		}
	}
	last := start()
	halt()
	elapsed := time.Since(began)
	clitest.WaitUntil(t, func() bool { distinct, _ := o.stored(t, w.lines); return distinct == w.lines })
	if !last.end(t, syscall.SIGTERM) {
		t.Error("with everything stored, SIGTERM did not give status 0")
	}
	_, total := o.stored(t, w.lines)
	if o.signal == syscall.SIGTERM && total != w.lines {
		t.Errorf("%d lines gave %d records", w.lines, total)
	}
	t.Logf("%d lines in %v, %d rotations, %d restarts (%d with status 0): none is missing, and %d were repeated",
		w.lines, elapsed.Round(time.Second), w.rotations, o.restarts, cleanEnds, total-w.lines)
}

func (o ordeal) stored(t *testing.T, lines int) (distinct, total int) {
	seen := make([]bool, lines)
	err := logcheck.Read(t.Context(), []kgo.Opt{kgo.SeedBrokers(o.brokers...)}, o.topic, func(r *kgo.Record) {
		n := int(gjson.GetBytes(r.Value, `fields.path\.id`).Int())
		if total++; string(r.Key) != "/api/orders/{id}" || n >= lines || !strings.HasSuffix(string(r.Value), `"curl/8.5.0"}}`) {
			t.Fatalf("no line gives %s %s", r.Key, r.Value)
		}
		if !seen[n] {
			seen[n], distinct = true, distinct+1
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return distinct, total
}

func TestAFollowedLogArrivesWholeThroughRotationsAndRestarts(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			cluster := keeltest.New(t, keeltest.Config{Brokers: 1, Topics: map[string]int32{"http": 3}})
			ordeal{brokers: cluster.Addrs(), topic: "http", signal: signal, rate: 2000, restarts: 4, uptime: 100 * time.Millisecond}.run(t)
		})
	}
}
