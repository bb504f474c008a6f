// Package outcome holds the errors that the engines and the public API share.
// Package evenkeel exports them, and says there what each means to a caller.
package outcome

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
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
	ErrDenied       = errors.New("access is denied")
	ErrRefused      = errors.New("refused by Kafka")
	ErrExpired      = errors.New("not acknowledged")
	ErrMalformed    = errors.New("the record batch is malformed")
)

// ErrSpoolInUse means that another producer has the spool open.
var ErrSpoolInUse = errors.New("the spool is in use by another producer")

// ErrLost means that records which Kafka had acknowledged are gone.
var ErrLost = errors.New("a partition's leader lacks records that were acknowledged, as after an unclean election")

// NotWritten marks cause as the reason that Kafka does not have a record.
func NotWritten(cause error) error { return fmt.Errorf("%w: %w", ErrNotWritten, Classify(cause)) }

// Unknown marks cause as the reason that Kafka may or may not have a record.
func Unknown(cause error) error { return fmt.Errorf("%w: %w", ErrUnknown, Classify(cause)) }

// Classify gives an error of Kafka's that no retry cures the cause of ours that
// it amounts to. Its text stays the same.
func Classify(err error) error {
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		return err
	}
	switch code {
	case kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.SaslAuthenticationFailed:
		return classified{err, ErrDenied}
	case kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return classified{err, ErrTooLarge}
	}
	if !code.Retriable || code == kerr.CorruptMessage {
		return classified{err, ErrRefused}
	}
	return err
}

type classified struct {
	error
	kind error
}

func (c classified) Unwrap() []error { return []error{c.error, c.kind} }
