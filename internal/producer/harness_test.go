package producer

import (
	"log/slog"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/keeltest"
)

// These tests reach inside the engine. The stories that need only the public
// API are in the root package.

// startEngine returns a producer with the public defaults, which stops when the test ends.
func startEngine(t *testing.T, brokers *keeltest.Cluster, changes ...func(*Config)) *Producer {
	t.Helper()
	config := Config{
		Brokers: brokers.Addrs(), Connection: cluster.Connection{Dial: brokers.Dial},
		OnStall: StallReject, Acks: AcksAll, Linger: 5 * time.Millisecond, BatchBytes: 1_000_000, MemoryBytes: 64 * mebibyte,
		DeliveryTimeout: 2 * time.Minute, RequestTimeout: 15 * time.Second, MetadataInterval: 5 * time.Second,
		Logger:  slog.New(slog.NewTextHandler(t.Output(), nil)),
		Stalled: func(_ string, _, _ int32, cause error) error { return cause },
	}
	for _, change := range changes {
		change(&config)
	}
	p, err := New(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close(t.Context()) })
	return p
}
