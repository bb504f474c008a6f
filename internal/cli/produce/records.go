package produce

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/delivery"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/recordjson"
	"github.com/evenkeel/evenkeel/internal/replay"
	"github.com/evenkeel/evenkeel/route"
)

// placingFlags say where records go, so the partition on each line then does not count.
var placingFlags = []string{"partition", "spread", "follow-lag", "strategy", "hash", "fix", "null-keys"}

// recordSender is one run of produce --json.
type recordSender struct {
	*produceCommand
	cmd     *cobra.Command
	reader  *input.Reader
	decoder recordjson.Decoder

	given         evenkeel.Record // what the flags say of every record
	keepPartition bool

	delivery   *delivery.Delivery // nil until a topic is known
	control    *cluster.Control
	partitions int32 // of the topic that -t names, once that is needed

	ages                   replay.Ages
	awayFromHome, unmarked int64
}

func (c *produceCommand) sendRecords(cmd *cobra.Command, files []string, given evenkeel.Record) error {
	changed := cmd.Flags().Changed
	if !changed("topic") && (changed("spread") || changed("follow-lag")) {
		return term.Usagef("--spread and --follow-lag need -t")
	}
	brokers, connection, err := c.producer.Cluster.Connection(cmd)
	if err != nil {
		return err
	}
	control := cluster.NewControl(cluster.Connection(connection), brokers)
	defer control.Close()
	reader, err := input.Open(files, input.Config{Format: input.FormatLines, Stdin: cmd.InOrStdin(), Stop: cmd.Context().Done()})
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }()
	s := &recordSender{
		produceCommand: c, cmd: cmd, reader: reader, control: control, ages: replay.Ages{},
		given: given, keepPartition: !slices.ContainsFunc(placingFlags, changed),
	}
	if changed("topic") {
		if err := s.start(given.Topic); err != nil {
			return err
		}
	}
	err = delivery.EachRecord(cmd, reader, s.sendLine)
	if s.delivery == nil {
		if err == nil {
			fmt.Fprintln(cmd.ErrOrStderr(), "The input holds no records.")
		}
		return err
	}
	if err = s.delivery.Finish(err, s.notes()...); err == nil {
		s.warnOfAges()
	}
	return err
}

// start connects. The topic names the default spool, which may come to hold other topics too.
func (s *recordSender) start(topic string) (err error) {
	s.producer.Topic = topic
	if s.delivery, err = delivery.Start(s.cmd, &s.producer); err == nil {
		s.delivery.ShowProgress(s.reader.Progress)
	}
	return err
}

// sendLine stops at a line that is no record. Going on would put its key's
// later records before it.
func (s *recordSender) sendLine() error {
	line := s.reader.Value()
	if len(bytes.TrimSpace(line)) == 0 {
		return nil
	}
	m, err := s.decoder.Decode(line)
	if err != nil {
		return s.notSent(fmt.Errorf("it is not a record as consume --json prints them: %w", err))
	}
	record := s.recordOf(m)
	if record.Topic == "" {
		return s.notSent(errors.New(`it has no "topic": name one with -t`))
	}
	if s.delivery == nil {
		if err := s.start(record.Topic); err != nil {
			return err
		}
	}
	if err := s.checkPlace(record.Topic, m); err != nil {
		return s.notSent(err)
	}
	s.ages.Add(record.Topic, record.Time)
	return s.delivery.Send(&record, s.reader.File(), s.reader.Line())
}

func (s *recordSender) notSent(cause error) error {
	return delivery.NotSentFrom(s.reader.File(), s.reader.Line(), cause)
}

func (s *recordSender) recordOf(m evenkeel.Message) evenkeel.Record {
	record := evenkeel.Record{
		Topic: cmp.Or(s.given.Topic, m.Topic), Partition: s.given.Partition,
		Key: m.Key, Value: m.Value, Headers: append(m.Headers, s.given.Headers...),
	}
	if s.keepPartition && m.Partition >= 0 {
		record.Partition = evenkeel.To(m.Partition)
	}
	if !s.newTime && m.Time.UnixMilli() >= 0 { // Kafka spells "no time" as -1.
		record.Time = m.Time
	}
	return record
}

// checkPlace makes sure that a partition which is kept exists, and counts the
// records that the summary must mention.
func (s *recordSender) checkPlace(topic string, m evenkeel.Message) error {
	_, moved := m.Header(evenkeel.MovedHeader)
	if moved {
		s.unmarked++
	}
	if !s.keepPartition || m.Partition < 0 || s.given.Topic == "" || topic == m.Topic {
		return nil
	}
	if s.partitions == 0 {
		found, err := s.control.Find(s.cmd.Context(), topic)
		if err != nil {
			return err
		}
		s.partitions = int32(len(found.Partitions))
	}
	if m.Partition >= s.partitions {
		return fmt.Errorf("topic %q has no partition %d; -p -1 places records by their keys", topic, m.Partition)
	}
	if m.Key != nil && !moved && route.Murmur2.Partition(m.Key, s.partitions) != m.Partition {
		s.awayFromHome++
	}
	return nil
}

func (s *recordSender) notes() (notes []string) {
	if s.awayFromHome > 0 {
		notes = append(notes, term.Count(s.awayFromHome, "record")+" kept a partition that Java's client would not give the key in this topic; -p -1 places records by their keys.")
	}
	if s.unmarked > 0 {
		notes = append(notes, fmt.Sprintf("%s had the header %s, which only routing may set; it was not copied.", term.Count(s.unmarked, "record"), evenkeel.MovedHeader))
	}
	return notes
}

// warnOfAges spends a request only where some record is old enough to be in danger.
func (s *recordSender) warnOfAges() {
	maps.DeleteFunc(s.ages, func(_ string, oldest time.Time) bool { return time.Since(oldest) < time.Minute })
	if len(s.ages) == 0 {
		return
	}
	client, err := s.producer.Cluster.Client(s.cmd)
	if err != nil {
		return // The records are stored, so this is no failure.
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(s.cmd.Context(), 5*time.Second)
	defer cancel()
	for _, warning := range s.ages.Warnings(ctx, kadm.NewClient(client)) {
		term.NewLogger(s.cmd.ErrOrStderr()).Warn(warning)
	}
}
