package sidecar

import (
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel"
)

// result is what a client is told of one batch.
type result struct {
	offset  int64
	err     *kerr.Error // nil for success
	message string
}

const longestMessage = 300

func refused(err *kerr.Error, message string) result {
	return result{offset: -1, err: err, message: strings.ToValidUTF8(message[:min(len(message), longestMessage)], "")}
}

// Every client that was tried retries these codes. Unlike an error that names
// the leader, the first does not make them ask for metadata.
var (
	errNoRoom   = kerr.NotEnoughReplicas
	errNoDisk   = kerr.KafkaStorageError
	errStillOut = kerr.RequestTimedOut
)

// retriable reports whether a client will send the batch again.
func (r result) retriable() bool {
	return r.err == errNoRoom || r.err == errNoDisk || r.err == errStillOut ||
		r.err == kerr.UnknownTopicOrPartition || r.err == kerr.OutOfOrderSequenceNumber
}

// final makes a refusal one that no client retries.
func (r result) final() result {
	if r.retriable() {
		r.err = kerr.UnknownServerError
	}
	return r
}

// unknownOutcome is for a batch that may be stored, and whose retry might not be recognised.
func unknownOutcome(why string) result {
	return refused(kerr.UnknownServerError, "the records may or may not be stored: "+why)
}

// refusalFor words an error of the producer's for a batch of which nothing is written.
func refusalFor(err error) result {
	code := errNoRoom
	kafkaErr, _ := errors.AsType[*kerr.Error](err)
	_, stalled := errors.AsType[*evenkeel.StalledError](err)
	switch {
	case errors.Is(err, evenkeel.ErrSpoolFull):
		code = errNoDisk
	case stalled:
	case errors.Is(err, evenkeel.ErrTooLarge):
		code = kerr.MessageTooLarge
	case errors.Is(err, evenkeel.ErrMalformed):
		code = kerr.InvalidRecord
	case errors.Is(err, evenkeel.ErrCompacted):
		code = kerr.PolicyViolation
	case errors.Is(err, evenkeel.ErrUnknownTopic):
		code = kerr.UnknownTopicOrPartition
	case kafkaErr != nil && !kafkaErr.Retriable:
		code = passOn(kafkaErr)
	}
	return refused(code, err.Error())
}

// passOn keeps the codes that are about the records or the topic. Others, such
// as those about our own producer id, would make a client mend the wrong thing.
func passOn(err *kerr.Error) *kerr.Error {
	switch err {
	case kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.InvalidTopicException,
		kerr.TopicAuthorizationFailed, kerr.PolicyViolation, kerr.UnsupportedCompressionType:
		return err
	default:
		return kerr.UnknownServerError
	}
}
