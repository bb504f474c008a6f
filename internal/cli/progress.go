package cli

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
	clearLine        = "\r" + ansi.EraseLineRight
)

// showInputProgress is showProgress for a command whose arguments are its input.
// It shows nothing while that input is typed, since each line would be erased.
func showInputProgress(cmd *cobra.Command, status func() string) (stop func()) {
	if files := cmd.Flags().Args(); (len(files) == 0 || slices.Contains(files, input.Stdin)) && isTerminal(cmd.InOrStdin()) {
		return func() {}
	}
	return showProgress(cmd.ErrOrStderr(), status)
}

// showProgress keeps one line of status on a terminal, and prints nothing
// elsewhere. It calls status from another goroutine. stop erases the line and
// may be called more than once.
func showProgress(stderr io.Writer, status func() string) (stop func()) {
	if !isTerminal(stderr) {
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
				fmt.Fprint(stderr, clearLine+ansi.Truncate(printable(status()), terminalWidth(stderr)-1, "…"))
			case <-done:
				fmt.Fprint(stderr, clearLine)
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		drawing.Wait()
	})
}
