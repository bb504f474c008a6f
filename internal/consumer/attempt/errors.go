package attempt

import (
	"fmt"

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
