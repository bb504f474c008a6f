package http

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/delivery"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/httprules"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/route"
)

type shipCommand struct {
	producer flags.Producer
	input    flags.Input
	encoding httprules.EncodeConfig
	follow   bool

	encoder    *httprules.Encoder
	record     evenkeel.Record
	requests   int64
	incomplete input.Tally
}

func newHTTPShipCommand() *cobra.Command {
	var c shipCommand
	cmd := &cobra.Command{
		Use:   "ship [FILE...]",
		Short: "Send the requests of access logs, JSON Lines or HAR files to a topic",
		Long: `Send the requests of access logs, JSON Lines or HAR files to a topic.

Each request becomes one record of flat fields (method, query, headers, and a
form or JSON body), keyed by host and path. Cookies, authorization headers, card
numbers, IBANs and fields that look like passwords or tokens are masked. Lines
that are not requests are counted and left out. Without a file, standard input
is read.

With --follow it is a service: it reads logs as they grow and are rotated, and
goes on where it stopped. Its place only moves past records that are safe.

In JSON Lines, the names that common loggers use are known. --field names any
of: ` + strings.Join(input.Parts()[:9], ", ") + ",\n" + strings.Join(input.Parts()[9:], ", ") + ".",
		Example: `  evenkeel http ship -b localhost:9092 -t http --follow --templates access.log
  evenkeel http ship -b localhost:9092 -t http --include size access.log access.log.2.gz
  evenkeel http ship -b localhost:9092 -t http --mask email session.har
  evenkeel http ship -b localhost:9092 -t http --field url=req.target app.jsonl`,
		RunE: c.run,
	}
	c.producer.Routing.Spread = route.SpreadReleased
	c.producer.Register(cmd)
	c.input.Want = input.WantRequests
	c.input.Register(cmd)
	flags, masking := cmd.Flags(), &c.encoding.Masking
	flags.BoolVar(&c.follow, "follow", false, delivery.FollowHelp)
	flags.BoolVar(&c.encoding.Templates, "templates", false, "key /orders/42 as /orders/{id}, and make the id a field")
	flags.StringSliceVar(&c.encoding.Include, "include", nil, "also send these logged `fields`: size, duration, or any by its name in the log")
	flags.StringSliceVar(&masking.Also, "mask", nil, "also mask the fields and headers with these `names`")
	flags.StringSliceVar(&masking.Keep, "keep", nil, "do not mask the fields and headers with these `names`")
	flags.BoolVar(&masking.Off, "no-mask", false, "mask nothing")
	cmd.MarkFlagsMutuallyExclusive("no-mask", "mask")
	return cmd
}

func (c *shipCommand) run(cmd *cobra.Command, files []string) error {
	c.encoder, c.record.Topic = httprules.NewEncoder(c.encoding), c.producer.Topic
	if c.follow {
		d, err := delivery.StartFollowing(cmd, &c.producer, &c.input, files)
		if err != nil {
			return err
		}
		return c.finish(d.Delivery, d.Run(c.recordOf), d.Files)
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
	err = delivery.EachRecord(cmd, reader, func() error { return d.Send(c.recordOf(reader), reader.File(), reader.Line()) })
	return c.finish(d, err, reader)
}

func (c *shipCommand) recordOf(reader *input.Reader) *evenkeel.Record {
	if c.encoder.Encode(reader.Request()); c.encoder.Incomplete() {
		c.incomplete.Add(reader.File(), reader.Line())
	}
	c.requests++
	c.record.Key, c.record.Value = c.encoder.Key(), c.encoder.Value()
	return &c.record
}

func (c *shipCommand) finish(d *delivery.Delivery, err error, read flags.InputRead) error {
	notes := flags.InputNotes(read)
	if c.incomplete.Count > 0 {
		notes = append(notes, term.Printable(fmt.Sprintf(`%s sent in part, with "omitted" saying why: %s`, term.Count(c.incomplete.Count, "request"), c.incomplete.Places())))
	}
	if names := c.encoder.NeverFound(); len(names) > 0 && c.requests > 0 {
		notes = append(notes, term.Printable("no request had these fields of --include: "+strings.Join(names, ", ")))
	}
	if damaged := read.Damaged(); damaged.Count > 0 {
		err = errors.Join(err, fmt.Errorf("%s not sent, being invalid JSON: %s", term.Count(damaged.Count, "line"), damaged.Places()))
	}
	return d.Finish(err, notes...)
}
