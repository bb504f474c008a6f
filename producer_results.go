package evenkeel

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// Result is the outcome of one accepted record.
type Result struct {
	// Record is a copy, which the callback may keep or send again. A record
	// that moved has its [MovedHeader].
	Record   Record
	Position Position // Offset is -1 after a failure

	// Err is nil, an [ErrNotWritten] or an [ErrUnknown].
	Err error
}

// reportQueue holds what must run outside the lock: callbacks and logging.
type reportQueue struct {
	outcomes []ending
	notices  []notice
	last     bool
}

type ending struct {
	lane   *laneQueue
	batch  *queued
	offset int64
	err    error
}

type notice struct {
	level   slog.Level
	message string
	args    []any
}

const (
	levelInfo  = slog.LevelInfo
	levelWarn  = slog.LevelWarn
	levelError = slog.LevelError
)

// conclude gives its outcome to a batch that has left its lane's queue.
func (p *Producer) conclude(l *laneQueue, q *queued, offset int64, err error) {
	switch records := int64(q.Count()); {
	case err == nil:
		p.totals.Acknowledged += records
		l.acknowledged += records
		l.acknowledgedBytes += int64(q.Size())
	case errors.Is(err, ErrUnknown):
		p.failures.unknown, p.failures.lastUnknown = p.failures.unknown+records, err
	default:
		p.failures.notWritten, p.failures.lastNotWritten = p.failures.notWritten+records, err
	}
	p.leaveSpool(l, q)
	q.answerWaiters(l, offset, err)
	if err == nil && p.config.OnSuccess == nil {
		p.release(l, q)
		return
	}
	p.reports.outcomes = append(p.reports.outcomes, ending{lane: l, batch: q, offset: offset, err: err})
	p.wakeReport.raise()
}

func (q *queued) answerWaiters(l *laneQueue, offset int64, err error) {
	for _, w := range q.waiters {
		w.receipts <- receipt{position: l.position(offset, w.index), err: err}
	}
	q.waiters = nil
}

func (l *laneQueue) position(firstOffset int64, index int) Position {
	if firstOffset < 0 {
		return Position{Partition: l.partition, Offset: -1}
	}
	return Position{Partition: l.partition, Offset: firstOffset + int64(index)}
}

func (p *Producer) log(level slog.Level, message string, args ...any) {
	p.reports.notices = append(p.reports.notices, notice{level: level, message: message, args: args})
	p.wakeReport.raise()
}

func (p *Producer) logError(message string, args ...any) { p.log(levelError, message, args...) }

func (p *Producer) logLane(l *laneQueue, level slog.Level, message string, args ...any) {
	p.log(level, message, append([]any{"topic", l.topic.name, "partition", l.partition, "broker", l.state.Leader}, args...)...)
}

// report is the goroutine that runs callbacks and writes the log.
func (p *Producer) report() {
	defer close(p.done)
	for range p.wakeReport {
		p.mu.Lock()
		work := p.reports
		p.reports = reportQueue{}
		p.mu.Unlock()

		for _, n := range work.notices {
			p.config.Logger.Log(context.Background(), n.level, n.message, n.args...)
		}
		for _, o := range work.outcomes {
			p.callBack(o)
			p.mu.Lock()
			p.release(o.lane, o.batch)
			p.mu.Unlock()
		}
		if work.last {
			return
		}
	}
}

func (p *Producer) callBack(o ending) {
	callback := p.config.OnSuccess
	if o.err != nil {
		callback = p.config.OnFailure
	}
	if callback == nil {
		p.config.Logger.Error("records were not delivered", "records", o.batch.Count(), "cause", o.err)
		return
	}
	for i, r := range o.batch.Records() {
		callback(Result{
			Record:   Record{Topic: o.lane.topic.name, Key: r.Key, Value: r.Value, Headers: r.AllHeaders(), Time: time.UnixMilli(r.Millis)},
			Position: o.lane.position(o.offset, i),
			Err:      o.err,
		})
	}
}
