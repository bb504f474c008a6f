package attempt

import (
	"errors"
	"fmt"
	"time"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// Permanent marks an error that no retry will cure. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Fatal marks an error that stops the consumer. It returns nil for nil.
func Fatal(err error) error {
	if err == nil {
		return nil
	}
	return fatalError{err}
}

type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

// ErrOutage is the consumer's error when an outage has lasted too long.
var ErrOutage = errors.New("the handler's failures are general, and have not ended")

// Unavailable marks an error that says that the handler's dependency is down.
// It returns nil for nil.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return unavailableError{err}
}

type unavailableError struct{ error }

func (e unavailableError) Unwrap() error { return e.error }

// RetryAfter marks an error that says when to try again. It returns nil for nil.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return laterError{err, max(wait, 0)}
}

type laterError struct {
	error
	wait time.Duration
}

func (e laterError) Unwrap() error { return e.error }

// failureOf reads the marks on a handler's error.
func failureOf(t dispatch.Task, cause error) failure {
	f := failure{call: t.Call, records: t.Len()}
	_, f.fatal = errors.AsType[fatalError](cause)
	_, f.permanent = errors.AsType[permanentError](cause)
	_, f.unavailable = errors.AsType[unavailableError](cause)
	if later, ok := errors.AsType[laterError](cause); ok {
		f.later, f.wait = true, later.wait
	}
	return f
}

// RecordError has the fields of evenkeel.RecordError, to which it converts.
type RecordError struct {
	Topic     string
	Partition int32
	Offset    int64
	Attempts  int
	Err       error
}

func (e *RecordError) Error() string {
	return fmt.Sprintf("topic %q partition %d offset %d failed on attempt %d: %v", e.Topic, e.Partition, e.Offset, e.Attempts, e.Err)
}

// Unwrap returns the handler's last error.
func (e *RecordError) Unwrap() error { return e.Err }

func recordErrorOf(t dispatch.Task, cause error) *RecordError {
	r := t.Record
	return &RecordError{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Attempts: t.Attempt, Err: cause}
}

type handlerPanic struct {
	value any
	stack []byte
}

func (p *handlerPanic) Error() string { return fmt.Sprintf("panic: %v", p.value) }
