// Package delivery runs a command's producer, from its first record to its summary.
package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/route"
)

const (
	// interruptGrace is how long records may still go to Kafka after a signal.
	interruptGrace = 2 * time.Second
	// spoolRetry is how often a full spool is tried again.
	spoolRetry = 50 * time.Millisecond
)

// Delivery is one command's use of a producer, from its first record to its summary.
type Delivery struct {
	cmd      *cobra.Command
	cluster  *flags.Cluster
	metrics  *flags.Metrics
	producer *evenkeel.Producer
	config   evenkeel.ProducerConfig // as the flags give it
	spoolDir string
	resume   *resumePoint  // nil if there is no input
	limiter  *rate.Limiter // nil without --rate
	began    time.Time
	patient  bool // The input is followed, so a stalled record waits: it would never be read again.

	destination   string       // names the cluster and the first topic, once a spool or a place has needed that
	closeProducer func() error // waits for Kafka the first time, and then repeats its error

	ctx     context.Context // outlasts the command's by interruptGrace
	cleanUp []func()

	topic     string           // of the latest record
	cleared   map[string]bool  // the topics whose leftovers have gone first
	leftovers map[string]error // what other spools still hold, by directory

	hashChecked map[string]bool // by topic
	hashSettled bool            // for the topic of the latest record

	refused     input.Tally
	lastRefusal error
}

// Start connects and checks the topic. The caller must call Finish.
func Start(cmd *cobra.Command, f *flags.Producer) (*Delivery, error) {
	config, err := f.Config(cmd)
	if err != nil {
		return nil, err
	}
	unconnected := config.Routing
	unconnected.Released = func([]byte) bool { return false }
	if err := unconnected.Validate(); err != nil {
		return nil, term.AsUsage(err)
	}
	d, err := New(cmd, &f.Cluster, &f.Metrics)
	if err != nil {
		return nil, err
	}
	if err := d.connect(f, config); err != nil {
		d.Release()
		return nil, err
	}
	d.resume = newResumePoint(d.ctx, d.producer, config.Linger)
	if f.Rate > 0 {
		// Sleeps are coarse, so up to a twentieth of a second may be made up at once.
		d.limiter = rate.NewLimiter(rate.Limit(f.Rate), int(min(1+f.Rate/20, 1e9)))
	}
	return d, nil
}

func (d *Delivery) connect(f *flags.Producer, config evenkeel.ProducerConfig) error {
	d.config, d.topic, d.cleared, d.leftovers = config, f.Topic, map[string]bool{f.Topic: true}, map[string]error{}
	d.hashChecked = map[string]bool{}
	spools, err := d.findSpools(f.Topic, config.OnStall == evenkeel.StallSpool && config.SpoolDir == "")
	if err != nil {
		return err
	}
	releases, err := f.FollowReleases(d.cmd, &config.Routing, cmp.Or(config.SpoolDir, spools.remembering))
	if err != nil {
		return err
	}
	if releases != nil {
		d.cleanUp = append(d.cleanUp, releases.Close)
	}
	if err := d.openAfterLeftovers(config, spools); err != nil {
		return err
	}
	_, err = d.producer.Partitions(d.cmd.Context(), f.Topic)
	return err
}

func New(cmd *cobra.Command, cluster *flags.Cluster, metrics *flags.Metrics) (*Delivery, error) {
	stopMetrics, err := metrics.Serve(cmd)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(cmd.Context()))
	stop := context.AfterFunc(cmd.Context(), func() { time.AfterFunc(interruptGrace, cancel) })
	cleanUp := []func(){cancel, func() { stop() }, stopMetrics}
	return &Delivery{cmd: cmd, cluster: cluster, metrics: metrics, began: time.Now(), ctx: ctx, cleanUp: cleanUp}, nil
}

func (d *Delivery) Open(config evenkeel.ProducerConfig) (err error) {
	d.spoolDir = config.SpoolDir
	if d.producer, err = evenkeel.NewProducer(d.cmd.Context(), config); err == nil {
		d.metrics.WatchProducer(d.producer)
		d.closeProducer = sync.OnceValue(func() error { return d.producer.Close(d.ctx) })
	}
	return err
}

// Release frees what the delivery holds, without waiting for Kafka.
func (d *Delivery) Release() {
	for _, cleanUp := range d.cleanUp {
		cleanUp()
	}
	if d.producer != nil {
		_ = d.producer.Close(d.ctx) // finish has reported on any records
	}
}

// ShowProgress keeps a status line until finish. read gives the input's bytes so far and in all.
func (d *Delivery) ShowProgress(read func() (done, total int64)) {
	d.cleanUp = append(d.cleanUp, term.ShowInputProgress(d.cmd, func() string {
		s := d.producer.Stats()
		line := fmt.Sprintf("%s %s, %s a second", humanize.Comma(s.Acknowledged), strings.ToLower(d.verb()), perSecond(s.Acknowledged, d.began))
		if done, total := read(); total > 0 {
			line = fmt.Sprintf("%d%% read, %s", 100*done/total, line)
		}
		if s.Spooled > 0 {
			line += ", " + humanize.Comma(s.Spooled) + " spooled"
		}
		return line
	}))
}

func perSecond(n int64, since time.Time) string {
	return humanize.Comma(int64(float64(n) / max(time.Since(since), time.Millisecond).Seconds()))
}

// Send hands over the record from a line of a file. If only that record is
// refused, it is counted for the summary. An error means that no more can be sent.
func (d *Delivery) Send(record *evenkeel.Record, file string, line int64) error {
	d.resume.reach(file, line)
	if err := d.admit(record, file, line); err != nil {
		return err
	}
	for {
		if again, err := d.judge(d.producer.Send(d.ctx, *record), file, line); !again {
			return err
		}
	}
}

// admit does what has to come before a record is handed over.
func (d *Delivery) admit(record *evenkeel.Record, file string, line int64) error {
	if d.limiter != nil {
		_ = d.limiter.Wait(d.cmd.Context()) // after a signal, what was already read goes at once
	}
	if record.Topic != d.topic {
		d.hashSettled = false
		if err := d.clearTopic(record.Topic); err != nil {
			return NotSentFrom(file, line, err)
		}
	}
	if !d.hashSettled {
		if err := d.checkHashOnce(record); err != nil {
			return NotSentFrom(file, line, err)
		}
	}
	return nil
}

// judge takes the producer's answer to a record, and says whether to hand it over again.
func (d *Delivery) judge(answer error, file string, line int64) (again bool, err error) {
	if answer == nil {
		return false, nil
	}
	switch isStalled := errors.As(answer, new(*evenkeel.StalledError)); {
	case d.ctx.Err() != nil:
		return false, NotSentFrom(file, line, input.ErrStopped)
	case isStalled && (d.spoolDir != "" || d.patient):
		time.Sleep(spoolRetry) // The producer has said why it has no room.
		return true, nil
	case isStalled || errors.Is(answer, evenkeel.ErrTooLarge) || errors.Is(answer, route.ErrNullKey):
		// A service's summary comes too late. This warns of the 1st, the 2nd, the 4th and so on.
		if d.refused.Add(file, line); d.patient && d.refused.Count&(d.refused.Count-1) == 0 {
			d.config.Logger.Warn("a record was refused, and is left out", "file", file, "line", line, "so far", d.refused.Count, "cause", answer)
		}
		d.lastRefusal = answer
		return false, nil
	}
	return false, NotSentFrom(file, line, answer)
}

// EachRecord calls send for each record of the input.
func EachRecord(cmd *cobra.Command, reader *input.Reader, send func() error) error {
	// A file can be read again from any line, but what was taken from a pipe is sent even after a signal.
	_, fileBytes := reader.Progress()
	ctx := cmd.Context()
	for reader.Scan() {
		if fileBytes > 0 && ctx.Err() != nil {
			return NotSentFrom(reader.File(), reader.Line(), input.ErrStopped)
		}
		if err := send(); err != nil {
			return err
		}
	}
	return reader.Err()
}

// NotSentFrom is the error of an input that stops before a line.
func NotSentFrom(file string, line int64, cause error) error {
	return &notSentError{from: input.Place{File: file, Line: line}, cause: cause}
}

type notSentError struct {
	from  input.Place
	cause error
	// afterFailures means that earlier lines are missing too.
	afterFailures bool
}

func (e *notSentError) Error() string {
	if e.afterFailures {
		return fmt.Sprintf("reading ended at %s line %d: %v", e.from.File, e.from.Line, e.cause)
	}
	return fmt.Sprintf("%s line %d and all after it were not sent: %v", e.from.File, e.from.Line, e.cause)
}

func (e *notSentError) Unwrap() error { return e.cause }
