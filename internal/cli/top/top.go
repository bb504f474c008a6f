// Package top is the command that shows a cluster's load as it changes.
package top

import (
	"context"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/top"
)

const (
	topShortestInterval = 100 * time.Millisecond
	exportInterval      = 10 * time.Second
)

type topCommand struct {
	cluster    flags.Cluster
	metrics    flags.Metrics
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

Without -t it shows the topics that the groups read, or else all topics. Lag
needs -g, and is given in records and as the age of the oldest unread one. Rates
are averages over the last five seconds, and "-" means not known.

With --metrics it shows nothing, and exports these figures until it is stopped.
Without -g it then covers every group.

Keys: q quits, s changes the order, and the arrow and page keys scroll.
If stdout is not a terminal, it prints one snapshot and exits.`,
		Example: `  evenkeel top -b localhost:9092 -t orders -g billing
  evenkeel top -F client.properties --sort rate
  evenkeel top -b localhost:9092 -g billing --json --interval 10s
  evenkeel top -b localhost:9092 --metrics 9464`,
		Args: cobra.NoArgs,
		RunE: c.run,
	}
	c.cluster.Register(cmd)
	c.metrics.Register(cmd)
	flags := cmd.Flags()
	flags.StringSliceVarP(&c.config.Topics, "topic", "t", nil, "`topic` to watch; may be repeated")
	flags.StringArrayVarP(&c.config.Groups, "group", "g", nil, "show this consumer `group`'s lag; may be repeated")
	flags.DurationVar(&c.interval, "interval", time.Second, "time between readings; with --metrics the default is 10s")
	flags.StringVar(&c.order, "sort", topOrders[0], "`order` of the lines: "+strings.Join(topOrders, ", "))
	flags.BoolVar(&c.once, "once", false, "print one snapshot, from two readings, and exit")
	flags.BoolVar(&c.json, "json", false, "print one snapshot as JSON and exit")
	for _, flag := range []string{"once", "json", "sort"} {
		cmd.MarkFlagsMutuallyExclusive("metrics", flag)
	}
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
	c.config.Groups = slices.DeleteFunc(c.config.Groups, func(name string) bool { return name == "" })
	exporting := cmd.Flags().Changed("metrics")
	if exporting {
		if !cmd.Flags().Changed("interval") {
			c.interval = exportInterval
		}
		c.config.List, c.config.Resolution = len(c.config.Groups) == 0, c.interval*3/2
	}
	watcher, err := top.Start(cmd.Context(), c.config)
	if err != nil {
		return err
	}
	defer watcher.Close()
	if exporting {
		return c.export(cmd, watcher)
	}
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

// export serves nothing until it has two readings, since the first has no rates.
// It logs each problem when it begins.
func (c *topCommand) export(cmd *cobra.Command, watcher *top.Watcher) error {
	ctx, log := cmd.Context(), term.NewLogger(cmd.ErrOrStderr())
	watcher.Snapshot(ctx, top.Silence)
	sleep.Within(ctx, min(c.interval, time.Second))
	var latest atomic.Pointer[top.Snapshot]
	latest.Store(new(watcher.Snapshot(ctx, top.Silence)))
	stop, err := c.metrics.Serve(cmd)
	if err != nil {
		return err
	}
	defer stop()
	c.metrics.Watch(top.Collector(func() top.Snapshot { return *latest.Load() }))
	for logged := map[string]bool{}; ctx.Err() == nil; {
		current := map[string]bool{}
		for _, problem := range latest.Load().Problems {
			kind := figures.ReplaceAllString(problem, "")
			if current[kind] = true; !logged[kind] {
				log.Warn(problem)
			}
		}
		if logged = current; sleep.Within(ctx, c.interval) {
			latest.Store(new(watcher.Snapshot(ctx, top.Silence)))
		}
	}
	return nil
}

// figures matches the counts and times that change while a problem lasts.
var figures = regexp.MustCompile(`(lost|for|are) [0-9][0-9,hms]*`)
