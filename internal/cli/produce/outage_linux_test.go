//go:build kafka

package produce

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/keeltest"
)

// BenchmarkLongOutage reports the peak resident memory of produce through five
// minutes with one of three brokers black-holed, and the replay that follows.
func BenchmarkLongOutage(b *testing.B) {
	b.Run("embedded", func(b *testing.B) {
		c := keeltest.New(b, keeltest.Config{Topics: map[string]int32{"out": 12}})
		measureLongOutage(b, c.Addrs(), c.BlackHole, c.Heal)
	})
	b.Run("kafka", func(b *testing.B) {
		c := kafkatest.New(b, kafkatest.Config{Proxied: true})
		if err := c.CreateTopic("out", 12, 3, map[string]string{"min.insync.replicas": "2"}); err != nil {
			b.Fatal(err)
		}
		measureLongOutage(b, c.Addrs(), c.BlackHole, c.Heal)
	})
}

func measureLongOutage(b *testing.B, brokers []string, blackHole, heal func(id int32)) {
	const rate, outage = 50_000, 5 * time.Minute
	process := exec.CommandContext(b.Context(), "evenkeel", "produce", "-b", strings.Join(brokers, ","), "-t", "out", "-K:", "--rate", strconv.Itoa(rate))
	stdin, _ := process.StdinPipe()
	if err := process.Start(); err != nil {
		b.Fatal(err)
	}
	lines, sent := bufio.NewWriterSize(stdin, 1<<16), uint64(0)
	feed := func(d time.Duration) (records uint64) {
		for start := time.Now(); time.Since(start) < d; sent, records = sent+1, records+1 {
			line := logcheck.Value(fmt.Appendf(lines.AvailableBuffer(), "key-%d:", sent%600), sent, sent, 200)
			if _, err := lines.Write(append(line, '\n')); err != nil {
				b.Fatal(err)
			}
		}
		return records
	}
	feed(2 * time.Second)
	blackHole(1)
	b.ReportMetric(100*float64(feed(outage))/rate/outage.Seconds(), "accepted-%")
	heal(1)
	feed(20 * time.Second)

	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Process.Pid))
	peak, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	b.ReportMetric(peak/1024, "peak-MiB")
	_, _ = lines.Flush(), stdin.Close() // the audit misses whatever they fail to send
	if err := process.Wait(); err != nil {
		b.Fatal(err)
	}
	checker := logcheck.NewChecker(logcheck.Mode{})
	checker.RequireRange(0, sent)
	if err := logcheck.Read(b.Context(), []kgo.Opt{kgo.SeedBrokers(brokers...)}, "out", checker.Add); err != nil || checker.Report().Err() != nil {
		b.Fatal(err, checker.Report().Err())
	}
	b.ReportMetric(float64(sent), "records")
}
