//go:build kafka && linux

package http

import (
	"bufio"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/workload"
)

var (
	shipLines  = flag.Int64("ship-lines", 1_000_000, "lines of the log that BenchmarkShippers sends")
	shipRounds = flag.Int("ship-rounds", 3, "its turns for each program")
	rsyslogd   = flag.String("rsyslogd", "rsyslogd", "its peer, which needs the package rsyslog-kafka; empty for none")
	earlier    = flag.String("earlier", "", "an earlier evenkeel to pair with too")
)

// rsyslogConfig does less than http ship: it neither splits the query nor masks
// anything. It parses with liblognorm, and has no queue, which costs it less CPU
// than one with large batches. Acks, compression and linger are as ours.
const rsyslogConfig = `
global(workDirectory="DIR")
module(load="imfile")
module(load="mmnormalize")
module(load="omkafka")
main_queue(queue.type="Direct")
template(name="key" type="string" string="%$!host%%$!path%")
template(name="record" type="list" option.jsonf="on") {
	property(outname="time" name="$!time" format="jsonf")
	property(outname="client" name="$!client" format="jsonf")
	property(outname="status" name="$!status" format="jsonf" datatype="number")
	property(outname="method" name="$!method" format="jsonf")
	property(outname="query" name="$!query" format="jsonf")
	property(outname="referer" name="$!referer" format="jsonf")
	property(outname="user-agent" name="$!agent" format="jsonf")
}
input(type="imfile" file="LOG" tag="http" ruleset="ship")
ruleset(name="ship") {
	action(type="mmnormalize" useRawMsg="on" rule=[
		"rule=:%host:word% %client:word% %-:word% %-:word% [%time:char-to:]%] \"%method:word% %path:char-to: ?%%query:char-sep: % %-:char-to:\"%\" %status:number% %-:word% \"%referer:char-sep:\"%\" \"%agent:char-sep:\"%\""])
	if $parsesuccess == "OK" then {
		action(type="omkafka" broker="BROKER" topic="TOPIC" template="record" key="key" dynaKey="on" partitions.auto="on"
			confParam=["compression.codec=snappy", "linger.ms=5", "enable.idempotence=true", "queue.buffering.max.messages=1000000"])
	}
}
`

type shipperBench struct {
	*testing.B
	cluster *kafkatest.Cluster
	admin   *kadm.Client
	log     string

	rates, memory map[string][]float64 // by program
}

func (b *shipperBench) must(err error) {
	if b.Helper(); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkShippers gives the lines that each program handles in a second of its
// own CPU time, as the median of turns on one broker. Run it with -benchtime 1x.
func BenchmarkShippers(tb *testing.B) {
	b := &shipperBench{B: tb, log: filepath.Join(tb.TempDir(), "access.log"), rates: map[string][]float64{}, memory: map[string][]float64{}}
	b.cluster = kafkatest.New(tb, kafkatest.Config{Brokers: 1})
	var err error
	b.admin, err = kadm.NewOptClient(kgo.SeedBrokers(b.cluster.Addrs()...))
	b.must(err)
	defer b.admin.Close()
	b.writeLog()
	for round := range *shipRounds {
		topic := func(name string) string {
			name = fmt.Sprint(name, "-", round)
			b.must(b.cluster.CreateTopic(name, 12, 1, nil))
			return name
		}
		for name, program := range map[string]string{"evenkeel": "evenkeel", "earlier": *earlier} {
			if program != "" {
				topic := topic(name)
				b.measure(name+"-ship", topic, b.command(program, topic, "ship", b.log), false)
				b.measure(name+"-extract", topic, b.command(program, topic, "extract", "-e", "-g", topic), false)
			}
		}
		followed := topic("follow")
		b.measure("evenkeel-follow", followed, b.command("evenkeel", followed, "ship", "--follow", "--templates", b.log), true)
		if *rsyslogd != "" {
			topic := topic("rsyslog")
			b.measure("rsyslog", topic, b.rsyslog(topic), true)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.rates)) {
		rates := slices.Sorted(slices.Values(b.rates[name]))
		b.ReportMetric(rates[len(rates)/2], name+"-lines/CPU-s")
		b.Logf("%s: %.0f lines/CPU-s, %.0f MB resident", name, rates, b.memory[name])
	}
}

func (b *shipperBench) writeLog() {
	file, err := os.Create(b.log)
	b.must(err)
	lines, generator := bufio.NewWriter(file), workload.New(1)
	for range *shipLines {
		_, line := generator.Next()
		_, _ = lines.Write(append(line, '\n')) // Flush reports it.
	}
	b.must(lines.Flush())
	b.must(file.Close())
}

func (b *shipperBench) command(program, topic string, args ...string) *exec.Cmd {
	return exec.CommandContext(b.Context(), program, slices.Concat([]string{"http"}, args, []string{"-b", b.cluster.Addrs()[0], "-t", topic})...)
}

func (b *shipperBench) rsyslog(topic string) *exec.Cmd {
	dir := b.TempDir()
	config := strings.NewReplacer("DIR", dir, "LOG", b.log, "BROKER", b.cluster.Addrs()[0], "TOPIC", topic).Replace(rsyslogConfig)
	b.must(os.WriteFile(filepath.Join(dir, "conf"), []byte(config), 0o600))
	return exec.CommandContext(b.Context(), *rsyslogd, "-n", "-i", "NONE", "-f", filepath.Join(dir, "conf"))
}

// measure ends a service once the topic has every line.
func (b *shipperBench) measure(name, topic string, cmd *exec.Cmd, service bool) {
	var said strings.Builder
	cmd.Stderr = &said
	b.must(cmd.Start())
	if service {
		for start := time.Now(); b.stored(topic) < *shipLines && time.Since(start) < 5*time.Minute; {
			time.Sleep(50 * time.Millisecond)
		}
		b.must(cmd.Process.Signal(syscall.SIGTERM))
	}
	if err := cmd.Wait(); err != nil || b.stored(topic) != *shipLines {
		b.Fatalf("%s ended with %v, and the topic has %d records: %s", name, err, b.stored(topic), &said)
	}
	used := cmd.ProcessState
	b.rates[name] = append(b.rates[name], float64(*shipLines)/(used.UserTime()+used.SystemTime()).Seconds())
	b.memory[name] = append(b.memory[name], float64(used.SysUsage().(*syscall.Rusage).Maxrss)/1000)
}

func (b *shipperBench) stored(topic string) (records int64) {
	ends, err := b.admin.ListEndOffsets(b.Context(), topic)
	b.must(err)
	ends.Each(func(end kadm.ListedOffset) { records += max(end.Offset, 0) })
	return records
}
