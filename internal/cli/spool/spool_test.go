//go:build unix

package spool

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

// producing is a produce process whose one partition has lost its leader after record 0.
type producing struct {
	clitest.ProduceTarget
	process *exec.Cmd
	stdin   io.WriteCloser
	stderr  strings.Builder
	lines   uint64
}

func startStalledProduce(t *testing.T, flags ...string) *producing {
	p := &producing{ProduceTarget: clitest.NewProduceTarget(t, 1)}
	p.process = exec.CommandContext(t.Context(), "evenkeel", p.Args(append(flags, "-K:")...)...)
	p.process.Stderr = &p.stderr
	p.stdin, _ = p.process.StdinPipe()
	if err := p.process.Start(); err != nil {
		t.Fatal(err)
	}
	p.feed(1)
	clitest.WaitUntil(t, func() bool { return p.Fake().PartitionInfo("out", 0).HighWatermark == 1 })
	p.Kill(0)
	return p
}

func (p *producing) nextLines(n int) string {
	var text []byte
	for range n {
		text = append(logcheck.Value(fmt.Appendf(text, "key-%d:", p.lines%7), p.lines, p.lines, 100), '\n')
		p.lines++
	}
	return string(text)
}

func (p *producing) feed(lines int) bool {
	_, err := io.WriteString(p.stdin, p.nextLines(lines))
	return err == nil
}

// audit requires the first records, allows the rest, and demands each key's order.
func (p *producing) audit(required uint64, mode logcheck.Mode) {
	p.T.Helper()
	checker := logcheck.NewChecker(mode)
	for id := range p.lines {
		checker.Allow(id)
	}
	checker.RequireRange(0, required)
	for _, r := range p.Stored() {
		checker.Add(r)
	}
	if err := checker.Report().Err(); err != nil {
		p.T.Error(err)
	}
}

func spooledIn(dir string) int64 {
	s, err := spool.Read(nil, dir)
	if err != nil {
		return 0
	}
	report, _ := describeSpool(s)
	return report.Records
}

func TestInterruptedProduceSaysHowToSendTheRest(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my spool")
	p := startStalledProduce(t, "--spool", dir)
	p.feed(1000)
	clitest.WaitUntil(t, func() bool { return spooledIn(dir) >= 1000 })
	p.Produce("", "--spool", dir).WantStatus(1).WantStderr("in use by another producer")
	if _ = p.process.Process.Signal(syscall.SIGTERM); p.process.Wait() == nil {
		t.Fatal("exit status 0 with records waiting")
	}
	advice := regexp.MustCompile(`1,00[01] records waiting in .*my spool.*\n\s*(evenkeel spool drain .*)`).FindStringSubmatch(p.stderr.String())
	if advice == nil {
		t.Fatalf("no advice in: %s", &p.stderr)
	}
	clitest.Run(t, "", "spool", "inspect", dir).WantStatus(0).WantStdout("for cluster kfake", "out")
	clitest.Run(t, "", "spool", "inspect", dir, "--records").WantStatus(0).WantStdout(`"key":"key-6","value":"` + string(logcheck.Value(nil, 1000, 1000, 100)))

	p.Heal(0)
	if output, err := exec.Command("sh", "-c", advice[1]).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", advice[1], err, output)
	}
	p.audit(p.lines, logcheck.Mode{})
	clitest.Run(t, "", "spool", "inspect", dir).WantStatus(0).WantStdout("empty")
}

func TestSpoolSurvivesAKillWhileWriting(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := startStalledProduce(t, "--spool", dir)
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		for p.lines < 400_000 && p.feed(20) {
			time.Sleep(time.Millisecond)
		}
	}()
	clitest.WaitUntil(t, func() bool { return spooledIn(dir) > 0 })
	first := spooledIn(dir)
	clitest.WaitUntil(t, func() bool { return spooledIn(dir) > first })
	_ = p.process.Process.Kill()
	_ = p.process.Wait()
	<-fed

	var report spoolReport
	clitest.Run(t, "", "spool", "inspect", dir, "--json").WantStatus(0).Decode(&report)
	p.Heal(0)
	clitest.Run(t, "", "spool", "drain", dir, "-b", p.Addrs()[0]).WantStatus(0)
	p.audit(uint64(report.Records), logcheck.Mode{AtLeastOnce: true})
}

func TestProduceFirstSendsWhatAKilledRunLeftInTheDefaultSpool(t *testing.T) {
	state := t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	p := startStalledProduce(t)
	p.Produce("").WantStatus(0) // a second run at the same time gets a directory of its own
	p.feed(100)
	dirs, _ := filepath.Glob(filepath.Join(state, "evenkeel", "spool", "*", "1"))
	clitest.WaitUntil(t, func() bool { return spooledIn(dirs[0]) >= 100 })
	_ = p.process.Process.Kill()
	_ = p.process.Wait()

	p.Heal(0)
	p.Produce(p.nextLines(100), "-K:").WantStatus(0).WantStderr("The spool held 10")
	p.audit(p.lines, logcheck.Mode{AtLeastOnce: true})
}

func TestSpoolCommandsRefuseOtherDirectories(t *testing.T) {
	dir := filepath.Dir(clitest.TempFile(t, "notes.txt", ""))
	clitest.Run(t, "", "spool", "inspect", dir).WantStatus(1).WantStderr("is not a spool")
	absent := filepath.Join(dir, "absent")
	clitest.Run(t, "", "spool", "drain", absent, "-b", "127.0.0.1:1").WantStatus(1).WantStderr("no such file")
	if _, err := os.Stat(absent); err == nil {
		t.Error("drain created the directory")
	}
}
