// Package consume is the command that prints records or hands them to a program.
package consume

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/intake"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/recordjson"
)

// maxConsumeConcurrency keeps a slip of the finger from filling the process table.
const maxConsumeConcurrency = 4096

type consumeFlags struct {
	intake intake.Flags
	topics []string
	memory flags.ByteSize

	delimiter string
	json      bool
	showNull  bool

	command                 string
	concurrency, attempts   int
	order, deadLetter       string
	backoff, timeout, drain time.Duration
}

func Command() *cobra.Command {
	f := consumeFlags{memory: 64 << 20}
	cmd := &cobra.Command{
		Use:   "consume -b BROKERS -t TOPIC",
		Short: "Print records or run a command for each, committing only what is finished",
		Long: `Print a topic's records, each partition's in order, or run a command for each.

With -g, an offset is committed only after its output is flushed and its command
has succeeded. Without -g, every partition is read and nothing is committed.

--exec runs "sh -c CMD" with the value on stdin. Different keys run at the same
time, and one key's records in order. Exit status 0 finishes the record, 65 gives
it up at once, 126 and 127 stop consume, and any other is retried. A record that
is given up goes to --dead-letter or, without one, stops consume. CMD sees:

  EVENKEEL_KEY         the key; unset if it is null or holds a zero byte
  EVENKEEL_KEY_BASE64  the key; unset if it is null
  EVENKEEL_TOMBSTONE   1 if the value is null
  EVENKEEL_TOPIC, EVENKEEL_PARTITION, EVENKEEL_OFFSET, EVENKEEL_ATTEMPT
  EVENKEEL_TIME        milliseconds since 1970`,
		Example: `  evenkeel consume -b localhost:9092 -t orders -e
  evenkeel consume -b localhost:9092 -t orders -K : -c 10
  evenkeel consume -b localhost:9092 -t orders -g archive --json >> orders.jsonl
  evenkeel consume -b localhost:9092 -t orders -g billing --dead-letter orders-dead \
      --concurrency 32 --timeout 30s --exec './bill "$EVENKEEL_KEY"'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.intake.Register(cmd)
	flags := cmd.Flags()
	flags.StringSliceVarP(&f.topics, "topic", "t", nil, "`topic` to read; may be repeated")
	flags.Var(&f.memory, "memory", "room for records that are fetched and not finished")
	flags.StringVarP(&f.delimiter, "key-delimiter", "K", "", "print key, `delimiter` and value (\\t and \\xNN work)")
	flags.BoolVarP(&f.json, "json", "J", false, "one line of JSON a record, with headers and position; with --exec, as its stdin")
	flags.BoolVarP(&f.showNull, "show-null", "Z", false, "print null keys and values as NULL, not as empty")
	flags.StringVar(&f.command, "exec", "", "shell `command` to run for each record")
	flags.IntVar(&f.concurrency, "concurrency", 16, "commands that run at once")
	flags.StringVar(&f.order, "order", "key", "`what` runs one command at a time: key or partition")
	flags.IntVar(&f.attempts, "attempts", 5, "tries of a command before its record is given up")
	flags.DurationVar(&f.backoff, "backoff", 200*time.Millisecond, "wait before the second try; it doubles up to 30s")
	flags.DurationVar(&f.timeout, "timeout", 0, "kill a command after this long, and count the try as failed")
	flags.StringVar(&f.deadLetter, "dead-letter", "", "`topic` for the records that are given up")
	flags.DurationVar(&f.drain, "drain-timeout", 10*time.Second, "time for started work to finish at a rebalance or exit")
	return cmd
}

func (f *consumeFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	problems := f.intake.Check(cmd, f.topics)
	require := problems.Require
	// An unset shell variable must not quietly change what is run or printed.
	for _, name := range []string{"exec", "dead-letter", "key-delimiter"} {
		require(!given(name) || cmd.Flag(name).Value.String() != "", "--%s cannot be empty", name)
	}
	for _, name := range []string{"dead-letter", "attempts", "backoff", "timeout"} {
		require(!given(name) || given("exec"), "--%s needs --exec: printing never gives a record up", name)
	}
	require(f.deadLetter == "" || !slices.Contains(f.topics, f.deadLetter), "--dead-letter cannot be a topic that is being read")
	require(f.delimiter == "" && !f.showNull || !f.json && f.command == "", "-K and -Z do not go with --json or --exec")
	require(f.order == "key" || f.order == "partition", "--order is %q, must be key or partition", f.order)
	require(f.concurrency >= 1 && f.concurrency <= maxConsumeConcurrency, "--concurrency is %d, must be 1 to %d", f.concurrency, maxConsumeConcurrency)
	require(f.attempts >= 1, "--attempts is %d, must be at least 1", f.attempts)
	require(f.backoff > 0, "--backoff is %v, must be more than 0", f.backoff)
	require(f.timeout >= 0, "--timeout is %v, must not be negative", f.timeout)
	require(f.drain > 0 && f.drain <= 24*time.Hour, "--drain-timeout is %v, must be more than 0 and at most 24h", f.drain)
	require(f.memory >= 1<<20, "--memory is %v, must be at least 1MiB", &f.memory)
	return errors.Join(problems...)
}

func (f *consumeFlags) config(cmd *cobra.Command) (evenkeel.ConsumerConfig, error) {
	if err := f.check(cmd); err != nil {
		return evenkeel.ConsumerConfig{}, err
	}
	config, err := f.intake.Config(cmd, f.topics)
	config.MemoryBytes, config.DrainTimeout = int(f.memory), f.drain
	config.Concurrency, config.PartitionOrder = f.concurrency, f.order == "partition"
	config.MaxAttempts, config.Backoff = f.attempts, f.backoff
	config.DeadLetterTopic = f.deadLetter
	return config, err
}

func (f *consumeFlags) run(cmd *cobra.Command) error {
	config, err := f.config(cmd)
	if err != nil {
		return err
	}
	stopMetrics, err := f.intake.Metrics.Serve(cmd)
	if err != nil {
		return err
	}
	defer stopMetrics()
	f.intake.Metrics.WatchConsumer(&config)

	// Dying of SIGPIPE would leave the group waiting out our session.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)

	out := intake.NewOutput(cmd.OutOrStdout(), config.Group != "")
	config.BeforeCommit = func(context.Context) error { return out.Save() }

	var handle func(context.Context, evenkeel.Message) error
	if f.command != "" {
		handle = newRecordCommand(f.command, f.json, f.timeout, out, cmd.ErrOrStderr()).run
	} else {
		config.Concurrency, config.PartitionOrder = 1, true
		handle = out.Printer(f.format(term.IsTerminal(cmd.OutOrStdout())))
	}
	stopProgress := func() {}
	if f.command == "" && intake.IsRegularFile(cmd.OutOrStdout()) { // else something prints over the line
		stopProgress = term.ShowProgress(cmd.ErrOrStderr(), func() string { return consumeSummary(config.Monitor.Stats()) })
	}
	err = evenkeel.Consume(cmd.Context(), config, handle)
	out.Close(cmd.Context())
	stopProgress()

	if failed, ok := errors.AsType[intake.OutputError](err); ok {
		if errors.Is(failed, syscall.EPIPE) {
			return term.ErrReported // the reader has gone, as head does
		}
		return failed
	}
	if stats := config.Monitor.Stats(); err == nil || stats.ConsumerCounts != (evenkeel.ConsumerCounts{}) {
		fmt.Fprintln(cmd.ErrOrStderr(), consumeSummary(stats))
	}
	return f.withAdvice(err)
}

func (f *consumeFlags) format(terminal bool) intake.Format {
	if f.json {
		return recordjson.Append
	}
	return textFormat{delimiter: flags.UnescapeDelimiter(f.delimiter), showNull: f.showNull, terminal: terminal}.append
}

func (f *consumeFlags) withAdvice(err error) error {
	if errors.As(err, new(*evenkeel.RecordError)) && !errors.Is(err, errCannotRun) && f.deadLetter == "" {
		return fmt.Errorf("%w\nIt was not skipped. To set such records aside and go on, add --dead-letter TOPIC", err)
	}
	return intake.AdviseOnLoss(err)
}

func consumeSummary(stats evenkeel.ConsumerStats) string {
	summary := "consumed " + term.Count(stats.Handled+stats.DeadLettered, "record")
	if stats.DeadLettered > 0 {
		summary += ", " + humanize.Comma(stats.DeadLettered) + " of them dead-lettered"
	}
	if stats.Retried > 0 {
		summary += ", with " + term.Count(stats.Retried, "repeated attempt")
	}
	return summary
}
