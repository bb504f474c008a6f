package input

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Field finds one field in JSON objects.
type Field struct {
	literal, nested string // gjson paths; nested is empty for a name without dots
}

// NewField takes a field's name. "a.b" finds a member of that very name, or else b inside a.
func NewField(name string) Field {
	field := Field{literal: gjson.Escape(name)}
	if steps := strings.Split(name, "."); len(steps) > 1 {
		for i, step := range steps {
			steps[i] = gjson.Escape(step)
		}
		field.nested = strings.Join(steps, ".")
	}
	return field
}

// Find returns a string's text, or any other value as it is written, and nil for
// null. The text may share memory with object and must not be changed.
func (f Field) Find(object []byte) (text []byte, found bool) {
	// gjson.GetBytes would allocate a copy of every result.
	json := view(object)
	value := gjson.Get(json, f.literal)
	if !value.Exists() && f.nested != "" {
		value = gjson.Get(json, f.nested)
	}
	result := value.Raw
	if value.Type == gjson.String {
		result = value.Str
	}
	if value.Type == gjson.Null {
		return nil, value.Exists()
	}
	return unview(result), true
}

// jsonParser reads an object a line. It parses each only as far as the key.
type jsonParser struct {
	lines  *Lines
	fields []Field
	joiner keyJoiner
}

func newJSONParser(lines *Lines, joiner keyJoiner) (*jsonParser, error) {
	p, names := &jsonParser{lines: lines, joiner: joiner}, joiner.names
	for _, name := range names {
		p.fields = append(p.fields, NewField(name))
	}
	var document bool
	sample(lines, func(line []byte) bool {
		document = startsDocument(line) || len(names) > 0 && hasPrefix(bytes.TrimSpace(line), "[{")
		return true
	})
	if document {
		return nil, errors.New("this is one JSON document, not JSON Lines: put each object on a line of its own, as jq -c '.[]' does, or read a HAR file with --format har")
	}
	return p, checkFields(lines, names)
}

var harStart = regexp.MustCompile(`^\{\s*"log"\s*:\s*\{\s*"(version|creator|pages|entries)"`)

// startsDocument reports the first line of a HAR file, or of any JSON that is spread over lines.
func startsDocument(line []byte) bool {
	line = bytes.TrimSpace(line)
	return string(line) == "{" || string(line) == "[" || harStart.Match(line)
}

func (p *jsonParser) next(into *record) bool {
	for p.lines.Scan() {
		line := p.lines.Bytes()
		if isBlank(line) {
			continue
		}
		into.key, into.value, into.line = nil, line, p.lines.Number()
		if len(p.fields) > 0 && isObject(line) {
			for i, field := range p.fields {
				p.joiner.parts[i], _ = field.Find(line)
			}
			into.key = p.joiner.join()
		}
		return true
	}
	return false
}

// isObject turns away other text and torn lines, in which gjson would still find fields.
func isObject(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) > 1 && line[0] == '{' && line[len(line)-1] == '}'
}

// checkFields looks ahead in JSON Lines until it has seen each of the named
// fields. If one is missing, the error lists those that are there.
func checkFields(lines *Lines, names []string) error {
	if len(names) == 0 {
		return nil
	}
	missing := slices.Clone(names)
	shown := sample(lines, func(line []byte) bool {
		missing = slices.DeleteFunc(missing, func(name string) bool {
			_, found := NewField(name).Find(line)
			return found && isObject(line)
		})
		return len(missing) == 0
	})
	if shown == 0 || len(missing) == 0 {
		return nil
	}
	var present []string
	left := shown // a pipe may have no more to give
	sample(lines, func(line []byte) bool {
		if isObject(line) {
			present = appendFieldNames(present, "", gjson.ParseBytes(line), 3)
		}
		left--
		return left == 0
	})
	if len(present) == 0 {
		return fmt.Errorf("no field %q: no line up to line %d is a JSON object with fields; is --format right?", missing[0], shown)
	}
	return fmt.Errorf("no field %q up to record %d; the fields are %s", missing[0], shown, listNames(present))
}

func appendFieldNames(names []string, prefix string, object gjson.Result, depth int) []string {
	object.ForEach(func(key, value gjson.Result) bool {
		if name := prefix + key.Str; value.IsObject() && depth > 1 {
			names = appendFieldNames(names, name+".", value, depth-1)
		} else if len(names) <= namesListed && !slices.Contains(names, name) {
			names = append(names, name)
		}
		return len(names) <= namesListed
	})
	return names
}
