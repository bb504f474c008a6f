package follow

import (
	"path/filepath"
	"regexp"
	"strings"
)

// kinship is what a file's name says about its part in a log. The closest comes first.
type kinship int

const (
	kinLive     kinship = iota // It has the log's name.
	kinRotated                 // It is named as rotation would, so it is the log's even without a mark.
	kinNamesake                // It begins with the log's name, as access.log.old does, and may be a copy.
	kinNone                    // Only its inode can show that it is the log's.
)

const date = `(19|20)\d\d[._-]?\d\d[._-]?\d\d`

var (
	dated = regexp.MustCompile(date + `[^/\\]*$`)
	// stamp wants a real month, lest 20 January be taken for the year 2001.
	stamp = regexp.MustCompile(`(20\d\d)[._-]?(0[1-9]|1[0-2])[._-]?(\d\d)(?:[T_-](\d\d)[:-]?(\d\d)[:-]?(\d\d))?`)
	// counter is a number or a time, with what parts it from the name.
	counter = regexp.MustCompile(`^[._-]\d[\dTZ:._-]*$`)
	// Before an extension, access-8080.log may well be another server's log, so a dash must be followed by a date.
	innerCounter = regexp.MustCompile(`^(\.\d|[_-]` + date + `)[\dTZ:._-]*$`)
	// packing ends the names of compressed files. Only gzip can be read, but the others must be noticed.
	packing = regexp.MustCompile(`\.(gz|bz2|xz|zst|lz4|zip)$`)
)

// kinshipOf takes names without their directory.
func kinshipOf(log, name string) kinship {
	if name == log {
		return kinLive
	}
	extension := filepath.Ext(log)
	stem := strings.TrimSuffix(log, extension)
	if !strings.HasPrefix(name, stem) {
		return kinNone
	}
	plain := strings.TrimSuffix(name, packing.FindString(name))
	suffix, namesake := strings.CutPrefix(plain, log)
	if namesake && counter.MatchString(suffix) {
		return kinRotated
	}
	if inner, ok := strings.CutPrefix(plain, stem); ok {
		if inner, ok = strings.CutSuffix(inner, extension); ok && innerCounter.MatchString(inner) {
			return kinRotated
		}
	}
	if namesake {
		return kinNamesake
	}
	return kinNone
}

// stampOf gives the digits of the date, and of any time, in a file's name.
func stampOf(path string) string {
	if parts := stamp.FindStringSubmatch(filepath.Base(path)); parts != nil {
		return strings.Join(parts[1:], "")
	}
	return ""
}
