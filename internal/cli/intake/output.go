package intake

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
)

const (
	outputBufferBytes = 64 << 10
	outputLinger      = 10 * time.Millisecond
)

type OutputError struct{ error }

func (e OutputError) Unwrap() error { return e.error }

// Output buffers stdout. Unlike bufio it writes only whole records, so
// consumers that append to one file do not cut into each other's lines.
type Output struct {
	w       io.Writer
	durable *os.File // synced before each commit
	linger  *time.Timer

	mu     sync.Mutex
	buffer []byte
	err    error // the first; nothing is written after it
}

func NewOutput(w io.Writer, committing bool) *Output {
	o := &Output{w: w}
	if committing && IsRegularFile(w) {
		o.durable = w.(*os.File)
	}
	o.linger = time.AfterFunc(time.Hour, func() { _ = o.flush() }) // the error is kept
	return o
}

func IsRegularFile(w io.Writer) bool {
	file, ok := w.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

func (o *Output) OnTerminal() bool { return term.IsTerminal(o.w) }

// Printer returns a handler that prints each record.
func (o *Output) Printer(format Format) func(context.Context, evenkeel.Message) error {
	return func(_ context.Context, m evenkeel.Message) error {
		o.mu.Lock()
		defer o.mu.Unlock()
		return evenkeel.Fatal(o.extend(format(o.buffer, m)))
	}
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(p), o.extend(append(o.buffer, p...))
}

func (o *Output) extend(longer []byte) error {
	if len(o.buffer) == 0 {
		o.linger.Reset(outputLinger)
	}
	if o.buffer = longer; len(o.buffer) >= outputBufferBytes {
		o.writeOut()
	}
	return o.err
}

func (o *Output) writeOut() {
	if o.err == nil && len(o.buffer) > 0 {
		if _, err := o.w.Write(o.buffer); err != nil {
			o.err = OutputError{fmt.Errorf("writing the output: %w", err)}
		}
	}
	o.buffer = o.buffer[:0]
}

func (o *Output) flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writeOut()
	return o.err
}

// Save makes what was printed outlast this process and, in a file, a power cut.
func (o *Output) Save() error {
	if err := o.flush(); err != nil || o.durable == nil {
		return err
	}
	if err := o.durable.Sync(); err != nil {
		return OutputError{fmt.Errorf("saving the output: %w", err)}
	}
	return nil
}

// Close writes what no commit covers, such as the last words of a command that
// failed. It waits for a stuck reader only until ctx ends.
func (o *Output) Close(ctx context.Context) {
	o.linger.Stop()
	if ctx.Err() != nil {
		return
	}
	flushed := make(chan struct{})
	go func() {
		defer close(flushed)
		_ = o.flush() // its records will be read again
	}()
	select {
	case <-flushed:
	case <-ctx.Done():
	}
}

// Format appends a record's line.
type Format func(line []byte, m evenkeel.Message) []byte
