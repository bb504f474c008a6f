package evenkeel

import (
	"time"

	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
)

// Permanent marks a handler's error as one that no retry will cure. It returns
// nil for nil.
func Permanent(err error) error { return attempt.Permanent(err) }

// Fatal marks a handler's error as no fault of the record, such as a full disk.
// [Consume] stops with a [RecordError], and neither retries the record nor
// sends it to the dead-letter topic. It returns nil for nil.
func Fatal(err error) error { return attempt.Fatal(err) }

// Unavailable marks a handler's error as an outage of something that it needs.
// [Consume] pauses at once, tries two or three records a second, and resumes when
// they succeed. Such a failure never counts against its record. If err is also a
// [RetryAfter], nothing is tried before that time. It returns nil for nil.
func Unavailable(err error) error { return attempt.Unavailable(err) }

// RetryAfter marks a handler's error as a request to be given the record, or the
// batch, again after a wait. Other keys go on, and the failure never counts
// against the record. A wait of zero means Backoff. It returns nil for nil.
func RetryAfter(err error, wait time.Duration) error { return attempt.RetryAfter(err, wait) }

// ErrOutage is the error of [Consume] when an outage has outlasted
// OutageTimeout. It comes wrapped with the handler's last error.
var ErrOutage = attempt.ErrOutage

// RecordError names the record that stopped [Consume]. Its partition's commit
// has not passed it, so the group will meet it again.
type RecordError struct {
	Topic     string
	Partition int32
	Offset    int64
	Attempts  int
	Err       error
}

func (e *RecordError) Error() string { return (*attempt.RecordError)(e).Error() }

// Unwrap returns the handler's last error.
func (e *RecordError) Unwrap() error { return e.Err }
