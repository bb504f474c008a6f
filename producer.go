package evenkeel

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/producer"
)

// Producer sends records to Kafka. It is safe for use by many goroutines.
//
// Each record that Send accepts ends as exactly one of acknowledged, spooled,
// not written or unknown. Close it to learn that the last ones arrived.
type Producer struct {
	engine *producer.Producer
}

// NewProducer checks the config, reaches the cluster and opens the spool, if
// there is one. The context bounds only that.
//
// If no broker answers within 2 s, and the spool has been used with one of these
// Brokers before, the producer starts from what the spool remembers. It then
// accepts records for the topics that it knew, and spools them.
func NewProducer(ctx context.Context, config ProducerConfig) (*Producer, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("invalid producer config: %w", err)
	}
	return openProducer(ctx, config, config.Compression.compressor())
}

// openProducer takes a config that has its defaults and is valid.
func openProducer(ctx context.Context, config ProducerConfig, compressor kgo.Compressor) (*Producer, error) {
	engine, err := producer.New(ctx, config.forEngine(compressor))
	if err != nil {
		return nil, err
	}
	return &Producer{engine: engine}, nil
}

// Send accepts a record and returns without waiting for Kafka. It copies the
// record, so the caller may reuse its slices at once, unless [Record.Lent] is set.
//
// It blocks, until ctx ends at most, on a topic's first record and while the
// record's partition is full but moving. Any error is an [ErrNotWritten].
func (p *Producer) Send(ctx context.Context, r Record) error {
	if r.isPair() {
		return p.engine.SendPair(ctx, r.Topic, r.Key, r.Value)
	}
	var record producer.Record
	r.copyTo(&record)
	return p.engine.Send(ctx, &record)
}

// SendSync sends a record and waits for its acknowledgement. Its error is an
// [ErrNotWritten], an [ErrUnknown] or [ErrSpooled]. If ctx ends while the record
// is on its way, that is unknown: delivery goes on.
func (p *Producer) SendSync(ctx context.Context, r Record) (Position, error) {
	var record producer.Record
	r.copyTo(&record)
	at, err := p.engine.SendSync(ctx, &record)
	return Position(at), err
}

// Partitions returns how many partitions a topic has, or the error that Send
// would give for any of its records. Calling it first spares Send the look-up.
func (p *Producer) Partitions(ctx context.Context, topic string) (int32, error) {
	return p.engine.Partitions(ctx, topic)
}

// Flush sends at once what has been accepted so far, and waits until each of
// those records is acknowledged, spooled or failed, and its callback has run.
//
// A nil error means that every record given to Send so far is acknowledged or
// spooled. Once one has failed, whichever goroutine sent it, every Flush returns
// an error. To learn what became of your own records, use [Producer.Submit].
// Failures that a [Receipt] or SendSync tells of do not count here.
func (p *Producer) Flush(ctx context.Context) error { return p.engine.Flush(ctx) }

// Close refuses new records and delivers the rest, those in the spool too,
// until ctx ends. What is left then goes to the spool, or fails. With a spool,
// it stops sending a little before ctx's deadline so as to meet it. It
// always waits for the callbacks, so slow ones can make it late.
//
// It returns an error if any record that this producer accepted was neither
// acknowledged nor spooled, or if Kafka refused spooled records, which are then
// set aside on disk. [Producer.Stats] gives the final counts.
func (p *Producer) Close(ctx context.Context) error { return p.engine.Close(ctx) }
