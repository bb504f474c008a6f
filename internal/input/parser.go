package input

import (
	"errors"
	"fmt"
	"slices"
)

// RequestParser reads the requests of one log, a line at a time. It takes off a line's
// prefixes, finds the layout that fits the rest, and has that layout's plan pick the parts.
// Apart from a #Fields line, what came before a line decides only which layout is tried first.
type RequestParser struct {
	chosen   chosenNames
	target   part // see chosenNames.target
	keyOnly  bool // Only Host and Path are needed.
	asLogged bool // "-" and the log's escapes stay.

	given      *pattern     // the user's format, which shuts out all other layouts
	declared   *declaration // the latest #Fields line
	patterns   []*pattern
	endings    []*pattern // of the common log
	common     *plan
	latest     *pattern // what the latest line of text matched; nil for the common log
	latestHost []byte
	json       *jsonFinder
	textual    [][]byte // the values of a line of text
	fields     map[string]Field

	// These describe the current line.
	request Request
	plan    *plan
	values  [][]byte // by the plan's slots
	source  source
	rest    []byte // what is still to be read, or the whole of a JSON object
	traits  traits
	scratch scratch
}

// source says how the values of a line are written.
type source uint8

const (
	fromText        source = iota
	fromCommon             // text whose ending has not been read yet
	fromEscapedText        // text with JSON's escapes
	fromJSON
	fromCells // text without escapes
)

// finding is what a line holds.
type finding uint8

const (
	foundOther finding = iota
	foundRequest
	foundDamage    // JSON that is broken
	foundDirective // a line such as #Fields
)

// NewRequestParser heeds the config's LogFormat and Fields.
func NewRequestParser(config Config) (*RequestParser, error) {
	chosen, err := parseChosen(config.Fields)
	if err != nil {
		return nil, err
	}
	p := &RequestParser{chosen: chosen, target: chosen.target(), fields: map[string]Field{}}
	p.request.parser = p
	switch {
	case hasPrefix([]byte(config.LogFormat), fieldsDirective):
		p.declare([]byte(config.LogFormat))
	case config.LogFormat != "":
		if p.given, err = parseLogFormat(config.LogFormat); err != nil {
			return nil, fmt.Errorf("--log-format: %w", err)
		}
		p.latest = p.given
		if p.adopt(p.given, p.given.plan.layout, nil); !p.given.plan.hasTarget() {
			return nil, errors.New("--log-format has no request: it needs $request, $request_uri or $uri, or Apache's %r or %U. " +
				"Put it in single quotes, or the shell takes each $name away")
		}
	}
	common := builtIn()[commonLayout]
	p.common = p.adopt(&common, commonLayout, nil).plan
	for _, l := range commonEndings {
		ending := builtIn()[l]
		p.endings = append(p.endings, p.adopt(&ending, commonLayout, common.names))
	}
	return p, nil
}

// adopt gives a pattern its plan. Its values follow those of the names before.
func (p *RequestParser) adopt(pattern *pattern, l *layout, before []string) *pattern {
	names := slices.Concat(before, pattern.names)
	pattern.plan = newPlan(l, p.chosen, indexIn(names))
	p.makeRoom(len(names))
	return pattern
}

func (p *RequestParser) makeRoom(values int) {
	p.textual = append(p.textual, make([][]byte, max(values-len(p.textual), 0))...)
}

// loadPatterns waits for the first line that needs them, since most logs have none.
func (p *RequestParser) loadPatterns() {
	for _, l := range textLayouts {
		pattern := builtIn()[l]
		p.patterns = append(p.patterns, p.adopt(&pattern, l, nil))
	}
}

// Parse returns the request in a line, or nil. It is valid until the next call.
func (p *RequestParser) Parse(line []byte) *Request {
	if p.parse(line) != foundRequest {
		return nil
	}
	return &p.request
}

func (p *RequestParser) parse(line []byte) finding {
	p.scratch, p.traits = p.scratch[:0], 0
	found := p.find(line, 0)
	if found == foundRequest && !p.keyOnly {
		p.describe()
	}
	return found
}

// find tries what is left after all the prefixes first. A layout's own first field may look
// like a prefix, as a load balancer's time does, so then it tries with each of them put back.
func (p *RequestParser) find(line []byte, depth int) finding {
	before, found := p.traits, foundOther
	if depth < mostPrefixes && !startsPlainly(line) {
		if rest, was := peel(line); len(rest) > 0 {
			if was == timestamped && p.latest != nil && p.latest.startsWithTime && !startsWithTimestamp(rest) && p.matchLayout(p.latest, line) {
				return foundRequest
			}
			p.traits |= was
			if found = p.find(rest, depth+1); found == foundRequest || found == foundDirective {
				return found
			}
			p.traits = before
		}
	}
	switch {
	case len(line) == 0:
		return foundOther
	case line[0] == '#':
		return p.readDirective(line)
	case (line[0] != '{' || p.given != nil) && p.matchText(line):
		return foundRequest
	case line[0] == '{':
		p.traits = before
		return p.findInJSON(trimEnd(line), depth)
	}
	p.traits = before
	return found
}

func (p *RequestParser) matchText(line []byte) bool {
	if p.given != nil {
		return p.matchLayout(p.given, line)
	}
	if p.declared != nil && p.matchDeclared(line) {
		return true
	}
	if p.latest != nil && p.matchLayout(p.latest, line) {
		return true
	}
	if p.values = p.textual; p.matchCommon(line) {
		p.latest = nil
		return true
	}
	if p.patterns == nil {
		p.loadPatterns()
	}
	for _, pattern := range p.patterns {
		if pattern != p.latest && p.matchLayout(pattern, line) {
			p.latest = pattern
			return true
		}
	}
	return false
}

func (p *RequestParser) matchLayout(pattern *pattern, line []byte) bool {
	rest, ok := pattern.match(line, p.textual)
	if !ok {
		return false
	}
	p.plan, p.values, p.source = pattern.plan, p.textual, pattern.source
	if !p.keyOnly || len(p.chosen) > 0 {
		pattern.matchMore(rest, p.values)
	}
	return p.locate()
}

func (p *RequestParser) findInJSON(line []byte, depth int) finding {
	if piece := pieceOf(line); piece.stream != 0 && depth < mostPrefixes {
		p.traits |= dockerJSON
		return p.find(p.scratch.unescape(piece.text), depth+1)
	}
	if p.json == nil {
		p.json = newJSONFinder(p.chosen, p.keyOnly)
	}
	plan := p.json.read(line, p.chosen)
	if plan == nil || !p.keyOnly && !validJSON(line) {
		return foundDamage
	}
	p.plan, p.values, p.source, p.rest = plan, p.json.values, fromJSON, line
	if p.given == nil && p.isAccessLine() && p.locate() {
		return foundRequest
	}
	if inner := p.pick(partLine); len(inner) > 0 && depth < mostPrefixes {
		p.traits |= wrapped
		if found := p.find(trimEnd(inner), depth+1); found != foundDamage {
			return found
		}
	}
	return foundOther
}

// isAccessLine turns away the errors and debugging lines in which a server repeats a request.
func (p *RequestParser) isAccessLine() bool {
	return p.plan.logger < 0 || hasPrefix(p.text(p.values[p.plan.logger]), p.plan.layout.logger)
}
