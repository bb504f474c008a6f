package input

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// keyer makes the records of requests. It keys each by host and path, or by the fields that --key names.
type keyer struct {
	*RequestParser
	joiner keyJoiner
	notes  *notes

	onlyRequests bool // Other lines are no records.
	rows         bool // The lines are a table's, which has no comments.
	isRequest    bool
	notedPlan    *plan
	notedTraits  traits
}

func newKeyer(config Config, notes *notes) keyer {
	p, _ := NewRequestParser(config) // The config has been validated.
	p.asLogged = len(config.KeyFields) > 0
	p.keyOnly = config.Want != WantRequests && !config.Describe && !p.asLogged
	return keyer{RequestParser: p, joiner: newKeyJoiner(config), notes: notes, onlyRequests: config.Want == WantRequests}
}

// deliver makes a record of what was just parsed, or tallies it and returns false.
func (k *keyer) deliver(into *record, found finding, value []byte, line int64) bool {
	into.key, into.value, into.line = nil, value, line
	k.isRequest = found == foundRequest
	switch {
	case k.isRequest:
		if into.key = k.key(); k.plan != k.notedPlan || k.traits&^k.notedTraits != 0 {
			k.notedPlan, k.notedTraits = k.plan, k.traits
			k.notes.layouts.add(k.plan.layout.name, k.traits)
		}
		return true
	case found == foundDirective:
	case !k.onlyRequests && (value[0] != '#' || k.rows):
		return true
	case found == foundDamage:
		k.notes.damaged.Add(k.notes.file, line)
	default:
		k.notes.skip(line)
	}
	return false
}

func (k *keyer) key() []byte {
	r := &k.request
	switch {
	case len(k.joiner.names) > 0:
		if r.Query == nil {
			r.Query = []byte{} // A request without a query still has a key.
		}
		for i, name := range k.joiner.names {
			k.joiner.parts[i] = r.Field(name)
		}
		return k.joiner.join()
	case r.Host == nil:
		return r.Path
	}
	k.joiner.key = r.AppendKey(k.joiner.key[:0])
	return k.joiner.key
}

// logParser reads a log of requests in any layout, a line each.
type logParser struct {
	keyer
	lines *Lines
	split splitLine

	// usual means that only keys are asked for, and that the latest line was of a common log with no prefix.
	usual bool

	// declares means that the log starts with a #Fields line, and may have more.
	declares bool
}

func newLogParser(lines *Lines, config Config, notes *notes) (*logParser, error) {
	p := &logParser{keyer: newKeyer(config, notes), lines: lines}
	trial := newKeyer(config, nil)
	trial.keyOnly = false
	unseen := trial.chosen.names()
	var present []string
	var comments, requests int
	var keyed bool
	var first string
	shown := sample(lines, func(line []byte) bool {
		switch found := trial.parse(line); {
		case found == foundRequest:
			requests++
			unseen = slices.DeleteFunc(unseen, func(name string) bool { return trial.plan.slot(name) >= 0 })
			if keyed = keyed || trial.key() != nil; !keyed {
				present = trial.appendPartNames(present)
			}
		case found == foundDirective || line[0] == '#':
			comments++
		case pieceOf(line).partial:
			keyed = true // It is judged once it is whole.
		case first == "":
			first = string(line[:min(len(line), 100)])
		}
		return keyed && len(unseen) == 0
	})
	p.declares = trial.declared != nil
	switch {
	case shown == comments || keyed && len(unseen) == 0:
		return p, nil
	case len(unseen) > 0 && (requests > 0 || strings.HasPrefix(first, "{")):
		if strings.HasPrefix(first, "{") || trial.source == fromJSON {
			if err := checkFields(lines, unseen); err != nil {
				return nil, err
			}
		}
		if requests > 0 {
			return nil, fmt.Errorf("no field %q in the first %d lines, which were read as %s", unseen[0], shown, trial.plan.layout.name)
		}
	case requests > 0:
		return nil, fmt.Errorf("none of the first %d lines has %s; they have %s", shown, listNames(config.KeyFields), listNames(present))
	}
	return nil, noRequests(config, shown, first)
}

func (k *keyer) appendPartNames(names []string) []string {
	for _, name := range requestFieldNames {
		if k.request.Field(name) != nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// noRequests suits its advice to the first line that could not be read.
func noRequests(config Config, lines int, first string) error {
	var advice string
	switch text := strings.TrimSpace(first); {
	case config.LogFormat != "":
		advice = "No line fits --log-format."
	case startsDocument([]byte(text)) || strings.HasPrefix(text, "[{"):
		advice = "This is one JSON document. Read a HAR file with --format har, or turn an array into lines with jq -c '.[]'."
	case strings.HasPrefix(text, "{"):
		advice = "A JSON object must be whole, and have a URL or a path. Name that field with --field url=NAME."
	default:
		advice = "It is in no access log format that is known. Paste its nginx log_format or Apache LogFormat into --log-format.\n" +
			"For a table use --format csv, and for one key a line --format keys."
	}
	switch config.Want {
	case WantRecords:
		advice += "\nFor other data, say where the key is with -K or --key, or use --format lines for no keys."
	case WantKeys:
		advice += "\nFor other data, say where the key is with -K or --key."
	case WantRequests:
	}
	return fmt.Errorf("no request in the first %d lines, which start with %.40q\n%s", lines, cmp.Or(first, "#"), advice)
}

func (p *logParser) next(into *record) bool {
	for {
		if len(p.split.between) > 0 && p.nextBetween(into) {
			return true
		}
		if !p.lines.Scan() {
			return false
		}
		line, number := p.lines.Bytes(), p.lines.Number()
		if p.usual && p.declared == nil {
			if key := p.usualKey(line); key != nil {
				into.key, into.value, into.line = key, line, number
				return true
			}
		}
		if isBlank(line) {
			continue
		}
		text := line
		if !startsPlainly(line) && (line[0] != '{' || len(line) > dockerPiece) {
			if first := pieceOf(line); first.partial {
				if !p.join(first) {
					return false
				}
				text, line = p.split.joined, p.lines.Bytes()
			}
		}
		if p.deliver(into, p.parse(text), line, number) {
			p.usual = p.isRequest && p.keyOnly && p.source == fromCommon && p.traits&^virtualHost == 0
			return true
		}
	}
}

// usualKey takes the short cut, also behind a virtual host once the summary knows of those.
func (p *logParser) usualKey(line []byte) []byte {
	if startsPlainly(line) {
		return pathOfUsualLine(line)
	}
	if host, rest := cutWord(line); p.notedTraits&virtualHost != 0 && startsPlainly(rest) && p.isHost(host) {
		if path := pathOfUsualLine(rest); path != nil {
			p.joiner.key = append(append(p.joiner.key[:0], host...), path...)
			return p.joiner.key
		}
	}
	return nil
}

// keysParser reads one key a line. For a reader of requests, that is a URL or a path.
type keysParser struct {
	keyer
	lines *Lines
}

var keysLayout = &layout{name: "one key a line"}

func newKeysParser(lines *Lines, config Config, notes *notes) *keysParser {
	p := &keysParser{newKeyer(config, notes), lines}
	p.plan, p.values, p.source = newPlan(keysLayout, nil, indexIn([]string{"url"})), p.textual, fromCells
	return p
}

func (p *keysParser) next(into *record) bool {
	for p.lines.Scan() {
		line := p.lines.Bytes()
		switch {
		case isBlank(line):
		case p.onlyRequests:
			if p.values[0] = line; p.deliver(into, p.readValues(), line, p.lines.Number()) {
				return true
			}
		default:
			if p.notedPlan == nil {
				p.notedPlan = p.plan
				p.notes.layouts.add(keysLayout.name, 0)
			}
			into.key, into.value, into.line = line, line, p.lines.Number()
			return true
		}
	}
	return false
}

// readValues makes a request of values that the caller has filled in.
func (p *RequestParser) readValues() finding {
	if p.scratch = p.scratch[:0]; !p.locate() {
		return foundOther
	}
	if !p.keyOnly {
		p.describe()
	}
	return foundRequest
}
