package httprules

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

const (
	ruleVersion = 2

	// noMethod stands for the method of a request that was logged without one.
	noMethod = "-"

	// maxRuleBytes bounds a rule whose key sends ever new names. Later ones misfit.
	maxRuleBytes   = 64 << 10
	ruleFieldBytes = 96 // beside its name
)

// Rule says what the requests of one method for one key hold. It is a release's payload.
//
// The first rule that a key earns is the payload of the key itself, and each
// other method's is stored under a name of its own. One payload for all of them
// would have to be rewritten, and Kafka has no conditional write: extractors
// would overwrite each other's rules, and an operator's pin.
type Rule struct {
	Version int         `json:"v"`
	Method  string      `json:"method,omitempty"` // Version 1 has none, and is for every method.
	Samples int         `json:"samples"`
	Fields  []RuleField `json:"fields"` // by name

	index map[string]int
}

// RuleField describes a field. Its name has [] for any index.
type RuleField struct {
	Name   string `json:"name"`
	Type   Type   `json:"type"`
	Always bool   `json:"always"`
}

// ParseRule reads a payload, and reports whether it is a rule.
func ParseRule(payload []byte) (*Rule, bool) {
	rule := new(Rule)
	if json.Unmarshal(payload, rule) != nil || rule.Fields == nil {
		return nil, false
	}
	if known := rule.Version == 1 && rule.Method == "" || rule.Version == ruleVersion && rule.Method != ""; !known {
		return nil, false
	}
	return rule.indexed(), true
}

// covers is false for a nil rule.
func (r *Rule) covers(method string) bool { return r != nil && (r.Method == "" || r.Method == method) }

// appendRuleName appends a name such as "POST example.com/orders".
func appendRuleName(name []byte, method string, key []byte) []byte {
	return append(append(append(name, method...), ' '), key...)
}

// Key is the key of the requests that a rule is for, given the name that it is stored under.
func (r *Rule) Key(storedUnder string) string {
	if r.Method == "" {
		return storedUnder
	}
	return strings.TrimPrefix(storedUnder, r.Method+" ")
}

func (r *Rule) indexed() *Rule {
	r.index = make(map[string]int, len(r.Fields))
	for i, f := range r.Fields {
		r.index[f.Name] = i
	}
	return r
}

func (r *Rule) payload() []byte {
	payload, _ := json.Marshal(r) // strings, numbers and booleans cannot fail
	return payload
}

// generalName turns body.items[3].sku into body.items[].sku.
func generalName(name string) string {
	if !strings.Contains(name, "[") {
		return name
	}
	parts := strings.Split(name, "[")
	for i, part := range parts[1:] {
		if index, _, closed := strings.Cut(part, "]"); closed && allDigits(index) {
			parts[i+1] = part[len(index):]
		}
	}
	return strings.Join(parts, "[")
}

// evidence is what the samples of one method and key have shown so far.
type evidence struct {
	method  string
	samples int
	fields  map[string]*sighting
	bytes   int
}

type sighting struct {
	kind       Type
	samples    int // that had the field
	lastSample int
	masked     bool
}

func (e *evidence) add(fields []field) {
	if e.samples++; e.fields == nil {
		e.fields = map[string]*sighting{}
	}
	for _, f := range fields {
		name := generalName(f.name)
		s := e.fields[name]
		if s == nil {
			if e.bytes+len(name) > maxRuleBytes {
				continue
			}
			s = &sighting{kind: Empty}
			e.fields[strings.Clone(name)] = s
			e.bytes += len(name) + ruleFieldBytes
		}
		if f.isMasked() {
			s.masked = true
		} else {
			s.kind = s.kind.widen(f.kind(), f.isText())
		}
		if s.lastSample != e.samples {
			s.samples, s.lastSample = s.samples+1, e.samples
		}
	}
}

func (e *evidence) rule() *Rule {
	rule := &Rule{Version: ruleVersion, Method: cmp.Or(e.method, noMethod), Samples: e.samples, Fields: []RuleField{}}
	for _, name := range slices.Sorted(maps.Keys(e.fields)) {
		s := e.fields[name]
		kind := s.kind
		if kind == Empty && s.masked {
			kind = String
		}
		rule.Fields = append(rule.Fields, RuleField{Name: name, Type: kind, Always: s.samples == e.samples})
	}
	return rule.indexed()
}
