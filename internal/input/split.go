package input

// splitLine is the latest line that a container runtime had split into pieces.
type splitLine struct {
	start  Position
	joined []byte

	// between are the other stream's lines among the pieces, until each is read. Only a
	// reader of requests notes them: for the others they are part of the record's value.
	between []lineSpan
}

// lineSpan is one line of an extended one.
type lineSpan struct{ from, to, number int64 }

// join extends the current line over the pieces that follow. It returns false if the rest is yet to come.
func (p *logParser) join(next piece) bool {
	start, stream := p.lines.lineStart(), next.stream
	p.split = splitLine{start: start, joined: p.split.joined[:0]}
	for {
		if next.stream == stream { // A line on the other stream may come between two pieces.
			if p.scratch = p.scratch[:0]; next.escaped {
				next.text = p.scratch.unescape(next.text)
			}
			if p.split.joined = append(p.split.joined, next.text...); !next.partial {
				return true
			}
		}
		from := p.lines.here().Offset - start.Offset
		if !p.lines.extend() {
			if p.lines.unfinished() {
				p.lines.back(start)
				p.split.between = nil
				return false
			}
			return true
		}
		if next = pieceOf(p.lines.Bytes()[from:]); next.stream == 0 {
			p.lines.back(Position{start.Offset + from, p.lines.Number() - 1})
			p.lines.trimTo(from)
			return true
		}
		if next.stream != stream && p.onlyRequests {
			p.split.between = append(p.split.between, lineSpan{from, int64(len(p.lines.Bytes())), p.lines.Number()})
		}
	}
}

// nextBetween reports whether a line that was passed over in joining holds a request.
func (p *logParser) nextBetween(into *record) bool {
	for s := &p.split; len(s.between) > 0; {
		span := s.between[0]
		s.between = s.between[1:]
		if line := p.lines.Bytes()[span.from:span.to]; p.deliver(into, p.parse(line), line, span.number) {
			return true
		}
	}
	return false
}
