package top

import (
	"fmt"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/top"
	"github.com/evenkeel/evenkeel/keeltest"
)

func TestTopPrintsOneSnapshotIntoAPipe(t *testing.T) {
	c := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"orders": 3}})
	client, err := c.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Partition: 1}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	c.Kill(2)
	run := func(args ...string) clitest.Result {
		return clitest.Run(t, "", append([]string{"top", "-b", c.Addrs()[0], "--interval", "100ms"}, args...)...)
	}
	run().WantStatus(0).WantStdout("orders: 3 partitions, at least 0 records/s", "warning: broker 2", "leader unreachable")

	var got top.Snapshot
	run("--json", "-t", "orders").WantStatus(0).Decode(&got)
	if p := got.Topics[0].Partitions; orNegative(p[1].End) != 1 || p[1].Leader != 1 || p[2].End != nil {
		t.Errorf("partitions: %+v", p)
	}
	run("-t", "typo").WantStatus(1).WantStderr(`topic "typo" does not exist`)
	run("--sort", "size").WantStatus(2).WantStderr("partition, rate, lag, problem")
	run("--interval", "0s").WantStatus(2).WantStderr("at least 100ms")
}

func TestTopPage(t *testing.T) {
	all := []int32{1, 2, 3}
	page := newTopPage(top.Snapshot{Groups: []top.Group{{Name: "g"}}, Problems: []string{"\x1b[2J"}, Topics: []top.Topic{{
		Name: "orders", Rate: new(2400.5), Lag: new(int64(1200)), LagSeconds: new(42.0), Partitions: []top.Partition{
			{Partition: 0, Leader: -1, Replicas: all, Problem: "no leader"},
			{Partition: 1, Leader: 1, Replicas: all, ISR: all[:2], Rate: new(0.5), Progress: top.Progress{Lag: new(int64(0)), LagSeconds: new(0.0)}, Problem: "under-replicated"},
			{Partition: 2, Leader: 2, Replicas: all, ISR: all, Rate: new(2400.0), Progress: top.Progress{Lag: new(int64(1200)), LagSeconds: new(42.0)}},
		},
	}}}, "rate")
	got := strings.Join(append([]string{page.problems[0], page.topics[0], page.heading}, page.partitions...), "\n")
	const want = `warning: \x1b[2J
orders: 3 partitions, at least 2,401 records/s, lag at least 1,200, 42 s behind
PARTITION  RECORDS/S              LAG  BEHIND  LEADER  ISR          PROBLEM
        2      2,400  ████████  1,200    42 s       2  1,2,3
        1        0.5  ▏             0     0 s       1  1,2,(3)      under-replicated
        0          -                -       -    none  (1),(2),(3)  no leader`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTopScreenFitsScrollsAndSorts(t *testing.T) {
	var snapshot top.Snapshot
	for i := range 50 {
		name := fmt.Sprintf("topic-%02d", i)
		snapshot.Problems = append(snapshot.Problems, strings.Repeat("long ", 40))
		snapshot.Topics = append(snapshot.Topics, top.Topic{Name: name, Partitions: []top.Partition{{Topic: name, Rate: new(float64(i))}}})
	}
	var screen tea.Model = topScreen{order: topOrders[0]}
	step := func(msg tea.Msg, firstLine, foot string) {
		t.Helper()
		screen, _ = screen.Update(msg)
		text := ansi.Strip(screen.View().Content)
		lines := strings.Split(text, "\n")
		_, table, _ := strings.Cut(text, "PROBLEM\n")
		if len(lines) != 24 || !strings.HasPrefix(table, firstLine) || !strings.Contains(lines[23], foot) {
			t.Fatalf("want 24 lines, from %s to %q:\n%s", firstLine, foot, text)
		}
		for _, line := range lines {
			if ansi.StringWidth(line) > 80 {
				t.Fatalf("too wide: %s", line)
			}
		}
	}
	step(tea.WindowSizeMsg{Width: 80, Height: 24}, "", "0-0 of 0")
	step(snapshot, "topic-00", "1-13 of 50")
	step(tea.KeyPressMsg{Code: tea.KeyUp}, "topic-00", "1-13 of 50")
	step(tea.KeyPressMsg{Code: tea.KeyPgDown}, "topic-13", "14-26 of 50")
	step(tea.KeyPressMsg{Code: tea.KeyEnd}, "topic-37", "38-50 of 50")
	step(tea.KeyPressMsg{Code: 's', Text: "s"}, "topic-49", "1-13 of 50  s: sort (by rate)")
}
