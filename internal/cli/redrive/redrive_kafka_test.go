//go:build kafka

package redrive

import (
	"bufio"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

func TestRedriveOnKafka(t *testing.T) {
	brokers := 1
	if kafkatest.Full() {
		brokers = 3
	}
	cluster := kafkatest.New(t, kafkatest.Config{Brokers: brokers})
	for name, tell := range map[string]func(clitest.Cluster){"round trip": tellRoundTrip, "refusal": tellRefusal, "crashes": tellCrashes} {
		t.Run(name, func(t *testing.T) { tell(clitest.On(t, cluster.Addrs())) })
	}
}

// tellCrashes kills runs at various points of a transaction, then starts two at once.
func tellCrashes(c clitest.Cluster) {
	const records, crashes = 40_000, 6
	c.Create(1, map[string]*string{"retention.ms": new("-1")}, "big", "big-dead")
	letters, values := make([]*kgo.Record, records), make([]string, records)
	for i := range letters {
		values[i] = strconv.Itoa(i)
		letters[i] = letter("big", i, "k", values[i], "g", "")
	}
	c.Put("big-dead", letters...)

	for i := range crashes {
		run := exec.CommandContext(c.Context(), "evenkeel", c.Args("redrive -t big-dead --records")...)
		stdout, _ := run.StdoutPipe()
		if err := run.Start(); err != nil {
			c.Fatal(err)
		}
		lines := bufio.NewScanner(stdout)
		for n := 0; n < 900 && lines.Scan(); n++ {
		}
		time.Sleep(time.Duration(i) * 4 * time.Millisecond)
		_ = run.Process.Kill()
		if run.Wait() == nil {
			c.Fatal("a run ended before it was killed")
		}
	}
	var rivals sync.WaitGroup
	for range 2 {
		rivals.Go(func() { c.Log(c.Do("redrive -t big-dead")) })
	}
	rivals.Wait()
	c.Do("redrive -t big-dead").WantStatus(0)

	wantValues(c, "big", strings.Join(values, " "))
	aborted := len(c.Lines("consume -t big -e -X isolation.level=read_uncommitted")) - records
	if c.Logf("%d records were aborted", aborted); aborted > (crashes+2)*1000 {
		c.Errorf("that is over 1,000 for each run that failed")
	}
}
