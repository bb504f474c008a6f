package input

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// mostSlots bounds the names that have a meaning: those of the layouts and the user's.
	mostSlots = 320
	// mostRemembered bounds the members and the plans that are kept for a log whose names never repeat.
	mostRemembered = 4096
	// deepest is the limit of encoding/json on nesting. gjson has none.
	deepest = 10_000
)

// slotSet says which names a line has.
type slotSet [mostSlots / 64]uint64

func (s *slotSet) add(slot int) { s[slot>>6] |= 1 << (slot & 63) }

func (s *slotSet) has(slot int) bool { return s[slot>>6]&(1<<(slot&63)) != 0 }

// jsonFinder finds all the members that have a meaning, in one pass over a line.
//
// A logger writes the same members in the same order each time. So the finder expects the
// member that came next last time, and one comparison takes the place of reading a name and
// looking it up. That makes it several times faster than gjson's ForEach. It checks only
// as much as it needs to find its way: validJSON does the rest.
type jsonFinder struct {
	slots      map[string]int  // by full name, such as "request.uri"
	parents    map[string]bool // the objects that hold some of them
	root       jsonObject
	remembered int
	har        bool // Each line is an entry of a HAR file, whatever members it lacks.

	values [][]byte // by slot, as written
	seen   slotSet
	plans  map[slotSet]*plan

	latest     *plan
	latestSeen slotSet

	// keySlots hold the URL and the host in the latest plan. If keyOnly, a line is read no further than both.
	keyOnly  bool
	keySlots [2]int
	wanted   int
}

type jsonObject struct {
	prefix  string
	members map[string]*jsonMember
	start   jsonMember // only its next is used
}

type jsonMember struct {
	written string    // the name in its quotes, and the colon
	words   [3]uint64 // the first, middle and last eight bytes of that
	slot    int       // or -1
	inside  *jsonObject
	next    *jsonMember
}

// isAt compares a name of the usual length without a call.
func (m *jsonMember) isAt(text []byte) bool {
	n := len(m.written)
	if n < 8 || n > 24 || len(text) < n {
		return hasPrefix(text, m.written)
	}
	return wordAt(text, 0) == m.words[0] && wordAt(text, n/2-4) == m.words[1] && wordAt(text, n-8) == m.words[2]
}

func newJSONFinder(chosen chosenNames, keyOnly bool) *jsonFinder {
	f := &jsonFinder{slots: map[string]int{}, parents: map[string]bool{}, plans: map[slotSet]*plan{}, values: make([][]byte, mostSlots)}
	f.keyOnly, f.keySlots = keyOnly && len(chosen) == 0, [2]int{-1, -1}
	names := append(chosen.names(), strings.Fields(strings.Join(usualNames[:], " ")+" logger")...)
	for _, l := range namedLayouts {
		names = append(names, strings.Fields(strings.Join(l.own[:], " ")+" "+strings.ReplaceAll(l.marks, "|", " "))...)
	}
	for _, name := range names {
		if _, ok := f.slots[name]; !ok {
			f.slots[name] = len(f.slots)
		}
		for i, c := range name {
			if c == '.' {
				f.parents[name[:i]] = true
			}
		}
	}
	return f
}

// read fills in the values of an object and returns their plan, or nil if it is broken.
func (f *jsonFinder) read(line []byte, chosen chosenNames) *plan {
	f.seen, f.wanted = slotSet{}, len(f.keySlots)
	if line[len(line)-1] != '}' || f.readObject(&f.root, line, 0) != len(line) {
		return nil
	}
	if f.latest == nil || f.seen != f.latestSeen {
		f.choosePlan(chosen)
	}
	return f.latest
}

func (f *jsonFinder) choosePlan(chosen chosenNames) {
	seen := f.seen
	if f.latest, f.latestSeen = f.plans[seen], seen; f.latest != nil {
		return
	}
	if len(f.plans) == mostRemembered {
		clear(f.plans)
	}
	has := seen
	p := namedPlan("JSON", chosen, func(name string) int {
		if slot, ok := f.slots[name]; ok && has.has(slot) {
			return slot
		}
		return -1
	})
	if f.har {
		p = newPlan(&layout{name: "HAR", own: harNames, unit: time.Millisecond}, chosen, p.find)
	}
	f.plans[seen], f.latest = p, p
	// A layout's own best names for the two cannot be outranked by a later member.
	url, _, _ := strings.Cut(p.layout.own[partURL], " ")
	host, _, _ := strings.Cut(p.layout.own[partHost], " ")
	if f.keyOnly && p.find(url) >= 0 && p.find(host) >= 0 {
		f.keySlots = [2]int{p.find(url), p.find(host)}
	}
}

// readObject returns the index after the object that starts at i, or -1. It recurses only into
// the parents of known names, and the line ends in a brace, which keeps each index inside it.
func (f *jsonFinder) readObject(o *jsonObject, line []byte, i int) int {
	if i = skipSpace(line, i+1); line[i] == '}' {
		return i + 1
	}
	for previous := &o.start; ; {
		m := previous.next
		if m != nil && m.isAt(line[i:]) {
			i += len(m.written)
		} else if m, i = f.readName(o, line, skipSpace(line, i)); m == nil {
			return -1
		} else {
			previous.next = m
		}
		start := skipSpace(line, i)
		switch {
		case line[start] == '"':
			if i = nextByte(line, start+1, '"') + 1; line[i-2] == '\\' {
				i = closingQuote(line, start+1) + 1
			}
		case line[start] == '{' && m.inside != nil:
			if i = f.readObject(m.inside, line, start); f.wanted == 0 {
				return i
			}
		default:
			i = valueEnd(line, start)
		}
		if i <= start || i >= len(line) {
			return -1
		}
		if m.slot >= 0 && f.keep(m.slot, line[start:i:i]) {
			return len(line)
		}
		if i = skipSpace(line, i); line[i] == '}' {
			return i + 1
		} else if line[i] != ',' {
			return -1
		}
		previous, i = m, skipSpace(line, i+1)
	}
}

// keep notes the first value of a name, and reports whether the rest of the line is not needed.
func (f *jsonFinder) keep(slot int, value []byte) (enough bool) {
	if !f.seen.has(slot) {
		f.seen.add(slot)
		f.values[slot] = value
		if (slot == f.keySlots[0] || slot == f.keySlots[1]) && value[0] == '"' && len(value) > len(`"-"`) {
			f.wanted--
		}
	}
	return f.wanted == 0
}

// readName returns the member whose name starts at i, and the index after its colon.
func (f *jsonFinder) readName(o *jsonObject, line []byte, i int) (*jsonMember, int) {
	name, _, ok := cutQuoted(line[i:])
	if !ok {
		return nil, 0
	}
	colon := skipSpace(line, i+len(name)+2)
	if line[colon] != ':' {
		return nil, 0
	}
	m := o.members[string(name)]
	if m != nil {
		return m, colon + 1
	}
	m = &jsonMember{written: string(line[i : colon+1]), slot: -1}
	if n := len(m.written); n >= 8 {
		m.words = [3]uint64{wordAt(line, i), wordAt(line, i+n/2-4), wordAt(line, i+n-8)}
	}
	full := o.prefix + string(new(scratch).unescape(name))
	if slot, ok := f.slots[full]; ok {
		m.slot = slot
	}
	if f.parents[full] {
		m.inside = &jsonObject{prefix: full + "."}
	}
	if f.remembered += 1 + len(name)/64; f.remembered > mostRemembered {
		f.remembered, f.root.members, f.root.start.next = 0, nil, nil
	}
	if o.members == nil {
		o.members = map[string]*jsonMember{}
	}
	o.members[string(name)] = m
	return m, colon + 1
}

func skipSpace(line []byte, i int) int {
	for line[i] <= ' ' {
		i++
	}
	return i
}

// valueEnd is the index after the value that starts at i and is no string, or -1.
func valueEnd(line []byte, i int) int {
	if line[i] != '{' && line[i] != '[' {
		for line[i] > ',' && line[i] != '}' || line[i] == '+' {
			i++
		}
		return i
	}
	for depth := 0; i < len(line); i++ {
		switch line[i] {
		case '"':
			if i = closingQuote(line, i+1); i < 0 {
				return -1
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return -1
}

// validJSON takes the faster check for a line that cannot be nested too deeply.
func validJSON(line []byte) bool {
	if len(line) <= deepest || bytes.Count(line, []byte("["))+bytes.Count(line, []byte("{")) <= deepest {
		return gjson.ValidBytes(line)
	}
	return json.Valid(line)
}
