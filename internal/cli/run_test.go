package cli

import (
	"testing"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

func TestWrongUsageExitsWithTwo(t *testing.T) {
	for _, args := range [][]string{{"nonsense"}, {"--nonsense"}, {"completion", "nonsense"}, {"completion", "bash", "extra"}} {
		clitest.Run(t, "", args...).WantStatus(term.ExitUsage).WantStderr("--help")
	}
}
