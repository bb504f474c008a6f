package recordjson

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const endOfText = -1

var errCutShort = errors.New("the line ends inside the record; each record must be on one line, as jq -c writes it")

// scanner reads the tokens of one line of JSON.
type scanner struct {
	rest []byte

	// unescaped holds the line's strings that differ from their spelling. It is
	// never nil, so that an empty string is not taken for null.
	unescaped []byte
}

func (s *scanner) reset(line []byte) {
	if s.unescaped == nil {
		s.unescaped = []byte{}
	}
	s.rest, s.unescaped = line, s.unescaped[:0]
}

// peek skips spaces and returns the next byte, or endOfText.
func (s *scanner) peek() int {
	for ; len(s.rest) > 0; s.rest = s.rest[1:] {
		if b := s.rest[0]; b != ' ' && b != '\t' && b != '\r' && b != '\n' {
			return int(b)
		}
	}
	return endOfText
}

// take moves past the next byte if it is b.
func (s *scanner) take(b byte) bool {
	if s.peek() != int(b) {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

// null moves past the next token if it is null.
func (s *scanner) null() (found bool) {
	if s.peek() == 'n' {
		s.rest, found = bytes.CutPrefix(s.rest, []byte("null"))
	}
	return found
}

func (s *scanner) unexpected(want string) error {
	if s.peek() == endOfText {
		return errCutShort
	}
	return fmt.Errorf("want %s at %.20q", want, s.rest)
}

// text reads a string. One without escapes is a part of the line.
func (s *scanner) text() ([]byte, error) {
	if !s.take('"') {
		return nil, s.unexpected("a string")
	}
	for start := len(s.unescaped); ; {
		rest, n, bits := s.rest, 0, byte(0)
		for ; n < len(rest) && rest[n] != '"' && rest[n] != '\\'; n++ {
			bits |= rest[n]
		}
		switch {
		case n == len(rest):
			return nil, errCutShort
		case bits >= utf8.RuneSelf && !utf8.Valid(rest[:n]):
			return nil, errors.New(`the text is not UTF-8: save the file as UTF-8, and write other bytes as {"base64":"..."}`)
		}
		s.rest = rest[n+1:]
		if rest[n] == '"' && len(s.unescaped) == start {
			return rest[:n], nil
		}
		if s.unescaped = append(s.unescaped, rest[:n]...); rest[n] == '"' {
			return s.unescaped[start:], nil
		}
		if err := s.escape(); err != nil {
			return nil, err
		}
	}
}

// escape reads what follows a backslash.
func (s *scanner) escape() error {
	if len(s.rest) == 0 {
		return errCutShort
	}
	if i := strings.IndexByte(`"\/bfnrt`, s.rest[0]); i >= 0 {
		s.unescaped, s.rest = append(s.unescaped, "\"\\/\b\f\n\r\t"[i]), s.rest[1:]
		return nil
	}
	spelling := s.rest
	r, ok := s.codeUnit("u")
	if ok && utf16.IsSurrogate(r) {
		low, _ := s.codeUnit(`\u`)
		r = utf16.DecodeRune(r, low)
		ok = r != utf8.RuneError
	}
	if !ok {
		return fmt.Errorf("the backslash before %.12q stands for no character", spelling)
	}
	s.unescaped = utf8.AppendRune(s.unescaped, r)
	return nil
}

// codeUnit reads a prefix and four hexadecimal digits.
func (s *scanner) codeUnit(prefix string) (rune, bool) {
	digits, found := bytes.CutPrefix(s.rest, []byte(prefix))
	if !found || len(digits) < 4 {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(digits[:4]), 16, 16)
	s.rest = digits[4:]
	return rune(unit), err == nil
}
