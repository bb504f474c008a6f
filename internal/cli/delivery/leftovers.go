package delivery

import (
	"errors"
	"fmt"
	"os"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/route"
)

// openAfterLeftovers opens the producer so that all that earlier runs left goes
// before its records. It can take the last leftover for its own spool, and need
// not wait for that one.
func (d *Delivery) openAfterLeftovers(config evenkeel.ProducerConfig, spools topicSpools) error {
	byDefault := config.OnStall == evenkeel.StallSpool && config.SpoolDir == ""
	first, adopted := spools.left, ""
	if last := len(first) - 1; last >= 0 && (byDefault || first[last] == config.SpoolDir) {
		first, adopted = first[:last], first[last]
	}
	if err := d.sendFirst(spools, first); err != nil {
		return fmt.Errorf("nothing was sent, since %w", err)
	}
	if !byDefault {
		return d.Open(config)
	}
	err := evenkeel.ErrSpoolInUse
	for n := 0; errors.Is(err, evenkeel.ErrSpoolInUse); n++ {
		if config.SpoolDir = spools.numbered(n); n == 0 {
			config.SpoolDir = adopted
		}
		if config.SpoolDir == "" {
			continue
		}
		if err = spools.lendMemory(config.SpoolDir, config.SpoolBytes); err == nil {
			err = d.Open(config)
		}
	}
	if errors.As(err, new(*os.PathError)) {
		return adviseSpoolFlags(err)
	}
	return err
}

// clearTopic sends what earlier runs left of a topic that the input turns to.
func (d *Delivery) clearTopic(topic string) error {
	if d.topic = topic; d.cleared[topic] {
		return nil
	}
	d.cleared[topic] = true
	spools, err := d.findSpools(topic, false)
	if err != nil {
		return err
	}
	return d.sendFirst(spools, spools.left)
}

// sendFirst drains spools one after the other, and fails if records still wait in one.
func (d *Delivery) sendFirst(spools topicSpools, dirs []string) error {
	for _, dir := range dirs {
		stats, err := d.drain(spools, dir)
		advice := d.cluster.SpoolAdvice(stats, dir)
		switch {
		case errors.Is(err, evenkeel.ErrSpoolInUse): // A run at the same time as ours has taken it.
		case stats.Recovered == 0 && err != nil || flags.Waiting(stats) > 0:
			return errors.Join(fmt.Errorf("an earlier run's records in %s must go first", dir), err, advice)
		default:
			if d.leftovers[dir] = advice; stats.Acknowledged > 0 {
				fmt.Fprintf(d.cmd.ErrOrStderr(), "Stored %s that an earlier run left in %s.\n", term.Count(stats.Acknowledged, "record"), term.Printable(dir))
			}
		}
	}
	return nil
}

func (d *Delivery) drain(spools topicSpools, dir string) (evenkeel.Stats, error) {
	config := d.config
	config.OnStall, config.SpoolDir, config.Routing, config.FollowLag = evenkeel.StallSpool, dir, route.Config{}, ""
	if config.Acks == evenkeel.AcksNone {
		config.Acks = evenkeel.AcksAll // Only what Kafka acknowledges may leave a spool.
	}
	if err := spools.lendMemory(dir, config.SpoolBytes); err != nil {
		return evenkeel.Stats{}, err
	}
	producer, err := evenkeel.NewProducer(d.cmd.Context(), config)
	if err != nil {
		return evenkeel.Stats{}, err
	}
	if waiting := flags.Waiting(producer.Stats()); waiting > 0 {
		config.Logger.Warn("the input waits while an earlier run's records are sent", "spool", dir, "records", waiting)
	}
	err = producer.Close(d.ctx)
	return producer.Stats(), err
}
