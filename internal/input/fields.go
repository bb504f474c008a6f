package input

import (
	"bytes"
	"fmt"
	"strings"
)

// A file lacks a field if no line has it within these bounds.
const (
	sampleLines = 10_000
	sampleBytes = 16 << 20
)

// sample shows the coming lines that are not blank to enough, until it returns
// true or the bounds are reached, and leaves them unread. It returns their number.
func sample(lines *Lines, enough func(line []byte) bool) (shown int) {
	lines.lookAhead(func(from Position) Position {
		for shown < sampleLines && lines.here().Offset-from.Offset < sampleBytes && lines.Scan() {
			if line := lines.Bytes(); !isBlank(line) {
				if shown++; enough(line) {
					break
				}
			}
		}
		return from
	})
	return shown
}

const namesListed = 50

// listNames quotes a file's own field names, which may hold anything.
func listNames(names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), namesListed)] {
		quoted = append(quoted, fmt.Sprintf("%.60q", name))
	}
	if len(names) > namesListed {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}

// keyJoiner makes one key of several fields.
type keyJoiner struct {
	names      []string
	stripQuery bool
	parts      [][]byte // the parser fills these in, by name
	key        []byte
}

func newKeyJoiner(config Config) keyJoiner {
	return keyJoiner{config.KeyFields, config.StripQuery, make([][]byte, len(config.KeyFields)), []byte{}}
}

// join gives nil if any part is nil, and a single part as it is. Several are
// joined by "|", with a backslash before any "|" or "\" in them. A final host
// and path join directly, as in an access log's key: that is, when the last part
// starts with "/" and the one before has none. The first "/" then marks the
// boundary, so different values never give the same key.
func (j *keyJoiner) join() []byte {
	if j.stripQuery {
		for i, part := range j.parts {
			j.parts[i], _, _ = cutByte(part, '?')
		}
	}
	last := len(j.parts) - 1
	if last == 0 {
		return j.parts[0]
	}
	j.key = j.key[:0]
	for i, part := range j.parts {
		if part == nil {
			return nil
		}
		isPath := i == last && len(part) > 0 && part[0] == '/' && bytes.IndexByte(j.parts[i-1], '/') < 0
		if i > 0 && !isPath {
			j.key = append(j.key, '|')
		}
		j.key = appendEscaped(j.key, part)
	}
	return j.key
}

func appendEscaped(key, part []byte) []byte {
	if bytes.IndexByte(part, '|') < 0 && bytes.IndexByte(part, '\\') < 0 {
		return append(key, part...)
	}
	for _, c := range part {
		if c == '|' || c == '\\' {
			key = append(key, '\\')
		}
		key = append(key, c)
	}
	return key
}
