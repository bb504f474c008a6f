//go:build !linux

package kafkatest

import "os/exec"

// Only Linux can tie a child's life to ours. Elsewhere Close has to run.
func dieWithParent(*exec.Cmd) {}
