package cli

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/keeltest"
)

// scrapeCommand runs a command with --metrics until they show want, and stops it.
func scrapeCommand(t *testing.T, stdin, want string, args ...string) {
	t.Helper()
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	input, typing := io.Pipe()
	log, stderr := io.Pipe()
	var running sync.WaitGroup
	defer running.Wait()
	defer typing.Close()
	defer interrupt()
	running.Go(func() {
		defer stderr.Close()
		clitest.RunStreams(ctx, append(args, "--metrics", "0"), io.MultiReader(strings.NewReader(stdin), input), io.Discard, stderr)
	})
	line, _ := bufio.NewReader(log).ReadString('\n')
	running.Go(func() { _, _ = io.Copy(io.Discard, log) })
	url, announced := strings.CutPrefix(strings.TrimSpace(line), "metrics are at ")
	if !announced || !strings.HasPrefix(url, "http://127.0.0.1:") {
		t.Fatalf("%v began with %q", args, line)
	}
	for page := []byte(nil); !strings.Contains(string(page), want+"\n"); time.Sleep(20 * time.Millisecond) {
		response, err := http.Get(url)
		if err != nil {
			t.Fatalf("%v never showed %s: %v, after\n%s", args, want, err, page)
		}
		page, _ = io.ReadAll(response.Body)
		response.Body.Close()
		if strings.Contains(string(page), "private") {
			t.Fatalf("a key or value is in the metrics:\n%s", page)
		}
	}
}

func TestCommandsServeMetrics(t *testing.T) {
	broker := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"orders": 1, "http": 1, "requests": 1}}).Addrs()[0]

	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for _, command := range [][]string{{"produce", "-t", "orders"}, {"consume", "-t", "orders"}, {"spool", "drain", t.TempDir()}} {
		clitest.Run(t, "never sent\n", append(command, "-b", broker, "--metrics", taken.Addr().String())...).WantStatus(1).WantStderr("--metrics: listen")
	}

	scrapeCommand(t, "private-key:private-value\nprivate-key:2\n", `evenkeel_producer_partition_acknowledged_records_total{partition="0",topic="orders"} 2`,
		"produce", "-b", broker, "-t", "orders", "-K:")
	scrapeCommand(t, "", `evenkeel_consumer_handled_records_total{group="g"} 2`, "consume", "-b", broker, "-t", "orders", "-g", "g")
	scrapeCommand(t, `10.0.0.1 - - [01/Jan/2026:00:00:00 +0000] "GET /private HTTP/1.1" 200 5`+"\n", "evenkeel_producer_acknowledged_records_total 1",
		"http", "ship", "-b", broker, "-t", "http", "--format", "access-log")
	scrapeCommand(t, "", `evenkeel_producer_imbalance{topic="requests"} 1`, "http", "extract", "-b", broker, "-t", "http", "--to", "requests")
}
