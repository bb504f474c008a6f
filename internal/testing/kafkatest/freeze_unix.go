//go:build unix

package kafkatest

import "syscall"

func (p *process) freeze() error { return p.Signal(syscall.SIGSTOP) }
func (p *process) thaw() error   { return p.Signal(syscall.SIGCONT) }
