package skew

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/skew"
)

//go:embed page.html
var skewPageSource string

// skewPage is all text and numbers, which html/template escapes.
type skewPage struct {
	Subject, Scope string
	Verdict, Notes []string
	Advice         []advice
	Uneven         bool
	Loads, WhatIfs []skewChart
	Tables         []skewTable
	WhatIf         skewTable
}

// skewChart has a column a partition. Heights are percentages.
type skewChart struct {
	Title, Figure string
	Mean          float64
	Columns       []skewColumn
}

type skewColumn struct {
	Label, Tip string
	Height     float64
	Key        float64 // the busiest key's part of the column
}

const (
	// Beyond maxChartColumns, a column shows the busiest of several partitions.
	maxChartColumns = 240
	maxChartLabels  = 16
)

// checkPagePath keeps `skew --html a.log b.log` from destroying a.log.
func checkPagePath(path string) error {
	info, err := os.Stat(path)
	isPage := slices.Contains([]string{".html", ".htm"}, strings.ToLower(filepath.Ext(path)))
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 && !isPage {
		return fmt.Errorf("--html would overwrite %s: give it a name that ends in .html", path)
	}
	return nil
}

func writeSkewPage(path string, result skewResult) error {
	layout, err := template.New("skew").Funcs(template.FuncMap{"among": slices.Contains[[]int]}).Parse(skewPageSource)
	if err != nil {
		return err
	}
	var page bytes.Buffer
	if err := layout.Execute(&page, newSkewPage(result)); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o666)
}

func newSkewPage(result skewResult) skewPage {
	r := result.Report
	page := skewPage{Subject: "standard input", Scope: skewScope(r), Verdict: result.Verdict, Notes: result.notes, Advice: result.Advice, Uneven: r.Worst() > skew.Even}
	switch {
	case r.Topic != nil:
		page.Subject = term.Printable(r.Topic.Name)
	case len(result.Files) > 0:
		page.Subject = term.Printable(filepath.Base(result.Files[0]))
		if len(result.Files) > 1 {
			page.Subject += fmt.Sprintf(" and %d more", len(result.Files)-1)
		}
	}
	if placedRecords(r) == 0 {
		return page
	}
	page.Loads = loadCharts(r)
	page.Tables = []skewTable{topKeysTable(r), splitKeysTable(r), partitionsTable(r, r.Partitions)}
	page.WhatIf = whatIfTable(r)
	var tallest int64
	for _, w := range r.WhatIf {
		tallest = max(tallest, slices.Max(w.Loads))
	}
	for _, w := range r.WhatIf {
		chart := newSkewChart(whatIfLabel(w), w.Loads, tallest, humanize.Comma, nil)
		chart.Figure = fmt.Sprintf("%.2f, in bytes %.2f", w.Imbalance, w.ByteImbalance)
		page.WhatIfs = append(page.WhatIfs, chart)
	}
	return page
}

func loadCharts(r *skew.Report) []skewChart {
	chart := func(title, figure string, of func(skew.Partition) int64, format func(int64) string, keysOf []skew.Partition) skewChart {
		var loads []int64
		for _, p := range r.Partitions {
			loads = append(loads, of(p))
		}
		c := newSkewChart(title, loads, slices.Max(loads), format, keysOf)
		c.Figure = figure
		return c
	}
	charts := []skewChart{
		chart("Records", fmt.Sprintf("imbalance %.2f", r.Imbalance), partitionRecords, humanize.Comma, r.Partitions),
		chart("Bytes", fmt.Sprintf("imbalance %.2f", r.ByteImbalance), partitionBytes, func(n int64) string { return humanize.Bytes(uint64(n)) }, nil),
	}
	if r.Topic != nil && r.Topic.Group != "" {
		worst := partitionLag(partitionWithMost(r, partitionLag))
		charts = append(charts, chart("Lag of "+term.Printable(r.Topic.Group), "worst "+humanize.Comma(worst), partitionLag, humanize.Comma, nil))
	}
	return charts
}

// newSkewChart marks each column's busiest key if it is given the partitions.
func newSkewChart(title string, loads []int64, tallest int64, format func(int64) string, keysOf []skew.Partition) skewChart {
	percent := func(part, whole int64) float64 { return float64(min(1000*part/max(whole, 1), 1000)) / 10 }
	var total int64
	for _, load := range loads {
		total += load
	}
	chart := skewChart{Title: title, Mean: percent(total, tallest*int64(len(loads)))}
	step := (len(loads) + maxChartColumns - 1) / maxChartColumns
	labelEvery := step * ((len(loads)/step + maxChartLabels - 1) / maxChartLabels)
	for first := 0; first < len(loads); first += step {
		group := loads[first:min(first+step, len(loads))]
		p := first + slices.Index(group, slices.Max(group))
		column := skewColumn{Tip: fmt.Sprintf("partition %d: %s", p, format(loads[p])), Height: percent(loads[p], tallest)}
		if first%labelEvery == 0 {
			column.Label = fmt.Sprint(first)
		}
		if keysOf != nil && len(keysOf[p].TopKeys) > 0 {
			key := keysOf[p].TopKeys[0]
			column.Key = percent(key.Records, loads[p])
			column.Tip += fmt.Sprintf(", of which %s %s", term.KeyLabel(key.Key), shareOf(key.Records, loads[p]))
		}
		chart.Columns = append(chart.Columns, column)
	}
	return chart
}
