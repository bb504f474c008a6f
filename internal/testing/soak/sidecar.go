package soak

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/evenkeel/evenkeel/internal/cli"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

// sidecar is `evenkeel sidecar` for one stock client, through all its lives.
// Its client's turn guards it.
type sidecar struct {
	run      *run
	client   int
	address  string
	spoolDir string
	lives    int
	alive    bool
	child    kafkatest.Child
}

// command returns evenkeel's command line for the cluster.
func (r *run) command(args ...string) *exec.Cmd {
	cmd := exec.Command(r.program, append(args, "-b", strings.Join(r.access.Brokers, ","), "-F", filepath.Join(r.Dir, propertiesFile))...)
	cmd.Env = append(os.Environ(), ordersVariable+"="+commandOrders)
	return cmd
}

func (r *run) newSidecar(client int) (*sidecar, error) {
	port, err := kafkatest.ReservePort()
	if err != nil {
		return nil, err
	}
	s := &sidecar{run: r, client: client, address: port.Addr().String()}
	if r.scenario.Producers[client].Spools {
		s.spoolDir = spoolDir(r.Dir, client)
	}
	return s, port.Close()
}

// start returns once the sidecar is ready.
func (s *sidecar) start() error {
	_, err := persist(s.spoolDir != "" && s.lives > 0, func() (struct{}, error) { return struct{}{}, s.launch() })
	s.lives++
	if s.alive = err == nil; err != nil {
		return fmt.Errorf("the sidecar of client %d did not start: %w", s.client, err)
	}
	return nil
}

func (s *sidecar) launch() error {
	args := []string{"sidecar", "--listen", s.address, "-X", fmt.Sprint("buffer.memory=", 8*mebibyte*s.run.setup.scale())}
	if s.spoolDir != "" {
		args = append(args, "--spool", s.spoolDir)
	}
	if s.run.scenario.Producers[s.client].SpreadsHot {
		args = append(args, "--spread", topic+"=hot")
	}
	ready, childEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = ready.Close() }()
	cmd := s.run.command(args...)
	cmd.Stdout = childEnd
	s.child, err = s.run.startLogged(cmd, fmt.Sprint("sidecar-", s.client))
	if err = errors.Join(err, childEnd.Close()); err != nil {
		return err
	}
	if _, err := bufio.NewReader(ready).ReadString('\n'); err != nil {
		return errors.Join(err, s.child.Err())
	}
	return nil
}

func (s *sidecar) kill(ctx context.Context) error {
	if !s.alive {
		return nil
	}
	return s.ended(ctx, history.SidecarKilled, kill(s.child))
}

func (s *sidecar) stop(ctx context.Context) error {
	s.run.journal.Add(history.Event{Kind: history.SidecarStopping, Client: uint8(s.client)})
	_ = s.child.Signal(syscall.SIGTERM) // if it cannot hear, it has crashed
	if err := awaitExit(ctx, s.child, patience); err != nil {
		return err
	}
	return s.ended(ctx, history.SidecarStopped, s.child.Err() == nil)
}

func (s *sidecar) ended(ctx context.Context, how history.Kind, asAsked bool) error {
	if s.alive = false; !asAsked {
		// No client has this number, so that the stock client's life goes on.
		s.run.journal.Add(history.Event{Kind: history.Crashed, Client: uint8(100 + s.client)})
		how = history.SidecarKilled
	}
	spooled, err := s.spooled(ctx)
	s.run.journal.Add(history.Event{Kind: how, Client: uint8(s.client), Value: uint64(spooled)})
	return err
}

// spooled asks `evenkeel spool inspect`.
func (s *sidecar) spooled(ctx context.Context) (int, error) {
	if s.spoolDir == "" {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var printed, complaint bytes.Buffer
	if status := cli.Run(ctx, []string{"spool", "inspect", "--json", s.spoolDir}, nil, &printed, &complaint); status != 0 {
		return 0, fmt.Errorf("spool inspect exited with %d: %s%s", status, &complaint, &printed)
	}
	var found struct{ Records int }
	err := json.Unmarshal(printed.Bytes(), &found)
	return found.Records, err
}
