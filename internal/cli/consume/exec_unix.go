//go:build unix

package consume

import (
	"os/exec"
	"syscall"
)

// isolate gives a command its own process group. Ctrl-C then does not fail the
// commands that a drain is waiting for, and kill reaches the shell's children.
func isolate(cmd *exec.Cmd) (kill func()) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) } // it may have just ended
}
