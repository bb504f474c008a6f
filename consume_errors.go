package evenkeel

import "github.com/evenkeel/evenkeel/internal/consumer/attempt"

// Permanent marks a handler's error as one that no retry will cure. It returns
// nil for nil.
func Permanent(err error) error { return attempt.Permanent(err) }

// Fatal marks a handler's error as no fault of the record, such as a full disk.
// [Consume] stops with a [RecordError], and neither retries the record nor
// sends it to the dead-letter topic. It returns nil for nil.
func Fatal(err error) error { return attempt.Fatal(err) }

// RecordError names the record that stopped [Consume]. Nothing at or after it
// in its partition was committed, so the group will meet it again.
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
