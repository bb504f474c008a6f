package httprules

import (
	"net/url"
	"unicode/utf8"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/evenkeel/evenkeel/internal/recordjson"
)

// view is text as a string, without a copy. It must not be kept.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// validText is s as it reads once recordjson.AppendString has written it.
func validText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return gjson.ParseBytes(recordjson.AppendString(nil, s)).Str
}

// unescapeQuery leaves text whose escapes are broken as it is.
func unescapeQuery(s string) string {
	if unescaped, err := url.QueryUnescape(s); err == nil {
		return unescaped
	}
	return s
}

// byteSet is built once, where strings.ContainsAny builds its set at each call.
type byteSet [256]bool

func newByteSet(members string) *byteSet {
	set := new(byteSet)
	for i := range len(members) {
		set[members[i]] = true
	}
	return set
}

// next is the index of the first member at or after from, or else the text's length.
func (set *byteSet) next(text string, from int) int {
	for from < len(text) && !set[text[from]] {
		from++
	}
	return from
}

func (set *byteSet) anyIn(text string) bool { return set.next(text, 0) < len(text) }

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isUpper(c byte) bool { return c >= 'A' && c <= 'Z' }

func isLetter(c byte) bool { return isUpper(c &^ 0x20) }

func isAlphanumeric(c byte) bool { return isDigit(c) || isLetter(c) }

func isHex(c byte) bool { return isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'f' }

func allDigits(s string) bool {
	for i := range len(s) {
		if !isDigit(s[i]) {
			return false
		}
	}
	return s != ""
}
