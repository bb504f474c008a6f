package evenkeel

import (
	"fmt"

	"github.com/evenkeel/evenkeel/internal/outcome"
)

// What became of a record that was not acknowledged. Test with [errors.Is].
var (
	// ErrNotWritten means that Kafka does not have the record and never will.
	// Every error from Send is one.
	ErrNotWritten = outcome.ErrNotWritten

	// ErrUnknown means that Kafka may or may not have the record. Sending it
	// again can store it twice.
	ErrUnknown = outcome.ErrUnknown

	// ErrSpooled is how SendSync says that the record is safe in the spool and
	// will be sent from there. Do not send it again.
	ErrSpooled = outcome.ErrSpooled
)

// Why. These come wrapped with one of the above, as does any error of Kafka's
// own, from franz-go's package kerr.
var (
	ErrClosed       = outcome.ErrClosed
	ErrTooLarge     = outcome.ErrTooLarge
	ErrUnknownTopic = outcome.ErrUnknownTopic
	ErrCompacted    = outcome.ErrCompacted
	ErrSpoolFull    = outcome.ErrSpoolFull
)

// ErrSpoolInUse means that another producer has the spool's directory open.
var ErrSpoolInUse = outcome.ErrSpoolInUse

// StalledError is Send's refusal of a record whose partition has stalled and
// has no room left. It is an [ErrNotWritten].
type StalledError struct {
	Topic     string
	Partition int32
	Broker    int32 // the partition's leader, or -1 if it has none
	Cause     error
}

func (e *StalledError) Error() string {
	return fmt.Sprintf("%v: topic %q partition %d has stalled on broker %d: %v", ErrNotWritten, e.Topic, e.Partition, e.Broker, e.Cause)
}

// Unwrap returns [ErrNotWritten] and the cause.
func (e *StalledError) Unwrap() []error { return []error{ErrNotWritten, e.Cause} }
