package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
)

const (
	// A transaction's size bounds what a crash can repeat for a consumer that
	// reads aborted records.
	transactionRecords = 1000
	transactionBytes   = 8 << 20

	// transactionTimeout is how long the transaction of a run that has crashed
	// can hold up the consumers of its topics.
	transactionTimeout = 30 * time.Second

	// pieceBytes is sent at once. It keeps batches well below a topic's usual
	// limit, which the client's own limit cannot do while it admits large records.
	pieceBytes     = 256 << 10
	maxRecordBytes = 64 << 20
)

func newTransactionalClient(config RedriveConfig, seeds []string) (*kgo.Client, error) {
	return kgo.NewClient(append(cluster.Connection(config.Connection).Options(seeds...),
		kgo.AlwaysRetryEOF(), // A seed has answered, so hanging up is no mismatch of TLS or SASL.
		kgo.TransactionalID(LedgerTopic(config.Topic)),
		kgo.TransactionTimeout(transactionTimeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(config.Compression, kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(maxRecordBytes),
		kgo.MetadataMinAge(250*time.Millisecond),
	)...)
}

// fence takes the transactional id. Kafka answers only once it has settled the
// transaction that the id's last holder left open.
func (r *redrive) fence(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	if _, _, err := r.client.ProducerID(ctx); err != nil {
		return fmt.Errorf("redrive needs transactions, and the right to write with the transactional id %q: %w", LedgerTopic(r.Topic), err)
	}
	return nil
}

// transact returns the letters that it has sent. Once begun, it goes on after
// ctx has ended, so that an interruption leaves no transaction open.
func (r *redrive) transact(ctx context.Context, letters []Letter) ([]Letter, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), transactionTimeout)
	defer cancel()
	// The client would wait for ever for a batch that may have been written.
	defer context.AfterFunc(ctx, r.closeClient)()

	if err := r.client.BeginTransaction(); err != nil {
		return nil, explainFailure(ctx, err)
	}
	sent, err := r.writeWithEntry(ctx, letters)
	if err == nil {
		err = r.client.EndTransaction(ctx, kgo.TryCommit)
	} else {
		_ = r.client.EndTransaction(ctx, kgo.TryAbort) // If this fails, the timeout or the next run aborts it.
	}
	return sent, explainFailure(ctx, err)
}

func explainFailure(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("the cluster did not take a transaction within %v", transactionTimeout)
	case errors.Is(err, kerr.ProducerFenced) || errors.Is(err, kerr.InvalidProducerEpoch):
		return fmt.Errorf("another redrive of this topic has taken over: %w", err)
	}
	return err
}

func (r *redrive) writeWithEntry(ctx context.Context, letters []Letter) (sent []Letter, err error) {
	for len(letters) > 0 {
		n := 1
		for size := sizeOf(letters[0]); n < len(letters); n++ {
			if size += sizeOf(letters[n]); size > pieceBytes {
				break
			}
		}
		if sent, err = r.write(ctx, letters[:n], sent); err != nil {
			return nil, err
		}
		letters = letters[n:]
	}
	marks := make([]fingerprint, len(sent))
	for i, letter := range sent {
		marks[i] = fingerprintOf(letter.Original)
	}
	entry := &kgo.Record{Topic: LedgerTopic(r.Topic), Value: ledgerEntry(marks)}
	return sent, cluster.TopicError(entry.Topic, r.client.ProduceSync(ctx, entry).FirstErr())
}

// write appends to sent the letters that Kafka takes. Kafka refuses a batch
// whole, so the letters of such a batch are tried again alone.
func (r *redrive) write(ctx context.Context, letters, sent []Letter) (_ []Letter, err error) {
	records := make([]*kgo.Record, len(letters))
	for i, letter := range letters {
		m := letter.Original
		records[i] = &kgo.Record{Topic: m.Topic, Partition: m.Partition, Key: m.Key, Value: m.Value, Headers: m.Headers}
		if !r.NewTime {
			records[i].Timestamp = m.Time
		}
	}
	outcomes := make(map[*kgo.Record]error, len(records))
	for _, result := range r.client.ProduceSync(ctx, records...) {
		outcomes[result.Record] = result.Err
	}
	for i, record := range records {
		switch outcome := outcomes[record]; {
		case outcome == nil:
			sent = append(sent, letters[i])
		case !refused(outcome):
			return nil, cluster.TopicError(record.Topic, outcome)
		case len(letters) == 1:
			r.leave(letters[i], cluster.TopicError(record.Topic, outcome))
			delete(r.ledger, fingerprintOf(letters[i].Original))
		default:
			if sent, err = r.write(ctx, letters[i:i+1], sent); err != nil {
				return nil, err
			}
		}
	}
	return sent, nil
}

// refused reports an error which proves that the record was not written, and
// that sending it again would not help.
func refused(err error) bool {
	return slices.ContainsFunc([]error{
		kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.TopicAuthorizationFailed,
	}, func(refusal error) bool { return errors.Is(err, refusal) })
}

func sizeOf(letter Letter) int {
	const framing = 16
	size := framing + len(letter.Original.Key) + len(letter.Original.Value)
	for _, h := range letter.Original.Headers {
		size += framing + len(h.Key) + len(h.Value)
	}
	return size
}
