// Command commands times evenkeel's commands on real Apache Kafka, at a usual
// size and at ten times that, and prints Markdown. It needs Linux, Java and
// kcat, and is run from the benchmark's directory.
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/workload"
)

func main() {
	log.SetFlags(log.Ltime)
	records := flag.Int("records", 50_000, "the usual number of records, each about 1 KB of JSON")
	flag.Parse()
	if flag.NArg() > 0 || *records < 100 || *records > 400_000 {
		log.Fatal("commands takes only -records, from 100 to 400000")
	}
	if err := run(*records); err != nil {
		log.Fatal(err)
	}
}

func run(records int) error {
	dir, err := os.MkdirTemp("", "evenkeel-commands-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary := filepath.Join(dir, "evenkeel")
	if printed, err := exec.Command("go", "build", "-C", "..", "-o", binary, "./cmd/evenkeel").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, printed)
	}
	cluster, err := kafkatest.Start(kafkatest.Config{Brokers: 1, FullJIT: true, Proxied: true})
	if err != nil {
		return err
	}
	defer cluster.Close()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(cluster.DirectAddrs()...), kgo.DisableClientMetrics())
	if err != nil {
		return err
	}
	defer admin.Close()

	var passes [2]*pass
	for i, n := range []int{records, 10 * records} {
		passes[i] = &pass{binary: binary, dir: dir, cluster: cluster, admin: admin, records: n}
		if err := passes[i].all(); err != nil {
			return err
		}
	}
	fmt.Println("| Work | Records | CPU-s | s | MB | Ten times as many: CPU-s | s | MB |\n|---|--:|--:|--:|--:|--:|--:|--:|")
	for i, usual := range passes[0].costs {
		fmt.Printf("| %s | %d | %v | %v |\n", usual.work, usual.records, usual, passes[1].costs[i])
	}
	return nil
}

// cost is what one process took, from its start to its exit.
type cost struct {
	work      string
	records   int
	cpu, wall time.Duration
	peakKiB   int64
}

func (c cost) String() string {
	return fmt.Sprintf("%.2f | %.1f | %d", c.cpu.Seconds(), c.wall.Seconds(), c.peakKiB*1024/1e6)
}

// pass does every piece of work at one size. After a failure it does nothing.
type pass struct {
	binary, dir string
	cluster     *kafkatest.Cluster
	admin       *kadm.Client
	records     int

	costs []cost
	err   error
}

func (p *pass) must(err error) { p.err = errors.Join(p.err, err) }

// named keeps the passes' files, topics and groups apart.
func (p *pass) named(name string) string { return fmt.Sprint(p.records, "-", name) }

func (p *pass) topic(name string) string {
	p.must(p.cluster.CreateTopic(p.named(name), 12, 1, nil))
	return p.named(name)
}

// orders writes a file of events. Their seed is not that of the comparison.
func (p *pass) orders(name string, records int, withKeys bool) string {
	file, err := os.Create(filepath.Join(p.dir, p.named(name)))
	if p.must(err); err != nil {
		return ""
	}
	w, orders := bufio.NewWriter(file), workload.NewOrders(2)
	for range records {
		key, event := orders.Next()
		if withKeys {
			fmt.Fprintf(w, "%s\t", key)
		}
		fmt.Fprintf(w, "%s\n", event)
	}
	p.must(errors.Join(w.Flush(), file.Close()))
	return file.Name()
}

// timed runs evenkeel and notes its cost. prepare, unless nil, may change the
// command, and returns what to do while it runs.
func (p *pass) timed(work string, records int, prepare func(*exec.Cmd) func(), args ...string) {
	if p.err != nil {
		return
	}
	var printed strings.Builder
	cmd, during := exec.Command(p.binary, args...), func() {}
	cmd.Dir, cmd.Stderr, cmd.Env = p.dir, &printed, append(os.Environ(), "XDG_STATE_HOME="+filepath.Join(p.dir, "state"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if prepare != nil {
		during = prepare(cmd)
	}
	began := time.Now()
	if p.must(cmd.Start()); p.err != nil {
		return
	}
	during()
	if err := cmd.Wait(); err != nil {
		p.must(fmt.Errorf("%s: %w\n%.2000s", work, err, &printed))
		return
	}
	state := cmd.ProcessState
	c := cost{work, records, state.UserTime() + state.SystemTime(), time.Since(began), state.SysUsage().(*syscall.Rusage).Maxrss}
	log.Printf("%s, %d records: %v", work, records, c)
	p.costs = append(p.costs, c)
}
