package input

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"
)

// view is text as a string, without a copy. It must not be kept.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// unview is the reverse of view. The bytes must not be changed, and are never nil.
func unview(text string) []byte {
	if text == "" {
		return []byte{}
	}
	return unsafe.Slice(unsafe.StringData(text), len(text))
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func allDigits(text []byte) bool {
	for _, c := range text {
		if !isDigit(c) {
			return false
		}
	}
	return len(text) > 0
}

func isDash(text []byte) bool { return len(text) == 1 && text[0] == '-' }

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

func cutByte(text []byte, separator byte) (before, after []byte, found bool) {
	if i := bytes.IndexByte(text, separator); i >= 0 {
		return text[:i:i], text[i+1:], true
	}
	return text, nil, false
}

// nextByte is the index of the first c at or after from, or else the text's length. Most fields
// are so short that a call of bytes.IndexByte costs more than a look at eight bytes at a time.
func nextByte(text []byte, from int, c byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for near := min(from+24, len(text)-8); from <= near; from += 8 {
		word := wordAt(text, from) ^ ones*uint64(c)
		if zeros := (word - ones) &^ word & highs; zeros != 0 {
			return from + bits.TrailingZeros64(zeros)/8
		}
	}
	if i := bytes.IndexByte(text[from:], c); i >= 0 {
		return from + i
	}
	return len(text)
}

func wordAt(text []byte, i int) uint64 { return binary.LittleEndian.Uint64(text[i : i+8]) }

// cutWord is cutByte for a space that is near.
func cutWord(text []byte) (word, rest []byte) {
	if i := nextByte(text, 0, ' '); i < len(text) {
		return text[:i:i], text[i+1:]
	}
	return text, nil
}

func trimEnd(text []byte) []byte {
	for len(text) > 0 && text[len(text)-1] <= ' ' {
		text = text[:len(text)-1]
	}
	return text
}

// closingQuote is the index of the first quote at or after from that no backslash escapes, or -1.
func closingQuote(text []byte, from int) int {
	for start := from; ; from++ {
		if from = nextByte(text, from, '"'); from == len(text) {
			return -1
		}
		slashes := 0
		for from-slashes > start && text[from-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return from
		}
	}
}

// cutQuoted cuts a quoted string off the front.
func cutQuoted(text []byte) (inside, rest []byte, ok bool) {
	if len(text) > 0 && text[0] == '"' {
		if end := closingQuote(text, 1); end > 0 {
			return text[1:end:end], text[end+1:], true
		}
	}
	return nil, nil, false
}

// scratch holds the texts of one line that differ from what is written there.
type scratch []byte

// unescape undoes the escapes of JSON and the \xNN of web servers. A backslash that starts
// none of them stays. The libraries' functions for this allocate.
func (s *scratch) unescape(text []byte) []byte {
	i := bytes.IndexByte(text, '\\')
	if i < 0 {
		return text
	}
	out := *s
	for ; i < len(text); i = nextByte(text, 0, '\\') {
		out, text = appendUnescaped(append(out, text[:i]...), text[i:])
	}
	return s.keep(append(out, text...))
}

// keep takes the scratch with more appended to it, and returns what is new.
func (s *scratch) keep(longer []byte) []byte {
	start := len(*s)
	*s = longer
	return longer[start:len(longer):len(longer)]
}

var escapedBytes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v'}

// appendUnescaped reads the one escape that text starts with.
func appendUnescaped(out, text []byte) (longer, rest []byte) {
	if len(text) > 1 && escapedBytes[text[1]] != 0 {
		return append(out, escapedBytes[text[1]]), text[2:]
	}
	if c, ok := hexAfter(text, `\x`, 2); ok {
		return append(out, byte(c)), text[4:]
	}
	r, ok := hexAfter(text, `\u`, 4)
	if !ok {
		return append(out, '\\'), text[1:]
	}
	if low, ok := hexAfter(text[6:], `\u`, 4); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
		return utf8.AppendRune(out, utf16.DecodeRune(r, low)), text[12:]
	}
	return utf8.AppendRune(out, r), text[6:]
}

func hexAfter(text []byte, prefix string, digits int) (rune, bool) {
	if len(text) < len(prefix)+digits || !hasPrefix(text, prefix) {
		return 0, false
	}
	n, err := strconv.ParseUint(view(text[len(prefix):len(prefix)+digits]), 16, 16)
	return rune(n), err == nil
}
