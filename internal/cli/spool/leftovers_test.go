//go:build unix

package spool

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

// defaultRoot gives the test its own state directory, and returns the one in it that belongs to the topic.
func defaultRoot(c clitest.ProduceTarget) string {
	state := c.T.TempDir()
	c.T.Setenv("XDG_STATE_HOME", state)
	c.Produce("").WantStatus(0)
	roots, _ := filepath.Glob(filepath.Join(state, "evenkeel", "spool", "*"))
	return roots[0]
}

func TestEveryLeftoverGoesFirstUnderEveryPolicy(t *testing.T) {
	for _, flags := range [][]string{nil, {"--on-stall", "wait"}, {"--on-stall", "reject"}, {"--on-stall", "reroute"}, {"-X", "acks=0"},
		{"--spool", t.TempDir()}, {"--spool", t.TempDir(), "--on-stall", "reroute"}} {
		t.Run(strings.Join(flags[:min(len(flags), 2)], " "), func(t *testing.T) {
			c := clitest.NewProduceTarget(t, 1)
			root, now := defaultRoot(c), time.Now()
			// The first spool has the oldest record, but a later run has added to it.
			leave(c, filepath.Join(root, "1"), "out", waiting(now.Add(-4*time.Minute), "y:1"))
			leave(c, filepath.Join(root, "10"), "out", waiting(now.Add(-3*time.Minute), "x:1"))
			leave(c, filepath.Join(root, "2"), "out", waiting(now.Add(-2*time.Minute), "x:2"))
			leave(c, filepath.Join(root, "1"), "out", waiting(now.Add(-time.Minute), "x:3"))
			c.Produce("x:4\n", append(flags, "-K:")...).WantStatus(0)
			clitest.WaitUntil(t, func() bool { return len(c.Stored()) >= 5 }) // Under acks=0, the last may still be on its way.
			wantStored(c, "x:1", "x:2", "y:1", "x:3", "x:4")
		})
	}
}

func TestNothingIsSentPastALeftoverThatCannotGo(t *testing.T) {
	c := clitest.NewProduceTarget(t, 1)
	leave(c, filepath.Join(defaultRoot(c), "1"), "out", waiting(time.Now(), "x:old"))
	outage := refuseProduce(c, kerr.NotEnoughReplicas)
	failed := c.Produce("x:new\n", "-K:", "--on-stall", "wait", "-X", "delivery.timeout.ms=300").WantStatus(1).WantStderr("nothing was sent", "1 record waiting")
	outage.Remove()
	follow(t, failed.Stderr, "drain", true)
	wantStored(c, "x:old")
}

func TestLeftoverOfATopicThatTheInputTurnsToGoesFirst(t *testing.T) {
	c := clitest.NewProduceTarget(t, 1)
	must(t, c.CreateTopic("first", 1, nil))
	leave(c, filepath.Join(defaultRoot(c), "1"), "out", waiting(time.Now(), "x:old"))
	clitest.Run(t, `{"topic":"first","value":"v"}`+"\n"+`{"topic":"out","key":"x","value":"new"}`, "produce", "--json", "-b", c.Addrs()[0]).WantStatus(0)
	wantStored(c, "x:old", "x:new")
}

func TestAcksZeroSaysSentAndNeverStored(t *testing.T) {
	t.Parallel()
	if result := clitest.NewProduceTarget(t, 1).Produce("v\n", "-X", "acks=0").WantStatus(0).WantStderr("Sent 1 record"); strings.Contains(strings.ToLower(result.Stderr), "stored") {
		t.Error(result)
	}
}

// interrupter stands for a user who reads a message and presses Ctrl-C.
type interrupter struct {
	strings.Builder
	mu        sync.Mutex
	at        string
	interrupt func()
}

func (w *interrupter) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if strings.Contains(string(text), w.at) {
		w.interrupt()
	}
	return w.Builder.Write(text)
}

func TestFullSpoolAndASignalGiveALineToResumeFrom(t *testing.T) {
	t.Parallel()
	p := &producing{ProduceTarget: clitest.NewProduceTarget(t, 1)}
	dir, lines := t.TempDir(), strings.SplitAfter(p.nextLines(20_000), "\n")
	outage := refuseProduce(p.ProduceTarget, kerr.NotEnoughReplicas)
	ctx, interrupt := context.WithCancel(t.Context())
	stderr := &interrupter{at: "the spool is full", interrupt: interrupt}
	// The rate leaves some seconds before the spool, which takes about 8,000 lines, is full.
	status := clitest.RunStreams(ctx, p.Args("-K:", "--spool", dir, "--spool-size", "1MiB", "--rate", "2500", clitest.TempFile(t, "lines", strings.Join(lines, ""))),
		strings.NewReader(""), io.Discard, stderr)
	advice := regexp.MustCompile(`send again from .*lines line (\d+)`).FindStringSubmatch(stderr.String())
	if status != 1 || advice == nil || strings.Contains(stderr.String(), "all after it") {
		t.Fatalf("status %d: %s", status, stderr)
	}
	outage.Remove()
	line, _ := strconv.Atoi(advice[1])
	p.Produce(strings.Join(lines[line-1:], ""), "-K:", "--spool", dir).WantStatus(0)
	if p.audit(p.lines, logcheck.Mode{AtLeastOnce: true}); line == 1 {
		t.Error("the line is safe, but of no use")
	}
}

// The spools in testdata/released were written by the binary of the first
// release, which was stopped by a signal or killed, with 300 records waiting.
func TestSpoolsOfTheFirstReleaseDrainWhole(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"closed", "killed"} {
		p, dir := &producing{ProduceTarget: clitest.NewProduceTarget(t, 3), lines: 300}, t.TempDir()
		topics, _ := filepath.Glob(filepath.Join("testdata", "released", end, "v1", "cluster-kfake", "*"))
		id := p.Fake().TopicInfo("out").TopicID
		must(t, os.CopyFS(filepath.Join(dir, "v1", "cluster-kfake", hex.EncodeToString(id[:])), os.DirFS(topics[0])))
		runSpool(p.ProduceTarget, "drain", dir).WantStatus(0).WantStderr(fmt.Sprintf("Stored %d records", p.lines))
		p.audit(p.lines, logcheck.Mode{})
	}
}
