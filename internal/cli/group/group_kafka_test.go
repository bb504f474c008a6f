//go:build kafka

package group

import (
	"os"
	"testing"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

func TestMoveOnKafka(t *testing.T) {
	c := clitest.On(t, kafkatest.New(t, kafkatest.Config{Brokers: 1}).Addrs())
	tellMove(c)
	if os.Getenv("EVENKEEL_KAFKA_VERSION") == "" { // Older releases lack this protocol.
		tellRunning(c, "newer", "consumer")
	}
}
