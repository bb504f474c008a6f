package attempt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
	"github.com/evenkeel/evenkeel/internal/outcome"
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
func deadLetterOf(m *kgo.Record, attempts int, group string, cause error) *kgo.Record {
	headers := slices.DeleteFunc(slices.Clone(m.Headers), func(h kgo.RecordHeader) bool {
		return h.Key == deadLetterHeader || strings.HasPrefix(h.Key, deadLetterHeader+"-")
	})
	add := func(suffix, value string) {
		headers = append(headers, kgo.RecordHeader{Key: deadLetterHeader + suffix, Value: []byte(value)})
	}
	add("", deadLetterVersion)
	add("-topic", m.Topic)
	add("-partition", strconv.Itoa(int(m.Partition)))
	add("-offset", strconv.FormatInt(m.Offset, 10))
	add("-time", strconv.FormatInt(m.Timestamp.UnixMilli(), 10))
	add("-group", group)
	add("-attempts", strconv.Itoa(attempts))
	text := cause.Error()
	add("-error", strings.ToValidUTF8(text[:min(len(text), maxDeadLetterErrorBytes)], "?"))
	if reason, moved := Moved(m.Topic, m.Key, m.Headers); moved {
		add("-moved", string(reason)) // the producer drops the header itself
	}
	return &kgo.Record{Key: m.Key, Value: m.Value, Headers: headers, Attrs: m.Attrs}
}

// Writer stores records in the dead-letter topic.
type Writer interface {
	// Write returns nil once the record's key, value and headers are acknowledged.
	Write(context.Context, *kgo.Record) error
	Close(context.Context) error
}

// DeadLetters is the line of records that wait to be written.
type DeadLetters struct {
	writer       Writer
	topic, group string
	log          *slog.Logger
	failing      atomic.Bool

	mu      sync.Mutex // guards what follows
	waiting []kept
	writers int
}

// NewDeadLetters returns a line for the topic that writer writes to.
func NewDeadLetters(writer Writer, topic, group string, log *slog.Logger) *DeadLetters {
	return &DeadLetters{writer: writer, topic: topic, group: group, log: log.With("topic", topic)}
}

// enqueue reports whether the caller must start a writer, which then calls next
// until there is no more.
func (w *DeadLetters) enqueue(g kept) (start bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == cap(w.waiting) { // or each rebalance in an outage would add its windows
		w.waiting = slices.DeleteFunc(w.waiting, kept.ended)
	}
	w.waiting = append(w.waiting, g)
	if start = w.writers < maxDeadLetterWrites; start {
		w.writers++
	}
	return start
}

func (w *DeadLetters) next() (g kept, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == 0 {
		w.writers--
		return g, false
	}
	g, w.waiting[0] = w.waiting[0], kept{}
	w.waiting = w.waiting[1:]
	return g, true
}

// write returns nil once the record is acknowledged. It waits out an outage,
// and fails only if ctx ends or the record is refused for good.
func (w *DeadLetters) write(ctx context.Context, t dispatch.Task, cause error) error {
	record := deadLetterOf(t.Record, t.Attempt, w.group, cause)
	for {
		err := w.writer.Write(ctx, record)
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
		errors.Is(err, outcome.ErrTooLarge) || errors.Is(err, outcome.ErrUnknownTopic) || errors.Is(err, outcome.ErrCompacted)
}

func (r *Runner) writeDeadLetters() {
	for g, ok := r.DeadLetters.next(); ok; g, ok = r.DeadLetters.next() {
		if err := r.DeadLetters.write(g.spell.ctx, g.task, g.cause); err != nil {
			r.stopAt(g.spell, g.task, fmt.Errorf("%w; and dead-letter topic %q did not take it: %w", g.cause, r.DeadLetters.topic, err))
		} else {
			g.task.DeadLettered()
		}
	}
}
