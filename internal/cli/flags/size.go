package flags

import (
	"errors"
	"math"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
)

// sizeSyntax leaves out what humanize would misread: "1,5GB" as 15 GB, and
// bits ("Mb") as bytes.
var sizeSyntax = regexp.MustCompile(`^\d*\.?\d+ ?([bB]|[kKMGTP]i?B?|[kmgtp]i?[bB]?)?$`)

// ByteSize is a flag value such as 64MiB, 1.5GB or 4096.
type ByteSize int64

func (s *ByteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 || !sizeSyntax.MatchString(text) {
		return errors.New("want a size in bytes, such as 500kB, 64MiB or 1.5GB")
	}
	*s = ByteSize(n)
	return nil
}

func (s *ByteSize) String() string {
	if *s == 0 {
		return "0" // pflag shows no default for this
	}
	return humanize.IBytes(uint64(*s))
}

func (*ByteSize) Type() string { return "size" }

// ByteRate is a flag value in bytes a second, such as 50MB/s.
type ByteRate int64

func (r *ByteRate) Set(text string) error {
	if (*ByteSize)(r).Set(strings.TrimSuffix(text, "/s")) != nil {
		return errors.New("want bytes a second, such as 50MB/s or 1.5GiB/s")
	}
	return nil
}

func (r *ByteRate) String() string {
	if *r == 0 {
		return "0"
	}
	return humanize.Bytes(uint64(*r)) + "/s"
}

func (*ByteRate) Type() string { return "rate" }
