package plan

import (
	"bufio"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/audit"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/plan"
)

const (
	// A load test of more partitions is a hazard to the cluster, and Kafka
	// refuses to create more in one request.
	measureMaxPartitions = 10_000

	measureLeastRecord, measureLargestRecord = 16, 1_000_000
)

type measureFlags struct {
	on, yes          bool
	steps            []int32
	duration         time.Duration
	record, maxBytes flags.ByteSize
}

func (f *measureFlags) register(cmd *cobra.Command) {
	f.record, f.maxBytes = 1<<10, 512<<20
	flags := cmd.Flags()
	flags.BoolVar(&f.on, "measure", false, "load-test scratch topics at rising partition counts, after asking")
	flags.BoolVarP(&f.yes, "yes", "y", false, "with --measure: do not ask")
	flags.Int32SliceVar(&f.steps, "steps", nil, "with --measure: the partition `counts` (default 1, then 1, 2, 4 and 8 a broker)")
	flags.DurationVar(&f.duration, "duration", 5*time.Second, "with --measure: how long to write at each count")
	flags.Var(&f.maxBytes, "max-bytes", "with --measure: the most to write at each count")
	flags.Var(&f.record, "record-size", "with --measure: the size of a record")
}

func (f *measureFlags) validate(cmd *cobra.Command) error {
	for _, name := range []string{"yes", "steps", "duration", "max-bytes", "record-size"} {
		if cmd.Flags().Changed(name) && !f.on {
			return term.Usagef("--%s needs --measure", name)
		}
	}
	switch {
	case slices.ContainsFunc(f.steps, func(n int32) bool { return n < 1 || n > measureMaxPartitions }):
		return term.Usagef("each of --steps must be 1 to %d", measureMaxPartitions)
	case f.record < measureLeastRecord || f.record > measureLargestRecord:
		return term.Usagef("--record-size must be %d bytes to 1MB", measureLeastRecord)
	case f.duration <= 0 || f.maxBytes < f.record:
		return term.Usagef("--duration must be above 0, and --max-bytes at least --record-size")
	}
	return nil
}

func (f *measureFlags) run(cmd *cobra.Command, cluster *flags.Cluster, client *kgo.Client, replicas int16, brokers int) ([]plan.Measurement, error) {
	config, err := cluster.ProducerConfig(cmd)
	if err != nil {
		return nil, err
	}
	if err := flags.CheckReplicasFit(cmd, replicas, brokers); err != nil {
		return nil, err
	}
	// A cluster under full load may pause, and that belongs in the figure, not
	// in a log. Failures end the test with an error.
	config.OnStall, config.Logger = evenkeel.StallWait, slog.New(slog.DiscardHandler)
	trial := plan.Trial{Producer: config, Replicas: replicas, RecordBytes: int(f.record), Duration: f.duration, MaxBytes: int64(f.maxBytes)}

	steps := slices.Compact(slices.Sorted(slices.Values(f.steps)))
	if len(steps) == 0 {
		steps = plan.Steps(int32(brokers))
	}
	if err := f.ask(cmd, config.Brokers, steps, replicas); err != nil {
		return nil, err
	}
	var all []plan.Measurement
	for i, partitions := range steps {
		stop := term.ShowProgress(cmd.ErrOrStderr(), func() string {
			return fmt.Sprintf("measuring at %s (%d of %d)", term.Count(partitions, "partition"), i+1, len(steps))
		})
		m, err := trial.Measure(cmd.Context(), client, partitions)
		stop()
		if err != nil {
			return nil, fmt.Errorf("the load test ended at step %d of %d: %w", i+1, len(steps), err)
		}
		all = append(all, m)
	}
	return all, nil
}

func (f *measureFlags) ask(cmd *cobra.Command, brokers []string, steps []int32, replicas int16) error {
	if f.yes {
		return nil
	}
	fmt.Fprintf(cmd.ErrOrStderr(), `This loads the cluster at %s as hard as one producer can, which may slow its other users.
For each partition count (%s) it creates a topic %s*, writes for up to %v,
takes up to %s of disk over all replicas, and deletes the topic.
Go ahead? [y/N] `, term.Printable(strings.Join(brokers, ",")), audit.Ranges(steps), plan.ScratchPrefix, f.duration,
		humanize.IBytes(uint64(f.maxBytes)*uint64(replicas)))

	answers := make(chan string, 1)
	go func() { // a read cannot be interrupted
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-cmd.Context().Done():
		return cmd.Context().Err()
	case answer := <-answers:
		if !term.IsTerminal(cmd.InOrStdin()) {
			fmt.Fprintln(cmd.ErrOrStderr())
		}
		if answer != "y" && answer != "yes" {
			return errors.New("nothing was measured: answer y, or pass --yes")
		}
		return nil
	}
}
