// Command bench runs evenkeel beside other Kafka clients on real Apache Kafka.
// docs/performance.md gives the method. It needs Linux, Java 17, Maven, kcat
// and a C compiler, and is run from its own directory.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

const usage = `Usage: go run . [flags]

Runs evenkeel beside its peers on three Kafka brokers, and prints Markdown.

Examples:
  go run . -save                         the comparison, into results.md, in about 20 minutes
  go run . -list                         the names of the rows and their clients
  go run . -rows '^json$' -clients 'evenkeel|floor|franz-go, tuned' -profile /tmp/profiles
  go run . -rows '^1kb$' -clients java -tune '{"BatchBytes":262144}'
  go run . -search -scale 0.3            look for better tunings, into tuning.json

Flags:
`

type options struct {
	rows, clients      regexp.Regexp
	rounds             int
	scale              float64
	tunes              []string
	traces, profile    string
	list, search, save bool

	commit  string
	tunings tunings
}

var everything = regexp.MustCompile("")

func main() {
	log.SetFlags(log.Ltime)
	var o options
	flag.TextVar(&o.rows, "rows", everything, "run the rows whose names match this `regexp`; the sidecar's rows run only if it is given")
	flag.TextVar(&o.clients, "clients", everything, "run the clients whose names match this `regexp`")
	flag.IntVar(&o.rounds, "rounds", 3, "turns of each client in each row")
	flag.Float64Var(&o.scale, "scale", 1, "multiply each run's records and seconds by this `factor`")
	flag.Func("tune", "enter each client again with this `JSON` laid over its job (see internal/job); repeat it to compare tunings", func(text string) error {
		o.tunes = append(o.tunes, text)
		return overlay(new(job.Job), text)
	})
	flag.StringVar(&o.traces, "traces", "", "add rows in which the sidecar spreads the real traces in this `directory`")
	flag.StringVar(&o.profile, "profile", "", "write the Go clients' CPU profiles to this `directory`")
	flag.BoolVar(&o.search, "search", false, "search for each peer's best tuning, from the one in tuning.json, and write it there")
	flag.BoolVar(&o.save, "save", false, "replace the chosen rows in results.json and results.md")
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

func run(o options) (err error) {
	if o.tunings, err = loadTunings(tuningFile); err != nil {
		return err
	}
	rows, names, err := o.chooseRows()
	if err != nil {
		return err
	}
	if o.list {
		for _, r := range rows {
			fmt.Printf("%s: %s\n  %q\n", r.Name, r.Title, r.entrants)
		}
		return nil
	}
	if o.profile != "" {
		if o.profile, err = filepath.Abs(o.profile); err == nil {
			err = os.MkdirAll(o.profile, 0o755)
		}
		if err != nil {
			return err
		}
	}
	commit, _ := exec.Command("git", "rev-parse", "--short", "HEAD").Output() // a copy of the source has none
	o.commit = cmp.Or(strings.TrimSpace(string(commit)), "unknown")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	results, err := measure(ctx, o, rows) // what did finish is still reported
	fmt.Print(markdown(results))
	if o.save {
		err = errors.Join(err, save(".", results, names))
	}
	return err
}

// chooseRows also returns the names of all rows, chosen or not.
func (o options) chooseRows() (chosen []row, names []string, err error) {
	traces, err := traceRows(o.traces)
	if err != nil {
		return nil, nil, err
	}
	others := []row{linkRow(), commandRow(), consumeRow(), faultRow()}
	for _, r := range slices.Concat(cpuRows(), latencyRows(), others, relayRows(), traces, []row{manyPartitionsRow()}) {
		names = append(names, r.Name)
		for i, e := range r.entrants {
			if e.tuned {
				r.entrants[i].found = e.found.with(o.tunings[r.Name][e.client])
			}
		}
		r.entrants = slices.DeleteFunc(withTunes(r.entrants, o.tunes), func(e entrant) bool { return !o.clients.MatchString(e.String()) })
		wanted := o.rows.MatchString(r.Name) && (o.rows.String() != "" || o.list || !strings.HasPrefix(r.Name, "sidecar"))
		if wanted && len(r.entrants) > 0 && (r.knobs != nil || !o.search) {
			chosen = append(chosen, r.scaled(o.scale))
		}
	}
	if len(chosen) == 0 {
		return nil, nil, fmt.Errorf("no row matches -rows %q and -clients %q: -list alone shows them all", &o.rows, &o.clients)
	}
	return chosen, names, nil
}
