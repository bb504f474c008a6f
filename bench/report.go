package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// nearFloor is how much more CPU time than the floor still counts as reaching it.
const nearFloor = 1.15

// markdown gives the leads, then every figure, row by row.
func markdown(results []rowResult) string {
	var out strings.Builder
	var leads [][]string
	for _, r := range results {
		leads = append(leads, r.leadLines()...)
	}
	if len(leads) > 0 {
		out.WriteString("## Leads\n\n")
		writeTable(&out, []string{"Row", "Measure", "Entrant", "Best peer", "Lead", "The floor's lead", "Target", "Result"}, leads)
	}
	for _, r := range results {
		fmt.Fprintf(&out, "## `%s`: %s\n\nThis row ran at commit %s.\n\n", r.Name, r.Title, r.Commit)
		r.writeFigures(&out)
	}
	return out.String()
}

func (r rowResult) leadLines() (lines [][]string) {
	for _, t := range r.Targets {
		peer, found := r.bestPeer(t)
		floorLead, floorCell := math.Inf(1), ""
		for _, e := range r.Entrants {
			if found && e.Client == floor && e.figure(t.Metric).runs > 0 {
				floorLead = lead(t.Metric, e, peer)
				floorCell = fmt.Sprintf("%.2f", floorLead)
			}
		}
		for _, e := range r.Entrants {
			if !found || !e.ours() || e.figure(t.Metric).runs == 0 {
				continue
			}
			ratio, verdict := lead(t.Metric, e, peer), "**missed**"
			if ratio >= t.Ratio {
				verdict = "met"
			} else if t.NearFloor && ratio*nearFloor >= floorLead {
				verdict = "near the floor"
			}
			lines = append(lines, []string{
				"`" + r.Name + "`", string(t.Metric), e.Name, peer.Name, fmt.Sprintf("%.2f", ratio), floorCell, fmt.Sprintf("%.2f", t.Ratio), verdict,
			})
		}
	}
	return lines
}

func (r rowResult) writeFigures(out *strings.Builder) {
	header := []string{"Client"}
	for _, m := range r.Metrics {
		header = append(header, string(m))
	}
	var lines [][]string
	for _, e := range r.Entrants {
		line := []string{e.Name}
		for _, m := range r.Metrics {
			line = append(line, e.figure(m).cell(m))
		}
		lines = append(lines, line)
	}
	writeTable(out, header, lines)
}

// cell gives the median, and half the range as a share of it.
func (f figure) cell(m metric) string {
	switch {
	case f.runs == 0:
		return "failed"
	case f.runs == 1 || f.median == 0:
		return m.format(f.median)
	default:
		return fmt.Sprintf("%s ±%.0f%%", m.format(f.median), 50*(f.most-f.least)/f.median)
	}
}

func writeTable(out *strings.Builder, header []string, lines [][]string) {
	fmt.Fprintf(out, "| %s |\n|%s\n", strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, line := range lines {
		fmt.Fprintf(out, "| %s |\n", strings.Join(line, " | "))
	}
	out.WriteString("\n")
}

const preface = `# Results

The benchmark writes this file: run it with ` + "`-save`" + `. [Performance](../docs/performance.md) has the method, and
[tuning.json](tuning.json) what the search chose for each tuned entrant. A figure is the median of the rounds, and ± is half
their range. A lead is how many times better than the best peer an entrant is.

`

// save replaces these rows in dir's results, and keeps those of the others that are still among names.
func save(dir string, fresh []rowResult, names []string) error {
	var old, results []rowResult
	path := filepath.Join(dir, "results.json")
	if err := readJSON(path, &old); err != nil {
		return err
	}
	both := slices.Concat(fresh, old)
	for _, name := range names {
		if i := slices.IndexFunc(both, func(r rowResult) bool { return r.Name == name }); i >= 0 {
			results = append(results, both[i])
		}
	}
	data, err := json.Marshal(results)
	if err != nil {
		return err
	}
	text := strings.TrimSuffix(preface+markdown(results), "\n")
	return errors.Join(os.WriteFile(path, data, 0o644), os.WriteFile(filepath.Join(dir, "results.md"), []byte(text), 0o644))
}

// readJSON leaves into as it is if there is no file.
func readJSON(path string, into any) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
