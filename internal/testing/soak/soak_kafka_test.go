//go:build kafka

package soak

import (
	"log/slog"
	"os"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	ServeIfChild()
	m.Run()
}

// The last kinds of the mix are left out, since faults of the brokers take turns and take long.
func TestTheGuaranteesHoldUnderMostKindsOfFault(t *testing.T) {
	dir, err := os.MkdirTemp("", "evenkeel-soak-")
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if t.Failed() {
			t.Logf("the history and the clients' logs are in %s", dir)
		} else {
			os.RemoveAll(dir)
		}
	}()
	config := Config{Seed: 1, Faults: len(mix) - 3, Records: 150_000, Gap: 800 * time.Millisecond, Dir: dir, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	result, err := Run(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Log("\n" + result.Summary())
	if err := result.Err(); err != nil {
		t.Error(err)
	}
	if len(result.Faults) != config.Faults || result.Accepted < config.Records || result.Commits == 0 || result.Receipts == 0 || result.Relayed == 0 || result.OutageStarts != 1 {
		t.Error("the run did less than it was asked to")
	}
}
