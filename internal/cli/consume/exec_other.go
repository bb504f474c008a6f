//go:build !unix

package consume

import "os/exec"

// isolate has no process groups here, so kill ends the shell alone.
func isolate(cmd *exec.Cmd) (kill func()) {
	return func() { _ = cmd.Process.Kill() } // it may have just ended
}
