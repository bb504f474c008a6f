package input

import (
	"bytes"
	"slices"
)

// locate sets the request's host, path and query from the line's values, and reports whether it has a path.
func (p *RequestParser) locate() bool {
	r := &p.request
	r.Host, r.Query, r.Method, r.Protocol = nil, nil, nil, nil
	line := p.pick(partRequest)
	located := len(line) > 0 && r.setRequestLine(line)
	if !located && len(line) > 0 && methodLength(line) == len(line) {
		r.Method = line
	}
	var target []byte
	if p.target == partNone || p.target == partURL {
		target = p.pick(partURL)
	}
	// A server may have rewritten its "uri" or "path", but never the request line.
	if isAbsent(target) && (!located || p.target == partPath) {
		if target, located = p.pick(partPath), false; isAbsent(target) && p.target != partPath && hasPrefix(line, "/") {
			target = line
		}
	}
	if !isAbsent(target) {
		located = r.setURL(target)
	}
	if located && (r.Host == nil || p.chosen[partHost] != "") {
		if host := p.loggedHost(); !isAbsent(host) {
			r.Host = withoutPassword(host)
		}
	}
	return located
}

func (p *RequestParser) loggedHost() []byte {
	for _, slot := range p.plan.slots[partHost] {
		// nginx calls its catch-all server "_". In a table, a bare "host" is as often the client's name.
		if host := p.text(p.values[slot]); !isAbsent(host) && string(host) != "_" && (slot != p.plan.bareHost || p.source != fromCells && !isAddress(host)) {
			return host
		}
	}
	if len(p.plan.slots[partHeaders]) > 0 {
		p.request.Headers = p.pairs(p.request.Headers, partHeaders)
		for _, header := range p.request.Headers {
			if bytes.EqualFold(header.Name, []byte("host")) {
				return header.Value
			}
		}
	}
	return nil
}

// describe sets the rest of a request that has been located.
func (p *RequestParser) describe() {
	if p.source == fromCommon {
		p.readCommonEnding()
	}
	r, plan := &p.request, p.plan
	if method := p.pick(partMethod); method != nil {
		r.Method = method
	}
	if protocol := p.pick(partProtocol); protocol != nil {
		r.Protocol = protocol
	}
	r.Client, r.User, r.Time = clientOf(p.pick(partClient)), p.pick(partUser), p.pick(partTime)
	if plan.bareHost >= 0 && isAddress(p.text(p.values[plan.bareHost])) {
		r.Client = p.text(p.values[plan.bareHost])
	}
	if plan.date >= 0 && len(r.Time) > 2 && r.Time[2] == ':' {
		date := p.text(p.values[plan.date])
		r.Time = p.scratch.keep(append(append(append(append(p.scratch, date...), 'T'), r.Time...), plan.zone...))
	}
	r.Status, r.Size, r.Duration = p.pick(partStatus), p.pick(partSize), p.pick(partDuration)
	if len(r.Status) == len("200.0") { // A data frame exports its numbers so.
		r.Status = bytes.TrimSuffix(r.Status, []byte(".0"))
	}
	r.Referrer, r.Agent, r.BodyType, r.Body = p.pick(partReferrer), p.pick(partAgent), p.pick(partBodyType), p.pick(partBody)
	if query := p.pick(partQuery); len(r.Query) == 0 && !isAbsent(query) {
		r.Query = bytes.TrimPrefix(query, []byte("?"))
	}
	if plan.layout.keepsQuotes {
		r.Referrer, r.Agent = withoutQuotes(r.Referrer), withoutQuotes(r.Agent)
	}
	r.Headers, r.Parameters, r.Form = r.Headers[:0], r.Parameters[:0], r.Form[:0]
	if p.source == fromJSON {
		p.describeStructures()
	} else if p.source == fromText && !p.asLogged {
		s := &p.scratch
		r.Query, r.Referrer, r.Agent, r.Body = s.unescape(r.Query), s.unescape(r.Referrer), s.unescape(r.Agent), s.unescape(r.Body)
	}
}

func withoutQuotes(text []byte) []byte {
	if text = bytes.Trim(text, `"`); isAbsent(text) {
		return nil
	}
	return text
}

// describeStructures reads the parts that JSON may hold as objects or lists.
func (p *RequestParser) describeStructures() {
	r := &p.request
	if body := p.structure(partBody); body != nil {
		r.Body = body
	}
	r.Headers = slices.DeleteFunc(p.pairs(r.Headers, partHeaders), repeatsURL)
	if form := p.structure(partForm); form != nil {
		r.Form = appendPairs(r.Form, form)
	}
	// A browser's list of parameters is not always decoded, so its URL is trusted first.
	if query := p.structure(partQuery); query != nil && (len(r.Query) == 0 || p.plan.layout.own[partQuery] == "") {
		if r.Parameters = appendPairs(r.Parameters, query); len(r.Parameters) > 0 {
			r.Query = nil
		}
	}
}

func (p *RequestParser) pairs(reused []Pair, of part) []Pair {
	if written := p.structure(of); written != nil {
		return appendPairs(reused[:0], written)
	}
	return appendHeaderLines(reused[:0], p.pick(of))
}

// structure is the JSON object or list that holds a part, or nil.
func (p *RequestParser) structure(of part) []byte {
	for _, slot := range p.plan.slots[of] {
		if value := p.values[slot]; p.source == fromJSON && (value[0] == '{' || value[0] == '[') {
			return value
		}
	}
	return nil
}

// pick is the text of the best field that has a value for a part.
func (p *RequestParser) pick(of part) []byte {
	if slots := p.plan.slots[of]; len(slots) > 0 {
		return p.best(slots)
	}
	return nil
}

func (p *RequestParser) best(slots []int) (text []byte) {
	for _, slot := range slots {
		if text = p.text(p.values[slot]); !isAbsent(text) {
			return text
		}
	}
	if p.asLogged {
		return text
	}
	return nil
}

func isAbsent(text []byte) bool { return len(text) == 0 || isDash(text) }

// text is what a value says. It is nil for JSON's null, objects and lists.
func (p *RequestParser) text(value []byte) []byte {
	switch {
	case p.source == fromEscapedText:
		return p.scratch.unescape(value)
	case p.source != fromJSON:
		return value
	case value[0] == '"':
		return p.scratch.unescape(value[1 : len(value)-1 : len(value)-1])
	case value[0] == '{' || value[0] == '[' || value[0] == 'n':
		return nil
	}
	return value
}

// logged is a field by the name that its layout has for it.
func (p *RequestParser) logged(name string) (text []byte) {
	if p.source == fromJSON {
		field, ok := p.fields[name]
		if !ok {
			field = NewField(name)
			p.fields[name] = field
		}
		text, _ = field.Find(p.rest)
	} else if slot := p.plan.slot(name); slot >= 0 {
		if text = p.text(p.values[slot]); p.source == fromText && !p.asLogged {
			text = p.scratch.unescape(text)
		}
	}
	if isDash(text) && !p.asLogged {
		return nil
	}
	return text
}
