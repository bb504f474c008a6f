package audit

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/top"
)

func TestGroups(t *testing.T) {
	type partition struct{ lag, seconds, lost int64 }
	for name, c := range map[string]struct {
		state, protocol string
		moves           bool
		partitions      []partition
		want            string
	}{
		"keeps up":                 {"Stable", "consumer", true, []partition{{5000, 4, 0}, {10, 1, 0}}, ""},
		"is idle":                  {"Stable", "consumer", false, []partition{{}, {}}, ""},
		"has finished":             {"Empty", "consumer", false, []partition{{}, {}}, ""},
		"is before a marker":       {"Empty", "consumer", false, []partition{{1, 9000, 0}, {}}, ""},
		"catches up":               {"Stable", "consumer", true, []partition{{900, 9000, 0}, {800, 9000, 0}}, ""},
		"commits at checkpoints":   {"Empty", "", false, []partition{{900, 100, 0}, {800, 100, 0}}, ""},
		"has left":                 {"Empty", "consumer", false, []partition{{900, 5, 0}, {}}, "group-stopped"},
		"hangs":                    {"Stable", "consumer", false, []partition{{900, 400, 0}, {800, 400, 0}}, "group-stopped"},
		"hangs on its only one":    {"Stable", "consumer", false, []partition{{900, 400, 0}}, "group-stopped"},
		"is held by one partition": {"Stable", "consumer", true, []partition{{900, 70, 0}, {10, 1, 0}}, "group-partition-lag"},
		"was overtaken":            {"Stable", "consumer", true, []partition{{50, 1, 40}}, "group-lost-records"},
	} {
		at := func(committed int64) top.Snapshot {
			g := top.Group{Name: "g; rm\n", State: c.state, Protocol: c.protocol}
			for i, p := range c.partitions {
				g.Positions = append(g.Positions, top.Position{Topic: "t", Partition: int32(i), Progress: top.Progress{
					Committed: &committed, Lag: &p.lag, LagSeconds: new(float64(p.seconds)), Lost: &p.lost,
				}})
			}
			return top.Snapshot{Groups: []top.Group{g}}
		}
		groups := Groups{Before: at(1), After: at(1), Watched: 10 * time.Second}
		if c.moves {
			groups.After = at(2)
		}
		var checks []string
		for _, f := range new(Snapshot).CheckGroups(groups) {
			if checks = append(checks, f.Check); !strings.HasSuffix(f.Fix, `$'g; rm\012'`) {
				t.Errorf("the fix is %q", f.Fix)
			}
		}
		if got := strings.Join(checks, " "); got != c.want {
			t.Errorf("a group that %s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAGroupThatCannotBeReadIsNoPass(t *testing.T) {
	groups := Groups{After: top.Snapshot{Unlisted: []int32{1}, Groups: []top.Group{
		{Name: "ageless", Positions: []top.Position{{Topic: "t", Progress: top.Progress{Committed: new(int64), Lag: new(int64(9))}}}},
		{Name: "denied", Problem: "no", Err: kerr.GroupAuthorizationFailed},
		{Name: "leaderless", Positions: []top.Position{{Topic: "t", Progress: top.Progress{Committed: new(int64)}}}},
		{Name: "typo"},
	}}}
	const want = "group-unreadable of broker 1; group-unreadable of group ageless; group-unreadable of group denied; group-unreadable of group leaderless; group-unreadable of group typo"
	if got := summary(new(Snapshot).CheckGroups(groups)); got != want {
		t.Errorf("got %q", got)
	}
}
