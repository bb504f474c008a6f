package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/top"
)

const topBarWidth = 8

var topOrders = []string{"partition", "rate", "lag", "problem"}

// topPage is a snapshot as lines of printable text.
type topPage struct {
	problems, topics []string
	heading          string
	partitions       []string
	troubled         []bool // for each of partitions
}

func newTopPage(s top.Snapshot, order string) topPage {
	var page topPage
	for _, problem := range s.Problems {
		page.problems = append(page.problems, term.Printable("warning: "+problem))
	}
	var partitions []top.Partition
	for _, t := range slices.SortedStableFunc(slices.Values(s.Topics), func(a, b top.Topic) int {
		line := func(t top.Topic) top.Partition {
			return top.Partition{Rate: t.Rate, Progress: top.Progress{Lag: t.Lag}}
		}
		return compareForTop(order, line(a), line(b))
	}) {
		page.topics = append(page.topics, term.Printable(topSummary(t)))
		partitions = append(partitions, t.Partitions...)
	}
	for _, g := range s.Groups {
		for positions := range g.ByTopic() {
			if total := top.Total(positions); len(s.Groups) > 1 {
				page.topics = append(page.topics, term.Printable(fmt.Sprintf("group %s on %s: lag %s, %s behind",
					g.Name, positions[0].Topic, topCount(total.Lag), topAge(total.LagSeconds))))
			}
		}
	}
	if len(s.Topics) == 0 {
		page.topics = []string{"no topics"}
	}
	slices.SortStableFunc(partitions, func(a, b top.Partition) int { return compareForTop(order, a, b) })

	var busiest float64
	for _, p := range partitions {
		busiest = max(busiest, orNegative(p.Rate))
		page.troubled = append(page.troubled, p.Problem != "")
	}
	// Columns of no use are left out, so that the rest fit 80 cells.
	const topicColumn, lagColumn = 0, 4
	columns := func(cells ...string) []string {
		if len(s.Groups) == 0 {
			cells = slices.Delete(cells, lagColumn, lagColumn+2)
		}
		if len(s.Topics) == 1 {
			cells = slices.Delete(cells, topicColumn, topicColumn+1)
		}
		return cells
	}
	titles := columns("TOPIC", "PARTITION", "RECORDS/S", strings.Repeat(" ", topBarWidth), "LAG", "BEHIND", "LEADER", "ISR", "PROBLEM")
	var numbers []int
	for _, title := range []string{"PARTITION", "RECORDS/S", "LAG", "BEHIND", "LEADER"} {
		numbers = append(numbers, slices.Index(titles, title))
	}
	lines := term.NewTable(titles...).AlignRight(numbers...)
	for _, p := range partitions {
		leader := "none"
		if p.Leader >= 0 {
			leader = strconv.Itoa(int(p.Leader))
		}
		lines.Row(columns(p.Topic, strconv.Itoa(int(p.Partition)), topRate(p.Rate), term.Bar(orNegative(p.Rate), busiest, topBarWidth),
			topCount(p.Lag), topAge(p.LagSeconds), leader, topISR(p), p.Problem)...)
	}
	text := strings.Split(strings.TrimSuffix(lines.String(), "\n"), "\n")
	page.heading, page.partitions = text[0], text[1:]
	return page
}

// compareForTop puts the worst first, and what is not known last.
func compareForTop(order string, a, b top.Partition) int {
	switch order {
	case "rate":
		return cmp.Compare(orNegative(b.Rate), orNegative(a.Rate))
	case "lag":
		return cmp.Compare(orNegative(b.Lag), orNegative(a.Lag))
	case "problem":
		return cmp.Compare(min(len(b.Problem), 1), min(len(a.Problem), 1))
	}
	return 0
}

func orNegative[T int64 | float64](figure *T) T {
	if figure == nil {
		return -1
	}
	return *figure
}

func topSummary(t top.Topic) string {
	// A sum that lacks some partitions is only a lower bound.
	bound := func(lacks func(top.Partition) bool) string {
		if slices.ContainsFunc(t.Partitions, lacks) {
			return "at least "
		}
		return ""
	}
	summary := t.Name + ": " + term.Count(len(t.Partitions), "partition")
	if t.Rate != nil {
		summary += ", " + bound(func(p top.Partition) bool { return p.Rate == nil }) + topRate(t.Rate) + " records/s"
	}
	if t.Imbalance != nil {
		summary += fmt.Sprintf(", imbalance %.2f", *t.Imbalance)
	}
	if t.Lag != nil {
		summary += ", lag " + bound(func(p top.Partition) bool { return p.Lag == nil && orNegative(p.End) != 0 }) + topCount(t.Lag)
	}
	if t.LagSeconds != nil {
		summary += ", " + bound(func(p top.Partition) bool { return p.Committed != nil && p.LagSeconds == nil }) + topAge(t.LagSeconds) + " behind"
	}
	return summary
}

func topAge(seconds *float64) string {
	if seconds == nil {
		return "-"
	}
	return top.Age(*seconds)
}

func topRate(rate *float64) string {
	switch {
	case rate == nil:
		return "-"
	case *rate > 0 && *rate < 9.95:
		return fmt.Sprintf("%.1f", *rate)
	}
	return humanize.Comma(int64(math.Round(*rate)))
}

func topCount(count *int64) string {
	if count == nil {
		return "-"
	}
	return humanize.Comma(*count)
}

// topISR lists the replicas, with those that are out of sync in brackets: 1,2,(3).
func topISR(p top.Partition) string {
	ids := make([]string, len(p.Replicas))
	for i, id := range p.Replicas {
		ids[i] = strconv.Itoa(int(id))
		if !slices.Contains(p.ISR, id) {
			ids[i] = "(" + ids[i] + ")"
		}
	}
	return strings.Join(ids, ",")
}
