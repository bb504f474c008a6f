// Package cli is the evenkeel command line. It joins the commands and turns
// their errors into exit statuses.
//
// Each command has a package of its own, and imports no other command. What
// they share is in term, flags, delivery and intake. Commands take their
// streams and their context from cobra.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/clientprops"
)

// Main runs this process's command line and returns its exit status. The first
// SIGINT or SIGTERM asks the command to finish; a second ends the process.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// Run runs one command line and returns its exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if _, isFile := stderr.(*os.File); !isFile {
		stderr = &lockedWriter{w: stderr} // loggers and progress lines write from other goroutines
	}
	root := newRootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra reads os.Args in place of nil
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.InitDefaultCompletionCmd(args...)

	started := false
	prepare(root, &started)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return term.ExitDone
	case errors.Is(err, term.ErrReported):
		return term.ExitFailed
	case !started || term.IsUsage(err):
		term.PrintError(stderr, err)
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return term.ExitUsage
	case ctx.Err() != nil && err == ctx.Err(): //nolint:errorlint // a wrapped one has more to say
		err = errors.New("interrupted")
	}
	term.PrintError(stderr, errors.Join(err, flags.ConnectionAdvice(err), clientprops.CertificateAdvice(err)))
	return term.ExitFailed
}

// prepare makes every command note that it has started, since whatever cobra
// refuses before then is wrong usage, and makes groups refuse unknown commands.
func prepare(cmd *cobra.Command, started *bool) {
	run := cmd.RunE
	if !cmd.Runnable() {
		run = runGroup
		cmd.SetFlagErrorFunc(blameUnknownCommand)
	}
	if run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		prepare(sub, started)
	}
}

func runGroup(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return term.Usagef("unknown command %q for %q", args[0], cmd.CommandPath())
	}
	return cmd.Help()
}

// blameUnknownCommand names a mistyped command, and not the first of its flags.
func blameUnknownCommand(cmd *cobra.Command, err error) error {
	if args := cmd.Flags().Args(); cmd.HasSubCommands() && len(args) > 0 {
		return runGroup(cmd, args)
	}
	return err
}

type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
