package skew

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/skew"
)

// skewTable is a part of the report, for the terminal and the page alike.
type skewTable struct {
	Title   string
	Columns []string
	Numeric []int // columns
	Rows    [][]string
	Note    string
}

func shareText(share float64) string {
	if share > 0 && share < 0.0001 {
		return "<0.01%"
	}
	return fmt.Sprintf("%.2f%%", 100*share)
}

func shareOf(part, whole int64) string {
	return shareText(min(float64(part)/float64(max(whole, 1)), 1))
}

// skewScope says what was looked at.
func skewScope(r *skew.Report) string {
	keys := term.Count(r.Keys, "key")
	switch {
	case r.KeysExact:
	case r.Topic != nil:
		keys = "at least " + keys
	default:
		keys = "about " + keys
	}
	scope := term.Count(r.Records, "keyed record") + " with " + keys
	if r.Unkeyed > 0 {
		scope += fmt.Sprintf(", and %s with a null key", humanize.Comma(r.Unkeyed))
	}
	partitions := term.Count(len(r.Partitions), "partition")
	t := r.Topic
	if t == nil {
		return fmt.Sprintf("%s; placed by %s on %s.", scope, r.Hash, partitions)
	}
	window := "all that it retains"
	if t.WindowSeconds > 0 {
		window = "the last " + time.Duration(t.WindowSeconds*float64(time.Second)).String()
	}
	scope = fmt.Sprintf("Topic %s, %s, %s: %s", term.Printable(t.Name), partitions, window, scope)
	if !t.Complete {
		scope += fmt.Sprintf("; estimated from a sample of %s", humanize.Comma(t.Sampled))
	}
	return scope + "."
}

func partitionsTable(r *skew.Report, partitions []skew.Partition) skewTable {
	t := skewTable{Title: "Partitions", Columns: []string{"partition", "records", "of mean", "bytes"}, Numeric: []int{0, 1, 2, 3}}
	withLag := r.Topic != nil && r.Topic.Group != ""
	if withLag {
		t.Columns, t.Numeric = append(t.Columns, "lag"), append(t.Numeric, 4)
	}
	t.Columns, t.Numeric = append(t.Columns, "busiest key", "its part"), append(t.Numeric, len(t.Columns)+1)
	mean := float64(placedRecords(r)) / float64(len(r.Partitions))
	for _, p := range partitions {
		row := []string{fmt.Sprint(p.Partition), humanize.Comma(p.Records), fmt.Sprintf("%.2f", float64(p.Records)/mean), humanize.Bytes(uint64(p.Bytes))}
		if p.Lag != nil {
			row = append(row, humanize.Comma(*p.Lag))
		} else if withLag {
			row = append(row, "-")
		}
		if len(p.TopKeys) > 0 {
			row = append(row, term.KeyLabel(p.TopKeys[0].Key), shareOf(p.TopKeys[0].Records, p.Records))
		}
		t.Rows = append(t.Rows, row)
	}
	t.Note = fmt.Sprintf("Imbalance (busiest / mean): %.2f by records, %.2f by bytes.", r.Imbalance, r.ByteImbalance)
	if r.Topic == nil && r.Unkeyed > 0 {
		t.Note += " Null keys are left out here."
	}
	return t
}

func topKeysTable(r *skew.Report) skewTable {
	t := skewTable{Title: "Top keys", Columns: []string{"key", "share", "records", "true count", "bytes", "partition"}, Numeric: []int{1, 2, 3, 4}}
	for _, key := range r.TopKeys {
		bounds := "exact"
		if key.MinRecords < key.MaxRecords {
			bounds = humanize.Comma(key.MinRecords) + " to " + humanize.Comma(key.MaxRecords)
		}
		where := fmt.Sprint(key.Partitions[0])
		if len(key.Partitions) > 1 {
			where = fmt.Sprintf("%d of them", len(key.Partitions))
		}
		if key.Moved > 0 {
			where += ", spread"
		} else if key.Released {
			where += ", released"
		}
		t.Rows = append(t.Rows, []string{term.KeyLabel(key.Key), shareText(key.Share), humanize.Comma(key.Records), bounds, humanize.Bytes(uint64(key.Bytes)), where})
	}
	if r.Unkeyed > 0 || r.EmptyKeys > 0 {
		t.Note = fmt.Sprintf("Null key, free to go anywhere: %s. Empty key, hashed like any other: %s.", humanize.Comma(r.Unkeyed), humanize.Comma(r.EmptyKeys))
	}
	if r.Topic != nil && r.Topic.Moved > 0 {
		t.Note = strings.TrimSpace(fmt.Sprintf("%s Spread on purpose: %s of the keyed records.", t.Note, shareOf(r.Topic.Moved, r.Records)))
	}
	return t
}

func splitKeysTable(r *skew.Report) skewTable {
	const placesShown = 4
	t := skewTable{Title: "Split keys", Columns: []string{"key", "records on each partition"}}
	if r.Topic == nil {
		return t
	}
	for _, key := range r.Topic.SplitKeys {
		var places []string
		for _, at := range key.Places[:min(len(key.Places), placesShown)] {
			place := fmt.Sprintf("%s on %d", humanize.Comma(at.Records), at.Partition)
			if at.Hash != nil {
				place += fmt.Sprintf(" (%s)", at.Hash)
			}
			places = append(places, place)
		}
		if more := len(key.Places) - placesShown; more > 0 {
			places = append(places, fmt.Sprintf("and %d more", more))
		}
		t.Rows = append(t.Rows, []string{term.KeyLabel(key.Key), strings.Join(places, ", ")})
	}
	return t
}

func whatIfTable(r *skew.Report) skewTable {
	t := skewTable{Title: "What if", Columns: []string{"change", "records", "bytes", "busiest", "out of order"}, Numeric: []int{1, 2, 3, 4, 5}}
	t.Note = fmt.Sprintf("The imbalances, and shares of all records, as evenkeel's producer would place them with %s.", r.Hash)
	for _, w := range r.WhatIf {
		row := []string{whatIfLabel(w), fmt.Sprintf("%.2f", w.Imbalance), fmt.Sprintf("%.2f", w.ByteImbalance), shareText(w.BusiestShare), shareText(w.MovedShare)}
		if w.CrossZoneShare != nil {
			row = append(row, shareText(*w.CrossZoneShare))
		}
		t.Rows = append(t.Rows, row)
	}
	if len(r.WhatIf) > 0 && r.WhatIf[0].CrossZoneShare != nil {
		t.Columns = append(t.Columns, "cross-zone")
		t.Note += " Cross-zone is the share of bytes, with equal producers in each zone."
	}
	if r.Unkeyed > 0 {
		t.Note += " Null keys are spread, and count here."
	}
	return t
}

func whatIfLabel(w skew.WhatIf) string {
	switch w.Change {
	case skew.ChangePartitions:
		return term.Count(w.Partitions, "partition")
	case skew.ChangeRelease:
		return "release the " + topKeysLabel(w.Keys)
	case skew.ChangeSpreadHot:
		return fmt.Sprintf("spread hot keys (%s)", humanize.Comma(int64(w.Keys)))
	case skew.ChangePreferZone:
		return "spread hot keys in zone"
	default:
		return "every key pinned"
	}
}
