//go:build unix

package spool

import (
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/keeltest"
)

// outage is a story of produce processes, on embedded or real brokers.
type outage struct {
	t       *testing.T
	brokers []string
	state   string // has the default spools
	lines   uint64
}

func newOutage(t *testing.T, brokers []string) *outage {
	return &outage{t: t, brokers: brokers, state: t.TempDir()}
}

type process struct {
	*exec.Cmd
	stdin  io.WriteCloser
	stderr strings.Builder
}

func (o *outage) produce(program string, flags ...string) *process {
	p := &process{Cmd: exec.CommandContext(o.t.Context(), program, append([]string{"produce", "-b", strings.Join(o.brokers, ","), "-t", "out", "-K:"}, flags...)...)}
	p.Env, p.Stderr = append(p.Environ(), "XDG_STATE_HOME="+o.state), &p.stderr
	p.stdin, _ = p.StdinPipe()
	must(o.t, p.Start())
	return p
}

func (o *outage) feed(p *process, lines int) {
	o.t.Helper()
	var text []byte
	for range lines {
		text = append(logcheck.Value(fmt.Appendf(text, "key-%d:", o.lines%50), o.lines, o.lines, 100), '\n')
		o.lines++
	}
	if _, err := p.stdin.Write(text); err != nil {
		o.t.Fatalf("%v: %v: %s", err, p.Wait(), &p.stderr)
	}
}

func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

// end closes the input, and wants an exit status.
func (p *process) end(t *testing.T, status int) string {
	t.Helper()
	_ = p.stdin.Close()
	if _ = p.Wait(); p.ProcessState.ExitCode() != status {
		t.Fatalf("%v, want status %d: %s", p.ProcessState, status, &p.stderr)
	}
	return p.stderr.String()
}

func (o *outage) spools() []string {
	dirs, _ := filepath.Glob(filepath.Join(o.state, "evenkeel", "spool", "*", "*"))
	return dirs
}

func (o *outage) waitForSpooled(records int64) {
	o.t.Helper()
	clitest.WaitUntil(o.t, func() bool {
		var total int64
		for _, dir := range o.spools() {
			total += spooledIn(dir)
		}
		return total >= records
	})
}

func (o *outage) stored() (records []*kgo.Record) {
	o.t.Helper()
	clitest.WaitUntil(o.t, func() bool { // A new topic's leaders take a moment.
		records = nil
		return logcheck.Read(o.t.Context(), []kgo.Opt{kgo.SeedBrokers(o.brokers...)}, "out", func(r *kgo.Record) { records = append(records, r) }) == nil
	})
	return records
}

// audit wants every line from first on, with each key's first copies in order.
func (o *outage) audit(first uint64, mode logcheck.Mode) {
	o.t.Helper()
	checker := logcheck.NewChecker(mode)
	checker.RequireRange(first, o.lines)
	for _, r := range o.stored() {
		checker.Add(r)
	}
	report := checker.Report()
	must(o.t, report.Err())
	o.t.Logf("%d records are stored, %d of them repeats", report.Records, report.Repeated.Count)
}

// killTwiceInAnOutage leaves 2*lines in the default spool, half of them from a
// process that never heard from a broker.
func (o *outage) killTwiceInAnOutage(lines int, cutOff func(), flags ...string) {
	o.t.Helper()
	before := o.produce("evenkeel", flags...)
	o.feed(before, 1)
	clitest.WaitUntil(o.t, func() bool { return len(o.stored()) == 1 })
	cutOff()
	o.feed(before, lines)
	o.waitForSpooled(int64(lines))
	before.kill()

	during := o.produce("evenkeel", flags...)
	o.feed(during, lines)
	o.waitForSpooled(int64(2 * lines))
	during.kill()
}

// restartThroughAnOutage has a third process start in the outage, and outlast it.
func (o *outage) restartThroughAnOutage(lines int, cutOff, heal func(), flags ...string) {
	o.t.Helper()
	o.killTwiceInAnOutage(lines, cutOff, flags...)
	last := o.produce("evenkeel", flags...)
	o.feed(last, lines)
	o.waitForSpooled(int64(3 * lines))
	heal()
	o.feed(last, lines)
	last.end(o.t, 0)
	o.audit(0, logcheck.Mode{AtLeastOnce: true})
}

// restartIntoAReplacedTopic has the topic replaced before a process that started from memory can see it.
func (o *outage) restartIntoAReplacedTopic(lines int, cutOff, replaceAndHeal func()) {
	o.t.Helper()
	o.killTwiceInAnOutage(lines, cutOff)
	last := o.produce("evenkeel")
	o.feed(last, lines)
	o.waitForSpooled(int64(3 * lines))
	replaceAndHeal()
	said := last.end(o.t, 1)
	if got := len(o.stored()); got > 0 {
		o.t.Fatalf("%d records reached the new topic", got)
	}
	follow(o.t, said, "resend", true)
	o.audit(1, logcheck.Mode{AtLeastOnce: true})
}

// restartBesideAnotherCluster gives a process one address that it remembers,
// and others that turn out to be a stranger's once that answers.
func (o *outage) restartBesideAnotherCluster(lines int, strangers []string, cutOff, healStranger, heal func()) {
	o.t.Helper()
	own := o.brokers
	o.killTwiceInAnOutage(lines, cutOff)
	o.brokers = append(slices.Clone(strangers), own[0])
	last := o.produce("evenkeel", "-X", "delivery.timeout.ms=2000")
	o.feed(last, lines)
	o.waitForSpooled(int64(3 * lines))
	healStranger()
	said := last.end(o.t, 1)
	if o.brokers = strangers; len(o.stored()) > 0 {
		o.t.Fatalf("%d records reached the other cluster: %s", len(o.stored()), said)
	}
	heal()
	o.brokers = own
	o.produce("evenkeel").end(o.t, 0)
	o.audit(0, logcheck.Mode{AtLeastOnce: true})
}

func allBrokers(c *keeltest.Cluster, do func(id int32)) func() {
	return func() {
		for id := range c.Addrs() {
			do(int32(id))
		}
	}
}

func TestProduceIsKilledAndRestartedWhileNoBrokerAnswers(t *testing.T) {
	t.Parallel()
	c := clitest.NewProduceTarget(t, 6)
	newOutage(t, c.Addrs()).restartThroughAnOutage(500, allBrokers(c.Cluster, c.Kill), allBrokers(c.Cluster, c.Heal), "--spread", "released")
}

func TestWhatProduceRemembersNeverReachesAReplacedTopic(t *testing.T) {
	t.Parallel()
	c := clitest.NewProduceTarget(t, 6)
	newOutage(t, c.Addrs()).restartIntoAReplacedTopic(100, allBrokers(c.Cluster, c.Kill), func() {
		must(t, c.DeleteTopic("out"))
		must(t, c.CreateTopic("out", 4, nil))
		allBrokers(c.Cluster, c.Heal)()
	})
}

func TestWhatProduceRemembersNeverReachesAnotherCluster(t *testing.T) {
	t.Parallel()
	c := clitest.NewProduceTarget(t, 6)
	other := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"out": 6}, Options: []kfake.Opt{kfake.ClusterID("elsewhere")}})
	var asked atomic.Int32
	other.Fake().ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		asked.Add(1)
		return nil, nil, false
	})
	allBrokers(other, other.Kill)()
	newOutage(t, c.Addrs()).restartBesideAnotherCluster(100, other.Addrs(), allBrokers(c.Cluster, c.Kill), func() {
		allBrokers(other, other.Heal)()
		clitest.WaitUntil(t, func() bool { return asked.Load() > 3 })
	}, allBrokers(c.Cluster, c.Heal))
}

func TestOutageIsAnErrorForWhatNoSpoolRemembers(t *testing.T) {
	t.Parallel()
	c := clitest.NewProduceTarget(t, 1)
	o := newOutage(t, c.Addrs())
	o.produce("evenkeel").end(t, 0)
	allBrokers(c.Cluster, c.Kill)()
	o.produce("evenkeel", "-t", "other").end(t, 1)
	o.produce("evenkeel", "--spool", t.TempDir()).end(t, 1)

	// A second run at the same time borrows the first one's memory.
	first, second := o.produce("evenkeel"), o.produce("evenkeel")
	o.feed(first, 1)
	o.feed(second, 1)
	o.waitForSpooled(2)
	first.kill()
	second.kill()

	stranger := clitest.NewProduceTarget(t, 1)
	allBrokers(stranger.Cluster, stranger.Kill)()
	o.brokers = stranger.Addrs()
	if said := o.produce("evenkeel").end(t, 1); !strings.Contains(said, "cannot reach the cluster") {
		t.Error(said)
	}
}

func TestRerouteWithASpoolKeepsAStalledPartitionsKeysFlowing(t *testing.T) {
	t.Parallel()
	c, dir := clitest.NewProduceTarget(t, 3), t.TempDir()
	o := newOutage(t, c.Addrs())
	p := o.produce("evenkeel", "--on-stall", "reroute", "--spool", dir)
	o.feed(p, 50)
	clitest.WaitUntil(t, func() bool { return len(o.stored()) == 50 })
	c.LoseReplies(0)
	o.feed(p, 50)
	clitest.WaitUntil(t, func() bool { return spooledIn(dir) > 0 })
	clitest.WaitUntil(t, func() bool {
		o.feed(p, 50)
		return slices.ContainsFunc(o.stored(), func(r *kgo.Record) bool { return len(r.Headers) > 0 })
	})
	c.Heal(0)
	p.end(t, 0)
	o.audit(0, logcheck.Mode{ExemptMoved: true})
}
