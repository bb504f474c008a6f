package intake

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/evenkeel/evenkeel"
)

// ParseTime reads a time as the flags spell it: milliseconds since 1970, RFC
// 3339, or how long before now. A time without a zone is refused, since a wrong
// guess would skip or repeat hours of records.
func ParseTime(text string, now time.Time) (time.Time, error) {
	if millis, err := strconv.ParseUint(text, 10, 63); err == nil {
		// As milliseconds these lie in January 1970; as seconds, in our own years.
		if len(text) == len("1767225600") {
			return time.Time{}, errors.New("that looks like seconds: give milliseconds since 1970, by adding 000")
		}
		return time.UnixMilli(int64(millis)), nil
	}
	if ago, err := time.ParseDuration(strings.TrimPrefix(text, "-")); err == nil && ago >= 0 {
		return notBefore1970(now.Add(-ago)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if at, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return notBefore1970(at), nil
		}
	}
	return time.Time{}, errors.New("want a time with its zone (2026-03-01T08:00:00Z), how long ago (90m), or milliseconds since 1970")
}

// notBefore1970 is needed because Kafka takes negative times for "the end" and the like.
func notBefore1970(at time.Time) time.Time { return time.UnixMilli(max(at.UnixMilli(), 0)) }

// TimeFlag returns the function for a flag that sets a time.
func TimeFlag(into *time.Time) func(string) error {
	return func(text string) (err error) {
		*into, err = ParseTime(text, time.Now())
		return err
	}
}

// PartitionsFlag returns the function for a flag that adds partitions, as in 3 or 0,1,2.
func PartitionsFlag(into *[]int32) func(string) error {
	return func(text string) error {
		for word := range strings.SplitSeq(text, ",") {
			partition, err := strconv.ParseUint(word, 10, 31)
			if err != nil {
				return errors.New("want partitions from 0 up, such as 3 or 0,1,2")
			}
			*into = append(*into, int32(partition))
		}
		return nil
	}
}

// span is the part of each partition to read.
type span struct {
	start, stop evenkeel.Point
	replays     bool // The start is neither the beginning nor the end.

	stopTime, stopOffset bool // which of them were given
}

// setOffset reads kcat's -o.
func (s *span) setOffset(text string) error {
	kind, when, timed := strings.Cut(text, "@")
	if timed && (kind == "s" || kind == "e") {
		at, err := ParseTime(when, time.Now())
		if kind == "e" {
			s.stop, s.stopTime = evenkeel.AtTime(at), true
		} else {
			s.start, s.replays = evenkeel.AtTime(at), true
		}
		return err
	}
	digits, fromEnd := strings.CutPrefix(text, "-")
	n, err := strconv.ParseUint(digits, 10, 63)
	switch s.replays = err == nil; {
	case text == "stored":
		s.start = evenkeel.Point{}
	case text == "beginning":
		s.start = evenkeel.AtOffset(0)
	case text == "end":
		s.start = evenkeel.BeforeEnd(0)
	case err != nil:
		return errors.New("want beginning or end, an offset, -N for the last N, s@TIME to start or e@TIME to stop")
	case fromEnd:
		s.start = evenkeel.BeforeEnd(int64(n))
	default:
		s.start = evenkeel.AtOffset(int64(n))
	}
	return nil
}

func (s *span) setStopOffset(text string) error {
	offset, err := ParseOffset(text)
	s.stop, s.stopOffset = evenkeel.AtOffset(offset), true
	return err
}

// ParseOffset reads the value of a flag that names an offset.
func ParseOffset(text string) (int64, error) {
	offset, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, errors.New("want an offset from 0 up")
	}
	return int64(offset), nil
}
