package sidecar_test

import (
	"testing"

	"github.com/evenkeel/evenkeel/internal/cli"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

func TestMain(m *testing.M) { clitest.Main(m, cli.Main, cli.Run) }
