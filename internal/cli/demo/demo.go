// Package demo is the command that shows skew and an outage on an embedded cluster.
package demo

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/demo"
	"github.com/evenkeel/evenkeel/internal/input"
)

// demoScript sets the size of the demo.
type demoScript struct {
	records  int
	learning time.Duration
	outage   demo.Outage
}

var fullDemo = demoScript{
	records: 120_000, learning: 3 * time.Second,
	outage: demo.Outage{Rate: 50_000, From: 2 * time.Second, Until: 9 * time.Second, End: 12 * time.Second, Step: 200 * time.Millisecond},
}

func Command() *cobra.Command {
	in := flags.Input{Want: input.WantKeys, Describe: true}
	cmd := &cobra.Command{
		Use:   "demo [FILE]",
		Short: "See hot keys and a sick broker, with a stock client beside evenkeel",
		Long: `See hot keys and a sick broker, with a stock client beside evenkeel.

The demo runs on an embedded cluster, takes about 20 seconds, and leaves nothing
behind. Every figure is measured as it runs. With a file, or - for standard
input, the first act sends that file's first keyed records.`,
		Example: `  evenkeel demo
  evenkeel demo access.log.gz
  evenkeel demo --key customer orders.csv`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, files []string) error {
			traffic, err := fullDemo.traffic(cmd, &in, files)
			if err == nil {
				// The demo ends soon after a signal. Dying of a second one, or of a
				// closed terminal, would leave its spool behind.
				ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
				defer stop()
				cmd.SetContext(ctx)
				err = fullDemo.play(cmd, traffic)
			}
			if err != nil && cmd.Context().Err() != nil {
				return input.ErrStopped // each client has its own word for an interruption
			}
			return err
		},
	}
	in.Register(cmd)
	return cmd
}

func (s demoScript) traffic(cmd *cobra.Command, in *flags.Input, files []string) (*demo.Traffic, error) {
	if len(files) == 0 {
		if in.Given() {
			return nil, term.Usagef("the options for reading need a file, or - for standard input")
		}
		return demo.Shop(s.records), nil
	}
	reader, err := in.Open(cmd, files)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()
	traffic, err := demo.Read(reader, s.records)
	for _, note := range flags.InputNotes(reader) {
		fmt.Fprintln(cmd.ErrOrStderr(), note)
	}
	return traffic, err
}

func (s demoScript) play(cmd *cobra.Command, traffic *demo.Traffic) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	fmt.Fprint(out, demoSkewOpening(traffic))
	stop := term.ShowProgress(cmd.ErrOrStderr(), func() string { return "sending them four ways..." })
	skew, err := demo.CompareSkew(ctx, traffic, s.learning)
	if stop(); err != nil {
		return err
	}
	fmt.Fprint(out, demoSkewResult(skew), demoOutageOpening(s.outage))

	start := time.Now()
	stop = term.ShowProgress(cmd.ErrOrStderr(), func() string { return demoOutageStatus(s.outage, time.Since(start)) })
	timelines, err := s.outage.Compare(ctx)
	if stop(); err != nil {
		return err
	}
	if _, err := fmt.Fprint(out, demoOutageResult(s.outage, timelines), demoClosing); err != nil {
		return err
	}
	return errors.Join(timelines.Sidecar.Faults, timelines.Evenkeel.Faults)
}
