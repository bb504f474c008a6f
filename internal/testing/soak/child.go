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
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

const (
	ordersVariable = "EVENKEEL_SOAK_ORDERS"
	journalFile    = "history"
)

// orders tell a child process which client it is.
type orders struct {
	Client, Life int
	Seed         uint64
	Dir          string
	Brokers      []string
	Rate         float64 // records a second, of all producers together
}

// child is one life of a client, as seen from inside.
type child struct {
	orders
	scenario history.Scenario
	journal  *history.Journal
	releases *evenkeel.Releases
	deadline time.Time // for finishing; set before the child's context ends
}

// ServeIfChild does a client's work and exits, if Run started this process.
// Call it first in main or TestMain.
func ServeIfChild() {
	encoded, isChild := os.LookupEnv(ordersVariable)
	if !isChild {
		return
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
	c.scenario = scenario(c.Seed)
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

	c.releases, err = evenkeel.OpenReleases(context.Background(), evenkeel.ReleasesConfig{Brokers: c.Brokers, Topic: topic})
	if err != nil {
		return err
	}
	defer c.releases.Close()
	if c.Client < len(producers) {
		return c.produce(ctx)
	}
	return c.consume(ctx)
}

func (c *child) note(kind history.Kind, value uint64) { c.noteAt(kind, value, 0, 0) }

func (c *child) noteAt(kind history.Kind, value uint64, partition int32, offset int64) {
	c.journal.Add(history.Event{Kind: kind, Client: uint8(c.Client), Partition: int16(partition), Offset: int32(offset), Value: value})
}
