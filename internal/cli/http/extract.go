package http

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/intake"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/httprules"
	"github.com/evenkeel/evenkeel/route"
)

// lastReleasesTimeout is how long an extractor that is done waits to store its last rules.
const lastReleasesTimeout = 10 * time.Second

type extractCommand struct {
	consumer intake.Flags
	topic    string
	samples  int
	to       string
	toSpread route.Spread
}

func newHTTPExtractCommand() *cobra.Command {
	var c extractCommand
	cmd := &cobra.Command{
		Use:   "extract",
		Short: "Learn each URL's rule, release its key, and write typed records",
		Long: `Learn each URL's rule, release its key, and write typed records.

A rule gives the fields of one method's requests for a URL, their types, and
which are always there. It is learned from the first such requests. Every
request comes out as one line of JSON, whose "rule" is fits, misfit or,
where there is none yet, none.

With -g, extractors share the topic, and an offset is committed only after its
output is saved. Without -g, every partition is read and nothing changes: no
offset is committed, no rule is stored and no key is released.

A record that the --to topic refuses, as too large or invalid, is replaced with
a stand-in whose "rule" is refused. Extraction goes on, and ends with status 1.`,
		Example: `  evenkeel http extract -b localhost:9092 -t http -g extractors >> requests.jsonl
  evenkeel http extract -b localhost:9092 -t http -g extractors --to requests
  evenkeel http extract -b localhost:9092 -t http -e --samples 20`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	c.consumer.Register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&c.topic, "topic", "t", "", "`topic` that http ship sends to")
	flags.IntVar(&c.samples, "samples", httprules.DefaultSamples, "`requests` to learn a URL's rule from")
	flags.StringVar(&c.to, "to", "", "write to this `topic` instead of standard output")
	flags.TextVar(&c.toSpread, "to-spread", c.toSpread, "`keys` that may leave home in the --to topic: none, hot or all")
	return cmd
}

func (c *extractCommand) config(cmd *cobra.Command) (config evenkeel.ConsumerConfig, err error) {
	switch given := cmd.Flags().Changed; {
	case c.topic == "":
		return config, term.Usagef("give the topic to read with -t")
	case c.samples < 1:
		return config, term.Usagef("--samples is %d, must be at least 1", c.samples)
	case given("to") && (c.to == "" || c.to == c.topic):
		return config, term.Usagef("--to must name a topic other than -t")
	case given("to-spread") && (c.to == "" || c.toSpread == route.SpreadReleased):
		return config, term.Usagef("--to-spread goes with --to, and is none, hot or all")
	}
	if problems := c.consumer.Check(cmd); len(problems) > 0 {
		return config, errors.Join(problems...)
	}
	config, err = c.consumer.Config(cmd, []string{c.topic})
	config.Concurrency, config.PartitionOrder = 1, true
	return config, err
}

func (c *extractCommand) run(cmd *cobra.Command) error {
	config, err := c.config(cmd)
	if err != nil {
		return err
	}
	stopMetrics, err := c.consumer.Metrics.Serve(cmd)
	if err != nil {
		return err
	}
	defer stopMetrics()
	c.consumer.Metrics.WatchConsumer(&config)
	releases, err := c.consumer.Cluster.OpenReleases(cmd, c.topic)
	if err != nil {
		return err
	}
	defer releases.Close()
	readOnly := config.Group == ""
	out, err := c.openOutput(cmd, !readOnly)
	if err != nil {
		return err
	}
	defer out.close()

	extractor := httprules.NewExtractor(httprules.ExtractConfig{Releases: releases, ReadOnly: readOnly, Samples: c.samples, Write: out.write})
	config.BeforeCommit = func(ctx context.Context) error {
		if err := extractor.Flush(ctx); err != nil {
			return err
		}
		return out.save(ctx)
	}
	stopProgress := func() {}
	if !c.consumer.Quiet && (c.to != "" || intake.IsRegularFile(cmd.OutOrStdout())) { // else something prints over the line
		stopProgress = term.ShowProgress(cmd.ErrOrStderr(), func() string { return extractSummary(extractor.Counts(), readOnly) })
	}
	err = evenkeel.Consume(cmd.Context(), config, func(ctx context.Context, m evenkeel.Message) error {
		return evenkeel.Fatal(extractor.Handle(ctx, m))
	})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cmd.Context()), lastReleasesTimeout)
	defer cancel()
	closeErr := extractor.Close(ctx)
	stopProgress()

	if errors.Is(err, syscall.EPIPE) && errors.As(err, new(intake.OutputError)) {
		return term.ErrReported // the reader has gone, as head does
	}
	if counts := extractor.Counts(); !c.consumer.Quiet && (err == nil || counts.Records() > 0) {
		fmt.Fprintln(cmd.ErrOrStderr(), extractSummary(counts, readOnly))
	}
	return cmp.Or(intake.AdviseOnLoss(err), closeErr, out.refusals())
}

func extractSummary(c httprules.Counts, readOnly bool) string {
	summary := fmt.Sprintf("Wrote %s: %s fit, %s misfit, %s without a rule", term.Count(c.Records(), "record"),
		humanize.Comma(c.Fits), humanize.Comma(c.Misfits), humanize.Comma(c.NoRule))
	if c.Unreadable > 0 {
		summary += ", " + humanize.Comma(c.Unreadable) + " not from http ship"
	}
	if readOnly {
		return summary + ". Without -g, no rule is stored."
	}
	return fmt.Sprintf("%s. Released %s, with %s.", summary, term.Count(c.Released, "key"), term.Count(c.Rules, "rule"))
}

// extractOutput is standard output or a topic.
type extractOutput struct {
	write func(ctx context.Context, key, record []byte) error
	save  func(context.Context) error
	close func()

	refusals func() error // of single records, which stop nothing
}

func (c *extractCommand) openOutput(cmd *cobra.Command, committing bool) (extractOutput, error) {
	if c.to != "" {
		return c.openTopic(cmd)
	}
	// Dying of SIGPIPE would leave the group waiting out our session.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	out := intake.NewOutput(cmd.OutOrStdout(), committing)
	return extractOutput{
		write: func(_ context.Context, _, record []byte) error {
			_, err := out.Write(append(record, '\n'))
			return err
		},
		save:  func(context.Context) error { return out.Save() },
		close: func() { out.Close(cmd.Context()); signal.Stop(brokenPipe) },

		refusals: func() error { return nil },
	}, nil
}

func (c *extractCommand) openTopic(cmd *cobra.Command) (extractOutput, error) {
	config, err := c.consumer.Cluster.ProducerConfig(cmd)
	if err != nil {
		return extractOutput{}, err
	}
	config.Routing.Spread = c.toSpread
	out, err := httprules.OpenTopicOutput(cmd.Context(), config, c.to)
	if err != nil {
		return extractOutput{}, err
	}
	c.consumer.Metrics.WatchProducer(out.Producer)
	return extractOutput{write: out.Write, save: out.Save, close: out.Close, refusals: func() error {
		if n := out.Replaced(); n > 0 {
			return fmt.Errorf(`topic %q refused %s and has a stand-in for each, whose "rule" is %q`, c.to, term.Count(n, "record"), httprules.Refused)
		}
		return nil
	}}, nil
}
