package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

func measured(name string, m metric, values ...float64) entrantResult {
	client, _, _ := strings.Cut(name, ", ")
	e := entrantResult{Name: name, Client: client}
	for _, v := range values {
		e.Samples = append(e.Samples, sample{m: v})
	}
	return e
}

func resultOf(name string, goal target, entrants ...entrantResult) rowResult {
	return rowResult{heading: heading{Name: name, Metrics: []metric{goal.Metric}, Targets: []target{goal}}, Entrants: entrants}
}

func TestReportJudgesMediansAgainstTheBestPeer(t *testing.T) {
	report := markdown([]rowResult{
		resultOf("cpu", target{Metric: perCPUSecond, Ratio: 3},
			measured("evenkeel, a", perCPUSecond, 5e6), measured("evenkeel, b", perCPUSecond, 9e6, 6e6, 3e6), measured(floor, perCPUSecond, 5.2e6),
			measured(franz, perCPUSecond, 1e6, 1e6, 8e6), measured(java, perCPUSecond, 2e6), measured(kcat, perCPUSecond)),
		resultOf("codec", target{Metric: perCPUSecond, Ratio: 2, NearFloor: true},
			measured("evenkeel, c", perCPUSecond, 140), measured("evenkeel, d", perCPUSecond, 120), measured(floor, perCPUSecond, 150), measured(java, perCPUSecond, 100)),
		resultOf("latency", target{Metric: p99, Ratio: 1, Against: java},
			measured(evenkeel, p99, 4, 6), measured(franz, p99, 1), measured("java, a", p99, 4), measured("java, b", p99, 9)),
	})
	for _, want := range []string{
		"| evenkeel, a | java | 2.50 | 2.60 | 3.00 | **missed** |",
		"| evenkeel, b | java | 3.00 | 2.60 | 3.00 | met |",
		"| evenkeel, c | java | 1.40 | 1.50 | 2.00 | near the floor |",
		"| evenkeel, d | java | 1.20 | 1.50 | 2.00 | **missed** |",
		"| java, a | 0.80 |  | 1.00 | **missed** |",
		"| evenkeel, b | 6.00 M ±50% |",
		"| kcat | failed |",
	} {
		if !strings.Contains(report, want) {
			t.Errorf("the report lacks %q:\n%s", want, report)
		}
	}
}

func TestSavingReplacesOnlyTheRowsThatRan(t *testing.T) {
	dir := t.TempDir()
	row := func(name string, rate float64) rowResult {
		return resultOf(name, target{Metric: perSecond}, measured(name, perSecond, rate))
	}
	if err := save(dir, []rowResult{row("a", 100), row("b", 200), row("dropped", 300)}, []string{"a", "b", "dropped"}); err != nil {
		t.Fatal(err)
	}
	if err := save(dir, []rowResult{row("b", 400)}, []string{"a", "b"}); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(filepath.Join(dir, "results.md"))
	for line, want := range map[string]bool{"| a | 100 |": true, "| b | 400 |": true, "| b | 200 |": false, "dropped": false} {
		if strings.Contains(string(text), line) != want {
			t.Errorf("%q should be there: %t\n%s", line, want, text)
		}
	}
}

func TestRowsTuneOnlyFieldsThatAJobHas(t *testing.T) {
	found, err := loadTunings(tuningFile)
	if err != nil {
		t.Fatal(err)
	}
	rows, _, err := options{rows: *everything, clients: *everything, scale: 1, list: true, tunings: found}.chooseRows()
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range rows {
		for _, e := range r.entrants {
			tunes := e.tunes
			if r.knobs != nil {
				for _, k := range r.knobs(r, e.client) {
					tunes = append(tunes, k[0].String())
				}
			}
			for _, tune := range tunes {
				if err := overlay(new(job.Job), tune); err != nil {
					t.Errorf("%s, %s: %v", r.Name, e, err)
				}
			}
		}
	}
}
