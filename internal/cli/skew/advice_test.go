package skew

import (
	"fmt"
	"go/parser"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/skew"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/route"
)

// withWhale has 2,000 small keys, and one with a third of the records.
func withWhale(whale string) string {
	var lines strings.Builder
	for i := range 8000 {
		fmt.Fprintf(&lines, "user-%d\tv\nuser-%d\tv\n%s\tv\n", i%1000, 1000+i%1000, whale)
	}
	return lines.String()
}

func read(c clitest.Cluster, flags string) (result skewResult) {
	c.Helper()
	c.Do("skew --json " + flags).WantStatus(term.ExitDone).Decode(&result)
	return result
}

func (r skewResult) steps(change skew.Change, kind string) (texts []string) {
	for _, a := range r.Advice {
		for _, step := range a.Steps {
			if a.Change == change && step.For == kind {
				texts = append(texts, step.Text)
			}
		}
	}
	return texts
}

func TestFollowingTheAdviceSplitsNoKey(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	const whale = "-it's $(exit 1) `exit 1` \x1b[2J\xff"
	for _, change := range []skew.Change{skew.ChangeSpreadHot, skew.ChangeRelease} {
		c := clitest.Embedded(t)
		c.Create(12, nil, "t")
		c.Pipe(withWhale(whale), `produce -t t -K \t --hash crc32`).WantStatus(term.ExitDone)
		before := read(c, "-t t")
		script := strings.Join(slices.Concat(before.steps(change, "first"), before.steps(change, "produce")), " && ")
		shell := exec.CommandContext(t.Context(), "bash", "-c", script+` -K '\t'`)
		shell.Stdin = strings.NewReader(withWhale(whale))
		if output, err := shell.CombinedOutput(); err != nil || strings.Contains(string(output), "does not seem") || script != term.Printable(script) {
			t.Fatalf("%q: %v: %s", script, err, output)
		}
		if after := read(c, "-t t"); after.Topic.Split != 0 || after.Topic.Moved < 7000 || len(after.Topic.IgnoredReleases) > 0 {
			t.Errorf("%s left %+v", script, after.Topic)
		}
		code := strings.Join(before.steps(change, "Go"), "\n")
		if _, err := parser.ParseExpr("func() {" + code + "}"); err != nil || !strings.Contains(code, "Hash: route.CRC32") {
			t.Errorf("%s: %v", code, err)
		}
		sidecar, _, _ := strings.Cut(before.steps(change, "any client")[0], "#")
		clitest.Run(t, "", append(strings.Fields(sidecar)[1:], "--help")...).WantStatus(term.ExitDone)
	}
}

func TestAdviceIsWithheldWhereItWouldDoHarm(t *testing.T) {
	c := clitest.Embedded(t)
	c.Create(12, nil, "custom")
	c.Create(12, map[string]*string{"cleanup.policy": new("compact")}, "compacted")
	var records []*kgo.Record
	for i := range 6000 {
		n := i % 2 * (i % 500)
		records = append(records, &kgo.Record{Key: fmt.Append(nil, "user-", n), Partition: int32(n / 2 % 12)})
	}
	c.Put("custom", records...)
	if r := read(c, "-t custom"); len(r.steps(skew.ChangeSpreadHot, "any client")) != 1 || r.steps(skew.ChangeSpreadHot, "produce") != nil {
		t.Errorf("for a partitioner of the user's own: %+v", r.Advice)
	}
	c.Pipe(withWhale("whale"), `produce -t compacted -K \t`).WantStatus(term.ExitDone)
	if r := read(c, "-t compacted"); len(r.Advice) > 0 || !strings.Contains(fmt.Sprint(r.Verdict), "is compacted") {
		t.Errorf("for a compacted topic: %q, %+v", r.Verdict, r.Advice)
	}
}

func TestAReleaseThatProducersIgnoreIsNamed(t *testing.T) {
	c := clitest.Embedded(t)
	c.Create(12, nil, "t")
	c.Pipe(withWhale("secret"), `produce -t t -K \t`).WantStatus(term.ExitDone)
	if got := c.Do("keys release -t t secret wale").WantStatus(term.ExitDone).WantStderr("does not seem to have", "wale"); strings.Contains(got.Stderr, "secret") {
		t.Errorf("got %v", got)
	}
	got := c.Do("skew -t t --top 1 -X client.id=password").WantStdout("Key secret is released, but", "Following the release", "--spread t=released", "add your -X")
	if strings.Contains(got.Stdout, "Releasing") || strings.Contains(got.Stdout, "keys release") || strings.Contains(got.Stdout, "password") {
		t.Errorf("got %v", got)
	}
	if got := c.Do("skew -t t --redact --json").WantStdout("Key key-1 is released"); strings.Contains(got.Stdout, "secret") || strings.Contains(got.Stdout, "user-") {
		t.Errorf("got %v", got)
	}
}

func TestBytesCountAsMuchAsRecords(t *testing.T) {
	var lines strings.Builder
	for i := range 50_000 {
		if fmt.Fprintf(&lines, "user-%d\tvalue\n", i); i%250 == 0 {
			fmt.Fprintf(&lines, "tenant\t%s\n", strings.Repeat("x", 1600))
		}
	}
	got := clitest.Run(t, lines.String(), "skew", "-K", "\t", "--max-imbalance", "1.5").WantStatus(term.ExitFailed).
		WantStdout("Key tenant is", "Releasing the top key would give 1.0", "-- tenant\n").WantStderr("imbalance in bytes")
	if !strings.HasPrefix(got.Stdout, "Uneven in bytes") {
		t.Errorf("got %v", got)
	}
}

func TestZonesArePredicted(t *testing.T) {
	var r skewResult
	clitest.Run(t, strings.Repeat(withWhale("whale"), 4), "skew", "-K", "\t", "--zones", "3", "--json").WantStatus(term.ExitDone).Decode(&r)
	// The pinned keys have 70% of the bytes, and two thirds of those must cross.
	blind, zoned := r.WhatIf[0], r.WhatIf[len(r.WhatIf)-1]
	if *blind.CrossZoneShare < 0.66 || *zoned.CrossZoneShare < 0.46 || *zoned.CrossZoneShare > 0.53 || zoned.Worst() > skew.Even {
		t.Errorf("%.3f cross, and %.3f with a preference, at an imbalance of %.3f", *blind.CrossZoneShare, *zoned.CrossZoneShare, zoned.Worst())
	}
	for _, kind := range []string{"produce", "any client"} {
		command, _, _ := strings.Cut(r.steps(skew.ChangePreferZone, kind)[0], "#")
		clitest.Run(t, "", append(strings.Fields(command)[1:], "--help")...).WantStatus(term.ExitDone)
	}
}

func TestWhatTheWindowAndTheLagLeaveOutIsSaid(t *testing.T) {
	c := clitest.Embedded(t)
	c.Create(4, nil, "t")
	var records []*kgo.Record
	for i := range 400 {
		record := &kgo.Record{Key: fmt.Append(nil, i)}
		if record.Partition = route.Murmur2.Partition(record.Key, 4); record.Partition != 2 {
			records = append(records, record)
		}
	}
	for range 5000 {
		records = append(records, &kgo.Record{Partition: 2, Timestamp: time.Now().Add(-48 * time.Hour)})
	}
	c.Put("t", records...)
	var commit, start kadm.Offsets
	commit.AddOffset("t", 0, 10, -1)
	start.AddOffset("t", 0, 50, -1)
	if _, err := c.Admin.DeleteRecords(t.Context(), start); err != nil || c.Admin.CommitAllOffsets(t.Context(), "g", commit) != nil {
		t.Fatal("cannot set the offsets", err)
	}
	c.Do("skew -t t -g g").WantStdout("leaves out 5,000 records on partition 2,", "has lost 40 records")
	if got := c.Do("skew -t t --window 0").WantStdout("Uneven: partition 2"); strings.Contains(got.Stdout, "leaves out") {
		t.Errorf("got %v", got)
	}
}
