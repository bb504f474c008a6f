// Package consume is the command that prints records or hands them to a program.
package consume

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/intake"
	"github.com/evenkeel/evenkeel/internal/cli/term"
)

func Command() *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use:   "consume -b BROKERS -t TOPIC",
		Short: "Print records, or hand them to a command or an HTTP service",
		Long: `Print a topic's records, each partition's in order, or hand each to a command
(--exec) or an HTTP service (--post).

With -g, an offset is committed only after its output is flushed and its command
or request has succeeded. Without -g, nothing is committed.

Different keys are handed over at the same time, and one key's records in order.
A record that keeps failing is given up: it goes to --dead-letter or, without
one, stops consume. When everything fails, that is an outage: consume pauses,
probes, and resumes.

                           --exec exits with   --post is answered
  finished                 0                   2xx
  give it up at once       65                  400, 413, 422
  pause everything         69                  429, 503, or no connection
  try it later, uncounted  75
  stop consume             126, 127
  try it again             any other           any other

--exec runs "sh -c CMD" with the value on stdin, and --post has it as the body.

  EVENKEEL_KEY         the key; unset if it is null or holds a zero byte
  EVENKEEL_KEY_BASE64  the key; unset if it is null
  EVENKEEL_TOMBSTONE   1 if the value is null
  EVENKEEL_TOPIC, EVENKEEL_PARTITION, EVENKEEL_OFFSET, EVENKEEL_ATTEMPT
  EVENKEEL_TIME        milliseconds since 1970

A service gets these as headers, such as Evenkeel-Key, which is percent-encoded.
With --batch, the only variable is EVENKEEL_RECORDS, their number. --exec gives
up a record whose key is over 64 KiB, and waits a second after status 75.

A command's output is printed in one piece when it ends, or in whole lines past
1 MiB. It ends once its background jobs have closed that output too. --timeout
leaves out the wait for a slow reader, and kills the command's process group.
Commands outlive a consume that is killed, and can still read their whole stdin.
If the reader of the output goes away, consume exits quietly with status 1.

-f knows kcat's tokens: %s value, %k key, %S and %K their lengths, %R the value's
length in 4 bytes, %h headers, %t topic, %p partition, %o offset and %T time.
A TIME is 2026-03-01T08:00:00Z, how long ago (90m), or milliseconds since 1970.`,
		Example: `  evenkeel consume -b localhost:9092 -t orders -e
  evenkeel consume -b localhost:9092 -t orders -p 0 -o -10 -e -f '%o %k: %s\n'
  evenkeel consume -b localhost:9092 -t orders -o s@2h -o e@1h -K :
  evenkeel consume -b localhost:9092 -t orders -g archive --json >> orders.jsonl
  evenkeel consume -b localhost:9092 -t orders -g billing --dead-letter orders-dead \
      --concurrency 32 --timeout 30s --exec './bill "$EVENKEEL_KEY"'
  evenkeel consume -b localhost:9092 -t orders -g billing --dead-letter orders-dead \
      --post http://localhost:8080/orders --batch 100`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.register(cmd)
	return cmd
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
	stopProgress := func() {}
	if !f.intake.Quiet && f.leavesRoomForProgress(cmd) {
		stopProgress = term.ShowProgress(cmd.ErrOrStderr(), func() string { return consumeSummary(config.Monitor.Stats()) })
	}
	switch {
	case f.post.url != "":
		err = f.push(cmd.Context(), config)
	case f.command != "":
		err = f.execute(cmd, config, out)
	default:
		config.Concurrency, config.PartitionOrder = 1, true
		err = evenkeel.Consume(cmd.Context(), config, out.Printer(f.format(out.OnTerminal())))
	}
	out.Close(cmd.Context())
	stopProgress()

	if failed, ok := errors.AsType[intake.OutputError](err); ok {
		if errors.Is(failed, syscall.EPIPE) {
			return term.ErrReported // the reader has gone, as head does
		}
		return failed
	}
	if stats := config.Monitor.Stats(); !f.intake.Quiet && (err == nil || stats.ConsumerCounts != evenkeel.ConsumerCounts{}) {
		fmt.Fprintln(cmd.ErrOrStderr(), consumeSummary(stats))
	}
	return f.withAdvice(err)
}

// leavesRoomForProgress reports that nothing will print over a progress line.
func (f *consumeFlags) leavesRoomForProgress(cmd *cobra.Command) bool {
	return f.post.url != "" || f.command == "" && intake.IsRegularFile(cmd.OutOrStdout())
}

func (f *consumeFlags) execute(cmd *cobra.Command, config evenkeel.ConsumerConfig, out *intake.Output) error {
	if f.parallelReleased {
		views := map[string]*evenkeel.Releases{}
		for _, topic := range f.topics {
			view, err := f.intake.Cluster.OpenReleases(cmd, topic)
			if err != nil {
				return err
			}
			defer view.Close()
			views[topic] = view
		}
		config.Released = func(topic string, key []byte) bool { return views[topic].Released(key) }
	}
	command := newRecordCommand(f.command, f.json, f.timeout, out, cmd.ErrOrStderr())
	if f.batch > 0 {
		return evenkeel.ConsumeBatches(cmd.Context(), config, command.runBatch)
	}
	return evenkeel.Consume(cmd.Context(), config, command.run)
}

func (f *consumeFlags) withAdvice(err error) error {
	switch {
	case errors.Is(err, evenkeel.ErrOutage):
		return fmt.Errorf("%w\nThe records that wait were not given up. --outage-timeout sets how long an outage may last", err)
	case errors.As(err, new(*evenkeel.RecordError)) && !errors.Is(err, errCannotRun) && f.deadLetter == "":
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
	if stats.Outages > 0 {
		summary += ", through " + term.Count(stats.Outages, "outage")
	}
	return summary
}
