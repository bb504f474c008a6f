// Package intake is what the commands that run a consumer share: their flags,
// and an output that is saved before each commit.
package intake

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/clientprops"
)

// Flags are the flags of every command that reads topics with a consumer.
type Flags struct {
	Cluster flags.Cluster
	Metrics flags.Metrics
	Quiet   bool

	group      string
	span       span
	partitions []int32
	exitAtEnd  bool
	count      int64
	skipLost   bool
}

func (f *Flags) Register(cmd *cobra.Command) {
	f.Cluster.Register(cmd)
	f.Metrics.Register(cmd)
	set := cmd.Flags()
	set.StringVarP(&f.group, "group", "g", "", "consumer `group` to join and commit for")
	set.FuncP("offset", "o", "`where` to start if the group has no commit: beginning (default), end, N, -N or s@TIME; e@TIME stops there", f.span.setOffset)
	set.Func("stop-offset", "exit before this `offset` of each partition", f.span.setStopOffset)
	set.FuncP("partition", "p", "read only these `partitions`, without a group; may be repeated", PartitionsFlag(&f.partitions))
	set.BoolVarP(&f.exitAtEnd, "exit", "e", false, "exit after the records that the topics hold now")
	set.Int64VarP(&f.count, "count", "c", 0, "exit after `N` records")
	set.BoolVarP(&f.Quiet, "quiet", "q", false, "print no progress or summary; only warnings and errors")
	set.BoolVar(&f.skipLost, "skip-lost", false, "warn and go on if unread records have been deleted")
}

// Check returns the mistakes in these flags.
func (f *Flags) Check(cmd *cobra.Command) term.Problems {
	given := cmd.Flags().Changed
	var problems term.Problems
	// An unset shell variable must not quietly change what is committed.
	problems.Require(!given("group") || f.group != "", "--group cannot be empty")
	problems.Require(f.group == "" || len(f.partitions) == 0, "-p does not go with -g: a group shares out the partitions itself")
	problems.Require(f.count > 0 || !given("count"), "-c is %d, must be at least 1", f.count)
	problems.Require(!f.span.stopTime || !f.span.stopOffset, "give one place to stop: -o e@TIME or --stop-offset")
	return problems
}

// Config turns flags that have passed their check into a config, without connecting.
func (f *Flags) Config(cmd *cobra.Command, topics []string) (evenkeel.ConsumerConfig, error) {
	config, err := flags.Configure(cmd, &f.Cluster, (*clientprops.Properties).Consumer)
	if err != nil {
		return config, err
	}
	config.Logger = term.NewLogger(cmd.ErrOrStderr())
	if f.Quiet {
		config.Logger = term.NewQuietLogger(cmd.ErrOrStderr())
	}

	// A service's own properties file is the usual way to reach its cluster.
	// Looking at a topic with it must not take that service's records.
	if config.Group != "" && config.Group != f.group && !f.overrides("group.id") {
		if f.group == "" {
			config.Logger.Warn("group.id in the properties file has no effect: only -g joins a group")
		}
		config.Group = ""
	}
	if config.Group = cmp.Or(f.group, config.Group); config.Group == "" {
		config.InstanceID = ""
	}
	if config.Group != "" && f.span.replays {
		config.Logger.Warn("-o counts only where the group has no commit; `evenkeel group move` changes its commits")
	}
	config.Start, config.Stop, config.Partitions = f.span.start, f.span.stop, f.partitions
	config.Topics, config.StopAtEnd, config.StopAfter = topics, f.exitAtEnd, f.count
	config.SkipLost = config.SkipLost || f.skipLost
	config.Monitor = new(evenkeel.ConsumerMonitor)
	return config, nil
}

func (f *Flags) overrides(property string) bool {
	return slices.ContainsFunc(f.Cluster.Overrides, func(o string) bool { return strings.HasPrefix(o, property+"=") })
}

// AdviseOnLoss names the flag that gets past deleted records, if they caused err.
func AdviseOnLoss(err error) error {
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return fmt.Errorf("%w\nTo go on from the earliest record that is left, add --skip-lost", err)
	}
	return err
}
