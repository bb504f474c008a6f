package evenkeel_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/route"
)

const (
	rigTopic = "orders"

	// drainedSpool is the most disk that a spool without records takes once it is closed.
	drainedSpool = 32 << 10
)

// rig is three embedded brokers in fake time. Broker p%3 leads partition p.
// A goroutine that outlives a story fails it, so each one also tests for leaks.
type rig struct {
	*keeltest.Cluster
	*ledger
	log logBook
}

func withRig(t *testing.T, partitions int32, story func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { story(t, newRig(t, partitions)) })
}

func newRig(t *testing.T, partitions int32, options ...kfake.Opt) *rig {
	cluster := keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{rigTopic: partitions}, Options: options})
	return &rig{Cluster: cluster, ledger: newLedger(t, rigTopic, logcheck.Mode{})}
}

func (r *rig) complete(config evenkeel.ProducerConfig) evenkeel.ProducerConfig {
	config.Brokers, config.Connection.Dial = r.Addrs(), r.Dial
	config.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	if config.OnFailure == nil {
		config.OnFailure = r.failed
	}
	return config
}

func (r *rig) producer(config evenkeel.ProducerConfig) *evenkeel.Producer {
	r.t.Helper()
	return startProducer(r.t, r.complete(config))
}

// startProducer returns a producer that stops when the test ends, if not before.
func startProducer(t testing.TB, config evenkeel.ProducerConfig) *evenkeel.Producer {
	t.Helper()
	p, err := evenkeel.NewProducer(t.Context(), config)
	mustSucceed(t, err)
	t.Cleanup(func() { _ = p.Close(t.Context()) }) // that context has ended by then
	return p
}

func (r *rig) readOptions() []kgo.Opt {
	return []kgo.Opt{kgo.SeedBrokers(r.Addrs()...), kgo.Dialer(r.Dial)}
}

func (r *rig) stored() (records []*kgo.Record) {
	r.t.Helper()
	mustSucceed(r.t, logcheck.Read(r.t.Context(), r.readOptions(), r.topic, func(record *kgo.Record) { records = append(records, record) }))
	return records
}

// finish closes the producer, which must have delivered everything, and audits the log.
func (r *rig) finish(p *evenkeel.Producer) logcheck.Report {
	r.t.Helper()
	mustSucceed(r.t, p.Close(r.t.Context()))
	if s := balanced(r.t, p); s.Spooled != 0 || s.Pending != 0 || s.MemoryBytes != 0 || s.SpoolBytes > drainedSpool {
		r.t.Errorf("left after Close: %+v", s)
	}
	return r.audit(r.readOptions())
}

func (r *rig) delayAll(d time.Duration) {
	for id := range r.Addrs() {
		r.Delay(int32(id), d)
	}
}

// failProduce answers the next count produce requests for a partition with err, or all for -1.
func (r *rig) failProduce(partition int32, err *kerr.Error, count int) *kfake.FaultHandle {
	return r.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: r.topic, Partitions: []int32{partition}, Err: err, Count: count})
}

// ledger sends numbered records and notes what the producer said of each.
// One goroutine sends through it.
type ledger struct {
	t       testing.TB
	topic   string
	keys    [][]byte
	size    int
	checker *logcheck.Checker
	sent    uint64
	value   []byte
}

func newLedger(t testing.TB, topic string, mode logcheck.Mode) *ledger {
	l := &ledger{t: t, topic: topic, size: 200, checker: logcheck.NewChecker(mode)}
	for i := range 600 {
		l.keys = append(l.keys, fmt.Appendf(nil, "key-%d", i))
	}
	return l
}

func (l *ledger) relax(mode logcheck.Mode) { l.checker = logcheck.NewChecker(mode) }

// next returns a record that must be stored unless the ledger hears otherwise.
func (l *ledger) next() evenkeel.Record {
	l.sent++
	l.checker.Require(l.sent)
	l.value = logcheck.Value(l.value[:0], l.sent, l.sent, l.size)
	return evenkeel.Record{Topic: l.topic, Key: l.keys[l.sent%uint64(len(l.keys))], Value: l.value}
}

func (l *ledger) failed(result evenkeel.Result) {
	switch id, _, _ := logcheck.Parse(result.Record.Value); {
	case errors.Is(result.Err, evenkeel.ErrNotWritten) == errors.Is(result.Err, evenkeel.ErrUnknown):
		l.t.Errorf("not exactly one outcome: %v", result.Err)
	case errors.Is(result.Err, evenkeel.ErrUnknown):
		l.checker.Allow(id)
	default:
		l.checker.Forbid(id)
	}
}

func (l *ledger) try(ctx context.Context, p *evenkeel.Producer) error {
	record := l.next()
	err := p.Send(ctx, record)
	if err != nil {
		l.failed(evenkeel.Result{Record: record, Err: err})
	}
	return err
}

func (l *ledger) send(p *evenkeel.Producer, records int) {
	l.t.Helper()
	for range records {
		if err := l.try(l.t.Context(), p); err != nil {
			l.t.Fatal(err)
		}
	}
}

// offered is what came of ledger.offer.
type offered struct {
	accepted, refused int
	lastRefusal       error
	refusals          []time.Duration // how long each took
	longestSend       time.Duration
	mostMemory        int
}

// offer tries to send rate records a second, 50 times a second, for d.
func (l *ledger) offer(p *evenkeel.Producer, rate int, d time.Duration) (o offered) {
	const step = 20 * time.Millisecond
	for start, at := time.Now(), time.Duration(0); at < d && time.Since(start) < d; at += step {
		for range rate / int(time.Second/step) {
			began := time.Now()
			if err := l.try(l.t.Context(), p); err != nil {
				o.refused, o.lastRefusal, o.refusals = o.refused+1, err, append(o.refusals, time.Since(began))
			} else {
				o.accepted++
			}
			o.longestSend = max(o.longestSend, time.Since(began))
		}
		o.mostMemory = max(o.mostMemory, balanced(l.t, p).MemoryBytes)
		time.Sleep(time.Until(start.Add(at + step)))
	}
	return o
}

// keysAt keeps the keys whose home is one of the given partitions.
func (l *ledger) keysAt(partitions int32, homes ...int32) {
	var kept [][]byte
	for _, key := range l.keys {
		for _, home := range homes {
			if route.Murmur2.Partition(key, partitions) == home {
				kept = append(kept, key)
			}
		}
	}
	l.keys = kept
}

func (l *ledger) audit(options []kgo.Opt) logcheck.Report {
	l.t.Helper()
	mustSucceed(l.t, logcheck.Read(l.t.Context(), options, l.topic, l.checker.Add))
	report := l.checker.Report()
	mustSucceed(l.t, report.Err())
	return report
}

// balanced returns the producer's figures, which must add up at every moment.
func balanced(t testing.TB, p *evenkeel.Producer) evenkeel.Stats {
	s := p.Stats()
	if s.Accepted+s.Recovered != s.Acknowledged+s.Spooled+s.NotWritten+s.Unknown+s.Pending {
		t.Helper()
		t.Fatalf("the counts do not add up: %+v", s)
	}
	return s
}

func stalledPartitions(p *evenkeel.Producer) (stalled []int32) {
	for _, partition := range p.Stats().Partitions {
		if partition.Stalled != nil {
			stalled = append(stalled, partition.Partition)
		}
	}
	return stalled
}

func within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func mustSucceed(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// mustFailWith checks that err is target and that its text has every part.
func mustFailWith(t testing.TB, err, target error, parts ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v", err, target)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q is not in: %v", part, err)
		}
	}
}

type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBook) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBook) count(part string) int { return strings.Count(b.String(), part) }

// interceptBatches shows judge each batch that is produced. If it returns an
// error for one, the whole request gets that, naming the given records.
func (r *rig) interceptBatches(judge func(*kmsg.RecordBatch) (*kerr.Error, []int32)) {
	r.Fake().ControlKey(kmsg.Produce.Int16(), func(raw kmsg.Request) (kmsg.Response, error, bool) {
		r.Fake().KeepControl()
		request, refused := raw.(*kmsg.ProduceRequest), false
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		for _, topic := range request.Topics {
			answers := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
			for _, partition := range topic.Partitions {
				var b kmsg.RecordBatch
				_ = b.ReadFrom(partition.Records) // the cluster itself refuses what does not parse
				answer := kmsg.NewProduceResponseTopicPartition()
				answer.Partition, answer.ErrorCode = partition.Partition, kerr.NotEnoughReplicas.Code
				if err, bad := judge(&b); err != nil {
					answer.ErrorCode, refused = err.Code, true
					for _, i := range bad {
						answer.ErrorRecords = append(answer.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: i})
					}
				}
				answers.Partitions = append(answers.Partitions, answer)
			}
			response.Topics = append(response.Topics, answers)
		}
		return response, nil, refused
	})
}

// refuseRecords makes the brokers name the bad records of a batch, as Kafka does.
func (r *rig) refuseRecords(err *kerr.Error, isBad func(record *kmsg.Record, millis int64) bool) {
	r.interceptBatches(func(b *kmsg.RecordBatch) (refusal *kerr.Error, bad []int32) {
		rest, _ := kgo.DefaultDecompressor().Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&7))
		for i := range b.NumRecords {
			var record kmsg.Record
			length, n := binary.Varint(rest)
			if record.ReadFrom(rest[:n+int(length)]) != nil || isBad(&record, b.FirstTimestamp+record.TimestampDelta64) {
				refusal, bad = err, append(bad, i)
			}
			rest = rest[n+int(length):]
		}
		return refusal, bad
	})
}
