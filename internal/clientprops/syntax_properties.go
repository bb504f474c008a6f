package clientprops

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/magiconair/properties"
)

var (
	// propertyName allows Spring's brackets and MirrorMaker's arrows.
	propertyName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,31}(([._-]|->)[A-Za-z0-9]{1,32}|\.?\[[\w.-]{1,100}\])*$`)
	lineStart    = regexp.MustCompile(`^\s*([^\s=:]*)\s*([=:]?)\s*(\S?)`)
	separator    = regexp.MustCompile(`^[#!]---\s*$`)
	springLine   = regexp.MustCompile(`(?im)^\s*` + springNames)
)

// parseProperties splits only a Spring file at "#---". To Java that is a comment.
func parseProperties(text string) ([]*document, error) {
	spring, lines := springLine.MatchString(text), strings.Split(text, "\n")
	var documents []*document
	for start := 0; start < len(lines); {
		names, end, err := scanDocument(lines, start, spring)
		if err != nil {
			return nil, err
		}
		if len(documents) == maxDocuments {
			return nil, errTooManyDocuments
		}
		loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
		// The empty lines keep the line numbers of the parser's errors right.
		parsed, err := loader.LoadBytes([]byte(strings.Repeat("\n", start) + strings.Join(lines[start:end], "\n") + "\n"))
		if err != nil {
			return nil, err
		}
		d := new(document)
		// The parser lists a name where it first stood, but its last line decides between aliases.
		for _, name := range slices.Concat(parsed.Keys(), names) {
			if value, ok := parsed.Get(name); ok {
				d.Set(name, value)
			}
		}
		documents, start = append(documents, d), end+1
	}
	return documents, nil
}

// scanDocument lists the names from a line up to the end of its document.
//
// It refuses a line that is not a property. To Java, every line is one: a
// password or a PEM key that has lost its backslash would become a name, and
// names are printed. A Spring file is mostly about other things, in any
// spelling and often in Latin-1, so there only Spring's own lines must be sound.
func scanDocument(lines []string, start int, spring bool) (names []string, end int, err error) {
	continued, strict := false, true
	for i := start; i < len(lines); i++ {
		line := lines[i]
		trimmed := strings.TrimLeft(line, " \t\f")
		if !continued && (trimmed == "" || trimmed[0] == '#' || trimmed[0] == '!') {
			if spring && separates(lines, i) {
				return names, i, nil
			}
			continue
		}
		if !continued {
			strict = !spring || springLine.MatchString(line)
		}
		if strict && strings.ContainsAny(line, "\x00\uFFFD") {
			return nil, 0, fmt.Errorf("line %d is not UTF-8 text", i+1)
		}
		if !continued {
			name, ok := startsProperty(line)
			if !ok && (strict || name == "") {
				return nil, 0, fmt.Errorf("line %d is not name=value (a value goes on to the next line only after a backslash)", i+1)
			}
			names = append(names, name)
		}
		continued = (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
	}
	return names, len(lines), nil
}

// separates follows Spring, which takes "#---" next to a comment for part of that comment.
func separates(lines []string, i int) bool {
	if !separator.MatchString(lines[i]) || i > 0 && strings.HasPrefix(strings.TrimSpace(lines[i-1]), lines[i][:1]) {
		return false
	}
	for _, line := range lines[i+1:] {
		if line = strings.TrimSpace(line); line != "" {
			return separator.MatchString(line) || line[0] != '#' && line[0] != '!'
		}
	}
	return true
}

func startsProperty(line string) (name string, ok bool) {
	parts := lineStart.FindStringSubmatch(line)
	name, separator, value := parts[1], parts[2], parts[3]
	spaced := value != "" && (strings.Contains(name, ".") || name == "acks" || name == "retries" || name == "listeners")
	return name, propertyName.MatchString(name) && (separator != "" || spaced)
}
