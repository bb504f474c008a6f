package delivery

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/route"
)

// Finish delivers or spools what is left and prints the summary, then the
// notes. It returns nil only if inputErr is nil and Kafka has every record.
func (d *Delivery) Finish(inputErr error, notes ...string) error {
	closeErr := d.closeProducer()
	d.Release()
	stats := d.producer.Stats()
	for _, line := range slices.Concat(d.summary(stats), flags.Rehearsals(d.producer), notes) {
		fmt.Fprintln(d.cmd.ErrOrStderr(), line)
	}
	if stats.NotWritten+stats.Unknown > 0 && d.resume != nil {
		inputErr = d.resume.explain(inputErr)
	}
	problems := []error{closeErr, inputErr}
	if d.refused.Count > 0 {
		problems = append(problems, fmt.Errorf("%s refused (%s): %w", term.Count(d.refused.Count, "record"), d.refused.Places(), d.lastRefusal))
	}
	problems = append(problems, d.cluster.SpoolAdvice(stats, d.spoolDir))
	for _, dir := range slices.Sorted(maps.Keys(d.leftovers)) {
		if dir != d.spoolDir {
			problems = append(problems, d.leftovers[dir])
		}
	}
	return errors.Join(problems...)
}

// verb claims no more than the acks can tell.
func (d *Delivery) verb() string {
	if d.config.Acks == evenkeel.AcksNone {
		return "Sent"
	}
	return "Stored"
}

func (d *Delivery) summary(s evenkeel.Stats) []string {
	var bytes int64
	loads, topics := make([]int64, len(s.Partitions)), map[string]bool{}
	for i, partition := range s.Partitions {
		loads[i], topics[partition.Topic] = partition.Acknowledged, true
		bytes += partition.AcknowledgedBytes
	}
	lines := []string{fmt.Sprintf("%s %s (%s) in %v, %s a second.", d.verb(), term.Count(s.Acknowledged, "record"),
		humanize.IBytes(uint64(bytes)), time.Since(d.began).Round(time.Millisecond), perSecond(s.Acknowledged, d.began))}
	if d.config.Acks == evenkeel.AcksNone {
		lines[0] += " With acks=0, Kafka does not say whether it has them."
	}
	if s.Accepted > 0 && s.Acknowledged > 0 && len(topics) == 1 {
		lines = append(lines, fmt.Sprintf("Imbalance %.2f over %s; %s free to leave home.",
			route.Imbalance(loads), term.Count(len(loads), "partition"), term.Count(s.Moved, "keyed record")))
	}
	if s.Recovered > 0 {
		lines = append(lines, fmt.Sprintf("The spool held %s at the start.", term.Count(s.Recovered, "record")))
	}
	return lines
}
