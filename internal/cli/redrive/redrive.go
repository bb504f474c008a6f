// Package redrive is the command that sends dead letters back to their topics.
package redrive

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/intake"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/recordjson"
	"github.com/evenkeel/evenkeel/internal/replay"
)

// namedLetters is how many of the letters that cannot be sent get a line each.
const namedLetters = 10

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

type redriveCommand struct {
	cluster       flags.Cluster
	config        replay.RedriveConfig
	codec         string
	json, records bool
}

func Command() *cobra.Command {
	var c redriveCommand
	cmd := &cobra.Command{
		Use:   "redrive -b BROKERS -t DEAD",
		Short: "Send dead letters back to their topics, once",
		Long: `Send the dead letters that a topic holds now back to their topics, with their
partition, key, value, headers and time as they were.

Each record goes back once, however often and with whatever filters this runs.
The topic DEAD.evenkeel-redriven lists what was sent, and is written in the same
transaction. After a crash, only a consumer that reads aborted transactions can
see records twice, and at most 1,000.

Every group of a topic gets its records again, after their keys' newer ones.
The letters stay in DEAD. The exit status is 1 if one could not be sent.

A time is 2026-03-01T08:00:00Z, how long ago (90m), or milliseconds since 1970.`,
		Example: `  evenkeel redrive -b localhost:9092 -t orders-dead --dry-run
  evenkeel redrive -b localhost:9092 -t orders-dead --from-group billing --since 2h
  evenkeel redrive -b localhost:9092 -t orders-dead`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	c.cluster.Register(cmd)
	set, filter := cmd.Flags(), &c.config.Filter
	set.StringVarP(&c.config.Topic, "topic", "t", "", "the dead-letter `topic`")
	set.BoolVar(&c.config.DryRun, "dry-run", false, "show what would be sent, and write nothing")
	set.StringSliceVar(&filter.Topics, "from-topic", nil, "only records of this `topic`; may be repeated")
	set.StringArrayVar(&filter.Groups, "from-group", nil, "only records that this `group` gave up; may be repeated")
	set.StringArrayVar(&filter.Keys, "key", nil, "only records with this `key`; may be repeated")
	set.StringVar(&filter.Error, "error", "", "only records whose last error contains this `text`")
	set.Func("since", "only records given up at or after this `time`", intake.TimeFlag(&filter.Since))
	set.Func("until", "only records given up before this `time`", intake.TimeFlag(&filter.Until))
	set.Int64VarP(&c.config.Most, "count", "c", 0, "send at most `N` records")
	set.BoolVar(&c.config.NewTime, "new-time", false, "give records the time of sending, not their first one")
	set.StringVarP(&c.codec, "compression", "z", "lz4", "`codec`: none, gzip, snappy, lz4 or zstd")
	set.BoolVar(&c.json, "json", false, "print the result as JSON")
	set.BoolVar(&c.records, "records", false, "print each record that is sent, as consume --json does")
	cmd.MarkFlagsMutuallyExclusive("json", "records")
	_ = cmd.MarkFlagRequired("topic") // The flag exists.
	return cmd
}

func (c *redriveCommand) check(cmd *cobra.Command) error {
	given, filter := cmd.Flags().Changed, c.config.Filter
	var problems term.Problems
	_, known := codecs[c.codec]
	problems.Require(known, "-z is %q, must be none, gzip, snappy, lz4 or zstd", c.codec)
	problems.Require(c.config.Most > 0 || !given("count"), "-c is %d, must be at least 1", c.config.Most)
	// An unset shell variable must not quietly widen what is sent.
	problems.Require(!given("from-topic") || len(filter.Topics) > 0 && !slices.Contains(filter.Topics, ""), "--from-topic cannot be empty")
	problems.Require(!given("error") || filter.Error != "", "--error cannot be empty")
	problems.Require(filter.Until.IsZero() || filter.Since.Before(filter.Until), "--since must come before --until")
	return errors.Join(append(problems, flags.CheckTopicName(c.config.Topic))...)
}

func (c *redriveCommand) run(cmd *cobra.Command) (err error) {
	if err := c.check(cmd); err != nil {
		return err
	}
	config := c.config
	if config.Brokers, config.Connection, err = c.cluster.Connection(cmd); err != nil {
		return err
	}
	config.Logger, config.Compression = term.NewLogger(cmd.ErrOrStderr()), codecs[c.codec]

	var sent atomic.Int64
	outcome, out := result{DryRun: config.DryRun}, bufio.NewWriter(cmd.OutOrStdout())
	config.OnLeft = warnOfLeft(config.Logger)
	config.OnSent = func(letter replay.Letter) (err error) {
		sent.Add(1)
		if outcome.add(letter); c.records {
			_, err = out.Write(recordjson.Append(out.AvailableBuffer(), letter.Original))
		}
		return err
	}
	stopProgress := func() {}
	if !c.records {
		stopProgress = term.ShowProgress(cmd.ErrOrStderr(), func() string { return term.Count(sent.Load(), "record") + " so far" })
	}
	outcome.Report, err = replay.Redrive(cmd.Context(), config)
	stopProgress()

	switch {
	case err != nil && outcome.Report == replay.Report{}:
		return err
	case c.json:
		err = errors.Join(err, term.WriteJSON(out, outcome.sorted()))
	case c.records:
		fmt.Fprint(cmd.ErrOrStderr(), outcome.sorted())
	default:
		fmt.Fprint(out, outcome.sorted())
	}
	if err = cmp.Or(err, out.Flush()); err != nil {
		return fmt.Errorf("%w\nIt is safe to run the command again", err)
	}
	if outcome.Left > 0 {
		return term.ErrReported
	}
	return nil
}

func warnOfLeft(log *slog.Logger) func(replay.Letter, error) {
	named := 0
	return func(letter replay.Letter, cause error) {
		if named++; named <= namedLetters {
			log.Warn("a letter cannot be sent", "partition", letter.Partition, "offset", letter.Offset, "cause", cause)
		}
	}
}
