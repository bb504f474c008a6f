package input

import "bytes"

// mostPrefixes bounds what is taken off one line.
const mostPrefixes = 8

// startsPlainly is the quick way out for the usual line, which starts with an IPv4 address.
func startsPlainly(line []byte) bool {
	return len(line) > 4 && isDigit(line[0]) && (line[3] == '.' || line[2] == '.' || line[1] == '.')
}

// peel takes off one thing that a container runtime, syslog or a tool put in front of a line.
// It returns nil if there is none.
func peel(line []byte) (rest []byte, was traits) {
	if len(line) == 0 || startsPlainly(line) {
		return nil, 0
	}
	switch line[0] {
	case '{', '"', '#':
		return nil, 0
	case ' ', '\t', 0: // A log that was truncated under its writer starts with zeros.
		return bytes.TrimLeft(line, " \t\x00"), 0
	case 0xef: // Files that were joined by cat keep their byte-order marks.
		if hasPrefix(line, "\ufeff") {
			return line[len("\ufeff"):], 0
		}
	case 0x1b: // Compose colours its prefix.
		_, rest, _ = cutByte(line, 'm')
		return rest, 0
	case '[':
		if hasPrefix(line, "[pod/") {
			_, rest = cutWord(line)
		}
		return rest, podName
	case '<':
		return afterPriority(line), syslogPrefix
	}
	if len(line) > 16 && line[3] == ' ' && line[6] == ' ' && line[9] == ':' && line[12] == ':' && monthOf(line) > 0 {
		_, rest = cutWord(line[15:])
		if word, after := cutWord(rest); !isTag(word) { // It is the machine's name.
			rest = after
		}
		return rest, syslogPrefix
	}
	word, rest := cutWord(line)
	switch {
	case startsWithTimestamp(word):
		return afterTimestamp(rest)
	case isTag(word):
		return rest, syslogPrefix
	}
	for len(rest) > 0 && rest[0] == ' ' {
		rest = rest[1:]
	}
	if len(rest) > 1 && rest[0] == '|' && (rest[1] == ' ' || rest[1] == 0x1b) {
		return bytes.TrimPrefix(rest[1:], []byte(" ")), composed
	}
	return afterFileName(line, word), fileName
}

func startsWithTimestamp(text []byte) bool {
	return len(text) >= len("2006-01-02T15:04:05") && text[10] == 'T' && text[4] == '-' && text[7] == '-' && text[13] == ':' && isDigit(text[0])
}

// isTag reports a word such as "nginx:" or "haproxy[7]:".
func isTag(word []byte) bool {
	n := len(word)
	return n > 1 && word[n-1] == ':' && word[n-2] != ':' && string(word) != "unix:"
}

func afterTimestamp(text []byte) (rest []byte, was traits) {
	if isCRI(text) {
		return text[len("stdout F "):], criPrefix
	}
	if startsPlainly(text) && hasPrefix(text[max(bytes.IndexByte(text, ' '), 0):], " - ") {
		return text, timestamped
	}
	_, rest = cutWord(text)
	if tag, rest := cutWord(rest); isTag(tag) && text[0] != '{' {
		return rest, syslogPrefix
	}
	return text, timestamped
}

func isCRI(text []byte) bool {
	return (hasPrefix(text, "stdout ") || hasPrefix(text, "stderr ")) && len(text) > 8 && (text[7] == 'F' || text[7] == 'P') && text[8] == ' '
}

// afterPriority reads syslog's <134>, and with it the whole header of RFC 5424.
func afterPriority(line []byte) []byte {
	priority, rest, _ := cutByte(line[1:], '>')
	if !allDigits(priority) {
		return nil
	}
	if !hasPrefix(rest, "1 ") {
		return rest
	}
	for range 6 { // the version, the time, the machine, the program, its process and the message's type
		_, rest = cutWord(rest)
	}
	if hasPrefix(rest, "- ") {
		return rest[2:]
	}
	if hasPrefix(rest, "[") { // Inside structured data, a "]" is escaped.
		for i := 1; i+1 < len(rest); i++ {
			if rest[i] == '\\' {
				i++
			} else if rest[i] == ']' && rest[i+1] == ' ' {
				return rest[i+2:]
			}
		}
	}
	return rest
}

// afterFileName reads what grep puts in front: "access.log.1:", and with -n a line's number too.
func afterFileName(line, word []byte) []byte {
	if len(word) < len("log:::1") {
		return nil
	}
	name, rest, ok := cutByte(word, ':')
	if !ok || allDigits(rest) || !bytes.Contains(name, []byte("log")) {
		return nil
	}
	if number, after, _ := cutByte(rest, ':'); allDigits(number) && startsPlainly(after) {
		rest = after
	}
	return line[len(word)-len(rest):]
}

// dockerPiece is the size at which Docker splits a long line.
const dockerPiece = 16 << 10

// piece is what one line of a container runtime's file holds of the program's output.
type piece struct {
	text    []byte // still with its JSON escapes, if Docker wrote it
	stream  byte   // 'o' for standard output, 'e' for errors; 0 if this is no such line
	escaped bool
	partial bool // the program's line goes on in the next piece
}

func pieceOf(line []byte) piece {
	const start, between = `{"log":"`, `","stream":"std`
	if hasPrefix(line, start) {
		end := closingQuote(line, len(start))
		if end < 0 || !hasPrefix(line[end:], between) || line[len(line)-1] != '}' {
			return piece{}
		}
		text, whole := bytes.CutSuffix(line[len(start):end], []byte(`\n`))
		if whole {
			text = bytes.TrimSuffix(text, []byte(`\r`))
		}
		return piece{text, line[end+len(between)], true, !whole && len(text) >= dockerPiece}
	}
	if startsWithTimestamp(line) {
		if _, rest := cutWord(line); isCRI(rest) {
			return piece{text: rest[len("stdout F "):], stream: rest[3], partial: rest[7] == 'P'}
		}
	}
	return piece{}
}
