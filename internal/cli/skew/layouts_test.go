package skew

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/logsamples"
)

// What skew says of a file is of use only if produce and http ship give it the same keys.
func TestSkewProduceAndShipAgreeOnKeys(t *testing.T) {
	type run struct {
		args    []string
		layouts []string
		keys    map[string]int
	}
	known := run{keys: map[string]int{}}
	runs := []run{
		{
			[]string{clitest.TempFile(t, "page.har", "{\"log\": {\"entries\": [\n{\"request\":\n{\"url\": \"https://a.example/a?b\"}}]}}")},
			[]string{"HAR"}, map[string]int{"a.example/a": 1},
		},
		{
			[]string{"--no-header", "--field", "url=2", clitest.TempFile(t, "a.csv", "::1,/a,200\n::2,/b?c,200\n::1,/a,302\n")},
			[]string{"CSV table of requests"}, map[string]int{"/a": 2, "/b": 1},
		},
		{[]string{"--format", "keys", clitest.TempFile(t, "a.txt", "x\ny\nx\n")}, []string{"one key a line"}, map[string]int{"x": 2, "y": 1}},
	}
	for _, s := range logsamples.All {
		file := clitest.TempFile(t, s.Name, s.Header+s.Line+"\n")
		if s.LogFormat != "" {
			runs = append(runs, run{[]string{"--log-format", s.LogFormat, file}, []string{s.Layout}, map[string]int{s.Key(): 1}})
			continue
		}
		layout, _, _ := strings.Cut(s.Layout, " with ")
		known.args, known.layouts = append(known.args, file), append(known.layouts, layout)
		known.keys[s.Key()]++
	}
	for _, r := range append(runs, known) {
		var report struct {
			Layouts []string
			TopKeys []struct {
				Key     string
				Records int
			} `json:"top_keys"`
		}
		clitest.Run(t, "", append([]string{"skew", "--json"}, r.args...)...).WantStatus(term.ExitDone).WantStderr(r.layouts...).Decode(&report)
		counted := map[string]int{}
		for _, key := range report.TopKeys {
			counted[key.Key] = key.Records
		}
		if !maps.Equal(counted, r.keys) || len(report.Layouts) == 0 {
			t.Errorf("skew counts %v in %q, want %v", counted, report.Layouts, r.keys)
		}
		for _, command := range [][]string{{"produce"}, {"http", "ship"}} {
			c, stored := clitest.NewProduceTarget(t, 1), map[string]int{}
			clitest.Run(t, "", slices.Concat(command, c.Args(r.args...)[1:])...).WantStatus(term.ExitDone).WantStderr(r.layouts...)
			for _, record := range c.Stored() {
				stored[string(record.Key)]++
			}
			if !maps.Equal(stored, r.keys) {
				t.Errorf("%s stores %v, want %v", command, stored, r.keys)
			}
		}
	}
}
