//go:build unix

package demo

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

func TestNoSignalMakesTheDemoLeaveItsSpool(t *testing.T) {
	t.Parallel()
	temp := t.TempDir()
	left := func() int {
		entries, _ := os.ReadDir(temp)
		return len(entries)
	}
	process := exec.CommandContext(t.Context(), "evenkeel", "demo", "-K:", "-")
	process.Env, process.Stdin = append(os.Environ(), "TMPDIR="+temp), strings.NewReader("k:v\n")
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	clitest.WaitUntil(t, func() bool { return left() > 0 })
	clitest.WaitUntil(t, func() bool {
		for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
			_ = process.Process.Signal(signal) // it may have just ended
		}
		return left() == 0
	})
	if process.Wait() == nil {
		t.Error("exit status 0 after a signal")
	}
}
