// Package produce is the command that sends files to a topic.
package produce

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/delivery"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/input"
)

type produceCommand struct {
	producer  flags.Producer
	input     flags.Input
	partition int32
	headers   []string

	json, newTime, follow bool
}

func Command() *cobra.Command {
	var c produceCommand
	cmd := &cobra.Command{
		Use:   "produce [FILE...]",
		Short: "Send the lines of files or standard input to a topic",
		Long: `Send the lines of files, or of standard input, to a topic.

By default each key's records are stored in order and once, on the partition
that Java's client would choose. While a partition is stalled, its records wait
on disk and the others go on. Records that an earlier run left there go first.
Without --hash, it stops if the topic's keys were clearly placed by another hash.

--follow reads files as they grow and are rotated, until a signal, and goes on
where it stopped. Its place only moves past records that are safe.

--json reads what consume --json and spool inspect --records print, and keeps each
record's topic, partition, time, key, value and headers. -t sends them to
another topic, and -p -1 places them by their keys.

The exit status is 0 only if Kafka has acknowledged every record.`,
		Example: `  echo 'user-1:hello' | evenkeel produce -b localhost:9092 -t demo -K:
  evenkeel produce -b localhost:9092 -t http --spread hot access.log.gz
  evenkeel produce -b localhost:9092 -t orders --follow --key customer.id orders.jsonl
  evenkeel produce -F client.properties -t orders --key customer.id orders.jsonl
  evenkeel consume -b localhost:9092 -t orders -e --json | evenkeel produce -b localhost:9092 -t copy --json`,
		PreRun: func(cmd *cobra.Command, _ []string) {
			if c.json { // Its records name their own topics.
				delete(cmd.Flag("topic").Annotations, cobra.BashCompOneRequiredFlag)
			}
		},
		RunE: c.run,
	}
	c.producer.Register(cmd)
	c.producer.RegisterPlacement(cmd)
	c.input.Register(cmd)
	cmd.Flags().Int32VarP(&c.partition, "partition", "p", 0, "send every record to this `partition`")
	cmd.Flags().StringArrayVarP(&c.headers, "header", "H", nil, "add a header, as `name=value`, or a name alone for a null value; may be repeated")
	cmd.Flags().BoolVar(&c.follow, "follow", false, delivery.FollowHelp)
	cmd.Flags().BoolVarP(&c.json, "json", "J", false, "read whole records, as consume --json prints them")
	cmd.Flags().BoolVar(&c.newTime, "new-time", false, "with --json, give records the time of sending, not their own")
	for _, flag := range []string{"key-delimiter", "key", "strip-query", "format", "log-format", "field", "no-header", "null-empty", "follow"} {
		cmd.MarkFlagsMutuallyExclusive("json", flag)
	}
	for _, flag := range []string{"spread", "follow-lag", "strategy", "fix", "null-keys"} {
		cmd.MarkFlagsMutuallyExclusive("partition", flag)
	}
	return cmd
}

func (c *produceCommand) run(cmd *cobra.Command, files []string) error {
	record := evenkeel.Record{Topic: c.producer.Topic}
	if cmd.Flags().Changed("partition") && c.partition != -1 { // as in kcat, -1 leaves the choice to routing
		record.Partition = evenkeel.To(c.partition)
	}
	for _, text := range c.headers {
		name, value, hasValue := strings.Cut(text, "=")
		header := evenkeel.Header{Key: name}
		if hasValue {
			header.Value = []byte(value)
		}
		record.Headers = append(record.Headers, header)
	}
	if c.json {
		return c.sendRecords(cmd, files, record)
	}
	if c.newTime {
		return term.Usagef("--new-time needs --json: other records have no time of their own")
	}
	recordOf := func(reader *input.Reader) *evenkeel.Record {
		record.Key, record.Value = reader.Key(), reader.Value()
		return &record
	}
	if c.follow {
		d, err := delivery.StartFollowing(cmd, &c.producer, &c.input, files)
		if err != nil {
			return err
		}
		err = d.Run(recordOf)
		return d.Finish(err, flags.InputNotes(d.Files)...)
	}
	reader, err := c.input.Open(cmd, files)
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }()
	d, err := delivery.Start(cmd, &c.producer)
	if err != nil {
		return err
	}
	d.ShowProgress(reader.Progress)
	err = delivery.EachRecord(cmd, reader, func() error { return d.Send(recordOf(reader), reader.File(), reader.Line()) })
	return d.Finish(err, flags.InputNotes(reader)...)
}
