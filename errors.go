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

	// ErrSpooled is how SendSync and a [Receipt] say that the record is safe in the spool and
	// will be sent from there. Do not send it again.
	ErrSpooled = outcome.ErrSpooled
)

// Why. These come wrapped with one of the above. Any error of Kafka's own comes
// with them too, from franz-go's package kerr, but no caller needs to test for it.
var (
	ErrClosed       = outcome.ErrClosed
	ErrTooLarge     = outcome.ErrTooLarge
	ErrUnknownTopic = outcome.ErrUnknownTopic
	ErrCompacted    = outcome.ErrCompacted
	ErrSpoolFull    = outcome.ErrSpoolFull

	// ErrDenied means that Kafka does not let this client sign in or write the topic.
	ErrDenied = outcome.ErrDenied

	// ErrRefused means that Kafka refused the record for another reason that no
	// retry cures, such as its time, or a nil key on a compacted topic.
	ErrRefused = outcome.ErrRefused

	// ErrExpired means that the record outlasted [ProducerConfig.DeliveryTimeout].
	ErrExpired = outcome.ErrExpired

	// ErrMalformed means that [Producer.SubmitBatch] was not given a record batch.
	ErrMalformed = outcome.ErrMalformed
)

// ErrLost is how Flush and Close say that a partition's leader lacks records
// that were acknowledged, as after an unclean election. Which ones is not known.
var ErrLost = outcome.ErrLost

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
func (e *StalledError) Unwrap() []error { return []error{ErrNotWritten, outcome.Classify(e.Cause)} }
