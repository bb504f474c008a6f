package httprules

import (
	"net/url"
	"strconv"
	"strings"
)

// A template is decided by the shape of each segment alone. Learning it from
// traffic would also find ids that are words, such as /users/alice, but then two
// shippers, or one before and after a restart, would give a path different keys.
//
// Keys and their rules are stored, so a change to what counts as an id needs a
// new version in docs/formats.md.

const (
	mostNameDigits = 2  // as in oauth2, i18n and base64
	shortestRandom = 12 // letters
)

var (
	endsStem = newByteSet(":;")
	endsPart = newByteSet("-_.,+@ ")
)

// appendTemplate appends the path with {id}, {id2} and so on in place of its
// ids, and appends to ids what each stands for.
func appendTemplate(key []byte, ids []pair, path string) ([]byte, []pair) {
	before, rest, more := strings.Cut(path, "/")
	key = append(key, before...)
	for more {
		var segment string
		segment, rest, more = strings.Cut(rest, "/")
		key = append(key, '/')
		if id, length := idOf(segment); length > 0 {
			name := "id"
			if len(ids) > 0 {
				name += strconv.Itoa(len(ids) + 1)
			}
			ids = append(ids, pair{name, id})
			key, segment = append(append(append(key, '{'), name...), '}'), segment[length:]
		}
		key = append(key, segment...)
	}
	return key, ids
}

// idOf gives the id that a segment begins with, decoded, and its length as
// written. An ending that chooses a format or an action, such as .json or
// :cancel, is no part of it.
func idOf(segment string) (id string, length int) {
	stem := segment
	if colon := endsStem.next(segment, 0); colon < len(segment) && (segment[colon] == ';' || isWords(segment[colon+1:])) {
		stem = segment[:colon]
	}
	if id = unescapePath(stem); isEmail(id) {
		return id, len(stem)
	}
	for {
		dot := strings.LastIndexByte(stem, '.')
		if dot <= 0 || dot+1 == len(stem) || !isLetter(stem[dot+1]) || !isName(stem[dot+1:]) {
			break
		}
		stem = stem[:dot]
	}
	if id = unescapePath(stem); !isID(id) {
		return "", 0
	}
	return id, len(stem)
}

func unescapePath(s string) string {
	if strings.Contains(s, "%") {
		if unescaped, err := url.PathUnescape(s); err == nil {
			return unescaped
		}
	}
	return s
}

func isEmail(text string) bool {
	at := strings.IndexByte(text, '@')
	return at > 0 && at+1 < len(text) && isLetter(text[at+1]) && strings.Contains(text[at:], ".")
}

// isID takes a placeholder that a client has sent for an id too, or it would share a template's key and lack its field.
func isID(text string) bool {
	if isVersion(text) {
		return false
	}
	for start := 0; start < len(text); {
		end := endsPart.next(text, start)
		if !isName(text[start:end]) {
			return true
		}
		start = end + 1
	}
	return strings.Contains(text, Masked) || strings.HasPrefix(text, "{id")
}

// isVersion reports v2, v1.1 and v1beta2.
func isVersion(text string) bool {
	if len(text) < 2 || text[0]|0x20 != 'v' || !isDigit(text[1]) || endOfDigits(text, 1) > 1+mostNameDigits {
		return false
	}
	rest := strings.TrimLeft(text[1:], "0123456789.")
	for _, stage := range [...]string{"alpha", "beta"} {
		if number, ok := strings.CutPrefix(rest, stage); ok {
			return number == "" || allDigits(number)
		}
	}
	return rest == ""
}

// isName reports a part that a person named: letters, or words around one short number.
func isName(part string) bool {
	first, capitals, humps := len(part), 0, 0
	for i := len(part) - 1; i >= 0; i-- {
		if isDigit(part[i]) {
			first = i
		} else if isUpper(part[i]) {
			if capitals++; i > 0 && !isUpper(part[i-1]) {
				humps++
			}
		}
	}
	if first == len(part) {
		return len(part) < shortestRandom || humps < 3 || 3*capitals < len(part)
	}
	end := endOfDigits(part, first)
	return end-first <= mostNameDigits && end-first < len(part) && isWords(part[:first]) && isWords(part[end:])
}
