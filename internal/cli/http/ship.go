package http

import (
	"errors"
	"fmt"
	"slices"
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
	masking  httprules.Masking
}

func newHTTPShipCommand() *cobra.Command {
	var c shipCommand
	cmd := &cobra.Command{
		Use:   "ship [FILE...]",
		Short: "Send the requests of access logs, JSON Lines or HAR files to a topic",
		Long: `Send the requests of access logs, JSON Lines or HAR files to a topic.

Each request becomes one record of flat fields (method, query, headers, and a
form or JSON body), keyed by host and path. Cookies, authorization headers and
fields that look like passwords or tokens are masked. Lines that are not
requests are counted and left out. Without a file, standard input is read.

In JSON Lines, the names that common loggers use are known. --field names any
of: ` + strings.Join(input.Parts()[:9], ", ") + ",\n" + strings.Join(input.Parts()[9:], ", ") + ".",
		Example: `  evenkeel http ship -b localhost:9092 -t http access.log access.log.2.gz
  evenkeel http ship -b localhost:9092 -t http --mask email session.har
  evenkeel http ship -b localhost:9092 -t http --field url=req.target app.jsonl
  tail -F access.log | evenkeel http ship -b localhost:9092 -t http --follow-lag extractors`,
		RunE: c.run,
	}
	c.producer.Routing.Spread = route.SpreadReleased
	c.producer.Register(cmd)
	c.input.Want = input.WantRequests
	c.input.Register(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&c.masking.Also, "mask", nil, "also mask the fields and headers with these `names`")
	flags.StringSliceVar(&c.masking.Keep, "keep", nil, "do not mask the fields and headers with these `names`")
	flags.BoolVar(&c.masking.Off, "no-mask", false, "mask nothing")
	cmd.MarkFlagsMutuallyExclusive("no-mask", "mask")
	return cmd
}

func (c *shipCommand) run(cmd *cobra.Command, files []string) error {
	requests, err := c.input.Open(cmd, files)
	if err != nil {
		return err
	}
	reader := httprules.NewReader(requests, c.masking)
	defer func() { _ = reader.Close() }()
	d, err := delivery.Start(cmd, &c.producer)
	if err != nil {
		return err
	}
	d.ShowProgress(requests.Progress)
	err = c.ship(cmd, d, reader, len(files) == 0 || slices.ContainsFunc(files, input.IsPipe))

	notes := flags.InputNotes(requests)
	if partial := reader.Incomplete; partial.Count > 0 {
		notes = append(notes, term.Printable(fmt.Sprintf(`%s sent in part, with "omitted" saying why: %s`, term.Count(partial.Count, "request"), partial.Places())))
	}
	if damaged := reader.Damaged(); damaged.Count > 0 {
		err = errors.Join(err, fmt.Errorf("%s not sent, being invalid JSON: %s", term.Count(damaged.Count, "line"), damaged.Places()))
	}
	return d.Finish(err, notes...)
}

// ship sends what it has taken from a pipe even after a signal, as produce does.
func (c *shipCommand) ship(cmd *cobra.Command, d *delivery.Delivery, reader *httprules.Reader, piped bool) error {
	ctx, record := cmd.Context(), evenkeel.Record{Topic: c.producer.Topic}
	for reader.Scan() {
		if !piped && ctx.Err() != nil {
			return delivery.NotSentFrom(reader.File(), reader.Line(), input.ErrStopped)
		}
		record.Key, record.Value = reader.Key(), reader.Value()
		if err := d.Send(&record, reader.File(), reader.Line()); err != nil {
			return err
		}
	}
	return reader.Err()
}
