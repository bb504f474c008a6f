package term

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Printable makes users' text safe on a terminal. Control characters, line
// breaks, invisible characters and bytes that are not UTF-8 become Go escapes.
func Printable(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case strconv.IsPrint(r):
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
		s = s[size:]
	}
	return out.String()
}
