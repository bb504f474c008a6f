package spool

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/recordjson"
)

// causesListed caps a partition's lines, since a broker's message can name each record.
const causesListed = 5

type spoolReport struct {
	Cluster string `json:"cluster"`
	// Records, Bytes and Partitions leave out what is set aside.
	Records    int64            `json:"records"`
	Bytes      int64            `json:"bytes"`
	Partitions []spoolPartition `json:"partitions"`
	SetAside   int64            `json:"set_aside"`
	Refusals   []refusal        `json:"refusals"`
	Damage     []string         `json:"damage"`
	// Unfinished lists writes that a crash cut off before they counted as spooled.
	Unfinished []string `json:"unfinished"`
}

type spoolPartition struct {
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Records   int64     `json:"records"`
	Bytes     int64     `json:"bytes"`
	Oldest    time.Time `json:"oldest,omitzero"`
}

// refusal is the records of a partition that were set aside for one cause.
type refusal struct {
	spoolPartition
	Cause string `json:"cause"`
}

type inspectCommand struct{ json, records, setAside bool }

func newInspectCommand() *cobra.Command {
	var c inspectCommand
	cmd := &cobra.Command{
		Use:   "inspect DIR",
		Short: "Count a spool's records and check them",
		Long: `Count a spool's records, check every checksum, and say why any were set aside. It
changes nothing, needs no cluster, and works while a producer has the spool open.

The exit status is 1 if records are set aside or part of the spool is damaged.`,
		Example: `  evenkeel spool inspect /var/spool/orders
  evenkeel spool inspect /var/spool/orders --records > rescued.jsonl`,
		Args: cobra.ExactArgs(1),
		RunE: c.run,
	}
	cmd.Flags().BoolVar(&c.json, "json", false, "print the result as JSON")
	cmd.Flags().BoolVar(&c.records, "records", false, "print every record, as consume --json does; those set aside come first")
	cmd.Flags().BoolVar(&c.setAside, "set-aside", false, "as --records, but print only those that are set aside")
	cmd.MarkFlagsMutuallyExclusive("json", "records", "set-aside")
	return cmd
}

func (c *inspectCommand) run(cmd *cobra.Command, args []string) error {
	if err := checkSpoolDir(args[0]); err != nil {
		return err
	}
	s, err := spool.Read(nil, args[0])
	if err != nil {
		return err
	}
	report, err := describeSpool(s)
	switch {
	case err != nil:
	case c.json:
		err = term.WriteJSON(cmd.OutOrStdout(), report)
	case c.records:
		err = errors.Join(writeRecords(cmd.OutOrStdout(), slices.Concat(s.Aside, s.Queues)), report.write(cmd.ErrOrStderr()))
	case c.setAside:
		err = errors.Join(writeRecords(cmd.OutOrStdout(), s.Aside), report.write(cmd.ErrOrStderr()))
	default:
		err = report.write(cmd.OutOrStdout())
	}
	if err == nil && (len(report.Damage) > 0 || report.SetAside > 0) {
		return term.ErrReported
	}
	return err
}

// eachFrame reads a queue to its end, and leaves it as it was.
func eachFrame(q *spool.Queue, visit func(records batch.Plain, cause string) error) error {
	defer q.Rewind()
	var scratch []byte
	for {
		frame, err := q.Peek(&scratch)
		if frame == nil {
			return err
		}
		if err := visit(q.Split(frame)); err != nil {
			return err
		}
		q.Take(frame)
	}
}

// newUnpacker allows more than any producer can have taken.
func newUnpacker() (*batch.Unpacker, error) { return batch.NewUnpacker(1 << 30) }

func writeRecords(w io.Writer, queues []*spool.Queue) error {
	unpacker, err := newUnpacker()
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, 64<<10)
	var unreadable error // A client's batch that was kept unread must not hide the others.
	for _, q := range queues {
		err := eachFrame(q, func(frame batch.Plain, _ string) (err error) {
			unreadable = cmp.Or(unreadable, inQueue(q, unpacker.Each(frame, func(r *batch.Record) {
				_, err = out.Write(recordjson.Append(out.AvailableBuffer(), evenkeel.Message{
					Topic: q.ID.Topic, Partition: q.ID.Partition, Offset: -1,
					Key: r.Key, Value: r.Value, Headers: r.AllHeaders(), Time: time.UnixMilli(r.Millis),
				}))
			})))
			return err
		})
		if err != nil {
			return errors.Join(err, out.Flush())
		}
	}
	return errors.Join(unreadable, out.Flush())
}

// inQueue names the queue in err, which may be nil.
func inQueue(q *spool.Queue, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("topic %q partition %d: %w", q.ID.Topic, q.ID.Partition, err)
}

func describeSpool(s *spool.Spool) (spoolReport, error) {
	report := spoolReport{Cluster: s.Cluster(), SetAside: s.SetAsideRecords(),
		Partitions: []spoolPartition{}, Refusals: []refusal{}, Damage: []string{}, Unfinished: []string{}}
	for _, q := range s.Queues {
		records, bytes := q.Unread()
		report.Records, report.Bytes = report.Records+int64(records), report.Bytes+bytes
		report.Partitions = append(report.Partitions, spoolPartition{q.ID.Topic, q.ID.Partition, int64(records), bytes, q.Oldest.UTC()})
	}
	for _, q := range s.Aside {
		refusals, err := refusalsOf(q)
		if report.Refusals = append(report.Refusals, refusals...); err != nil {
			return report, err
		}
	}
	for _, damage := range s.Damage {
		if damage.Torn {
			report.Unfinished = append(report.Unfinished, damage.String())
		} else {
			report.Damage = append(report.Damage, damage.String())
		}
	}
	return report, nil
}

func refusalsOf(q *spool.Queue) (refusals []refusal, err error) {
	err = eachFrame(q, func(frame batch.Plain, cause string) error {
		at := slices.IndexFunc(refusals, func(r refusal) bool { return r.Cause == cause })
		if at < 0 && len(refusals) >= causesListed {
			at, cause = causesListed, "other causes"
		}
		if at < 0 || at == len(refusals) {
			at = len(refusals)
			refusals = append(refusals, refusal{spoolPartition{Topic: q.ID.Topic, Partition: q.ID.Partition, Oldest: time.UnixMilli(frame.Base()).UTC()}, cause})
		}
		refusals[at].Records += int64(frame.Count())
		refusals[at].Bytes += int64(len(frame))
		return nil
	})
	return refusals, err
}

func (p spoolPartition) cells() []string {
	return []string{p.Topic, strconv.Itoa(int(p.Partition)), humanize.Comma(p.Records), humanize.IBytes(uint64(p.Bytes)), p.Oldest.Format(time.RFC3339)}
}

func (r spoolReport) write(w io.Writer) error {
	var parts []string
	columns := []string{"TOPIC", "PARTITION", "RECORDS", "SIZE", "OLDEST"}
	if len(r.Partitions) > 0 {
		t := term.NewTable(columns...).AlignRight(1, 2, 3)
		for _, p := range r.Partitions {
			t.Row(p.cells()...)
		}
		parts = append(parts, fmt.Sprintf("%s (%s) for cluster %s\n\n%s", term.Count(r.Records, "record"), humanize.IBytes(uint64(r.Bytes)), term.Printable(r.Cluster), t))
	}
	if len(r.Refusals) > 0 {
		t := term.NewTable(append(columns, "CAUSE")...).AlignRight(1, 2, 3)
		for _, refusal := range r.Refusals {
			t.Row(append(refusal.cells(), refusal.Cause)...)
		}
		parts = append(parts, fmt.Sprintf("%s set aside, which cluster %s refused. `evenkeel spool resend` tries again.\n\n%s", term.Count(r.SetAside, "record"), term.Printable(r.Cluster), t))
	}
	text := cmp.Or(strings.Join(parts, "\n"), "The spool is empty.\n")
	for _, line := range slices.Concat(r.Damage, r.Unfinished) {
		text += term.Printable(line) + "\n"
	}
	_, err := io.WriteString(w, text)
	return err
}
