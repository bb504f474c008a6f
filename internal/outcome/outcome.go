// Package outcome holds the errors that the engines and the public API share.
// Package evenkeel exports them, and says there what each means to a caller.
package outcome

import (
	"errors"
	"fmt"
)

// What became of a record that was not acknowledged.
var (
	ErrNotWritten = errors.New("not written")
	ErrUnknown    = errors.New("unknown whether written")
	ErrSpooled    = errors.New("spooled, to be sent when the partition recovers")
)

// The causes that come wrapped with one of those.
var (
	ErrClosed       = errors.New("the producer is closed")
	ErrTooLarge     = errors.New("the record is too large")
	ErrUnknownTopic = errors.New("no such topic")
	ErrCompacted    = errors.New("keys cannot be moved on a compacted topic")
	ErrSpoolFull    = errors.New("the spool is full")
)

// ErrSpoolInUse means that another producer has the spool open.
var ErrSpoolInUse = errors.New("the spool is in use by another producer")

// NotWritten marks cause as the reason that Kafka does not have a record.
func NotWritten(cause error) error { return fmt.Errorf("%w: %w", ErrNotWritten, cause) }

// Unknown marks cause as the reason that Kafka may or may not have a record.
func Unknown(cause error) error { return fmt.Errorf("%w: %w", ErrUnknown, cause) }
