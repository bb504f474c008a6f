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

func TestTheGuaranteesHoldUnderOneFaultOfEachKind(t *testing.T) {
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
	config := Config{Seed: 1, Faults: len(mix), Records: 200_000, Gap: time.Second, Dir: dir, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	result, err := Run(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Log("\n" + result.Summary())
	if err := result.Err(); err != nil {
		t.Error(err)
	}
	if len(result.Faults) != len(mix) || result.Accepted < config.Records || result.Handled != result.Stored || result.Commits == 0 {
		t.Error("the run did less than it was asked to")
	}
}
