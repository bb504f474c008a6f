package spool

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/recordjson"
)

type spoolReport struct {
	Cluster    string           `json:"cluster"`
	Records    int64            `json:"records"`
	Bytes      int64            `json:"bytes"`
	Partitions []spoolPartition `json:"partitions"`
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

func newSpoolInspectCommand() *cobra.Command {
	var asJSON, asRecords bool
	cmd := &cobra.Command{
		Use:   "inspect DIR",
		Short: "Count a spool's records and check them",
		Long: `Count a spool's records and check every checksum. It changes nothing, needs no
cluster, and works while a producer has the spool open.

The exit status is 1 if part of the spool is damaged.`,
		Example: `  evenkeel spool inspect /var/spool/orders
  evenkeel spool inspect /var/spool/orders --records > rescued.jsonl`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkSpoolDir(args[0]); err != nil {
				return err
			}
			s, err := spool.Read(nil, args[0])
			if err != nil {
				return err
			}
			report := describeSpool(s)
			switch {
			case asJSON:
				err = term.WriteJSON(cmd.OutOrStdout(), report)
			case asRecords:
				err = errors.Join(writeSpooledRecords(cmd.OutOrStdout(), s), report.write(cmd.ErrOrStderr()))
			default:
				err = report.write(cmd.OutOrStdout())
			}
			if err == nil && len(report.Damage) > 0 {
				return term.ErrReported
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	cmd.Flags().BoolVar(&asRecords, "records", false, "print every record, as consume --json does")
	cmd.MarkFlagsMutuallyExclusive("json", "records")
	return cmd
}

func writeSpooledRecords(w io.Writer, s *spool.Spool) error {
	out := bufio.NewWriter(w)
	var scratch []byte
	for _, q := range s.Queues {
		frame, err := q.Peek(&scratch)
		for ; frame != nil; frame, err = q.Peek(&scratch) {
			b := frame.Load(make([]byte, frame.Space()))
			for _, r := range b.Records() {
				_, _ = out.Write(recordjson.Append(out.AvailableBuffer(), evenkeel.Message{ // Flush returns any error
					Topic: q.ID.Topic, Partition: q.ID.Partition, Offset: -1,
					Key: r.Key, Value: r.Value, Headers: r.AllHeaders(), Time: time.UnixMilli(r.Millis),
				}))
			}
			q.Take(frame)
		}
		if err != nil {
			return errors.Join(err, out.Flush())
		}
	}
	return out.Flush()
}

func describeSpool(s *spool.Spool) spoolReport {
	report := spoolReport{Cluster: s.Cluster(), Partitions: []spoolPartition{}, Damage: []string{}, Unfinished: []string{}}
	for _, q := range s.Queues {
		records, bytes := q.Unread()
		report.Records, report.Bytes = report.Records+int64(records), report.Bytes+bytes
		report.Partitions = append(report.Partitions, spoolPartition{q.ID.Topic, q.ID.Partition, int64(records), bytes, q.Oldest.UTC()})
	}
	slices.SortStableFunc(report.Partitions, func(a, b spoolPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	for _, damage := range s.Damage {
		if damage.Torn {
			report.Unfinished = append(report.Unfinished, damage.String())
		} else {
			report.Damage = append(report.Damage, damage.String())
		}
	}
	return report
}

func (r spoolReport) write(w io.Writer) error {
	text := "The spool is empty.\n"
	if len(r.Partitions) > 0 {
		t := term.NewTable("TOPIC", "PARTITION", "RECORDS", "SIZE", "OLDEST").AlignRight(1, 2, 3)
		for _, p := range r.Partitions {
			t.Row(p.Topic, strconv.Itoa(int(p.Partition)), humanize.Comma(p.Records), humanize.IBytes(uint64(p.Bytes)), p.Oldest.Format(time.RFC3339))
		}
		text = fmt.Sprintf("%s (%s) for cluster %s\n\n%s", term.Count(r.Records, "record"), humanize.IBytes(uint64(r.Bytes)), term.Printable(r.Cluster), t)
	}
	for _, line := range slices.Concat(r.Damage, r.Unfinished) {
		text += term.Printable(line) + "\n"
	}
	_, err := io.WriteString(w, text)
	return err
}
