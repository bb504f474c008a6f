package group

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

func TestMove(t *testing.T) { tellMove(clitest.Embedded(t)) }

// tellMove has a record each minute: 0 to 3 in one partition, and 4 to 7 in the other.
func tellMove(c clitest.Cluster) {
	c.Create(2, nil, "in")
	start := time.Now().Add(-time.Hour).Truncate(time.Second)
	minute := func(i int) time.Time { return start.Add(time.Duration(i) * time.Minute) }
	for i := range 8 {
		c.Put("in", &kgo.Record{Partition: int32(i / 4), Value: fmt.Append(nil, i), Timestamp: minute(i)})
	}
	wantRead := func(want string) {
		c.Helper()
		if got := strings.Fields(strings.Join(c.Lines("consume -t in -g g -e"), "")); !slices.Equal(got, strings.Fields(want)) {
			c.Errorf("the group read %v, want %s", got, want)
		}
	}
	c.Do("group move -g g --to 1h").WantStatus(1).WantStderr("has no commits")
	c.Do("group move -g g -t typo --to 1h").WantStatus(1).WantStderr("typo")
	c.Do("group move -g g -t in --to end --yes").WantStatus(0)

	c.Do("group move -g g --to", minute(2).Format(time.RFC3339)).WantStatus(0).WantStdout("would", "read 6 offsets again and skip 0", "add --yes")
	c.Do("group move -g g --to", fmt.Sprint(minute(5).UnixMilli()), "--yes").WantStatus(0).WantStdout("read 3 offsets again")
	c.Do("group move -g g -t in -p 0 --to-offset 5 --yes").WantStatus(1).WantStderr("from offset 0 to 4")
	c.Do("group move -g g -t in -p 2 --to end --yes").WantStatus(1).WantStderr("no partition 2")
	c.Do("group move -g g -t in -p 0 --to-offset 3 --yes --json").WantStatus(0).WantStdout(`"moved": true`)
	wantRead("3 5 6 7")

	// A run that stops at 0 has finished the records after it, and a move forgets that.
	c.Do("group move -g g -t in -p 0 --to-offset 0 --yes").WantStatus(0)
	c.Do("consume -t in -g g -e --attempts 3 --exec", `[ $(cat) != 0 ]`).WantStatus(1)
	c.Do("group move -g g -t in -p 0 --to-offset 0 --yes").WantStatus(0)
	wantRead("0 1 2 3")
	tellRunning(c, "g", "classic")
}

func tellRunning(c clitest.Cluster, group, protocol string) {
	ctx, stop := context.WithCancel(c.Context())
	var member sync.WaitGroup
	defer member.Wait()
	defer stop()
	member.Go(func() {
		clitest.RunContext(ctx, c, "", c.Args("consume -t in -g", group, "-X", "group.protocol="+protocol)...)
	})
	clitest.WaitUntil(c.T, func() bool {
		return strings.Contains(c.Do("group move -t in --to beginning -g", group).Stdout, "stop its 1 member")
	})
	c.Do("group move -t in --to beginning --yes -g", group).WantStatus(1).WantStderr("is running")
}

func TestMoveRefusesWrongUsage(t *testing.T) {
	for args, want := range map[string]string{
		"-g g":                          "to-offset",
		"--to end":                      "with -g",
		"-g g --to 2026-03-01T08:00:00": "with its zone",
		"-g g --to 1767225600":          "looks like seconds",
		"-g g --to end --topic=":        "-t cannot be empty",
		"-g g --to-offset 5 -t in":      "needs -t and -p",
	} {
		clitest.Run(t, "", strings.Fields("group move "+args)...).WantStatus(2).WantStderr(want)
	}
}
