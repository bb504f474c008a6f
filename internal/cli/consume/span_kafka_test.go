//go:build kafka

package consume

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

func TestConsumePrintsWhatKcatPrints(t *testing.T) {
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("kcat is not installed")
	}
	c := clitest.On(t, kafkatest.New(t, kafkatest.Config{Brokers: 1}).Addrs())
	fillSpans(c)
	c.Create(1, map[string]*string{"retention.ms": new("-1")}, "awkward")
	c.Put("awkward", awkwardRecords()[:3]...)
	lines := []string{"-t awkward"}
	for flags := range spans {
		lines = append(lines, "-t spans "+flags)
	}
	for _, line := range lines {
		theirs, err := exec.CommandContext(t.Context(), "kcat", c.Args("-C -e -q -X fetch.wait.max.ms=10 "+line, "-f", everyToken)...).Output()
		if ours := c.Lines("consume -e -q "+line, "-f", everyToken); err != nil || !slices.Equal(ours, slices.Sorted(strings.Lines(string(theirs)))) {
			t.Errorf("%s: we print %q, and kcat %q, %v", line, ours, theirs, err)
		}
	}
}
