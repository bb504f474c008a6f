// Command bench runs evenkeel beside other Kafka clients on real Apache Kafka.
// docs/performance.md gives the method. It needs Linux, Java 17, Maven, kcat
// and a C compiler, and is run from its own directory.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

const usage = `Usage: go run . [flags]

Runs evenkeel beside its peers on three Kafka brokers, and prints Markdown.

Examples:
  go run . -out results                  everything, in about half an hour
  go run . -list                         the names of the rows and their clients
  go run . -rows '^100b$' -clients 'evenkeel|franz' -rounds 5
  go run . -rows zstd -clients evenkeel -scale 5 -profile /tmp/profiles
  go run . -rows '^1kb$' -clients 'java.*tuned' -tune '{"BatchBytes":262144}'

Flags:
`

type options struct {
	rows, clients        regexp.Regexp
	rounds               int
	scale                float64
	tunes                []string
	traces, out, profile string
	from                 string
	list, whole          bool
}

var everything = regexp.MustCompile("")

func main() {
	log.SetFlags(log.Ltime)
	var o options
	flag.TextVar(&o.rows, "rows", everything, "run the rows whose names match this `regexp`")
	flag.TextVar(&o.clients, "clients", everything, "run the clients whose names match this `regexp`")
	flag.IntVar(&o.rounds, "rounds", 3, "runs of each client in each row; the latency and link rows take three times as many")
	flag.Float64Var(&o.scale, "scale", 1, "multiply each run's records and seconds by this `factor`")
	flag.BoolVar(&o.whole, "whole", false, "in the CPU rows, send every record however long it takes, as a busy machine needs")
	flag.Func("tune", "lay this `JSON` over each tuned client's job (see internal/job); repeat it to compare tunings", func(text string) error {
		o.tunes = append(o.tunes, text)
		return overlay(new(job.Job), text)
	})
	flag.StringVar(&o.traces, "traces", "", "`directory` of real traces to drain (default: a made-up workload)")
	flag.StringVar(&o.out, "out", "", "also write report.md, results.json and charts to this `directory`")
	flag.StringVar(&o.profile, "profile", "", "write the Go clients' CPU profiles to this `directory`")
	flag.StringVar(&o.from, "from", "", "run nothing, and report on this results.json `file`")
	flag.BoolVar(&o.list, "list", false, "list the chosen rows and clients")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() > 0 || o.rounds < 1 || !(o.scale >= 0.01 && o.scale <= 100) {
		fmt.Fprintln(os.Stderr, "bench takes only flags, with -rounds at least 1 and -scale from 0.01 to 100; see -h")
		os.Exit(2)
	}
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) error {
	rows, err := o.chooseRows()
	if err != nil {
		return err
	}
	if o.list {
		for _, r := range rows {
			fmt.Printf("%s: %s\n  %q\n", r.Name, r.Title, r.entrants)
		}
		return nil
	}
	for _, dir := range []*string{&o.out, &o.profile} {
		if *dir != "" {
			if *dir, err = filepath.Abs(*dir); err == nil {
				err = os.MkdirAll(*dir, 0o755)
			}
			if err != nil {
				return err
			}
		}
	}
	var results []rowResult
	if o.from != "" {
		data, err := os.ReadFile(o.from)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(data, &results); err != nil {
			return fmt.Errorf("%s: %w", o.from, err)
		}
	} else {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		results, err = measure(ctx, o, rows) // what did finish is still reported
	}
	fmt.Print(markdown(results))
	if o.out != "" && len(results) > 0 {
		err = errors.Join(err, save(o.out, results))
	}
	return err
}

func (o options) chooseRows() ([]row, error) {
	drains, err := drainRows(o.traces)
	if err != nil {
		return nil, err
	}
	var chosen []row
	for _, r := range slices.Concat(cpuRows(), latencyRows(), linkRows(), consumeRows(), drains, faultRows(), manyPartitionRows(), relayRows(drains)) {
		r.entrants = slices.DeleteFunc(withTunes(r.entrants, o.tunes), func(e entrant) bool { return !o.clients.MatchString(e.String()) })
		if o.whole && r.Metrics[0] == perCPUSecond {
			r.job.Duration = 0
		}
		if o.rows.MatchString(r.Name) && len(r.entrants) > 0 {
			chosen = append(chosen, r.scaled(o.scale))
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no row matches -rows %q and -clients %q: -list alone shows them all", &o.rows, &o.clients)
	}
	return chosen, nil
}
