package consume

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/intake"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/recordjson"
)

const (
	statusBadRecord     = 65 // EX_DATAERR of sysexits.h
	statusUnavailable   = 69 // EX_UNAVAILABLE
	statusTryLater      = 75 // EX_TEMPFAIL
	statusNotExecutable = 126
	statusNotFound      = 127

	// tryLaterWait is how long a record waits after statusTryLater.
	tryLaterWait = time.Second

	// maxEnvKeyBytes keeps the key's base64 under Linux's 128 KiB for one variable.
	maxEnvKeyBytes = 64 << 10

	// heldOutputBytes is how much of one command's output is kept in one piece.
	heldOutputBytes = 1 << 20
)

// errCannotRun is a fault of the command and not of the record. Retrying it
// would let a typing mistake send a whole topic to the dead-letter topic.
var errCannotRun = errors.New("cannot run the command")

// ourVariables must not be inherited, as when one consume runs another.
var ourVariables = []string{
	"EVENKEEL_KEY", "EVENKEEL_KEY_BASE64", "EVENKEEL_TOMBSTONE", "EVENKEEL_RECORDS",
	"EVENKEEL_TOPIC", "EVENKEEL_PARTITION", "EVENKEEL_OFFSET", "EVENKEEL_TIME", "EVENKEEL_ATTEMPT",
}

// recordCommand runs --exec. No part of a record gets into the command's text.
type recordCommand struct {
	text           string
	json           bool
	timeout        time.Duration
	env            []string
	stdout, stderr heldOutput // copied for each run
}

func newRecordCommand(text string, json bool, timeout time.Duration, out *intake.Output, stderr io.Writer) *recordCommand {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(ourVariables, name)
	})
	return &recordCommand{
		text: text, json: json, timeout: timeout, env: env,
		stdout: heldOutput{to: out, terminal: out.OnTerminal()},
		stderr: heldOutput{to: stderr, terminal: term.IsTerminal(stderr)},
	}
}

func (c *recordCommand) run(ctx context.Context, m evenkeel.Message) error {
	if len(m.Key) > maxEnvKeyBytes {
		return evenkeel.Permanent(fmt.Errorf("the key has %d bytes, and --exec can pass at most %d", len(m.Key), maxEnvKeyBytes))
	}
	if c.json {
		return c.execute(ctx, recordjson.Append(nil, m), recordEnv(m))
	}
	return c.execute(ctx, m.Value, recordEnv(m))
}

// runBatch gives the command a line of JSON for each record.
func (c *recordCommand) runBatch(ctx context.Context, batch []evenkeel.Message) error {
	var lines []byte
	for _, m := range batch {
		lines = recordjson.Append(lines, m)
	}
	return c.execute(ctx, lines, []string{"EVENKEEL_RECORDS=" + strconv.Itoa(len(batch))})
}

func (c *recordCommand) execute(ctx context.Context, input []byte, env []string) error {
	stdout, stderr := c.stdout, c.stderr
	// Through a pipe, our death would hand the command part of a value as the whole.
	stdin, discard, err := scratchFile()
	if err == nil {
		defer discard()
		_, err = stdin.WriteAt(input, 0)
	}
	if err != nil {
		return evenkeel.Fatal(fmt.Errorf("%w: %w", errCannotRun, err))
	}
	cmd := exec.Command("sh", "-c", c.text)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = slices.Concat(c.env, env), stdin, &stdout, &stderr
	clock := &commandClock{left: c.timeout}
	stdout.clock, stderr.clock = clock, clock
	kill := isolate(cmd)
	if err := cmd.Start(); err != nil {
		return evenkeel.Fatal(fmt.Errorf("%w: %w", errCannotRun, err))
	}
	err = c.wait(ctx, cmd, clock, kill)

	_ = stderr.release(len(stderr.held)) // there is nowhere to report it
	if err := stdout.release(len(stdout.held)); err != nil {
		return evenkeel.Fatal(err)
	}
	switch cmd.ProcessState.ExitCode() {
	case statusBadRecord:
		return evenkeel.Permanent(err)
	case statusUnavailable:
		return evenkeel.Unavailable(err)
	case statusTryLater:
		return evenkeel.RetryAfter(err, tryLaterWait)
	case statusNotExecutable, statusNotFound:
		return evenkeel.Fatal(fmt.Errorf("%w: %w", errCannotRun, err))
	}
	return err
}

// wait times the command alone. HandlerTimeout would also count the wait for a
// slow reader of our output, and give up records that had done nothing wrong.
func (c *recordCommand) wait(ctx context.Context, cmd *exec.Cmd, clock *commandClock, kill func()) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if c.timeout > 0 {
		clock.start(func() { cancel(fmt.Errorf("the command took more than %v", c.timeout)) })
		defer clock.hold()
	}
	spare := context.AfterFunc(ctx, kill)
	err := cmd.Wait()
	if !spare() {
		return context.Cause(ctx)
	}
	return err
}

func recordEnv(m evenkeel.Message) []string {
	env := []string{
		"EVENKEEL_TOPIC=" + m.Topic,
		"EVENKEEL_PARTITION=" + strconv.Itoa(int(m.Partition)),
		"EVENKEEL_OFFSET=" + strconv.FormatInt(m.Offset, 10),
		"EVENKEEL_TIME=" + strconv.FormatInt(m.Time.UnixMilli(), 10),
		"EVENKEEL_ATTEMPT=" + strconv.Itoa(m.Attempt),
	}
	if m.Key != nil {
		env = append(env, "EVENKEEL_KEY_BASE64="+base64.StdEncoding.EncodeToString(m.Key))
		if bytes.IndexByte(m.Key, 0) < 0 {
			env = append(env, "EVENKEEL_KEY="+string(m.Key))
		}
	}
	if m.Value == nil {
		env = append(env, "EVENKEEL_TOMBSTONE=1")
	}
	return env
}

// heldOutput keeps what a command prints until it exits, so that commands that
// run at the same time do not print into each other's lines.
type heldOutput struct {
	to       io.Writer
	terminal bool
	clock    *commandClock
	held     []byte
}

func (o *heldOutput) Write(p []byte) (int, error) {
	if o.held = append(o.held, p...); len(o.held) < heldOutputBytes {
		return len(p), nil
	}
	o.clock.hold()
	defer o.clock.letGo()
	return len(p), o.release(cmp.Or(bytes.LastIndexByte(o.held, '\n')+1, len(o.held)))
}

// release writes even nothing, to learn of an earlier write's failure.
func (o *heldOutput) release(n int) error {
	text := o.held[:n]
	if o.terminal {
		text = printableLines(text)
	}
	_, err := o.to.Write(text)
	o.held = slices.Delete(o.held, 0, n)
	return err
}

// printableLines is printable, but keeps line breaks and tabs.
func printableLines(text []byte) []byte {
	var safe []byte
	for {
		i := bytes.IndexAny(text, "\n\t")
		if i < 0 {
			return append(safe, term.Printable(string(text))...)
		}
		safe = append(append(safe, term.Printable(string(text[:i]))...), text[i])
		text = text[i+1:]
	}
}
