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
	turn  sync.Mutex // held by a fault, and guards the rest
	run   *run
	next  orders // for the next life
	alive bool
	child kafkatest.Child
	input io.Writer
}

func (r *run) startClients() (err error) {
	if r.program, err = os.Executable(); err != nil {
		return err
	}
	for i := range clients {
		c := &client{run: r, next: orders{Client: i, Seed: r.Seed, Dir: r.Dir, Access: r.access, Rate: r.rate()}}
		if i < producers && r.scenario.Producers[i].Relayed {
			s, err := r.newSidecar(i)
			if err != nil {
				return err
			}
			r.sidecars[i], c.next.Driver = s, r.driver(i, s.address)
			if err := s.start(); err != nil {
				return err
			}
		}
		r.clients = append(r.clients, c)
		if err := c.start(); err != nil {
			return err
		}
	}
	return nil
}

// startLogged adds what the program says to the log of that name.
func (r *run) startLogged(cmd *exec.Cmd, name string) (kafkatest.Child, error) {
	log, err := os.OpenFile(filepath.Join(r.Dir, name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return kafkatest.Child{}, err
	}
	fmt.Fprintln(log, time.Now().Format("15:04:05.0"), "starting")
	if cmd.Stderr = log; cmd.Stdout == nil {
		cmd.Stdout = log
	}
	child, err := kafkatest.StartChild(cmd)
	return child, errors.Join(err, log.Close())
}

// kill reports false if the program had already ended by itself.
func kill(child kafkatest.Child) bool {
	_ = child.Kill()
	exit, failed := errors.AsType[*exec.ExitError](child.Err())
	return failed && !exit.Exited()
}

// awaitExit makes a program that hangs fail, with its stacks in its log.
func awaitExit(ctx context.Context, child kafkatest.Child, within time.Duration) error {
	select {
	case <-child.Exited():
	case <-time.After(within):
		_ = child.Signal(syscall.SIGQUIT)
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (c *client) note(kind history.Kind) {
	c.run.journal.Add(history.Event{Kind: kind, Client: uint8(c.next.Client)})
}

func (c *client) start() error {
	encoded, err := json.Marshal(c.next)
	if err != nil {
		return err
	}
	cmd := exec.Command(c.run.program)
	cmd.Env = append(os.Environ(), ordersVariable+"="+string(encoded))
	if c.input, err = cmd.StdinPipe(); err != nil {
		return err
	}
	c.note(history.Started)
	c.next.Life++
	c.child, err = c.run.startLogged(cmd, fmt.Sprint("client-", c.next.Client))
	c.alive = err == nil
	return err
}

func (c *client) kill() {
	if !c.alive {
		return
	}
	if c.alive = false; kill(c.child) {
		c.note(history.Killed)
	} else {
		c.note(history.Crashed)
	}
}

// stop tells the client to finish within a time, and waits until it is gone.
func (c *client) stop(ctx context.Context, within time.Duration) error {
	_, _ = fmt.Fprintln(c.input, int64(within)) // if it cannot hear, it has crashed
	if err := awaitExit(ctx, c.child, within+patience); err != nil {
		return err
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
