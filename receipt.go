package evenkeel

import (
	"context"

	"github.com/evenkeel/evenkeel/internal/producer"
)

// Receipt tells one caller what became of its own records, whatever other
// goroutines do with the producer. It is safe for use by many goroutines.
type Receipt struct {
	engine producer.Receipt
}

// Submit accepts a group of records, whole or not at all, and returns without
// waiting for Kafka. Records of one partition keep their order. Like Send, it
// copies them, and blocks while one of their partitions is full but moving.
//
// Any error is an [ErrNotWritten], and then no record was accepted. A group of
// several records may take at most an eighth of [ProducerConfig.MemoryBytes].
// A group is not a transaction: once accepted, each record has its own outcome.
func (p *Producer) Submit(ctx context.Context, records ...Record) (*Receipt, error) {
	group := producer.NewGroup(len(records))
	defer group.Release()
	for i := range records {
		records[i].copyTo(&group.Records[i])
	}
	receipt := new(Receipt)
	if err := p.engine.Submit(ctx, group, &receipt.engine); err != nil {
		return nil, err
	}
	return receipt, nil
}

// SubmitBatch is Submit for a record batch in Kafka's wire format (magic 2),
// under any codec, for a program that relays what another client made. The
// batch's producer id and sequence are replaced by ours.
//
// If the topic's keys may be spread or rerouted, each record is routed from
// [Home](partition). Otherwise all go to that partition, as the same bytes where
// possible, and Kafka's refusal of one fails them all.
//
// The error is [ErrMalformed] for bytes that are not one batch outside a
// transaction, and [ErrTooLarge] for a batch that is over the topic's limit or
// unpacks to more than a quarter of [ProducerConfig.MemoryBytes].
func (p *Producer) SubmitBatch(ctx context.Context, topic string, partition int32, batch []byte) (*Receipt, error) {
	receipt := new(Receipt)
	if err := p.engine.SubmitBatch(ctx, topic, partition, batch, &receipt.engine); err != nil {
		return nil, err
	}
	return receipt, nil
}

// Wait ends the records' linger, and returns once each is acknowledged, synced
// to the spool or failed. Nil means that none failed. Otherwise the error counts
// the failures, and [Receipt.Outcome] says which records they are.
//
// If ctx ends first, the error is an [ErrUnknown] that wraps the context's.
// Delivery goes on, and Wait may be called again.
func (r *Receipt) Wait(ctx context.Context) error { return r.engine.Wait(ctx) }

// Len is the number of records.
func (r *Receipt) Len() int { return r.engine.Len() }

// Outcome is what [Producer.SendSync] would return for the record at index i:
// its position and nil, or [ErrSpooled], an [ErrNotWritten] or an [ErrUnknown].
// A record that is still on its way is unknown, so call Wait first.
func (r *Receipt) Outcome(i int) (Position, error) {
	at, err := r.engine.Outcome(i)
	return Position(at), err
}
