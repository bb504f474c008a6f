package replay

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cluster"
)

// RedriveConfig configures Redrive.
type RedriveConfig struct {
	Brokers    []string
	Connection evenkeel.Connection
	Logger     *slog.Logger

	// Topic holds the dead letters.
	Topic  string
	Filter Filter

	// Most, unless zero, limits how many letters are tried.
	Most int64

	// NewTime gives records the time of sending in place of their first one.
	NewTime bool

	Compression kgo.CompressionCodec

	// DryRun writes nothing, and reports as sent what a real run would try.
	DryRun bool

	// OnSent hears of each letter once its transaction is committed, and OnLeft
	// of each that cannot be sent. They are called one at a time.
	OnSent func(Letter) error
	OnLeft func(Letter, error)
}

// Report counts the records of the dead-letter topic by what became of them.
type Report struct {
	Sent       int64 `json:"sent"`
	SentBefore int64 `json:"sent_before"` // by an earlier run, or for an earlier letter about the same record
	PassedOver int64 `json:"passed_over"` // by the filter or the limit
	Left       int64 `json:"left"`        // unreadable, or refused by their topics
	NotLetters int64 `json:"not_letters"`
}

type redrive struct {
	RedriveConfig
	client  *kgo.Client
	admin   *kadm.Client
	control *cluster.Control

	closeClient func() // may be called twice

	report  Report
	ledger  ledger // nil until a letter is chosen; it includes the pending ones
	targets map[string]target
	ages    Ages
	tried   int64

	pending      []Letter // for the next transaction
	pendingBytes int
}

// target is a topic that letters go back to.
type target struct {
	partitions int
	refusal    error
}

// Redrive sends the letters that a topic holds now back to their partitions,
// unless a run has done so before. Records and their ledger entry share a
// transaction, so no crash can separate them. The report also holds after an error.
func Redrive(ctx context.Context, config RedriveConfig) (Report, error) {
	seeds, err := cluster.Reach(ctx, config.Brokers, cluster.Connection(config.Connection))
	if err != nil {
		return Report{}, err
	}
	r := &redrive{RedriveConfig: config, targets: map[string]target{}, ages: Ages{}}
	if r.client, err = newTransactionalClient(config, seeds); err != nil {
		return Report{}, err
	}
	r.closeClient = sync.OnceFunc(r.client.Close)
	defer r.closeClient()
	r.admin, r.control = kadm.NewClient(r.client), cluster.NewControl(cluster.Connection(config.Connection), seeds)
	defer r.control.Close()

	if err = r.read(ctx, r.Topic, func(m evenkeel.Message) error { return r.consider(ctx, m) }); err == nil {
		err = r.sendPending(ctx)
	}
	for _, warning := range r.ages.Warnings(ctx, r.admin) {
		r.Logger.Warn(warning)
	}
	return r.report, err
}

// read visits the committed records that a topic holds now, one at a time.
func (r *redrive) read(ctx context.Context, topic string, visit func(evenkeel.Message) error) error {
	var visitErr error
	err := evenkeel.Consume(ctx, evenkeel.ConsumerConfig{
		Brokers: r.Brokers, Connection: r.Connection, Logger: r.Logger, Topics: []string{topic},
		StopAtEnd: true, SkipLost: true, Concurrency: 1, PartitionOrder: true,
		DrainTimeout: time.Hour, // A visit ends by itself, and must not outlive this call.
	}, func(_ context.Context, m evenkeel.Message) error {
		if visitErr == nil {
			visitErr = visit(m)
		}
		return evenkeel.Fatal(visitErr)
	})
	return cmp.Or(visitErr, err, ctx.Err())
}

func (r *redrive) consider(ctx context.Context, m evenkeel.Message) error {
	letter, err := parseLetter(m)
	switch {
	case errors.Is(err, errNoLetter):
		r.report.NotLetters++
		return nil
	case err != nil:
		r.leave(letter, err)
		return nil
	case !r.Filter.chooses(letter):
		r.report.PassedOver++
		return nil
	}
	if r.ledger == nil {
		if r.ledger, err = r.openLedger(ctx); err != nil {
			return err
		}
	}
	mark := fingerprintOf(letter.Original)
	if _, sent := r.ledger[mark]; sent {
		r.report.SentBefore++
		return nil
	}
	return r.add(ctx, letter, mark)
}

// add puts a letter into the next transaction, and sends that once it is full.
func (r *redrive) add(ctx context.Context, letter Letter, mark fingerprint) error {
	if r.Most > 0 && r.tried == r.Most {
		r.report.PassedOver++
		return nil
	}
	to, err := r.target(ctx, letter.Original.Topic)
	switch {
	case err != nil:
		return err
	case to.refusal != nil:
		r.leave(letter, to.refusal)
		return nil
	case int(letter.Original.Partition) >= to.partitions:
		r.leave(letter, fmt.Errorf("topic %q has no partition %d", letter.Original.Topic, letter.Original.Partition))
		return nil
	}
	m := &letter.Original // copied, since a letter that a filter picked would keep its whole fetch alive
	m.Key, m.Value = bytes.Clone(m.Key), bytes.Clone(m.Value)
	for i, h := range m.Headers {
		m.Headers[i] = evenkeel.Header{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
	}
	r.tried++
	r.ledger[mark] = struct{}{}
	r.pending, r.pendingBytes = append(r.pending, letter), r.pendingBytes+sizeOf(letter)
	if len(r.pending) < transactionRecords && r.pendingBytes < transactionBytes {
		return nil
	}
	return r.sendPending(ctx)
}

func (r *redrive) target(ctx context.Context, topic string) (target, error) {
	to, known := r.targets[topic]
	switch {
	case known:
	case topic == r.Topic || topic == LedgerTopic(r.Topic) || strings.HasPrefix(topic, "__"):
		to.refusal = fmt.Errorf("records are not sent to topic %q", topic)
	default:
		found, err := r.control.Find(ctx, topic)
		if err != nil && !errors.Is(err, evenkeel.ErrUnknownTopic) && !errors.Is(err, kerr.InvalidTopicException) && !refused(err) {
			return to, err
		}
		to = target{len(found.Partitions), err}
	}
	r.targets[topic] = to
	return to, nil
}

func (r *redrive) leave(letter Letter, cause error) {
	r.report.Left++
	r.OnLeft(letter, cause)
}

func (r *redrive) sendPending(ctx context.Context) (err error) {
	letters := r.pending
	r.pending, r.pendingBytes = nil, 0
	if !r.DryRun && len(letters) > 0 {
		if letters, err = r.transact(ctx, letters); err != nil {
			return err
		}
	}
	r.report.Sent += int64(len(letters))
	for _, letter := range letters {
		if !r.NewTime {
			r.ages.Add(letter.Original.Topic, letter.Original.Time)
		}
		if err := r.OnSent(letter); err != nil {
			return err
		}
	}
	return nil
}
