package top

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel/internal/top"
)

// topPatience is the longest that a frame waits for a broker.
const topPatience = 500 * time.Millisecond

func (c *topCommand) showLive(cmd *cobra.Command, watcher *top.Watcher) error {
	options := []tea.ProgramOption{tea.WithOutput(cmd.OutOrStdout()), tea.WithoutSignalHandler(), tea.WithFPS(20)}
	program := tea.NewProgram(topScreen{order: c.order}, options...)
	ctx, stop := context.WithCancel(cmd.Context())
	var feeding sync.WaitGroup
	feeding.Go(func() {
		ticker := time.NewTicker(c.interval)
		defer ticker.Stop()
		for ctx.Err() == nil {
			program.Send(watcher.Snapshot(ctx, min(c.interval, topPatience)))
			select {
			case <-ticker.C:
			case <-ctx.Done():
			}
		}
		program.Quit()
	})
	_, err := program.Run()
	stop()
	feeding.Wait()
	return err
}

// topScreen is the live view's state.
type topScreen struct {
	snapshot      top.Snapshot
	order         string
	page          topPage
	width, height int
	first         int // the partition line at the top
}

func (topScreen) Init() tea.Cmd { return nil }

func (s topScreen) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case top.Snapshot:
		s.snapshot, s.page = msg, newTopPage(msg, s.order)
	case tea.WindowSizeMsg:
		s.width, s.height = msg.Width, msg.Height
	case tea.KeyPressMsg:
		switch msg.String() {
		case "q", "esc", "ctrl+c":
			return s, tea.Quit
		case "ctrl+z":
			return s, tea.Suspend
		case "s":
			s.order = topOrders[(slices.Index(topOrders, s.order)+1)%len(topOrders)]
			s.page, s.first = newTopPage(s.snapshot, s.order), 0
		case "up", "k":
			s.first--
		case "down", "j":
			s.first++
		case "pgup":
			s.first -= s.room()
		case "pgdown", "space":
			s.first += s.room()
		case "home":
			s.first = 0
		case "end":
			s.first = len(s.page.partitions)
		}
	}
	s.first = max(min(s.first, len(s.page.partitions)-s.room()), 0)
	return s, nil
}

// head is all that comes above the partitions. Neither of its lists may crowd them out.
func (s topScreen) head() []string {
	atMost := func(lines []string) []string {
		if most := max(s.height/5, 2); len(lines) > most {
			return append(slices.Clone(lines[:most-1]), fmt.Sprintf("and %d more", len(lines)-most+1))
		}
		return lines
	}
	var lines []string
	for _, problem := range atMost(s.page.problems) {
		lines = append(lines, topAlarm.Styled(problem))
	}
	return slices.Concat(atMost(s.page.topics), lines, []string{"", ansi.Style{}.Bold().Styled(s.page.heading)})
}

var topAlarm = ansi.Style{}.ForegroundColor(ansi.Red)

// room is the number of partition lines that fit between the head and the foot.
func (s topScreen) room() int { return max(s.height-len(s.head())-1, 1) }

func (s topScreen) View() tea.View {
	lines := s.head()
	last := min(s.first+s.room(), len(s.page.partitions))
	for i := s.first; i < last; i++ {
		line := s.page.partitions[i]
		if s.page.troubled[i] {
			line = topAlarm.Styled(line)
		}
		lines = append(lines, line)
	}
	lines = append(lines, make([]string, s.room()-(last-s.first))...)
	foot := fmt.Sprintf("%s  %d-%d of %d  s: sort (by %s)  ↑↓: scroll  q: quit",
		s.snapshot.Time.Format(time.TimeOnly), min(s.first+1, last), last, len(s.page.partitions), s.order)
	lines = append(lines, ansi.Style{}.Faint().Styled(foot))
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, s.width, "…")
	}
	view := tea.NewView(strings.Join(lines, "\n"))
	view.AltScreen = true
	return view
}
