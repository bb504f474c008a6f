package evenkeel

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// deadLetterHeader holds the format's version and begins the names of the
	// other headers. They are stored: docs/consuming.md defines them.
	deadLetterHeader  = "evenkeel-dead-letter"
	deadLetterVersion = "1"

	maxDeadLetterErrorBytes = 1024

	// maxDeadLetterWrites is how many are on their way at once, each on a goroutine.
	maxDeadLetterWrites = 1000
)

// deadLetterOf keeps the key, the value and the headers as they are. The time
// becomes a header: left in place, an old one would let retention delete the
// record as soon as it arrived.
func deadLetterOf(m Message, topic, group string, cause error) Record {
	headers := slices.DeleteFunc(slices.Clone(m.Headers), func(h Header) bool {
		return h.Key == deadLetterHeader || strings.HasPrefix(h.Key, deadLetterHeader+"-")
	})
	add := func(suffix, value string) {
		headers = append(headers, Header{Key: deadLetterHeader + suffix, Value: []byte(value)})
	}
	add("", deadLetterVersion)
	add("-topic", m.Topic)
	add("-partition", strconv.Itoa(int(m.Partition)))
	add("-offset", strconv.FormatInt(m.Offset, 10))
	add("-time", strconv.FormatInt(m.Time.UnixMilli(), 10))
	add("-group", group)
	add("-attempts", strconv.Itoa(m.Attempt))
	text := cause.Error()
	add("-error", strings.ToValidUTF8(text[:min(len(text), maxDeadLetterErrorBytes)], "?"))
	if reason, moved := m.Header(MovedHeader); moved {
		add("-moved", string(reason)) // the producer drops the header itself
	}
	return Record{Topic: topic, Key: m.Key, Value: m.Value, Headers: headers}
}

type deadLetterWriter struct {
	producer     *Producer
	topic, group string
	log          *slog.Logger
	failing      atomic.Bool

	mu      sync.Mutex
	waiting []givenUp
	writers int
}

// givenUp is a record that waits for its turn to be written.
type givenUp struct {
	assignment *assignment
	task       dispatch.Task
	cause      error
}

// openDeadLetters returns nil if there is no dead-letter topic.
func openDeadLetters(ctx context.Context, config ConsumerConfig, seeds []string) (*deadLetterWriter, error) {
	if config.DeadLetterTopic == "" {
		return nil, nil
	}
	producer, err := NewProducer(ctx, ProducerConfig{Brokers: seeds, Connection: config.Connection, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	return &deadLetterWriter{
		producer: producer, topic: config.DeadLetterTopic, group: config.Group,
		log: config.Logger.With("topic", config.DeadLetterTopic),
	}, nil
}

// enqueue reports whether the caller must start a writer, which then calls next
// until there is no more.
func (w *deadLetterWriter) enqueue(g givenUp) (start bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == cap(w.waiting) { // or each rebalance in an outage would add its windows
		w.waiting = slices.DeleteFunc(w.waiting, func(g givenUp) bool { return g.assignment.ctx.Err() != nil })
	}
	w.waiting = append(w.waiting, g)
	if start = w.writers < maxDeadLetterWrites; start {
		w.writers++
	}
	return start
}

func (w *deadLetterWriter) next() (g givenUp, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == 0 {
		w.writers--
		return g, false
	}
	g, w.waiting[0] = w.waiting[0], givenUp{}
	w.waiting = w.waiting[1:]
	return g, true
}

// write returns nil once the record is acknowledged. It waits out an outage,
// and fails only if ctx ends or the record is refused for good.
func (w *deadLetterWriter) write(ctx context.Context, m Message, cause error) error {
	record := deadLetterOf(m, w.topic, w.group, cause)
	for {
		_, err := w.producer.SendSync(ctx, record)
		if err == nil && w.failing.Swap(false) {
			w.log.Info("the dead-letter topic takes records again")
		}
		if err == nil || ctx.Err() != nil || refusedForGood(err) {
			return err
		}
		if !w.failing.Swap(true) {
			w.log.Warn("the dead-letter topic is not taking records; retrying, and not committing past them", "error", err)
		}
		if !sleep.Within(ctx, time.Second) {
			return err
		}
	}
}

func refusedForGood(err error) bool {
	code, fromBroker := errors.AsType[*kerr.Error](err)
	return fromBroker && !code.Retriable ||
		errors.Is(err, ErrTooLarge) || errors.Is(err, ErrUnknownTopic) || errors.Is(err, ErrCompacted)
}

// close does not wait: no commit counts on a write that is still unacknowledged.
func (w *deadLetterWriter) close(ended context.Context) {
	if w != nil {
		_ = w.producer.Close(ended)
	}
}
