package term

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel/internal/input"
)

const (
	progressInterval = 200 * time.Millisecond
	ClearLine        = "\r" + ansi.EraseLineRight
)

// ShowInputProgress is ShowProgress for a command whose arguments are its input.
// It shows nothing while that input is typed, since each line would be erased.
func ShowInputProgress(cmd *cobra.Command, status func() string) (stop func()) {
	if files := cmd.Flags().Args(); (len(files) == 0 || slices.Contains(files, input.Stdin)) && IsTerminal(cmd.InOrStdin()) {
		return func() {}
	}
	return ShowProgress(cmd.ErrOrStderr(), status)
}

// ShowProgress keeps one line of status on a terminal, and prints nothing
// elsewhere. It calls status from another goroutine. stop erases the line and
// may be called more than once.
func ShowProgress(stderr io.Writer, status func() string) (stop func()) {
	if !IsTerminal(stderr) {
		return func() {}
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		ticker := time.NewTicker(progressInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				fmt.Fprint(stderr, ClearLine+ansi.Truncate(Printable(status()), Width(stderr)-1, "…"))
			case <-done:
				fmt.Fprint(stderr, ClearLine)
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		drawing.Wait()
	})
}
