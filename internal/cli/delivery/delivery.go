// Package delivery runs a command's producer, from its first record to its summary.
package delivery

import (
	"context"
	"errors"
	"fmt"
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
	spoolDir string
	limiter  *rate.Limiter // nil without --rate
	began    time.Time

	ctx     context.Context // outlasts the command's by interruptGrace
	cleanUp []func()

	refused     input.Tally
	lastRefusal error
}

// Start connects and checks the topic. The caller must call finish.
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
	releases, err := f.FollowReleases(cmd, &config.Routing)
	if err != nil {
		d.Release()
		return nil, err
	}
	if releases != nil {
		d.cleanUp = append(d.cleanUp, releases.Close)
	}
	if config.OnStall == evenkeel.StallSpool && config.SpoolDir == "" {
		err = d.openWithDefaultSpool(config, f.Topic)
	} else {
		err = d.Open(config)
	}
	if err == nil {
		_, err = d.producer.Partitions(cmd.Context(), f.Topic)
	}
	if err != nil {
		d.Release()
		return nil, err
	}
	if f.Rate > 0 {
		// Sleeps are coarse, so up to a twentieth of a second may be made up at once.
		d.limiter = rate.NewLimiter(rate.Limit(f.Rate), int(min(1+f.Rate/20, 1e9)))
	}
	return d, nil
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
		line := fmt.Sprintf("%s stored, %s a second", humanize.Comma(s.Acknowledged), perSecond(s.Acknowledged, d.began))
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
	if d.limiter != nil {
		_ = d.limiter.Wait(d.cmd.Context()) // after a signal, what was already read goes at once
	}
	for {
		err := d.producer.Send(d.ctx, *record)
		if err == nil {
			return nil
		}
		var stalled *evenkeel.StalledError
		switch isStalled := errors.As(err, &stalled); {
		case d.ctx.Err() != nil:
			return NotSentFrom(file, line, input.ErrStopped)
		case isStalled && d.spoolDir != "":
			time.Sleep(spoolRetry) // the spool or the disk is full, and the producer has said so
		case isStalled || errors.Is(err, evenkeel.ErrTooLarge) || errors.Is(err, route.ErrNullKey):
			d.refused.Add(file, line)
			d.lastRefusal = err
			return nil
		default:
			return NotSentFrom(file, line, err)
		}
	}
}

func NotSentFrom(file string, line int64, cause error) error {
	return fmt.Errorf("%s line %d and all after it were not sent: %w", file, line, cause)
}
