package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli"
	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

const (
	ordersVariable = "EVENKEEL_SOAK_ORDERS"
	commandOrders  = "command" // the child is evenkeel itself
	journalFile    = "history"
)

// orders tell a child process which client it is.
type orders struct {
	Client, Life int
	Seed         uint64
	Dir          string
	Access       access
	Rate         float64  // records a second, of all producers together
	Driver       []string // the command line of a stock client
}

// child is one life of a client, as seen from inside.
type child struct {
	orders
	setup    Setup
	scenario history.Scenario
	journal  *history.Journal
	deadline time.Time // for finishing; set before the child's context ends
}

// ServeIfChild does a client's work and exits, if Run started this process.
// Call it first in main or TestMain.
func ServeIfChild() {
	encoded, isChild := os.LookupEnv(ordersVariable)
	if !isChild {
		return
	}
	if encoded == commandOrders {
		os.Exit(cli.Main())
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	if err := serve(encoded); err != nil {
		slog.Error("the client has failed", "cause", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(encoded string) (err error) {
	c := new(child)
	if err := json.Unmarshal([]byte(encoded), &c.orders); err != nil {
		return err
	}
	slog.Info("a life begins", "life", c.Life)
	c.setup, c.scenario = setupOf(c.Seed), scenario(c.Seed)
	if c.journal, err = history.OpenJournal(filepath.Join(c.Dir, journalFile)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		var within time.Duration
		_, _ = fmt.Scanln(&within) // none, if the parent is gone
		c.deadline = time.Now().Add(within)
		stop()
	}()

	switch {
	case c.Driver != nil:
		return c.drive(ctx)
	case c.Client < producers:
		return c.produce(ctx)
	}
	return c.consume(ctx)
}

// persist stands in for a supervisor. Only a client with a spool that has seen
// the cluster must start while no broker answers, so the others may try again.
func persist[T any](mustStart bool, start func() (T, error)) (T, error) {
	for begun := time.Now(); ; time.Sleep(time.Second) {
		started, err := start()
		if err == nil || mustStart || time.Since(begun) > patience {
			return started, err
		}
		slog.Warn("the start has failed, and is tried again", "cause", err)
	}
}

func (c *child) openReleases(spoolDir string) (*evenkeel.Releases, error) {
	return persist(spoolDir != "" && c.Life > 0, func() (*evenkeel.Releases, error) {
		return evenkeel.OpenReleases(context.Background(), evenkeel.ReleasesConfig{
			Brokers: c.Access.Brokers, Connection: c.Access.connection(), Topic: topic, SpoolDir: spoolDir,
		})
	})
}

// pace calls send until it has used up each number that is due. It makes up in
// a burst for the last seconds in which it was held up.
func (c *child) pace(ctx context.Context, send func(first history.ID, due int) (sent int, err error), afterBurst func() error) error {
	rate := c.Rate * c.setup.producers()[c.Client].share
	next, due := history.NewID(c.Client, c.Life, 0), 0.0
	for last := time.Now(); sleep.Within(ctx, 125*time.Millisecond); {
		due, last = due+rate*min(time.Since(last).Seconds(), 3), time.Now()
		for due >= 1 && ctx.Err() == nil {
			sent, err := send(next, int(due))
			if err != nil {
				return err
			}
			next, due = next+history.ID(sent), due-float64(sent)
		}
		if err := afterBurst(); err != nil {
			return err
		}
	}
	return nil
}

func (c *child) note(kind history.Kind, value uint64) { c.noteAt(kind, value, 0, 0) }

func (c *child) noteAt(kind history.Kind, value uint64, partition int32, offset int64) {
	c.journal.Add(history.Event{Kind: kind, Client: uint8(c.Client), Partition: int16(partition), Offset: int32(max(offset, -1)), Value: value})
}
