//go:build kafka && unix

package spool

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

// firstRelease is the commit whose spools are in version 1.
const firstRelease = "93b7470"

func TestSpoolThroughOutagesOfKafka(t *testing.T) {
	c := kafkatest.New(t, kafkatest.Config{Proxied: true})
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(c.DirectAddrs()...))
	must(t, err)
	defer admin.Close()
	every := func(do func(id int32)) func() {
		return func() {
			for id := range c.Addrs() {
				do(int32(id))
			}
		}
	}
	newTopic := func(t *testing.T) {
		_, _ = admin.DeleteTopic(t.Context(), "out") // The first time, there is none.
		clitest.WaitUntil(t, func() bool { return c.CreateTopic("out", 6, 3, map[string]string{"min.insync.replicas": "2"}) == nil })
	}

	t.Run("produce is killed and restarted", func(t *testing.T) {
		newTopic(t)
		newOutage(t, c.Addrs()).restartThroughAnOutage(20_000, every(c.Refuse), every(c.Heal))
	})
	t.Run("the topic is replaced", func(t *testing.T) {
		newTopic(t)
		newOutage(t, c.Addrs()).restartIntoAReplacedTopic(1000, every(c.Refuse), func() {
			newTopic(t)
			every(c.Heal)()
		})
	})
	t.Run("records grow too old", func(t *testing.T) {
		must(t, c.CreateTopic("strict", 1, 3, map[string]string{"message.timestamp.before.max.ms": "60000"}))
		dir, brokers := t.TempDir(), strings.Join(c.Addrs(), ",")
		clitest.Run(t, "", "produce", "-b", brokers, "-t", "strict", "--spool", dir).WantStatus(0)
		every(c.Refuse)()
		clitest.Run(t, fmt.Sprintf(`{"value":"old","timestamp":%d}`+"\n"+`{"value":"new"}`, longAgo.UnixMilli()),
			"produce", "--json", "-b", brokers, "-t", "strict", "--spool", dir, "-X", "delivery.timeout.ms=300").WantStatus(1).WantStderr("2 records waiting")
		every(c.Heal)()
		clitest.Run(t, "", "spool", "drain", dir, "-b", brokers).WantStatus(1).WantStderr("Stored 1 record", "1 record set aside")
		clitest.Run(t, "", "spool", "resend", dir, "-b", brokers).WantStatus(1).WantStderr("1 record refused", "INVALID_TIMESTAMP")
		clitest.Run(t, "", "spool", "resend", dir, "-b", brokers, "--new-time").WantStatus(0).WantStderr("Stored 1 record")
		clitest.Run(t, "", "spool", "inspect", dir).WantStatus(0).WantStdout("empty")
	})
	if !kafkatest.Full() {
		return
	}
	t.Run("another cluster answers", func(t *testing.T) {
		newTopic(t)
		other := kafkatest.New(t, kafkatest.Config{Brokers: 1, Proxied: true})
		must(t, other.CreateTopic("out", 6, 1, nil))
		other.Refuse(0)
		newOutage(t, c.Addrs()).restartBesideAnotherCluster(1000, other.Addrs(), every(c.Refuse), func() { other.Heal(0) }, every(c.Heal))
	})
	t.Run("every broker is killed", func(t *testing.T) {
		newTopic(t)
		newOutage(t, c.Addrs()).restartThroughAnOutage(20_000, every(func(id int32) { must(t, c.Kill(id)) }), func() { must(t, c.Restart(0, 1, 2)) })
	})
	released := buildFirstRelease(t)
	for name, signal := range map[string]syscall.Signal{"closed": syscall.SIGTERM, "killed": syscall.SIGKILL} {
		t.Run("the first release is "+name, func(t *testing.T) {
			newTopic(t)
			o := newOutage(t, c.Addrs())
			old := o.produce(released)
			o.feed(old, 1)
			clitest.WaitUntil(t, func() bool { return len(o.stored()) == 1 })
			every(c.BlackHole)() // The batches in doubt arrive after all, so only their stamps prevent repeats.
			o.feed(old, 50_000)
			o.waitForSpooled(50_000)
			must(t, old.Process.Signal(signal))
			_ = old.Wait()
			every(c.Heal)()

			next := o.produce("evenkeel")
			o.feed(next, 1000)
			next.end(t, 0)
			o.audit(0, logcheck.Mode{AtLeastOnce: signal == syscall.SIGKILL})
			if said, err := exec.Command(released, "spool", "inspect", o.spools()[0]).CombinedOutput(); !errors.As(err, new(*exec.ExitError)) {
				t.Errorf("the first release takes a spool in version 2: %v: %s", err, said)
			}
		})
	}
}

func buildFirstRelease(t *testing.T) string {
	dir := t.TempDir()
	build := exec.Command("sh", "-c", `git -C ../../.. archive "$1" | tar -x -C "$2" && cd "$2" && go build ./cmd/evenkeel`, "sh", firstRelease, dir)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return filepath.Join(dir, "evenkeel")
}
