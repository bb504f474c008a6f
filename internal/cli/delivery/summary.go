package delivery

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/route"
)

// Finish delivers or spools what is left and prints the summary, then the
// notes. It returns nil only if inputErr is nil and Kafka has every record.
func (d *Delivery) Finish(inputErr error, notes ...string) error {
	closeErr := d.producer.Close(d.ctx)
	d.Release()
	stats := d.producer.Stats()
	for _, line := range slices.Concat(d.summary(stats), notes) {
		fmt.Fprintln(d.cmd.ErrOrStderr(), line)
	}
	problems := []error{inputErr, closeErr}
	if d.refused.Count > 0 {
		problems = append(problems, fmt.Errorf("%s refused (%s): %w", term.Count(d.refused.Count, "record"), d.refused.Places(), d.lastRefusal))
	}
	if stats.SpoolDamage > 0 {
		problems = append(problems, fmt.Errorf("the spool was unreadable in %s; the damaged files are kept in %s", term.Count(stats.SpoolDamage, "place"), d.spoolDir))
	}
	if waiting := stats.Spooled - stats.Stranded; waiting > 0 {
		problems = append(problems, errors.New(d.cluster.DrainAdvice(waiting, d.spoolDir)))
	} else if stats.Stranded > 0 {
		problems = append(problems, fmt.Errorf("the spool holds only %s of a topic that was deleted and created again. Save them with this, then remove the spool:\n%s",
			term.Count(stats.Stranded, "record"), shellescape.QuoteCommand([]string{"evenkeel", "spool", "inspect", "--records", d.spoolDir})))
	}
	return errors.Join(problems...)
}

func (d *Delivery) summary(s evenkeel.Stats) []string {
	var bytes int64
	loads, topics := make([]int64, len(s.Partitions)), map[string]bool{}
	for i, partition := range s.Partitions {
		loads[i], topics[partition.Topic] = partition.Acknowledged, true
		bytes += partition.AcknowledgedBytes
	}
	lines := []string{fmt.Sprintf("Stored %s (%s) in %v, %s a second.", term.Count(s.Acknowledged, "record"),
		humanize.IBytes(uint64(bytes)), time.Since(d.began).Round(time.Millisecond), perSecond(s.Acknowledged, d.began))}
	if s.Accepted > 0 && s.Acknowledged > 0 && len(topics) == 1 {
		lines = append(lines, fmt.Sprintf("Imbalance %.2f over %s; %s free to leave home.",
			route.Imbalance(loads), term.Count(len(loads), "partition"), term.Count(s.Moved, "keyed record")))
	}
	if s.Recovered > 0 {
		lines = append(lines, fmt.Sprintf("The spool held %s at the start.", term.Count(s.Recovered, "record")))
	}
	return lines
}
