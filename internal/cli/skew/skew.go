// Package skew is the command that measures how unevenly keys fall on partitions.
package skew

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/skew"
	"github.com/evenkeel/evenkeel/route"
)

type skewCommand struct {
	cluster flags.Cluster
	input   flags.Input
	query   skew.Query
	options skew.Options

	hash              route.Hash
	partitions, zones int32
	maxImbalance      float64
	redact, json      bool
	html              string
}

func Command() *cobra.Command {
	var c skewCommand
	cmd := &cobra.Command{
		Use:   "skew [FILE...]",
		Short: "Find the keys that make a topic or a file uneven",
		Long: `Show each partition's load and the keys behind it, and predict what more
partitions, releasing the top keys or spreading hot keys would change. The report ends
with the commands that make the change.

With -t it samples a live topic, joining no group and writing nothing, and also
says which hash the producers use. Otherwise it reads files or standard input.`,
		Example: `  evenkeel skew -b localhost:9092 -t orders -g billing
  evenkeel skew access.log.gz --partitions 24 --html skew.html
  evenkeel skew events.jsonl --key customer --max-imbalance 1.5`,
		RunE: c.run,
	}
	c.cluster.Register(cmd)
	c.input.Want = input.WantKeys
	c.input.Register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&c.query.Topic, "topic", "t", "", "`topic` to sample")
	flags.StringVarP(&c.query.Group, "group", "g", "", "show this consumer `group`'s lag")
	flags.DurationVar(&c.query.Window, "window", time.Hour, "how far back to look in the topic; 0 for all of it")
	flags.Int64Var(&c.query.Sample, "sample", 500_000, "most `records` to take from the topic")
	flags.Int32Var(&c.partitions, "partitions", 12, "partition `count` for files")
	flags.Int32Var(&c.zones, "zones", 1, "`number` of zones that lead a file's partitions in turn; a topic has its brokers' racks")
	flags.TextVar(&c.hash, "hash", route.Murmur2, "`hash` to place keys with: murmur2, crc32, fnv1a or java-string; a topic's own is detected")
	flags.Int32SliceVar(&c.options.Alternatives, "what-if", nil, "other partition `counts` to predict (default twice and four times as many)")
	flags.IntVar(&c.options.Top, "top", 10, "`number` of keys to list")
	flags.Float64Var(&c.maxImbalance, "max-imbalance", 0, "exit with status 1 if the imbalance in records or in bytes is above this `ratio`")
	flags.BoolVar(&c.redact, "redact", false, "show labels in place of keys")
	flags.BoolVar(&c.json, "json", false, "print the report as JSON")
	flags.StringVar(&c.html, "html", "", "also write the report as one self-contained page to this `file`")
	return cmd
}

// skewResult is all that skew prints, in any form.
type skewResult struct {
	Verdict []string `json:"verdict"`
	Advice  []advice `json:"advice"`
	*skew.Report
	Files        []string     `json:"files,omitempty"`
	Layouts      []string     `json:"layouts,omitempty"`
	UnkeyedLines *input.Tally `json:"unkeyed_lines,omitempty"`

	notes []string
}

func (c *skewCommand) run(cmd *cobra.Command, files []string) error {
	if err := c.checkUsage(cmd, files); err != nil {
		return err
	}
	if cmd.Flags().Changed("hash") {
		c.options.Hash = &c.hash
	}
	var result skewResult
	var err error
	if c.query.Topic != "" {
		result, err = c.readTopic(cmd)
	} else {
		result, err = c.readFiles(cmd, files)
	}
	if err != nil {
		return err
	}
	if c.redact {
		result.Redact()
	}
	result.Verdict, result.Advice = skewVerdict(result.Report), c.adviser(cmd, result.Report).advise()
	for _, note := range result.notes {
		fmt.Fprintln(cmd.ErrOrStderr(), note)
	}
	if c.json {
		err = term.WriteJSON(cmd.OutOrStdout(), result)
	} else {
		err = writeSkewText(cmd.OutOrStdout(), result)
	}
	if c.html != "" {
		err = errors.Join(err, writeSkewPage(c.html, result))
	}
	return errors.Join(err, c.check(result.Report))
}

func (c *skewCommand) checkUsage(cmd *cobra.Command, files []string) error {
	changed := cmd.Flags().Changed
	live := c.query.Topic != ""
	switch {
	case live && (len(files) > 0 || c.input.Given()):
		return term.Usagef("give either a topic or files: -t takes no files, and no flags for reading them such as -K, --key or --format")
	case live && changed("partitions"):
		return term.Usagef("a topic has its own partition count: use --what-if to try others")
	case live && changed("zones"):
		return term.Usagef("a topic's zones are its brokers' racks: --zones is for files")
	case c.zones < 1 || c.zones > skew.MaxZones:
		return term.Usagef("--zones is %d, must be 1 to %d", c.zones, skew.MaxZones)
	case !live && (c.cluster.Given() || slices.ContainsFunc([]string{"topic", "group", "window", "sample"}, changed)):
		return term.Usagef("name the topic with -t; -b, -F, -X, -g, --window and --sample are not for files")
	case !live && len(files) == 0 && term.IsTerminal(cmd.InOrStdin()):
		return term.Usagef("name a file, or a topic with -b and -t")
	case changed("max-imbalance") && (!(c.maxImbalance >= 1) || math.IsInf(c.maxImbalance, 1)):
		return term.Usagef("--max-imbalance must be at least 1, which is perfectly even")
	}
	if err := errors.Join(c.options.Validate(), c.query.Validate(), checkPagePath(c.html)); err != nil {
		return term.AsUsage(err)
	}
	return nil
}

func (c *skewCommand) readTopic(cmd *cobra.Command) (skewResult, error) {
	client, err := c.cluster.Client(cmd)
	if err != nil {
		return skewResult{}, err
	}
	defer client.Close()
	var sampled atomic.Int64
	c.query.Progress, c.query.WidenIfEmpty = sampled.Store, !cmd.Flags().Changed("window")
	defer term.ShowProgress(cmd.ErrOrStderr(), func() string {
		return fmt.Sprintf("sampling %s: %s records", c.query.Topic, humanize.Comma(sampled.Load()))
	})()
	if releases := c.openReleases(cmd); releases != nil {
		defer releases.Close()
		c.query.Released = releases.Released
	}
	report, err := skew.ReadTopic(cmd.Context(), client, c.query, c.options)
	return skewResult{Report: report}, err
}

// openReleases returns nil if they cannot be read. They only shape the advice.
func (c *skewCommand) openReleases(cmd *cobra.Command) *evenkeel.Releases {
	brokers, connection, _ := c.cluster.Connection(cmd) // The client has connected with them.
	releases, _ := evenkeel.OpenReleases(cmd.Context(), evenkeel.ReleasesConfig{
		Brokers: brokers, Connection: connection, Topic: c.query.Topic, Logger: slog.New(slog.DiscardHandler),
	})
	return releases
}

func (c *skewCommand) adviser(cmd *cobra.Command, r *skew.Report) adviser {
	a := adviser{Report: r, hash: c.options.Hash, redacted: c.redact, secretFlags: len(c.cluster.Overrides) > 0}
	file := cmd.Flag("config").Value.String()
	if r.Topic == nil {
		a.cluster = []string{"-b", "HOST:PORT"}
	} else if brokers, _, _ := c.cluster.Connection(cmd); file == "" || len(c.cluster.Brokers) > 0 {
		a.cluster = []string{"-b", strings.Join(brokers, ",")}
	}
	if file != "" {
		a.cluster = append(a.cluster, "-F", file)
	}
	return a
}

func (c *skewCommand) readFiles(cmd *cobra.Command, files []string) (skewResult, error) {
	for p := range min(c.partitions, skew.MaxPartitions) {
		c.options.Zones = append(c.options.Zones, fmt.Sprint(p%c.zones))
	}
	counter, err := skew.NewCounter(c.partitions, c.options)
	if err != nil {
		return skewResult{}, term.AsUsage(err)
	}
	reader, err := c.input.Open(cmd, files)
	if err != nil {
		return skewResult{}, err
	}
	defer reader.Close() //nolint:errcheck // only read from
	defer term.ShowInputProgress(cmd, func() string { return readingStatus(reader) })()
	if err := counter.AddAll(cmd.Context(), reader); err != nil {
		return skewResult{}, err
	}
	result := skewResult{Report: counter.Report(), Files: files, Layouts: reader.Layouts(), notes: flags.InputNotes(reader)}
	if unkeyed := reader.Unkeyed(); unkeyed.Count > 0 {
		result.UnkeyedLines = &unkeyed
	}
	return result, nil
}

func readingStatus(reader *input.Reader) string {
	read, total := reader.Progress()
	if total == 0 {
		return "read " + humanize.Bytes(uint64(read))
	}
	return fmt.Sprintf("read %s of %s (%d%%)", humanize.Bytes(uint64(read)), humanize.Bytes(uint64(total)), min(100*read/total, 100))
}

// check does not pass a check that had nothing to look at.
func (c *skewCommand) check(r *skew.Report) error {
	switch {
	case c.maxImbalance == 0:
		return nil
	case placedRecords(r) == 0:
		return errors.New("there are no records to check against --max-imbalance")
	case r.Imbalance > c.maxImbalance:
		return fmt.Errorf("the imbalance is %.3f, above the limit of %g", r.Imbalance, c.maxImbalance)
	case r.ByteImbalance > c.maxImbalance:
		return fmt.Errorf("the imbalance in bytes is %.3f, above the limit of %g", r.ByteImbalance, c.maxImbalance)
	}
	return nil
}
