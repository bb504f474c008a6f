package produce

import (
	"fmt"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/route"
)

func TestRehearsalNamesKeysAndMovesNone(t *testing.T) {
	var lines strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&lines, "hot\x1b:v\ncold-%d:v\n", i)
	}
	c := clitest.NewProduceTarget(t, 12)
	c.Produce(lines.String(), "-K:", "--spread", "hot", "--rehearse").WantStatus(0).
		WantStderr("0 keyed records free to leave home", "Rehearsal on ", "imbalance from 6.", " to 1.0", `in records: hot\x1b`)
	for _, r := range c.Stored() {
		if len(r.Headers) > 0 || r.Partition != route.Murmur2.Partition(r.Key, 12) {
			t.Fatalf("%q is on partition %d with %v", r.Key, r.Partition, r.Headers)
		}
	}
}

func TestSteeringFlagsThatCannotAct(t *testing.T) {
	c := clitest.NewProduceTarget(t, 3)
	c.Produce("", "--rehearse").WantStatus(2).WantStderr("needs a --spread")
	c.Produce("", "--prefer-rack").WantStatus(2).WantStderr("client.rack")
	c.Produce("", "-X", "partitioner.rack.aware=true").WantStatus(2).WantStderr("client.rack")
	c.Produce("", "--prefer-rack", "-X", "client.rack=a", "--strategy", "random").WantStatus(2).WantStderr("does not use")
	c.Produce("v\n", "--prefer-rack", "-X", "client.rack=a", "-X", "partitioner.adaptive.partitioning.enable=false").WantStatus(0)
}
