package input

import "bytes"

// The slots of commonLayout.
const (
	commonHost = iota
	commonClient
	commonUser
	commonTime
	commonRequest
	commonStatus
	commonSize
	commonReferrer
	commonAgent
	commonSlots
)

// matchCommon reads a common or combined log as far as the status, which is all that the key needs:
//
//	[host] [forwarded addresses] client ident user [time] "request line" status size ["referrer" "agent"]
func (p *RequestParser) matchCommon(line []byte) bool {
	quote := bytes.IndexByte(line, '"')
	if quote < 0 {
		return false
	}
	if quote < 2 || line[quote-1] != ' ' || line[quote-2] != ']' { // A user or a list of addresses may be quoted.
		if quote = bytes.Index(line, []byte(`] "`)) + 2; quote < 2 {
			return false
		}
	}
	bracket := quote - len("[02/Jan/2006:15:04:05 -0700] ")
	if bracket < 0 || line[bracket] != '[' {
		bracket = bytes.LastIndexByte(line[:quote-2], '[')
	}
	end := closingQuote(line, quote+1)
	if bracket < 2 || line[bracket-1] != ' ' || end < 0 {
		return false
	}
	statusEnd := end + 2 + statusLength(line[end+1:])
	if statusEnd == end+2 {
		return false
	}
	v, r := p.values[:commonSlots], &p.request
	n, space := bracket-len(" - - "), nextByte(line, 0, ' ')
	switch anonymous := n > 0 && string(line[n:bracket]) == " - - "; {
	case anonymous && space == n:
		v[commonHost], v[commonClient], v[commonUser] = nil, line[:n], line[n+3:n+4]
	case anonymous && startsPlainly(line[space+1:]) && nextByte(line, space+1, ' ') == n && p.isHost(line[:space]):
		v[commonHost], v[commonClient], v[commonUser] = line[:space], line[space+1:n], line[n+3:n+4]
		p.traits |= virtualHost
	case !p.readParties(line[:bracket-1]):
		return false
	}
	v[commonTime], v[commonRequest], v[commonStatus] = line[bracket+1:quote-2], line[quote+1:end], line[end+2:statusEnd]
	p.plan, p.rest, p.source = p.common, line[statusEnd:], fromCommon
	if len(p.chosen) > 0 {
		p.readCommonEnding()
		return p.locate()
	}
	r.Host = v[commonHost]
	return r.setRequestLine(v[commonRequest])
}

// pathOfUsualLine is a short cut to the path in most lines of most logs: an IPv4 address, no user,
// a time of the usual length and a path. It returns nil for any other line.
func pathOfUsualLine(line []byte) []byte {
	const anonymous, method = " - - [", len(` - - [02/Jan/2006:15:04:05 -0700] "`)
	rest := line[nextByte(line, 0, ' '):]
	if len(rest) <= method || string(rest[:len(anonymous)]) != anonymous || string(rest[method-3:method]) != `] "` {
		return nil
	}
	rest = rest[method:]
	start, end := methodLength(rest)+1, bytes.IndexByte(rest, '"')
	protocol := end - len(" HTTP/1.1")
	if start == 1 || protocol <= start || string(rest[start-1:start+1]) != " /" || string(rest[protocol:protocol+6]) != " HTTP/" ||
		rest[protocol-1] == ' ' || rest[end-1] == '\\' || statusLength(rest[end+1:]) == 0 {
		return nil
	}
	path, _, _ := cutByte(rest[start:protocol], '?')
	return path
}

// isHost remembers the latest, which most lines share with the one before.
func (p *RequestParser) isHost(word []byte) bool {
	if len(word) == 0 || string(word) != string(p.latestHost) {
		if kindOf(word) != wordHost || len(bare(word)) != len(word) {
			return false
		}
		p.latestHost = append(p.latestHost[:0], word...)
	}
	return true
}

// statusLength is that of the status after the space that text starts with, or 0. Traefik logs "-" where it has none.
func statusLength(text []byte) int {
	if len(text) >= 4 && text[0] == ' ' && isDigit(text[1]) && isDigit(text[2]) && isDigit(text[3]) && (len(text) == 4 || text[4] == ' ') {
		return 3
	}
	if hasPrefix(text, " - ") {
		return 1
	}
	return 0
}

// readCommonEnding reads what follows the status.
func (p *RequestParser) readCommonEnding() {
	v, rest := p.values, p.rest
	v[commonSize], v[commonReferrer], v[commonAgent], p.source = nil, nil, nil, fromText
	if len(rest) == 0 {
		return
	}
	v[commonSize], rest = cutWord(rest[1:])
	if v[commonReferrer], rest, _ = cutQuoted(rest); len(rest) == 0 {
		return
	}
	if v[commonAgent], rest, _ = cutQuoted(rest[1:]); len(rest) == 0 {
		return
	}
	for _, ending := range p.endings {
		if more, ok := ending.match(rest, v[commonSlots:]); ok {
			ending.matchMore(more, v[commonSlots:])
			p.plan = ending.plan
			return
		}
	}
}

// readParties reads what stands before the time. It goes from the right, where the layout is fixed.
func (p *RequestParser) readParties(text []byte) bool {
	v := p.values
	v[commonHost], v[commonClient] = nil, nil
	front, user := cutLastWord(text)
	front, ident := cutLastWord(front)
	if !isDash(ident) && !isDash(user) {
		if dash := bytes.LastIndex(text, []byte(" - ")); dash > 0 { // The user's name has spaces.
			front, ident, user = text[:dash], text[dash+1:dash+2], text[dash+3:]
		} else if first, _ := cutWord(text); kindOf(first) == wordUnknown {
			return false // Three words of any kind would pass.
		}
	}
	if len(front) == 0 { // The ident is left out.
		v[commonClient], v[commonUser] = ident, user
		return isDash(user) && kindOf(ident) == wordAddress
	}
	switch v[commonUser] = user; kindOf(ident) {
	case wordHost: // lighttpd and many others log the host in the place of the ident.
		v[commonHost] = bare(ident)
	case wordAddress, wordServer:
		front = text[:len(front)+1+len(ident)]
	default:
	}
	if bytes.IndexByte(front, ' ') < 0 {
		v[commonClient] = front
	} else {
		p.readFront(front)
	}
	if v[commonHost] != nil {
		p.traits |= virtualHost
	}
	return true
}

// readFront finds the client among several words. One becomes the host only if it plainly is
// one and all the others are accounted for: a timestamp or a pod's name in the key hides any skew.
func (p *RequestParser) readFront(front []byte) {
	var host, client, last []byte
	var unknown bool
	for front != nil {
		var word []byte
		word, front = cutWord(front)
		kind := kindOf(word)
		if kind == wordNeutral {
			continue
		}
		switch last = word; {
		case host == nil && (kind == wordHost || kind == wordServer && client == nil && front != nil):
			host = word
		case kind == wordUnknown || kind == wordHost && front != nil:
			unknown, client = true, nil
		case client == nil:
			client = word
		default:
			p.traits |= forwarded
		}
	}
	if client == nil {
		if client = last; len(host) > 0 && &host[0] == &last[0] {
			host = nil // Alone, a name is the client's.
		}
	}
	if p.values[commonClient] = client; unknown {
		p.traits |= unknownWords
	} else if host != nil && p.values[commonHost] == nil {
		p.values[commonHost] = bare(host)
	}
}

func cutLastWord(text []byte) (before, word []byte) {
	space := bytes.LastIndexByte(text, ' ')
	return text[:max(space, 0)], text[space+1:]
}

type wordKind int

const (
	wordUnknown wordKind = iota
	wordNeutral          // "-", a number, or the "unknown" of a proxy
	wordAddress          // an IP address, or any member of a list
	wordServer           // an IP address with a port that is too low for a client's
	wordHost             // a name with a dot or a port
)

func kindOf(word []byte) wordKind {
	text := bare(word)
	if len(text) < 2 || allDigits(text) || string(text) == "unknown" {
		return wordNeutral
	}
	name, port := cutPort(text)
	switch address := isAddress(name); {
	case word[len(word)-1] == ',' || address && (port == nil || len(port) > 4) || string(text) == "unix:":
		return wordAddress
	case address:
		return wordServer
	}
	dot := -1
	for i, c := range name {
		if c == '.' {
			dot = i
		} else if !isLetter(c) && !isDigit(c) && c != '-' && c != '_' && c != '*' {
			return wordUnknown
		}
	}
	// The last label starts with a letter, unlike the end of a date or of a version.
	if name = bytes.TrimSuffix(name, []byte(".")); dot == len(name) {
		dot = bytes.LastIndexByte(name, '.')
	}
	if dot+1 < len(name) && isLetter(name[dot+1]) && (dot > 0 || port != nil || string(name) == "localhost") {
		return wordHost
	}
	return wordUnknown
}

// bare takes the quotes, brackets and commas off a word.
func bare(word []byte) []byte {
	for len(word) > 0 && (word[0] == '"' || word[0] == '(' || word[0] == '\\') {
		word = word[1:]
	}
	for n := len(word); n > 0 && (word[n-1] == '"' || word[n-1] == ')' || word[n-1] == ',' || word[n-1] == '\\'); n-- {
		word = word[:n-1]
	}
	if n := len(word); n > 1 && word[0] == '[' && word[n-1] == ']' {
		return word[1 : n-1]
	}
	return word
}

// cutPort reads name:80 and [::1]:80. An IPv6 address without brackets has no port.
func cutPort(text []byte) (name, port []byte) {
	colon := len(text) - 1
	for colon > 0 && isDigit(text[colon]) {
		colon--
	}
	switch {
	case colon < 1 || colon == len(text)-1 || text[colon] != ':':
		return text, nil
	case text[0] == '[' && text[colon-1] == ']':
		return text[1 : colon-1], text[colon+1:]
	case bytes.IndexByte(text[:colon], ':') >= 0 && bytes.IndexByte(text[:colon], '.') < 0:
		return text, nil
	}
	return text[:colon], text[colon+1:]
}

// isAddress goes by the shape alone. netip would allocate an error for each word that is none.
func isAddress(text []byte) bool {
	var dots, colons, letters int
	for i, c := range text {
		switch {
		case isDigit(c):
		case c == '.':
			dots++
		case c == ':':
			colons++
		case (c|0x20)-'a' < 6:
			letters++
		case c == '%' && colons > 1:
			return isAddress(text[:i])
		default:
			return false
		}
	}
	return colons == 0 && dots == 3 && letters == 0 || colons >= 6 || colons > 1 && bytes.Contains(text, []byte("::"))
}

// clientOf gives the first address of a list, without its port.
func clientOf(logged []byte) []byte {
	if len(logged) == 0 {
		return logged
	}
	first, _, _ := cutByte(logged, ',')
	name, _ := cutPort(bare(first))
	return name
}
