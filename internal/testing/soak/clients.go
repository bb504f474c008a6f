package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

// client is a producer or a consumer, through all its lives.
type client struct {
	turn    sync.Mutex // held by a fault, and guards the rest
	journal *history.Journal
	next    orders // for the next life
	alive   bool
	child   kafkatest.Child
	input   io.Writer
}

func (r *run) startClients() error {
	for i := range len(producers) + consumers {
		c := &client{journal: r.journal, next: orders{Client: i, Seed: r.Seed, Dir: r.Dir, Brokers: r.cluster.Addrs(), Rate: r.rate()}}
		r.clients = append(r.clients, c)
		if err := c.start(); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) note(kind history.Kind) {
	c.journal.Add(history.Event{Kind: kind, Client: uint8(c.next.Client)})
}

func (c *client) start() (err error) {
	program, programErr := os.Executable()
	encoded, encodeErr := json.Marshal(c.next)
	if err := errors.Join(programErr, encodeErr); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(c.next.Dir, fmt.Sprintf("client-%d.log", c.next.Client)), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()

	cmd := exec.Command(program)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), ordersVariable+"="+string(encoded)), log, log
	if c.input, err = cmd.StdinPipe(); err != nil {
		return err
	}
	c.note(history.Started)
	c.next.Life++
	c.child, err = kafkatest.StartChild(cmd)
	c.alive = err == nil
	return err
}

// kill also finds out if the client had already ended by itself.
func (c *client) kill() {
	if !c.alive {
		return
	}
	c.alive = false
	_ = c.child.Kill()
	if exit, ok := errors.AsType[*exec.ExitError](c.child.Err()); ok && !exit.Exited() {
		c.note(history.Killed)
	} else {
		c.note(history.Crashed)
	}
}

// stop tells the client to finish within a time, and waits until it is gone.
func (c *client) stop(ctx context.Context, within time.Duration) error {
	_, _ = fmt.Fprintln(c.input, int64(within)) // if it cannot hear, it has crashed
	select {
	case <-c.child.Exited():
	case <-time.After(within + patience):
		_ = c.child.Signal(syscall.SIGQUIT) // for the stacks in its log
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.alive = false; c.child.Err() != nil {
		c.note(history.Crashed)
	}
	return nil
}

func (c *client) freeze(ctx context.Context, d time.Duration) error {
	err := c.child.Freeze()
	sleep.Within(ctx, d)
	if err = errors.Join(err, c.child.Thaw()); errors.Is(err, os.ErrProcessDone) {
		c.kill()
		return c.start()
	}
	return err
}
