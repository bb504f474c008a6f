package spool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/delivery"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/route"
)

type resendCommand struct {
	cluster                 flags.Cluster
	topic, to               string
	hash                    route.Hash
	newTime, keepPartitions bool
}

func newResendCommand() *cobra.Command {
	var c resendCommand
	cmd := &cobra.Command{
		Use:   "resend DIR",
		Short: "Send the records that are set aside, and those of a deleted topic",
		Long: `Send the records that drain leaves alone: those that Kafka refused, which are set
aside, and those whose topic was deleted. They go behind what the topic holds now.

In the topic that they were meant for, records keep their partition. In another
one, or one that was created again, they are placed by their keys.

A record leaves the spool only once Kafka has acknowledged it. If one is refused
again, it stays set aside, and the exit status is 1.`,
		Example: `  evenkeel spool resend /var/spool/orders -b localhost:9092 --new-time
  evenkeel spool resend /var/spool/orders -b localhost:9092 -t orders --to orders-v2`,
		Args: cobra.ExactArgs(1),
		RunE: c.run,
	}
	c.cluster.Register(cmd)
	cmd.Flags().StringVarP(&c.topic, "topic", "t", "", "send only the records of this `topic`")
	cmd.Flags().StringVar(&c.to, "to", "", "send them to this `topic` instead")
	cmd.Flags().BoolVar(&c.newTime, "new-time", false, "give records the time of sending, not their own")
	cmd.Flags().TextVar(&c.hash, "hash", c.hash, "`hash` that places keys in another topic: murmur2, crc32, fnv1a or java-string")
	cmd.Flags().BoolVar(&c.keepPartitions, "keep-partitions", false, "keep each record's partition in another topic too")
	cmd.MarkFlagsMutuallyExclusive("hash", "keep-partitions")
	return cmd
}

func (c *resendCommand) run(cmd *cobra.Command, args []string) error {
	config, err := c.cluster.ProducerConfig(cmd)
	if err != nil {
		return err
	}
	if config.Acks == evenkeel.AcksNone {
		return term.Usagef("only what Kafka acknowledges may leave a spool, so resend does not go with acks=0")
	}
	if err := checkSpoolDir(args[0]); err != nil {
		return err
	}
	s, err := spool.Open(nil, args[0], math.MaxInt64)
	if err != nil {
		return err
	}
	config.OnStall, config.Routing.Hash = evenkeel.StallWait, c.hash
	err = c.resend(cmd, s, config)
	for _, damage := range s.Damage {
		if !damage.Torn {
			err = errors.Join(err, errors.New(damage.String()))
		}
	}
	return errors.Join(err, s.Close())
}

func (c *resendCommand) resend(cmd *cobra.Command, s *spool.Spool, config evenkeel.ProducerConfig) error {
	ctx := cmd.Context()
	control := cluster.NewControl(cluster.Connection(config.Connection), config.Brokers)
	defer control.Close()
	moves, problems, err := c.plan(ctx, control, s)
	if err != nil {
		return err
	}
	if len(moves) == 0 && len(problems) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "No record is set aside, and none is for a deleted topic.")
	}
	if len(moves) == 0 {
		return errors.Join(problems...)
	}
	checked := map[string]bool{}
	for _, m := range moves {
		if !m.keepPartition && !checked[m.topic] && !cmd.Flags().Changed("hash") {
			checked[m.topic] = true
			if err := delivery.CheckHash(ctx, config, m.topic); err != nil {
				return err
			}
		}
	}
	unpacker, err := newUnpacker()
	if err != nil {
		return err
	}
	producer, err := evenkeel.NewProducer(ctx, config)
	if err != nil {
		return err
	}
	r := resender{producer: producer, unpacker: unpacker, newTime: c.newTime}
	for i := 0; i < len(moves) && err == nil; i++ {
		err = r.send(ctx, moves[i])
	}
	_ = producer.Close(ctx) // The receipts have told each record's outcome.
	fmt.Fprintf(cmd.ErrOrStderr(), "Stored %s.\n", term.Count(r.stored, "record"))
	if r.refused > 0 {
		problems = append(problems, fmt.Errorf("%s refused, and kept set aside: %w", term.Count(r.refused, "record"), r.lastRefusal))
	}
	if err != nil {
		problems = append(problems, fmt.Errorf("the rest stays in the spool: %w", err))
	}
	return errors.Join(problems...)
}

// plan lists the queues to send, the older records of a partition first. A
// problem concerns one topic, and does not hold up the others.
func (c *resendCommand) plan(ctx context.Context, control *cluster.Control, s *spool.Spool) (moves []move, problems []error, err error) {
	metadata, err := control.Metadata(ctx)
	if err != nil {
		return nil, nil, err
	}
	if len(s.Aside)+len(s.Queues) > 0 {
		if err := s.Bind(metadata.ClusterID); err != nil {
			return nil, nil, err
		}
	}
	topics := topicFinder{control: control, found: map[string]cluster.Topic{}}
	for i, q := range slices.Concat(s.Aside, s.Queues) {
		if c.topic != "" && q.ID.Topic != c.topic {
			continue
		}
		m := move{queue: q, topic: cmp.Or(c.to, q.ID.Topic)}
		own, target := topics.find(ctx, q.ID.Topic), topics.find(ctx, m.topic)
		exists := own.Err == nil && own.ID == q.ID.TopicID && int(q.ID.Partition) < len(own.Partitions)
		m.keepPartition = c.keepPartitions || exists && m.topic == q.ID.Topic
		switch {
		case own.Err != nil && !errors.Is(own.Err, evenkeel.ErrUnknownTopic):
			problems = append(problems, own.Err)
		case exists && i >= len(s.Aside): // It is for drain to send.
		case errors.Is(target.Err, evenkeel.ErrUnknownTopic):
			problems = append(problems, fmt.Errorf("%w; create it, or name another with --to", target.Err))
		case target.Err != nil:
			problems = append(problems, target.Err)
		case c.to != "" && len(moves) > 0 && moves[0].queue.ID.Topic != q.ID.Topic:
			return nil, nil, term.Usagef("the spool has records of both %q and %q: say with -t which go to %q", moves[0].queue.ID.Topic, q.ID.Topic, c.to)
		default:
			moves = append(moves, m)
		}
	}
	return moves, slices.CompactFunc(problems, func(a, b error) bool { return a.Error() == b.Error() }), nil
}

// topicFinder asks for each topic once, since a missing one takes seconds to confirm.
type topicFinder struct {
	control *cluster.Control
	found   map[string]cluster.Topic
}

func (f topicFinder) find(ctx context.Context, name string) cluster.Topic {
	if _, asked := f.found[name]; !asked {
		found, err := f.control.Find(ctx, name)
		found.Err = err
		f.found[name] = found.Topic
	}
	return f.found[name]
}
