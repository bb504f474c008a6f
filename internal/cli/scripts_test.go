package cli

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

// TestScripts runs each file of testdata/script in a directory of its own.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"),
		Setup: func(env *testscript.Env) error {
			for _, name := range clitest.UserDirs {
				env.Setenv(name, filepath.Join(env.WorkDir, ".home"))
			}
			return nil
		},
	})
}
