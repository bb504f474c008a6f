// Package group is the command that moves a stopped consumer group.
package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/intake"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/replay"
)

// moveTimeout outlasts an election.
const moveTimeout = time.Minute

func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "group",
		Short:   "Move a stopped consumer group to a time or an offset",
		Example: "  evenkeel group move -b localhost:9092 -g billing --to 2h",
	}
	cmd.AddCommand(newMoveCommand())
	return cmd
}

type moveCommand struct {
	cluster    flags.Cluster
	group      string
	topics     []string
	partitions []int32
	to         replay.Destination
	yes, json  bool
}

func newMoveCommand() *cobra.Command {
	var c moveCommand
	cmd := &cobra.Command{
		Use:   "move -b BROKERS -g GROUP --to WHERE",
		Short: "Show where a group would go and, with --yes, move it",
		Long: `Show where a group would go and, with --yes, move it. Its members must be stopped.

WHERE is beginning, end or a time: 2026-03-01T08:00:00Z, how long ago (90m), or
milliseconds since 1970. Each partition goes to its first record at or after
that time, or to its end if it has none.`,
		Example: `  evenkeel group move -b localhost:9092 -g billing --to 2026-03-01T08:00:00Z
  evenkeel group move -b localhost:9092 -g billing --to 2026-03-01T08:00:00Z --yes
  evenkeel group move -b localhost:9092 -g billing -t orders -p 0 --to-offset 0 --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	c.cluster.Register(cmd)
	set := cmd.Flags()
	set.StringVarP(&c.group, "group", "g", "", "the consumer `group` to move")
	set.StringSliceVarP(&c.topics, "topic", "t", nil, "move it in this `topic`; may be repeated (default: all that it has commits in)")
	set.FuncP("partition", "p", "move it only in these `partitions`; may be repeated", intake.PartitionsFlag(&c.partitions))
	set.Func("to", "`where` to go: beginning, end or a time", c.setDestination)
	set.Func("to-offset", "go to this `offset`; needs -t and -p", func(text string) error {
		offset, err := intake.ParseOffset(text)
		c.to.Offset = &offset
		return err
	})
	set.BoolVar(&c.yes, "yes", false, "move the group; without it, nothing changes")
	set.BoolVar(&c.json, "json", false, "print the result as JSON")
	cmd.MarkFlagsOneRequired("to", "to-offset")
	cmd.MarkFlagsMutuallyExclusive("to", "to-offset")
	return cmd
}

func (c *moveCommand) setDestination(text string) (err error) {
	if c.to = (replay.Destination{End: text == "end"}); text == "beginning" || text == "end" {
		return nil
	}
	c.to.Time, err = intake.ParseTime(text, time.Now())
	return err
}

func (c *moveCommand) check(cmd *cobra.Command) error {
	var problems term.Problems
	problems.Require(c.group != "", "give the group to move with -g")
	// An unset shell variable must not quietly widen the move.
	problems.Require(!cmd.Flags().Changed("topic") || len(c.topics) > 0 && !slices.Contains(c.topics, ""), "-t cannot be empty")
	problems.Require(len(c.partitions) == 0 || len(c.topics) == 1, "-p needs one topic, given with -t")
	problems.Require(c.to.Offset == nil || len(c.partitions) > 0, "--to-offset needs -t and -p: an offset belongs to one partition")
	return errors.Join(problems...)
}

func (c *moveCommand) run(cmd *cobra.Command) error {
	if err := c.check(cmd); err != nil {
		return err
	}
	client, err := c.cluster.Client(cmd)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), moveTimeout)
	defer cancel()
	admin := kadm.NewClient(client)
	move, err := replay.PlanMove(ctx, admin, c.group, c.topics, c.partitions, c.to)
	if err == nil && c.yes {
		err = move.Apply(ctx, admin)
	}
	switch {
	case err != nil:
		return err
	case c.json:
		return term.WriteJSON(cmd.OutOrStdout(), struct {
			replay.Move
			Moved bool `json:"moved"`
		}{move, c.yes})
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), c.describe(move))
	return err
}

func (c *moveCommand) describe(move replay.Move) string {
	table := term.NewTable("TOPIC", "PARTITION", "FROM", "TO", "CHANGE", "THEN TO READ").AlignRight(1, 2, 3, 4, 5)
	var back, forward int64
	for _, step := range move.Steps {
		from, change := "none", ""
		if step.From >= 0 {
			from, change = strconv.FormatInt(step.From, 10), fmt.Sprintf("%+d", step.To-step.From)
			back, forward = back+max(step.From-step.To, 0), forward+max(step.To-step.From, 0)
		}
		table.Row(step.Topic, strconv.Itoa(int(step.Partition)), from, strconv.FormatInt(step.To, 10), change, humanize.Comma(step.End-step.To))
	}
	effect := fmt.Sprintf("read %s again and skip %s", term.Count(back, "offset"), humanize.Comma(forward))
	if !c.to.Time.IsZero() {
		effect = fmt.Sprintf("start at %s, %s", c.to.Time.UTC().Format(time.RFC3339Nano), effect)
	}
	name := term.Printable(move.Group)
	switch {
	case c.yes:
		return fmt.Sprintf("%s\nMoved group %s. It will %s.\n", table, name, effect)
	case move.Members > 0:
		return fmt.Sprintf("%s\nGroup %s would %s.\nNothing has changed: stop its %s, then add --yes.\n", table, name, effect, term.Count(move.Members, "member"))
	}
	return fmt.Sprintf("%s\nGroup %s would %s.\nNothing has changed: add --yes to move it.\n", table, name, effect)
}
