package input

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// pattern splits the lines of one text layout into values.
type pattern struct {
	start    string // what precedes the first field
	steps    []step
	required int // the steps of the layout's format; those of its more follow
	names    []string
	plan     *plan
	source   source

	startsWithTime bool
}

// builtIn holds the compiled tables of layouts, without plans.
var builtIn = sync.OnceValue(func() map[*layout]pattern {
	patterns := map[*layout]pattern{}
	for _, l := range slices.Concat(textLayouts, commonEndings, []*layout{commonLayout}) {
		p, _ := compile(l, false) // A test reads a line of each.
		patterns[l] = *p
	}
	return patterns
})

// step is a field and the text that follows it.
type step struct {
	until string
	ends  ending
	holds content
}

// ending says how the end of a field is found.
type ending uint8

const (
	atSpace    ending = iota // at the first space, where until must be
	atText                   // at the first until
	atQuote                  // at the first until that no backslash escapes
	atListEnd                // like atSpace, but "a, b" and "a : b" are one field
	atProtocol               // like atText, after the two spaces of a request line
	atZone                   // like atText, after the space in a common log's time
	atSlash                  // before the "/" that starts the next field
	atLineEnd
)

// content is what a field must look like. It tells similar layouts apart.
type content uint8

const (
	anything content = iota
	number
	moment
	addresses
)

var contents = map[string]content{
	"status": number, "response_code": number, "elb_status_code": number, "bytes_received": number, "received_bytes": number,
	"bytes_sent": number, "body_bytes_sent": number, "request_length": number, "request_time": number, "duration_ms": number,
	"time": moment, "start_time": moment, "time_local": moment, "time_iso8601": moment,
}

var variable = regexp.MustCompile(`\$(\w+|\{[^}]+\})`)

// compile reads a layout's format. In one that the user gave, a field may hold spaces wherever
// the text after it shows its end.
func compile(l *layout, usersOwn bool) (*pattern, error) {
	format := l.format + l.more
	texts := variable.Split(format, -1)
	p := &pattern{start: texts[0], required: len(variable.FindAllString(l.format, -1))}
	for _, name := range variable.FindAllString(format, -1) {
		p.names = append(p.names, strings.Trim(name, "${}"))
	}
	// The text between format and more is split, so that a line may end there.
	optional := variable.Split(l.more, 2)
	for i, name := range p.names {
		s := step{until: texts[i+1], holds: contents[name]}
		last := i == len(p.names)-1
		if i == p.required-1 && !last {
			s.until, last = strings.TrimSuffix(s.until, optional[0]), true
		}
		switch {
		case s.until == "" && !last && !slices.Contains([]string{"request_uri", "uri"}, p.names[i+1]):
			return nil, fmt.Errorf("nothing stands between $%s and $%s, so they cannot be told apart", name, p.names[i+1])
		case s.until == "" && !last:
			s.ends = atSlash
		case strings.HasSuffix(texts[i], `"`) && strings.HasPrefix(s.until, `"`):
			s.ends = atQuote
		case s.until == "" && usersOwn && s.holds != number && !oneWord(name):
			s.ends = atLineEnd
		case s.until != "" && s.until[0] != ' ':
			s.ends = atText
		case s.until == "":
		case name == "request":
			s.ends = atProtocol
		case name == "time_local":
			s.ends = atZone
		case usersOwn && len(s.until) > 1 && s.holds == anything && !oneWord(name):
			s.ends = atText
		case strings.HasSuffix(name, "forwarded_for") || strings.HasPrefix(name, "upstream_") && name != "upstream_service_time":
			s.ends = atListEnd
		}
		if name == "http_x_forwarded_for" && !usersOwn {
			s.holds = addresses
		}
		p.steps = append(p.steps, s)
	}
	p.startsWithTime = p.start == "" && len(p.steps) > 0 && p.steps[0].holds == moment
	if p.required < len(p.steps) { // The text that starts more is matched by a step of its own, whose value is empty.
		p.steps = slices.Insert(p.steps, p.required, step{until: optional[0], ends: atText})
		p.names = slices.Insert(p.names, p.required, "")
	}
	return p, nil
}

// oneWord keeps a line that does not fit the user's format from putting other fields into its host.
func oneWord(name string) bool {
	return name == "remote_addr" || slices.Contains(strings.Fields(usualNames[partHost]), name)
}

// match fills in the values of the layout's format, and returns what follows them.
func (p *pattern) match(line []byte, values [][]byte) (rest []byte, ok bool) {
	if !hasPrefix(line, p.start) {
		return nil, false
	}
	rest, matched := matchSteps(p.steps[:p.required], line[len(p.start):], values)
	return rest, matched == p.required
}

// matchMore fills in the other values, and leaves nil those that the line lacks.
func (p *pattern) matchMore(rest []byte, values [][]byte) {
	more, matched := p.steps[p.required:], 0
	if len(more) > 0 && hasPrefix(rest, more[0].until) {
		rest, matched = matchSteps(more, rest, values[p.required:])
	}
	clear(values[p.required+matched : len(p.steps)])
	if matched > 0 && matched < len(more) && len(rest) > 0 { // The line ends in this field.
		if last := more[matched]; last.ends == atQuote && closingQuote(rest, 0) == len(rest)-1 {
			values[p.required+matched] = rest[:len(rest)-1]
		} else if last.ends != atQuote && bytes.IndexByte(rest, ' ') < 0 {
			values[p.required+matched] = rest
		}
	}
}

func matchSteps(steps []step, text []byte, values [][]byte) (rest []byte, matched int) {
	values, from := values[:len(steps)], 0
	for i := range steps {
		s := &steps[i]
		var end int
		if s.ends == atSpace {
			end = nextByte(text, from, ' ')
		} else if end = s.end(text, from); end < 0 {
			return text[from:], i
		}
		if s.ends == atSpace && !s.followsAt(text, end) || s.holds != anything && !s.holds.allows(text[from:end]) {
			return text[from:], i
		}
		values[i], from = text[from:end:end], end+len(s.until)
	}
	return text[from:], len(steps)
}

// followsAt compares byte by byte, since the text after a field is short.
func (s *step) followsAt(text []byte, at int) bool {
	if len(text)-at < len(s.until) {
		return false
	}
	for i := range len(s.until) {
		if text[at+i] != s.until[i] {
			return false
		}
	}
	return true
}

// end is where the field that starts at from ends and until follows, or -1.
func (s *step) end(text []byte, from int) int {
	switch s.ends {
	case atQuote:
		for ; ; from++ {
			if from = closingQuote(text, from); from < 0 || s.followsAt(text, from) {
				return from
			}
			if len(s.until) > 1 && hasPrefix(text[from:], s.until[:2]) {
				return -1 // The field ends here, and another layout's text follows.
			}
		}
	case atSlash:
		return nextByte(text, from, '/')
	case atLineEnd:
		return len(text)
	case atListEnd:
		if end := listEnd(text, from); s.followsAt(text, end) {
			return end
		}
		return -1
	case atProtocol:
		from += bytes.Index(text[from:], []byte(" HTTP/")) + 1
	case atZone:
		from += bytes.IndexByte(text[from:], ' ') + 1
	case atSpace, atText:
	}
	for ; from < len(text); from++ {
		if from = nextByte(text, from, s.until[0]); s.followsAt(text, from) {
			return from
		}
	}
	return -1
}

func listEnd(text []byte, from int) int {
	for end := from; ; end++ {
		if end = nextByte(text, end, ' '); hasPrefix(text[end:], " : ") {
			end += 2
		} else if end == from || end == len(text) || text[end-1] != ',' {
			return end
		}
	}
}

func (c content) allows(value []byte) bool {
	switch {
	case len(value) == 0:
		return c == number // nginx's escape=json writes nothing for "-".
	case c == number:
		return (isDigit(value[0]) || value[0] == '-' || value[0] == '+') && (isDigit(value[len(value)-1]) || len(value) == 1)
	case c == moment:
		return isDigit(value[0])
	}
	return isDash(value) || isAddress(clientOf(value))
}
