package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

// runOnTerminal types a line and Ctrl-D, and returns all that the terminal was sent.
func runOnTerminal(t *testing.T, args []string) string {
	t.Helper()
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer user.Close()
	_ = unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0) // opening fails if this does
	number, err := unix.IoctlGetInt(int(user.Fd()), unix.TIOCGPTN)
	if err != nil {
		t.Fatal(err)
	}
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(user, "k:v\n\x04")
	status := clitest.RunStreams(t.Context(), args, terminal, io.Discard, terminal)
	terminal.Close()
	screen, _ := io.ReadAll(user) // a closed terminal ends in an error
	clitest.Result{T: t, Status: status, Stderr: string(screen)}.WantStatus(term.ExitDone)
	return string(screen)
}

func TestProgressDoesNotEraseWhatIsBeingTyped(t *testing.T) {
	c, file := clitest.NewProduceTarget(t, 1), clitest.TempFile(t, "keys.txt", "k:v\n")
	for _, args := range [][]string{c.Args("-K:"), {"skew", "-K:", "-"}, c.Args("-K:", file), {"skew", "-K:", file}} {
		if screen := runOnTerminal(t, args); strings.Contains(screen, term.ClearLine) != (args[len(args)-1] == file) {
			t.Errorf("%q showed %q", args, screen)
		}
	}
}
