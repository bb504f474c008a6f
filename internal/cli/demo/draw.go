package demo

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/demo"
	"github.com/evenkeel/evenkeel/route"
)

const (
	demoWidth    = 78
	demoBarWidth = 8

	// A chart has demoRows rows, of which the offered rate fills demoOfferedRows.
	demoRows        = 4
	demoOfferedRows = 3
	demoMargin      = 9
)

const demoClosing = `
Next:  evenkeel demo access.log    the first act, with your own keys
       evenkeel skew access.log    which keys make it uneven
       evenkeel sidecar --help     the same for your own producer
       evenkeel dev                a cluster to try the other commands on
`

func demoHeading(title string) string {
	return "── " + title + " " + strings.Repeat("─", demoWidth-4-len(title)) + "\n\n"
}

func demoParagraph(format string, args ...any) string {
	return ansi.Wrap(strings.TrimSpace(fmt.Sprintf(format, args...)), demoWidth, "") + "\n"
}

func demoSkewOpening(traffic *demo.Traffic) string {
	key, share := traffic.Busiest()
	records := term.Count(traffic.Len(), "keyed record")
	if traffic.Cut {
		records = "The first " + records
	}
	return demoHeading("1. A few keys carry most of the traffic") +
		demoParagraph("%s with %s go to %d partitions. The busiest key, %s, has %.0f%% of them.", records,
			term.Count(traffic.Keys(), "key"), demo.Partitions, term.Shortened(term.KeyLabel(key), 50), 100*share) + "\n"
}

func demoSkewResult(skew demo.Skew) string {
	columns := [][]int64{skew.Hashed, skew.RoundRobin, skew.Sidecar, skew.Evenkeel}
	most := slices.Max(slices.Concat(columns...))
	loads := term.NewTable("", "stock hashing", "round-robin", "stock + sidecar", "evenkeel").AlignRight(0)
	for partition := range demo.Partitions {
		row := []string{strconv.Itoa(partition)}
		for _, column := range columns {
			row = append(row, fmt.Sprintf("%7s %-*s", humanize.Comma(column[partition]), demoBarWidth, term.Bar(float64(column[partition]), float64(most), demoBarWidth)))
		}
		loads.Row(row...)
	}
	row := []string{"most"}
	for _, column := range columns {
		row = append(row, fmt.Sprintf("%.2f× the mean", route.Imbalance(column)))
	}
	loads.Row(row...)
	return loads.String() + "\n" +
		demoParagraph("Round-robin was given the %s with over %.0f%% of the traffic in advance.", term.Count(skew.HotKeys, "key"), 100*demo.HotShare) +
		demoParagraph("The stock client changed only its address. The sidecar found the hot keys and spread them.") +
		demoParagraph("evenkeel was told nothing. Each key stayed on one partition until a consumer had learned its rule from %d records and released it. "+
			"Then it went to the emptiest partitions. The consumer released %s and extracted %s.",
			demo.Samples, term.Count(skew.Extracted.Released, "key"), term.Count(skew.Extracted.Records(), "record")) + "\n"
}

func demoOutageOpening(o demo.Outage) string {
	return demoHeading("2. One broker goes silent") +
		demoParagraph("Each client is offered %s keyed records a second. One of %d brokers answers nothing for %.0f seconds, and stays leader.",
			humanize.Comma(int64(o.Rate)), demo.Brokers, (o.Until-o.From).Seconds()) + "\n"
}

func demoOutageStatus(o demo.Outage, elapsed time.Duration) string {
	state := "all brokers answer"
	switch {
	case elapsed >= o.End:
		return "reading it all back..."
	case elapsed >= o.Until:
		state = "the broker is back"
	case elapsed >= o.From:
		state = "one broker is silent"
	}
	return fmt.Sprintf("%-20s %s", term.Bar(elapsed.Seconds(), o.End.Seconds(), 20), state)
}

func demoOutageResult(o demo.Outage, all demo.Timelines) string {
	results := term.NewTable("", "worst second", "accepted", "read back", "").AlignRight(1, 2, 3)
	var charts string
	for i, t := range []demo.Timeline{all.Stock, all.Sidecar, all.Evenkeel} {
		name := []string{"stock franz-go", "stock + sidecar", "evenkeel"}[i]
		charts += fmt.Sprintf("%*s%s: records stored a second\n%s\n", demoMargin, "", name, demoChart(o, t.Stored))
		verdict := "once, in order"
		if t.Faults != nil {
			verdict = "WITH FAULTS"
		}
		accepted := math.Floor(100 * float64(t.Accepted) / float64(t.Offered))
		results.Row(name, humanize.Comma(int64(o.WorstSecond(t))), fmt.Sprintf("%s (%.0f%%)", humanize.Comma(t.Accepted), accepted), humanize.Comma(t.ReadBack), verdict)
	}
	return charts + results.String() + "\n" +
		demoParagraph("A stock client has one buffer: once the silent broker's records fill it, every partition stops. "+
			"evenkeel gives each partition its own, keeps the silent ones' records in a spool on disk, and sends them when the broker is back. "+
			"Its sidecar does that for a stock client in any language, after a pause while the stall is noticed.")
}

// demoChart draws one column for each step. A rate above the top row ends in a point.
func demoChart(o demo.Outage, rates []float64) string {
	var chart strings.Builder
	cells := []rune(" ▁▂▃▄▅▆▇█▲")
	for row := demoRows - 1; row >= 0; row-- {
		line := []rune(fmt.Sprintf("%*s│", demoMargin-1, ""))
		if row == demoOfferedRows-1 {
			line = []rune(fmt.Sprintf("%*s ┤", demoMargin-2, humanize.Comma(int64(o.Rate))))
		}
		for _, rate := range rates {
			eighths := int(math.Round(8*demoOfferedRows*rate/float64(o.Rate))) - 8*row
			if row < demoRows-1 {
				eighths = min(eighths, 8)
			}
			line = append(line, cells[min(max(eighths, 0), len(cells)-1)])
		}
		chart.WriteString(strings.TrimRight(string(line), " ") + "\n")
	}
	from, until := int(o.From/o.Step), int(o.Until/o.Step)
	silent := []rune(strings.Repeat("╌", until-from))
	label := []rune(" one broker silent ")
	copy(silent[max(len(silent)-len(label), 0)/2:], label)
	fmt.Fprintf(&chart, "%*s └%s%s%s %.0f s\n", demoMargin-2, "0", strings.Repeat("─", from), string(silent), strings.Repeat("─", len(rates)-until), o.End.Seconds())
	return chart.String()
}
