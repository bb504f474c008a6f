package term

import (
	"errors"
	"fmt"
	"io"
	"strings"
)

const (
	ExitDone   = 0
	ExitFailed = 1 // failed, undelivered or a finding
	ExitUsage  = 2
)

// ErrReported ends a command with status 1 when its output has already said why.
var ErrReported = errors.New("reported in the output")

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// AsUsage marks err as a mistake in the command line.
func AsUsage(err error) error { return usageError{err} }

// IsUsage reports whether err is, or wraps, a mistake in the command line.
func IsUsage(err error) bool { return errors.As(err, new(usageError)) }

// Usagef reports a mistake in the command line, which exits with status 2.
func Usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// PrintError indents later lines, so that text inside an error cannot pass for
// a message of its own.
func PrintError(w io.Writer, err error) {
	prefix := "evenkeel: "
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(w, prefix+Printable(strings.TrimLeft(line, "\t")))
		prefix = "  "
	}
}

// Problems collects the mistakes in a command line, so that one run names them all.
type Problems []error

// Require notes a mistake unless ok is true.
func (p *Problems) Require(ok bool, format string, args ...any) {
	if !ok {
		*p = append(*p, Usagef(format, args...))
	}
}
