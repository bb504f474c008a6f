package plan

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/plan"
)

func (r planResult) write(w io.Writer) error {
	steps := term.NewTable()
	row := func(label, format string, args ...any) { steps.Row(label, fmt.Sprintf(format, args...)) }
	r.explainCount(row)
	r.explainHotKey(row)
	r.explainStorage(row)
	row("Growing", "from %d to %d partitions gives %s of keys a new home, and breaks their order once",
		r.Growth.From, r.Growth.To, planPercent(r.Growth.Moved))
	_, err := fmt.Fprintf(w, "%s%v\n%s\n", r.measurements(), steps, r.verdict())
	return err
}

type planRow func(label, format string, args ...any)

func (r planResult) explainCount(row planRow) {
	n := r.needs
	if r.WithHeadroom == 0 {
		row("Brokers", "rates are not known, so %d to %d a broker × %d = %d to %d", plan.LeastPerBroker, plan.PerBroker, n.Brokers, r.MinPartitions, r.Rounded)
		return
	}
	if r.ForConsumers > 0 {
		row("Consumers", "%s ÷ %s a consumer = %d", planRate(n.Throughput), planRate(n.ConsumerRate), r.ForConsumers)
	}
	if r.ForWrites > 0 {
		row("Writes", "%s ÷ %s a partition = %d", planRate(n.Throughput), planRate(n.PartitionRate), r.ForWrites)
	}
	if r.HotKey != nil && r.HotKey.Partitions > 0 {
		hot := n.Throughput * n.HotShare
		row("Other keys", "%s ÷ (%s - %s for the hottest) = %d", planRate(n.Throughput-hot), planRate(n.Bottleneck()), planRate(hot), r.HotKey.Partitions)
	}
	row("Headroom", "%d + %s = %d", r.MinPartitions, planPercent(plan.Headroom), r.WithHeadroom)
	if r.Rounded > 0 {
		row("Brokers", "the nearest multiple of %d that is at least %d = %d", n.Brokers, r.MinPartitions, r.Rounded)
	}
}

func (r planResult) explainHotKey(row planRow) {
	n := r.needs
	switch {
	case r.HotKey == nil && r.WithHeadroom > 0:
		row("Hottest key", "must stay under %s ÷ %s = %s of the traffic (--hot-key allows for it)",
			planRate(n.Bottleneck()), planRate(n.Throughput), planPercent(min(1, n.Bottleneck()/n.Throughput)))
	case r.HotKey == nil:
	case r.HotKey.Ceiling > 0:
		row("Hottest key", "%s ÷ %s = a ceiling of %s, with any number of partitions", planRate(n.Bottleneck()), planPercent(n.HotShare), planRate(r.HotKey.Ceiling))
	default:
		row("Hottest key", "1 ÷ %s = %d partitions, beyond which that key sets the pace", planPercent(n.HotShare), r.HotKey.Useful)
	}
}

func (r planResult) explainStorage(row planRow) {
	n, s := r.needs, r.Storage
	replicas, kept := term.Count(n.Replicas, "replica"), retention(n.Retention)
	var diskEach, filesEach string
	if n.Brokers > 0 {
		diskEach, filesEach = ", or "+planBytes(s.BytesPerBroker)+" a broker", ", or "+humanize.Commaf(s.OpenFilesPerBroker)+" a broker"
	}
	segments := "at least "
	if s.Bytes > 0 {
		row("Retained", "%s × %v × %s = %s", planRate(n.Throughput), &kept, replicas, planBytes(s.Bytes-s.ExpiredBytes))
		row("Expired", "a segment and %.0f minutes more in each replica, until Kafka deletes them = %s", plan.DeletionDelay.Minutes(), planBytes(s.ExpiredBytes))
		row("Disk", "at most %s%s", planBytes(s.Bytes), diskEach)
		segments = ""
	}
	row("Open files", "%s × %s × %s%s segments = %s%s", term.Count(r.Partitions, "partition"), replicas,
		segments, humanize.Commaf(s.SegmentsPerReplica), humanize.Commaf(s.OpenFiles), filesEach)
	row("", "each takes a file descriptor (ulimit -n) and two memory maps (vm.max_map_count)")
}

func (r planResult) measurements() string {
	if len(r.Measured) == 0 {
		return ""
	}
	var best float64
	for _, m := range r.Measured {
		best = max(best, m.BytesPerSecond)
	}
	t := term.NewTable("PARTITIONS", "WRITTEN", "RECORDS/S", "").AlignRight(0, 1, 2)
	for _, m := range r.Measured {
		t.Row(strconv.Itoa(int(m.Partitions)), planRate(m.BytesPerSecond), humanize.Comma(int64(float64(m.Records)/m.Seconds)), term.Bar(m.BytesPerSecond, best, 30))
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%vOne producer on this machine came within 10%% of its best at %s.\n",
		t, term.Count(plan.Plateau(r.Measured).Partitions, "partition"))
	if best < r.needs.Throughput {
		fmt.Fprintf(&out, "It did not reach %s, so this does not show that the cluster can take that.\n", planRate(r.needs.Throughput))
	}
	return out.String() + "\n"
}

func (r planResult) verdict() string {
	partitions := term.Count(r.Partitions, "partition")
	switch {
	case r.HotKey != nil && r.HotKey.TooHot:
		return fmt.Sprintf("No number of partitions is enough: the hottest key alone is %s, and one partition takes %s.\n"+
			"Release or split that key (evenkeel keys release), and then use %s.",
			planRate(r.needs.Throughput*r.needs.HotShare), planRate(r.needs.Bottleneck()), partitions)
	case r.needs.Current == r.Partitions:
		return fmt.Sprintf("Keep the %s that the topic has. The least is %d.", partitions, r.MinPartitions)
	}
	return fmt.Sprintf("Use %s. The least is %d.", partitions, r.MinPartitions)
}

func planBytes(n float64) string {
	value, prefix := humanize.ComputeSI(n)
	if n < 1000 {
		value, prefix = n, ""
	}
	return fmt.Sprintf("%.3g %sB", min(value, 999), prefix)
}

func planRate(n float64) string { return planBytes(n) + "/s" }

func planPercent(share float64) string { return fmt.Sprintf("%.3g%%", 100*share) }
