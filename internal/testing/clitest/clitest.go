// Package clitest runs evenkeel's command line for tests.
//
// A command's own tests cannot import package cli, which imports the command.
// So each package hands cli's entry points to Main from an external test file.
package clitest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// RunStreams runs a command line in this process, on streams of the caller's own. Main sets it.
var RunStreams func(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int

// Main is a package's TestMain, given cli.Main and cli.Run. It puts the real
// program on PATH, so that scripts and exec.Command("evenkeel", ...) can run it
// as a child process.
func Main(m *testing.M, main func() int, run func(context.Context, []string, io.Reader, io.Writer, io.Writer) int) {
	RunStreams = run
	testscript.Main(awayFromHome{m}, map[string]func(){"evenkeel": func() { os.Exit(main()) }})
}

// UserDirs are the variables that locate the user's state and config.
var UserDirs = []string{"XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "LocalAppData", "AppData"}

// awayFromHome keeps tests and their children out of the user's own directories.
type awayFromHome struct{ m *testing.M }

func (a awayFromHome) Run() int {
	dir, err := os.MkdirTemp("", "evenkeel-home")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer func() { _ = os.RemoveAll(dir) }()
	for _, name := range UserDirs {
		_ = os.Setenv(name, dir) // The names are valid.
	}
	return a.m.Run()
}

// Result is what one command line did.
type Result struct {
	T              testing.TB
	Status         int
	Stdout, Stderr string
}

// Run runs a command line in this process.
func Run(t testing.TB, stdin string, args ...string) Result {
	return RunContext(t.Context(), t, stdin, args...)
}

// RunContext is Run where cancelling ctx stands for the first signal.
func RunContext(ctx context.Context, t testing.TB, stdin string, args ...string) Result {
	var stdout, stderr strings.Builder
	status := RunStreams(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	return Result{t, status, stdout.String(), stderr.String()}
}

func (r Result) String() string {
	return fmt.Sprintf("status %d\nstdout:\n%s\nstderr:\n%s", r.Status, r.Stdout, r.Stderr)
}

func (r Result) WantStatus(status int) Result {
	r.T.Helper()
	if r.Status != status {
		r.T.Fatalf("want status %d, got %v", status, r)
	}
	return r
}

func (r Result) WantStdout(parts ...string) Result {
	r.T.Helper()
	return r.wantIn("stdout", r.Stdout, parts)
}

func (r Result) WantStderr(parts ...string) Result {
	r.T.Helper()
	return r.wantIn("stderr", r.Stderr, parts)
}

func (r Result) wantIn(stream, text string, parts []string) Result {
	r.T.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.T.Errorf("want %q on %s, got %v", part, stream, r)
		}
	}
	return r
}

// Decode reads stdout as JSON.
func (r Result) Decode(into any) {
	r.T.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil {
		r.T.Fatalf("stdout is not the JSON expected: %v: %v", err, r)
	}
}

// TempFile writes a file that lasts as long as the test, and returns its path.
func TempFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
