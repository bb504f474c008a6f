//go:build kafka

package group

import (
	"testing"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

func TestMoveOnKafka(t *testing.T) {
	tellMove(clitest.On(t, kafkatest.New(t, kafkatest.Config{Brokers: 1}).Addrs()))
}
