// Command soak runs the fault soak that docs/soak.md describes.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/evenkeel/evenkeel/internal/testing/soak"
)

const usage = `Runs producers and consumers on five real brokers under random faults, and checks the guarantees.

Examples:
  go run ./internal/testing/soak/cmd/soak
  go run ./internal/testing/soak/cmd/soak -seed 7 -faults 30 -records 1000000

Flags:
`

func main() {
	soak.ServeIfChild()

	config := soak.Config{Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	flag.Uint64Var(&config.Seed, "seed", 0, "decides the faults and the records (default random)")
	flag.IntVar(&config.Faults, "faults", 60, "how many faults")
	flag.IntVar(&config.Records, "records", 6_000_000, "how many records to have accepted, at least")
	flag.DurationVar(&config.Gap, "gap", 3*time.Second, "the mean time between faults")
	keep := flag.Bool("keep", false, "keep the history and the clients' logs of a run that passes")
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if config.Seed == 0 {
		config.Seed = 1 + rand.Uint64N(1_000_000)
	}
	if err := config.Validate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	if err := run(config, *keep); err != nil {
		fmt.Fprintf(os.Stderr, "seed %d: %v\n", config.Seed, err)
		os.Exit(1)
	}
}

func run(config soak.Config, keep bool) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if config.Dir, err = os.MkdirTemp("", "evenkeel-soak-"); err != nil {
		return err
	}
	result, err := soak.Run(ctx, config)
	if err == nil {
		fmt.Print(result.Summary())
		err = result.Err()
	}
	if err == nil && !keep {
		return os.RemoveAll(config.Dir)
	}
	fmt.Fprintln(os.Stderr, "The history and the clients' logs are in", config.Dir)
	return err
}
