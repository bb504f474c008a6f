// Package top is the command that shows a cluster's load as it changes.
package top

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/top"
)

const topShortestInterval = 100 * time.Millisecond

type topCommand struct {
	cluster    flags.Cluster
	config     top.Config
	interval   time.Duration
	order      string
	once, json bool
}

func Command() *cobra.Command {
	var c topCommand
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Watch each partition's rate, lag, leader and ISR",
		Long: `Show each partition's rate, lag, leader and in-sync replicas, live. It writes
nothing to the cluster, joins no group, and goes on while brokers are down.

Without -t it shows the topics that the group reads, or else all topics. Lag
needs -g. Rates are averages over the last five seconds, and "-" means not known.

Keys: q quits, s changes the order, and the arrow and page keys scroll.
If stdout is not a terminal, it prints one snapshot and exits.`,
		Example: `  evenkeel top -b localhost:9092 -t orders -g billing
  evenkeel top -F client.properties --sort rate
  evenkeel top -b localhost:9092 -g billing --json --interval 10s`,
		Args: cobra.NoArgs,
		RunE: c.run,
	}
	c.cluster.Register(cmd)
	flags := cmd.Flags()
	flags.StringSliceVarP(&c.config.Topics, "topic", "t", nil, "`topic` to watch; may be repeated")
	flags.StringVarP(&c.config.Group, "group", "g", "", "show this consumer `group`'s lag")
	flags.DurationVar(&c.interval, "interval", time.Second, "time between readings")
	flags.StringVar(&c.order, "sort", topOrders[0], "`order` of the lines: "+strings.Join(topOrders, ", "))
	flags.BoolVar(&c.once, "once", false, "print one snapshot, from two readings, and exit")
	flags.BoolVar(&c.json, "json", false, "print one snapshot as JSON and exit")
	_ = cmd.RegisterFlagCompletionFunc("sort", cobra.FixedCompletions(topOrders, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return cmd
}

func (c *topCommand) run(cmd *cobra.Command, _ []string) error {
	switch {
	case c.interval < topShortestInterval:
		return term.Usagef("--interval is %v, must be at least %v", c.interval, topShortestInterval)
	case !slices.Contains(topOrders, c.order):
		return term.Usagef("--sort is %q, must be one of %s", c.order, strings.Join(topOrders, ", "))
	case slices.Contains(c.config.Topics, ""):
		return term.Usagef("-t names an empty topic")
	}
	brokers, connection, err := c.cluster.Connection(cmd)
	if err != nil {
		return err
	}
	c.config.Brokers, c.config.Connection = brokers, cluster.Connection(connection)
	watcher, err := top.Start(cmd.Context(), c.config)
	if err != nil {
		return err
	}
	defer watcher.Close()
	if c.once || c.json || !term.IsTerminal(cmd.OutOrStdout()) {
		return c.printOnce(cmd.Context(), cmd.OutOrStdout(), watcher)
	}
	return c.showLive(cmd, watcher)
}

func (c *topCommand) printOnce(ctx context.Context, out io.Writer, watcher *top.Watcher) error {
	watcher.Snapshot(ctx, top.Silence)
	sleep.Within(ctx, c.interval)
	snapshot := watcher.Snapshot(ctx, top.Silence)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if c.json {
		return term.WriteJSON(out, snapshot)
	}
	page := newTopPage(snapshot, c.order)
	lines := slices.Concat(page.problems, page.topics, []string{"", page.heading}, page.partitions)
	_, err := io.WriteString(out, strings.Join(lines, "\n")+"\n")
	return err
}
