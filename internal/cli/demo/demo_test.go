package demo

import (
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/demo"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/logsamples"
)

func TestTheDemoMeasuresBothActsAndLeavesNothing(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	var out strings.Builder
	synctest.Test(t, func(t *testing.T) {
		script := fullDemo
		script.outage.Rate = 600
		cmd := new(cobra.Command)
		cmd.SetContext(t.Context())
		cmd.SetOut(&out)
		if err := script.play(cmd, demo.Shop(6000)); err != nil {
			t.Fatal(err)
		}
	})
	figure := func(pattern string) float64 {
		match := regexp.MustCompile(pattern).FindStringSubmatch(out.String())
		if match == nil {
			t.Fatalf("no %s in:\n%s", pattern, &out)
		}
		n, _ := strconv.ParseFloat(strings.ReplaceAll(match[1], ",", ""), 64)
		return n
	}
	hashed, rotated, ours := figure(`most +(\S+)×`), figure(`mean +(\S+)×`), figure(`(\S+)× the mean\n`)
	relayed, relayedWorst := figure(`(\S+)× the mean +\S+× the mean\n`), figure(`\nstock \+ sidecar +(\d+) .*\(100%\) +7,200  once, in order`)
	if relayed > hashed/2 || relayedWorst < 100 {
		t.Errorf("the sidecar did not help:\n%s", &out)
	}
	worst, readBack := figure(`evenkeel +(\d+) `), figure(`\nevenkeel .*\(100%\) +(\S+)  once, in order`)
	if hashed < 2.5 || rotated < 1.2 || rotated > 2 || ours > 1.1 || worst < 350 || worst > 450 || readBack != 7200 {
		t.Errorf("the demo printed:\n%s", &out)
	}
	for line := range strings.Lines(out.String()) {
		if ansi.StringWidth(line) > 80 {
			t.Errorf("too wide: %s", line)
		}
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left %v behind", left)
	}
}

func TestTheDemoChartIsToScale(t *testing.T) {
	outage := demo.Outage{Rate: 300, From: time.Second, Until: 3 * time.Second, End: 5 * time.Second, Step: time.Second}
	const want = `        │    ▲
    300 ┤█   █
        │█▄  █
        │██ ▂█
      0 └─ o── 5 s
`
	if got := demoChart(outage, []float64{300, 150, 0, 25, 900}); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestTheDemoTakesEveryLayout(t *testing.T) {
	for _, s := range logsamples.All {
		cmd, in := new(cobra.Command), flags.Input{Want: input.WantKeys, Describe: true}
		cmd.SetContext(t.Context())
		cmd.SetErr(io.Discard)
		if in.Register(cmd); s.LogFormat != "" {
			_ = cmd.Flags().Set("log-format", s.LogFormat)
		}
		traffic, err := fullDemo.traffic(cmd, &in, []string{clitest.TempFile(t, "unnamed", s.Header+s.Line)})
		if err != nil {
			t.Fatalf("%s: %v", s.Name, err)
		}
		if key, _ := traffic.Busiest(); key != s.Key() {
			t.Errorf("%s gives the key %q, want %q", s.Name, key, s.Key())
		}
	}
}

func TestTheDemoTakesAFilesFirstKeys(t *testing.T) {
	var stderr strings.Builder
	cmd := new(cobra.Command)
	cmd.SetContext(t.Context())
	cmd.SetErr(&stderr)
	file := clitest.TempFile(t, "keys.csv", "\uFEFFTitle\r\nv,k\r\n1,b\r\nshort\r\n2,\x1b\r\n3,\x1b\r\n4,c\r\n")
	traffic, err := demoScript{records: 3}.traffic(cmd, &flags.Input{KeyFields: []string{"k"}}, []string{file})
	if err != nil {
		t.Fatal(err)
	}
	clitest.Result{T: t, Stdout: strings.Join(strings.Fields(demoSkewOpening(traffic)), " "), Stderr: stderr.String()}.
		WantStdout(`The first 3 keyed records with 2 keys go to 12 partitions. The busiest key, \x1b, has 67% of them.`).
		WantStderr("taken as keyless: "+file+" line 4", "title or comment: "+file+" line 1")

	clitest.Run(t, "k:v\n", "demo", "-").WantStatus(term.ExitUsage).WantStderr("has no keys", "--key")
	clitest.Run(t, "", "demo", clitest.TempFile(t, "empty.log", "")).WantStatus(term.ExitFailed).WantStderr("no keyed records")
	clitest.Run(t, "", "demo", "-K:").WantStatus(term.ExitUsage)
}
