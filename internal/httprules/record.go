package httprules

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/evenkeel/evenkeel/internal/recordjson"
)

// Verdict says how a request compares with its key's rule.
type Verdict string

// The verdicts, as the output's "rule" spells them.
const (
	Fits       Verdict = "fits"
	Misfit     Verdict = "misfit"
	NoRule     Verdict = "none"
	Unreadable Verdict = "unreadable" // the record is not a shipped request
	Refused    Verdict = "refused"    // a stand-in for a record that the output topic would not take
)

const (
	mostProblems = 10
	// shallow is a size at which gjson's recursion cannot go dangerously deep.
	shallow = 16 << 10
)

// stored is a record of the requests topic.
type stored struct {
	key       []byte
	value     string
	partition int32
	offset    int64
}

// shipped is a stored value, taken apart.
type shipped struct {
	context []field // the time, the client and the like
	fields  []field
	method  string
}

// parse reports whether the value is a shipped request.
func (s *shipped) parse(value string) bool {
	s.context, s.fields, s.method = s.context[:0], s.fields[:0], noMethod
	valid := len(value) <= shallow && gjson.Valid(value) || len(value) > shallow && json.Valid([]byte(value))
	if !valid || !utf8.ValidString(value) {
		return false
	}
	var versioned, flat bool
	gjson.Parse(value).ForEach(func(name, member gjson.Result) bool {
		switch name.Str {
		case "v":
			versioned = member.Raw == "1"
		case "fields":
			flat = member.IsObject() && s.parseFields(member)
		case "time", "client", "status", "omitted":
			if member.Type != gjson.JSON {
				s.context = append(s.context, field{name.Str, member})
			}
		}
		return true
	})
	return versioned && flat
}

func (s *shipped) parseFields(object gjson.Result) (flat bool) {
	flat = true
	object.ForEach(func(name, value gjson.Result) bool {
		flat = value.Type != gjson.JSON || value.Raw == "[]" || value.Raw == "{}"
		s.fields = append(s.fields, field{name.Str, value})
		if name.Str == "method" && value.Str != "" {
			s.method = value.Str
		}
		return flat
	})
	return flat
}

// typist writes the output's records.
type typist struct {
	line     []byte
	seen     []bool // by the rule's fields
	problems []string
}

func (t *typist) begin(record stored) {
	t.line = append(t.line[:0], `{"key":`...)
	if record.key == nil {
		t.line = append(t.line, "null"...)
	} else {
		t.line = recordjson.AppendString(t.line, string(record.key))
	}
	t.line = strconv.AppendInt(append(t.line, `,"partition":`...), int64(record.partition), 10)
	t.line = strconv.AppendInt(append(t.line, `,"offset":`...), record.offset, 10)
}

func (t *typist) unreadable(record stored) {
	t.begin(record)
	t.line = recordjson.AppendString(append(t.line, `,"rule":"`+Unreadable+`","value":`...), record.value)
	t.line = append(t.line, '}')
}

func (t *typist) standIn(record stored, size int) {
	t.begin(record)
	t.line = strconv.AppendInt(append(t.line, `,"rule":"`+Refused+`","bytes":`...), int64(size), 10)
	t.line = append(t.line, '}')
}

// write types a request by a rule. If the rule is only a draft, it judges nothing.
func (t *typist) write(record stored, request *shipped, rule *Rule, draft bool) Verdict {
	t.begin(record)
	for _, f := range request.context {
		t.line = append(append(recordjson.AppendString(append(t.line, ','), f.name), ':'), f.value.Raw...)
	}
	t.problems, t.seen = t.problems[:0], append(t.seen[:0], make([]bool, len(rule.Fields))...)
	t.line = append(t.line, `,"fields":{`...)
	for i, f := range request.fields {
		if i > 0 {
			t.line = append(t.line, ',')
		}
		t.line = append(append(recordjson.AppendString(t.line, f.name), ':'), t.typed(f, rule)...)
	}
	for i, f := range rule.Fields {
		if f.Always && !t.seen[i] {
			t.problem(f.Name, " is missing")
		}
	}
	verdict := Fits
	if draft {
		verdict = NoRule
	} else if len(t.problems) > 0 {
		verdict = Misfit
	}
	t.line = append(append(append(t.line, `},"rule":"`...), verdict...), '"')
	if verdict == Misfit {
		t.line = append(t.line, `,"problems":[`...)
		for _, problem := range t.problems {
			t.line = append(recordjson.AppendString(t.line, problem), ',')
		}
		t.line[len(t.line)-1] = ']'
	}
	t.line = append(t.line, '}')
	return verdict
}

// typed returns a field's value as JSON. One that does not fit stays as it came.
func (t *typist) typed(f field, rule *Rule) string {
	name := generalName(f.name)
	i, known := rule.index[name]
	if !known {
		t.problem(name, " is not in the rule")
		return f.value.Raw
	}
	t.seen[i] = true
	switch kind := rule.Fields[i].Type; {
	case f.isMasked():
		if kind != String && kind != Any {
			return "null"
		}
	case !kind.allows(f):
		t.problem(f.name, " is not of type ", string(kind))
	case kind.isLiteral() && f.value.Type == gjson.String:
		if f.value.Str == "" {
			return "null"
		}
		return f.value.Str
	}
	return f.value.Raw
}

func (t *typist) problem(parts ...string) {
	if len(t.problems) < mostProblems {
		if text := strings.Join(parts, ""); !slices.Contains(t.problems, text) {
			t.problems = append(t.problems, text)
		}
	}
}
