package skew

import (
	"bytes"
	"math"
	"testing"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/skew"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/workload"
	"github.com/evenkeel/evenkeel/route"
)

func TestSkewPredictsWhatProduceDoes(t *testing.T) {
	var lines bytes.Buffer
	keys := workload.New(1)
	for range 20_000 {
		lines.Write(keys.NextKey())
		lines.WriteString("\tvalue\n")
	}
	var report skew.Report
	clitest.Run(t, lines.String(), "skew", "-K", "\t", "--json", "--top", "50", "--what-if", "18").WantStatus(term.ExitDone).Decode(&report)
	if len(report.WhatIf) < 5 || report.Imbalance < 1.5 {
		t.Fatalf("an imbalance of %.2f and %d predictions prove little", report.Imbalance, len(report.WhatIf))
	}
	for _, predicted := range report.WhatIf {
		t.Run(whatIfLabel(predicted), func(t *testing.T) {
			c, spread := clitest.NewProduceTarget(t, int32(predicted.Partitions)), route.SpreadNone
			switch predicted.Change {
			case skew.ChangeSpreadHot:
				spread = route.SpreadHot
			case skew.ChangeRelease:
				spread = route.SpreadReleased
				release := []string{"keys", "release", "-b", c.Addrs()[0], "-t", "out"}
				for _, key := range predicted.Released {
					release = append(release, key.Key)
				}
				clitest.Run(t, "", release...).WantStatus(term.ExitDone)
			}
			c.Produce(lines.String(), "-K", "\t", "--spread", spread.String()).WantStatus(term.ExitDone)

			loads, sizes := make([]int64, predicted.Partitions), make([]int64, predicted.Partitions)
			for _, record := range c.Stored() {
				loads[record.Partition]++
				sizes[record.Partition] += int64(len(record.Key) + len(record.Value))
			}
			if got := route.Imbalance(sizes); math.Abs(predicted.ByteImbalance/got-1) > 0.03 {
				t.Errorf("predicted %.3f in bytes, produce gave %.3f", predicted.ByteImbalance, got)
			}
			if got := route.Imbalance(loads); math.Abs(predicted.Imbalance/got-1) > 0.02 {
				t.Errorf("predicted %.3f, produce gave %.3f", predicted.Imbalance, got)
			}
			var live skew.Report
			clitest.Run(t, "", "skew", "--json", "-b", c.Addrs()[0], "-t", "out").WantStatus(term.ExitDone).Decode(&live)
			if live.Imbalance != route.Imbalance(loads) || live.Topic.Split != 0 || (live.Topic.Moved == 0) != (spread == route.SpreadNone) {
				t.Errorf("the topic has an imbalance of %.3f, and %+v", live.Imbalance, live.Topic)
			}
		})
	}
}
