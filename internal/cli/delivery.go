package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/route"
)

const (
	// interruptGrace is how long records may still go to Kafka after a signal.
	interruptGrace = 2 * time.Second
	// spoolRetry is how often a full spool is tried again.
	spoolRetry = 50 * time.Millisecond
)

// delivery is one command's use of a producer, from its first record to its summary.
type delivery struct {
	cmd      *cobra.Command
	cluster  *clusterFlags
	metrics  *metricsFlags
	producer *evenkeel.Producer
	spoolDir string
	limiter  *rate.Limiter // nil without --rate
	began    time.Time

	ctx     context.Context // outlasts the command's by interruptGrace
	cleanUp []func()

	refused     input.Tally
	lastRefusal error
}

// start connects and checks the topic. The caller must call finish.
func (f *producerFlags) start(cmd *cobra.Command) (*delivery, error) {
	config, err := f.config(cmd)
	if err != nil {
		return nil, err
	}
	unconnected := config.Routing
	unconnected.Released = func([]byte) bool { return false }
	if err := unconnected.Validate(); err != nil {
		return nil, usageError{err}
	}
	d, err := newDelivery(cmd, &f.cluster, &f.metrics)
	if err != nil {
		return nil, err
	}
	releases, err := f.followReleases(cmd, &config.Routing)
	if err != nil {
		d.release()
		return nil, err
	}
	if releases != nil {
		d.cleanUp = append(d.cleanUp, releases.Close)
	}
	if config.OnStall == evenkeel.StallSpool && config.SpoolDir == "" {
		err = d.openWithDefaultSpool(config, f.topic)
	} else {
		err = d.open(config)
	}
	if err == nil {
		_, err = d.producer.Partitions(cmd.Context(), f.topic)
	}
	if err != nil {
		d.release()
		return nil, err
	}
	if f.rate > 0 {
		// Sleeps are coarse, so up to a twentieth of a second may be made up at once.
		d.limiter = rate.NewLimiter(rate.Limit(f.rate), int(min(1+f.rate/20, 1e9)))
	}
	return d, nil
}

func newDelivery(cmd *cobra.Command, cluster *clusterFlags, metrics *metricsFlags) (*delivery, error) {
	stopMetrics, err := metrics.serve(cmd)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(cmd.Context()))
	stop := context.AfterFunc(cmd.Context(), func() { time.AfterFunc(interruptGrace, cancel) })
	cleanUp := []func(){cancel, func() { stop() }, stopMetrics}
	return &delivery{cmd: cmd, cluster: cluster, metrics: metrics, began: time.Now(), ctx: ctx, cleanUp: cleanUp}, nil
}

func (d *delivery) open(config evenkeel.ProducerConfig) (err error) {
	d.spoolDir = config.SpoolDir
	if d.producer, err = evenkeel.NewProducer(d.cmd.Context(), config); err == nil {
		d.metrics.watchProducer(d.producer)
	}
	return err
}

// release frees what the delivery holds, without waiting for Kafka.
func (d *delivery) release() {
	for _, cleanUp := range d.cleanUp {
		cleanUp()
	}
	if d.producer != nil {
		_ = d.producer.Close(d.ctx) // finish has reported on any records
	}
}

// showProgress keeps a status line until finish. read gives the input's bytes so far and in all.
func (d *delivery) showProgress(read func() (done, total int64)) {
	d.cleanUp = append(d.cleanUp, showInputProgress(d.cmd, func() string {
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

// send hands over the record from a line of a file. If only that record is
// refused, it is counted for the summary. An error means that no more can be sent.
func (d *delivery) send(record *evenkeel.Record, file string, line int64) error {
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
			return notSentFrom(file, line, input.ErrStopped)
		case isStalled && d.spoolDir != "":
			time.Sleep(spoolRetry) // the spool or the disk is full, and the producer has said so
		case isStalled || errors.Is(err, evenkeel.ErrTooLarge) || errors.Is(err, route.ErrNullKey):
			d.refused.Add(file, line)
			d.lastRefusal = err
			return nil
		default:
			return notSentFrom(file, line, err)
		}
	}
}

func notSentFrom(file string, line int64, cause error) error {
	return fmt.Errorf("%s line %d and all after it were not sent: %w", file, line, cause)
}
