package httprules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel"
)

// TopicOutput writes an Extractor's records to a topic. It needs no spool: what
// is not acknowledged is not committed, and is read again.
//
// A record that the topic refuses would be refused after every restart, so it is
// replaced with a small stand-in that says where its request is stored. Send
// finds most of those that are too large. The broker finds the rest later.
type TopicOutput struct {
	Producer *evenkeel.Producer
	topic    string
	log      *slog.Logger

	mu       sync.Mutex
	refused  []refusal // by the broker, since the last Save
	failure  error     // of any other kind
	replaced int64
}

// refusal is a record without its value.
type refusal struct {
	request stored
	size    int
	cause   error
}

func newRefusal(key, record []byte, cause error) refusal {
	at := gjson.GetManyBytes(record, "partition", "offset")
	return refusal{stored{key: key, partition: int32(at[0].Int()), offset: at[1].Int()}, len(record), cause}
}

// isRefusal reports an error that is the record's own fault. An invalid record
// is one without a key, on a compacted topic.
func isRefusal(err error) bool {
	return errors.Is(err, evenkeel.ErrNotWritten) && (errors.Is(err, evenkeel.ErrTooLarge) || errors.Is(err, kerr.InvalidRecord))
}

// OpenTopicOutput connects and checks the topic. The caller closes the output.
func OpenTopicOutput(ctx context.Context, config evenkeel.ProducerConfig, topic string) (_ *TopicOutput, err error) {
	o := &TopicOutput{topic: topic, log: cmp.Or(config.Logger, slog.Default())}
	config.OnStall, config.OnFailure = evenkeel.StallWait, o.failed
	if o.Producer, err = evenkeel.NewProducer(ctx, config); err != nil {
		return nil, err
	}
	if _, err := o.Producer.Partitions(ctx, topic); err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// Write is for ExtractConfig.
func (o *TopicOutput) Write(ctx context.Context, key, record []byte) error {
	err := o.Producer.Send(ctx, evenkeel.Record{Topic: o.topic, Key: key, Value: record})
	if isRefusal(err) {
		return o.replace(ctx, newRefusal(key, record, err))
	}
	return err
}

func (o *TopicOutput) failed(result evenkeel.Result) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch record := result.Record; {
	case !isRefusal(result.Err):
		o.failure = cmp.Or(o.failure, result.Err)
	case gjson.GetBytes(record.Value, "rule").Str != string(Refused): // replace hears of its own
		o.refused = append(o.refused, newRefusal(record.Key, record.Value, result.Err))
	}
}

// Save returns nil once Kafka has each record written so far, or its stand-in.
func (o *TopicOutput) Save(ctx context.Context) error {
	if err := o.Producer.Flush(ctx); err != nil && !onlyRefusals(err) {
		return err
	}
	o.mu.Lock()
	refused, err := o.refused, o.failure // Flush gives only the last cause of each outcome
	o.refused = nil
	o.mu.Unlock()
	for i := 0; i < len(refused) && err == nil; i++ {
		err = o.replace(ctx, refused[i])
	}
	return err
}

func onlyRefusals(flushErr error) bool {
	joined, ok := flushErr.(interface{ Unwrap() []error })
	return ok && !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !isRefusal(err) })
}

func (o *TopicOutput) replace(ctx context.Context, r refusal) error {
	err := o.sendStandIn(ctx, r)
	if isRefusal(err) { // for its key
		r.request.key = []byte{}
		err = o.sendStandIn(ctx, r)
	}
	if err != nil {
		return fmt.Errorf("writing a stand-in for the request at partition %d, offset %d: %w", r.request.partition, r.request.offset, err)
	}
	o.log.Warn("the output topic refused a request's record, and has a stand-in for it",
		"partition", r.request.partition, "offset", r.request.offset, "cause", r.cause)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.replaced++
	return nil
}

func (o *TopicOutput) sendStandIn(ctx context.Context, r refusal) error {
	var t typist
	t.standIn(r.request, r.size)
	_, err := o.Producer.SendSync(ctx, evenkeel.Record{Topic: o.topic, Key: r.request.key, Value: t.line})
	return err
}

// Replaced is the number of stand-ins written.
func (o *TopicOutput) Replaced() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.replaced
}

// Close does not wait: no commit covers what is left.
func (o *TopicOutput) Close() {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	_ = o.Producer.Close(now)
}
