package consume

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/keeltest"
)

// BenchmarkPost runs the command on records of 100 B over 10,000 keys, and counts
// the CPU time of its process alone. The broker and the service are in this one.
// "%busy" is the share of the concurrency that the service saw in use, and
// "%limit" the rate as a share of the concurrency divided by the service's time.
func BenchmarkPost(b *testing.B) {
	for _, c := range []struct {
		records, concurrency, batch int
		work                        time.Duration
	}{
		{20_000, 16, 0, 5 * time.Millisecond}, {60_000, 64, 0, 5 * time.Millisecond}, {200_000, 64, 0, 0}, {2_000_000, 16, 500, 0},
	} {
		b.Run(fmt.Sprintf("work=%v/concurrency=%d/batch=%d", c.work, c.concurrency, c.batch), func(b *testing.B) {
			if c.work > 0 { // Each call of the service holds a thread.
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(c.concurrency + 2))
			}
			var first, last, busy atomic.Int64
			service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				began := time.Now()
				first.CompareAndSwap(0, began.UnixNano())
				_, _ = io.Copy(io.Discard, r.Body)
				work(c.work)
				w.WriteHeader(http.StatusNoContent)
				busy.Add(int64(time.Since(began)))
				last.Store(time.Now().UnixNano())
			}))
			defer service.Close()
			args := []string{"consume", "-b", filledBroker(b, c.records), "-t", "in", "-e", "--post", service.URL, "--concurrency", strconv.Itoa(c.concurrency)}
			if c.batch > 0 {
				args = append(args, "--batch", strconv.Itoa(c.batch))
			}
			var runs int
			var cpu, elapsed time.Duration
			for ; b.Loop(); runs++ {
				first.Store(0)
				process := exec.CommandContext(b.Context(), "evenkeel", append(args, "-g", fmt.Sprint("g", runs))...)
				if output, err := process.CombinedOutput(); err != nil {
					b.Fatalf("%v: %s", err, output)
				}
				cpu += process.ProcessState.UserTime() + process.ProcessState.SystemTime()
				elapsed += time.Duration(last.Load() - first.Load())
			}
			records, capacity := float64(runs*c.records), float64(elapsed)*float64(c.concurrency)
			b.ReportMetric(records/elapsed.Seconds(), "records/s")
			b.ReportMetric(records/cpu.Seconds(), "records/CPU-s")
			if c.work > 0 {
				b.ReportMetric(100*records*float64(c.work)/capacity, "%limit")
				b.ReportMetric(100*float64(busy.Load())/capacity, "%busy")
			}
		})
	}
}

// work is exact, where time.Sleep would make a service of 5 ms take 5.5.
func work(d time.Duration) {
	for left := syscall.NsecToTimespec(int64(d)); d > 0 && errors.Is(syscall.Nanosleep(&left, &left), syscall.EINTR); {
	}
}

func filledBroker(b *testing.B, records int) (address string) {
	cluster := keeltest.New(b, keeltest.Config{Brokers: 1, Topics: map[string]int32{"in": 12}})
	client, err := cluster.Client(kgo.DefaultProduceTopic("in"))
	if err != nil {
		b.Fatal(err)
	}
	defer client.Close()
	for i := range records {
		client.Produce(b.Context(), kgo.KeyStringRecord(fmt.Sprint("customer-", i%10_000), fmt.Sprintf(`{"order":%d,"note":"%072d"}`, 10_000_000+i, i)), func(_ *kgo.Record, err error) {
			if err != nil {
				b.Error(err)
			}
		})
	}
	if err := client.Flush(b.Context()); err != nil {
		b.Fatal(err)
	}
	return cluster.Addrs()[0]
}
