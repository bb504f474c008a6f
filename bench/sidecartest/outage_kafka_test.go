//go:build kafka

package sidecartest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/route"
)

func outageSize() (rate int, length time.Duration) {
	if kafkatest.Full() {
		return 10_000, time.Minute
	}
	return 2000, 3 * time.Second
}

func checked(id int) *kgo.Record {
	return &kgo.Record{Key: fmt.Append(nil, id%9973), Value: logcheck.Value(nil, uint64(id), uint64(id), 200), Timestamp: time.Now()}
}

// offer sends at the rate for the time, whether or not the client keeps up.
func offer(r *run, rate int, length time.Duration) {
	first, start := len(r.sent), time.Now()
	for elapsed := time.Duration(0); elapsed < length; elapsed = time.Since(start) {
		for len(r.sent)-first < int(elapsed.Seconds()*float64(rate)) {
			r.send(checked(len(r.sent)))
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func warmJava(t testing.TB, o options, rate int) *run {
	r := java.start(t, o)
	offer(r, rate, time.Second)
	waitUntil(t, "Java has caught up", func() bool { return r.answered() == len(r.sent) })
	return r
}

func wantAllStored(t *testing.T, s *sidecar, r *run, topic string, mode logcheck.Mode) logcheck.Report {
	must(t, r.end())
	s.waitUntilDrained()
	checker := logcheck.NewChecker(mode)
	checker.RequireRange(0, uint64(len(r.sent)))
	read(t, topic, checker.Add)
	must(t, checker.Report().Err())
	return checker.Report()
}

// The shares depend on the machine's speed, so they are judged only at full size.
func TestJavaKeepsItsRateThroughAnOutage(t *testing.T) {
	for _, c := range []struct {
		name    string
		silent  []int32
		reroute bool
	}{{"one broker", []int32{1}, false}, {"all brokers", []int32{0, 1, 2}, false}, {"reroute", []int32{1}, true}} {
		t.Run(c.name, func(t *testing.T) {
			rate, length := outageSize()
			topic := newTopic(t, 3, nil)
			args := []string{"--spool", t.TempDir()}
			if c.reroute {
				args = append(args, "--on-stall", topic+"=reroute")
			}
			s := startSidecar(t, args...)
			r := warmJava(t, s.options(topic), rate)
			before := len(r.sent)
			blackHole(t, c.silent...)
			offer(r, rate, length)
			offered := float64(len(r.sent) - before)
			answered, stored := float64(r.answered()-before)/offered, (s.metric("producer_acknowledged_records_total")-float64(before))/offered
			t.Logf("of %.0f records offered in %v, %.2f%% were acknowledged and %.2f%% stored in that time", offered, length, 100*answered, 100*stored)
			if kafkatest.Full() && (answered < 0.99 || c.reroute && stored < 0.97) {
				t.Error("that is too few")
			}
			waitUntil(t, "all are acknowledged during the outage", func() bool { return r.answered() == len(r.sent) })
			heal()
			offer(r, rate, time.Second)
			wantAllStored(t, s, r, topic, logcheck.Mode{ExemptMoved: c.reroute})
		})
	}
}

func TestWithoutASpoolHealthyPartitionsGoOn(t *testing.T) {
	topic := newTopic(t, 3, nil)
	s := startSidecar(t)
	r := warmJava(t, s.options(topic), 2000)
	before := len(r.sent)
	blackHole(t, 1)
	offer(r, 2000, 3*time.Second)
	healthy := before
	for _, record := range r.sent[before:] {
		if route.Murmur2.Partition(record.Key, partitions)%3 != 1 {
			healthy++
		}
	}
	waitUntil(t, "the healthy partitions' records are acknowledged", func() bool { return r.answered() >= healthy })
	if r.answered() != healthy {
		t.Errorf("%d records were answered, but Kafka can have only %d", r.answered(), healthy)
	}
	heal()
	wantAllStored(t, s, r, topic, logcheck.Mode{})
}

// The sidecar is killed twice, and starts the second time while no broker answers.
func TestAKilledSidecarLosesNothingAcknowledged(t *testing.T) {
	rate, length := outageSize()
	topic := newTopic(t, 3, nil)
	s := startSidecar(t, "--spool", t.TempDir(), "--spread", topic+"=released")
	r := warmJava(t, s.options(topic), rate)
	for _, silent := range [][]int32{{1}, {0, 2}} {
		blackHole(t, silent...)
		var offering atomic.Bool
		restarted := make(chan error, 1)
		time.AfterFunc(max(length/6, 2*time.Second), func() {
			s.kill()
			restarted <- s.start()
			offering.Store(false)
		})
		for offering.Store(true); offering.Load(); {
			offer(r, rate, 100*time.Millisecond)
		}
		must(t, <-restarted)
		waitUntil(t, "all are acknowledged during the outage", func() bool { return r.answered() == len(r.sent) })
	}
	heal()
	report := wantAllStored(t, s, r, topic, logcheck.Mode{AtLeastOnce: true})
	t.Logf("of %d records, none was lost and %d were repeated", len(r.sent), report.Repeated.Count)
}

func TestTwoHundredPythonProcessesShareASidecar(t *testing.T) {
	if !kafkatest.Full() {
		t.Skip("it needs EVENKEEL_FULL=1")
	}
	const processes, each = 200, 500
	topic := newTopic(t, 3, nil)
	s := startSidecar(t, "--spool", t.TempDir())
	var runs []*run
	for i := range processes {
		c := []client{confluent, python}[i%2]
		o := s.options(topic)
		o.idempotent = c.idempotence[0]
		runs = append(runs, c.start(t, o))
	}
	for n := range each {
		for i, r := range runs {
			record := checked(i*each + n)
			record.Key = fmt.Append(nil, i, "/", n%10)
			r.send(record)
		}
		if n == 0 {
			waitUntil(t, "all are connected at once", func() bool { return !slices.ContainsFunc(runs, func(r *run) bool { return r.answered() == 0 }) })
			t.Logf("%.0f connections", s.metric("sidecar_connections"))
		}
		time.Sleep(10 * time.Millisecond)
	}
	for _, r := range runs {
		must(t, r.end())
	}
	s.waitUntilDrained()
	checker := logcheck.NewChecker(logcheck.Mode{})
	checker.RequireRange(0, processes*each)
	read(t, topic, checker.Add)
	must(t, checker.Report().Err())
	t.Logf("the sidecar takes %.0f MiB", s.metric("process_resident_memory_bytes")/(1<<20))
}

// BenchmarkOneAtATimeBesideASpoolingPartition times Java's records for a healthy
// partition, by turns alone and just behind a record for one that spools. Their
// replies share a connection, so the first then waits for the other's sync.
func BenchmarkOneAtATimeBesideASpoolingPartition(b *testing.B) {
	topic, spool := newTopic(b, 3, nil), b.TempDir()
	o := startSidecar(b, "--spool", spool).options(topic)
	o.properties = []string{"linger.ms=0"}
	r := warmJava(b, o, 20_000)
	keyFor := func(partition int32) []byte {
		for n := 0; ; n++ {
			if key := fmt.Append(nil, n); route.Murmur2.Partition(key, partitions) == partition {
				return key
			}
		}
	}
	healthy, other, value := keyFor(0), keyFor(1), make([]byte, 200)
	var awaited atomic.Int64
	done := make(chan struct{}, 1)
	r.mu.Lock()
	r.heard = func(number int) {
		if int64(number) == awaited.Load() {
			done <- struct{}{}
		}
	}
	r.mu.Unlock()
	one := func(beside bool) time.Duration {
		if beside {
			r.send(&kgo.Record{Key: other, Value: value, Timestamp: time.Now()})
		}
		awaited.Store(int64(len(r.sent)))
		start := time.Now()
		r.send(&kgo.Record{Key: healthy, Value: value, Timestamp: start})
		<-done
		return time.Since(start)
	}
	file, err := os.Create(filepath.Join(b.TempDir(), "synced"))
	must(b, err)
	defer file.Close()
	sync := func() time.Duration {
		start := time.Now()
		_, err := file.Write(value)
		must(b, err)
		must(b, file.Sync())
		return time.Since(start)
	}
	measure := func(length time.Duration) (medians [3]float64) {
		var times [3][]time.Duration
		for start := time.Now(); time.Since(start) < length; {
			for i, took := range []time.Duration{one(false), one(true), sync()} {
				times[i] = append(times[i], took)
			}
		}
		for i := range times {
			slices.Sort(times[i])
			medians[i] = times[i][len(times[i])/2].Seconds() * 1000
		}
		return medians
	}
	blackHole(b, 1)
	measure(15 * time.Second) // the brokers compile their code
	for b.Loop() {
		for i, median := range measure(5 * time.Second) {
			b.ReportMetric(median, []string{"alone-ms", "beside-ms", "sync-ms"}[i])
		}
	}
}
