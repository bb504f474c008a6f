// Package plan is the command that works out how many partitions a topic needs.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/evenkeel/evenkeel/internal/audit"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/plan"
)

type planFlags struct {
	cluster flags.Cluster
	measure measureFlags

	throughput, consumerRate, partitionRate flags.ByteRate

	hotShare  keyShare
	retention retention
	segment   flags.ByteSize
	replicas  int16
	current   int
	topic     string
	json      bool
}

// planResult is the result of plan, and its --json form.
type planResult struct {
	plan.Plan
	Brokers  int                `json:"brokers,omitempty"`
	Measured []plan.Measurement `json:"measured,omitempty"`

	needs plan.Needs
}

func Command() *cobra.Command {
	f := planFlags{retention: retention(7 * day), segment: 1 << 30}
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Work out how many partitions a topic needs",
		Long: `Work out a topic's partitions from its throughput and the rate of one consumer,
or from the number of brokers when rates are not known, and show the arithmetic.
No cluster is needed: -b also takes the number of brokers.

Only --measure writes to a cluster. The exit status is 1 if the hottest key is
too much for any number of partitions.`,
		Example: `  evenkeel plan --throughput 1GB/s --consumer-rate 50MB/s
  evenkeel plan --brokers 6
  evenkeel plan -b kafka1:9092 -t orders --throughput 200MB/s --consumer-rate 20MB/s --hot-key 4% --retention 3d
  evenkeel plan -b kafka1:9092 --measure`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	f.cluster.Register(cmd)
	flags := cmd.Flags()
	flags.Lookup("brokers").Usage = "the number of brokers, or a cluster to ask, as `host:port,...`"
	flags.Var(&f.throughput, "throughput", "the topic's peak traffic, such as 1GB/s")
	flags.Var(&f.consumerRate, "consumer-rate", "what one consumer can handle, such as 50MB/s")
	flags.Var(&f.partitionRate, "partition-rate", "what can be written to one partition; --measure finds it")
	flags.Var(&f.hotShare, "hot-key", "the hottest key's share of the traffic, such as 18%; evenkeel skew finds it")
	flags.Var(&f.retention, "retention", "how long records are kept, such as 36h or 7d")
	flags.Var(&f.segment, "segment-size", "the topic's segment.bytes")
	flags.Int16Var(&f.replicas, "replicas", audit.SafeReplicas, "copies of each partition")
	flags.IntVar(&f.current, "current", 0, "the `partitions` that the topic has now")
	flags.StringVarP(&f.topic, "topic", "t", "", "take the current partitions and replicas from this `topic`")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	f.measure.register(cmd)
	return cmd
}

func (f *planFlags) run(cmd *cobra.Command, _ []string) error {
	result := planResult{needs: plan.Needs{
		Throughput: float64(f.throughput), ConsumerRate: float64(f.consumerRate), PartitionRate: float64(f.partitionRate),
		HotShare: float64(f.hotShare), Current: f.current,
		Replicas: int(f.replicas), Retention: time.Duration(f.retention), SegmentBytes: float64(f.segment),
	}}
	live := f.cluster.Given()
	if brokers, err := strconv.Atoi(strings.Join(f.cluster.Brokers, ",")); err == nil {
		if brokers < 1 || brokers > plan.MostPartitions {
			return term.Usagef("--brokers is %d, must be 1 to %d", brokers, plan.MostPartitions)
		}
		result.needs.Brokers, live = brokers, false
	}
	if err := cmp.Or(f.validate(cmd, live), f.measure.validate(cmd)); err != nil {
		return err
	}
	if live {
		if err := f.askCluster(cmd, &result); err != nil {
			return err
		}
	}
	if result.Brokers = result.needs.Brokers; result.Brokers > 0 && result.Brokers < result.needs.Replicas {
		term.NewLogger(cmd.ErrOrStderr()).Warn(fmt.Sprintf("%d replicas need as many brokers, so this plans for %d", result.needs.Replicas, result.Brokers))
		result.needs.Replicas = result.Brokers
	}
	var err error
	if result.Plan, err = plan.Make(result.needs); errors.Is(err, plan.ErrTooLittleKnown) {
		return term.Usagef("give --throughput and --consumer-rate or, if they are not known, --brokers")
	} else if err != nil {
		return term.AsUsage(err)
	}
	if f.json {
		err = term.WriteJSON(cmd.OutOrStdout(), result)
	} else {
		err = result.write(cmd.OutOrStdout())
	}
	if err == nil && result.HotKey != nil && result.HotKey.TooHot {
		return term.ErrReported
	}
	return err
}

func (f *planFlags) validate(cmd *cobra.Command, live bool) error {
	for _, name := range []string{"throughput", "consumer-rate", "partition-rate", "segment-size", "replicas", "current"} {
		if value := cmd.Flags().Lookup(name).Value.String(); cmd.Flags().Changed(name) && (value == "0" || value[0] == '-') {
			return term.Usagef("--%s must be above 0", name)
		}
	}
	switch {
	case !live && (f.topic != "" || f.measure.on):
		return term.Usagef("-t and --measure need a cluster: give -b host:port")
	case f.topic != "" && f.current > 0:
		return term.Usagef("give -t or --current, not both")
	}
	return nil
}

func (f *planFlags) askCluster(cmd *cobra.Command, result *planResult) error {
	client, err := f.cluster.Client(cmd)
	if err != nil {
		return err
	}
	defer client.Close()
	needs := &result.needs
	if needs.Brokers, err = flags.CountBrokers(cmd.Context(), client); err != nil {
		return err
	}
	if f.topic != "" {
		topics, err := kadm.NewClient(client).ListTopicsWithInternal(cmd.Context(), f.topic)
		if err = cmp.Or(err, topics[f.topic].Err); err != nil {
			return fmt.Errorf("topic %q: %w", f.topic, err)
		}
		needs.Current = len(topics[f.topic].Partitions)
		if !cmd.Flags().Changed("replicas") {
			needs.Replicas = max(1, topics[f.topic].Partitions.NumReplicas())
		}
	}
	if !f.measure.on {
		return nil
	}
	if result.Measured, err = f.measure.run(cmd, &f.cluster, client, int16(needs.Replicas), needs.Brokers); err != nil {
		return err
	}
	if first := result.Measured[0]; first.Partitions == 1 {
		needs.PartitionRate = cmp.Or(needs.PartitionRate, first.BytesPerSecond)
	}
	return nil
}

// keyShare is a flag value such as 18% or 0.18.
type keyShare float64

func (s *keyShare) Set(text string) error {
	number, percent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(number, 64)
	if percent {
		share /= 100
	}
	// A bare 1 could mean 1% or all of it.
	if inRange := share > 0 && (share < 1 || percent && share == 1); err != nil || !inRange {
		return errors.New("want a share such as 18% or 0.18")
	}
	*s = keyShare(share)
	return nil
}

func (s *keyShare) String() string { return strconv.FormatFloat(float64(*s), 'g', -1, 64) }

func (*keyShare) Type() string { return "share" }

const day = 24 * time.Hour

// retention is a duration flag that also takes days.
type retention time.Duration

func (r *retention) Set(text string) error {
	unit := 1.0
	if days, ok := strings.CutSuffix(text, "d"); ok && strings.Trim(days, "0123456789.") == "" {
		text, unit = days+"h", 24
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 || d.Hours()*unit > 100*365*24 {
		return errors.New("want a time of up to 100 years, such as 90m, 36h or 7d")
	}
	*r = retention(d * time.Duration(unit))
	return nil
}

func (r *retention) String() string {
	d := time.Duration(*r)
	switch {
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return d.String()
}

func (*retention) Type() string { return "duration" }
