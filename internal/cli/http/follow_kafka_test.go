//go:build kafka && unix

package http

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

func TestKafkaGetsABusyLogWholeThroughRotationsAndRestarts(t *testing.T) {
	if os.Getenv("EVENKEEL_FULL") == "" {
		t.Skip("set EVENKEEL_FULL=1 for two runs of 40 s")
	}
	cluster := kafkatest.New(t, kafkatest.Config{})
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			if err := cluster.CreateTopic(signal.String(), 12, 3, map[string]string{"min.insync.replicas": "2"}); err != nil {
				t.Fatal(err)
			}
			ordeal{brokers: cluster.Addrs(), topic: signal.String(), signal: signal, rate: 20_000, restarts: 20, uptime: 1500 * time.Millisecond}.run(t)
		})
	}
}
