package kafkatest

import "os/exec"

// Child is a client's process, which can be given a broker's faults. On Linux
// it dies with this process, even while frozen.
type Child struct{ *process }

// StartChild starts cmd.
func StartChild(cmd *exec.Cmd) (Child, error) {
	p, err := startProcess(cmd)
	return Child{p}, err
}

func (c Child) Freeze() error { return c.freeze() }

func (c Child) Thaw() error { return c.thaw() }

// Exited closes when the process is gone.
func (c Child) Exited() <-chan struct{} { return c.exited }

// Err waits until the process is gone, and says how it ended.
func (c Child) Err() error {
	<-c.exited
	return c.err
}
