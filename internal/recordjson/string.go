package recordjson

import (
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// plain marks the bytes that stand for themselves in a JSON string.
var plain = func() (set [256]bool) {
	for b := ' '; b <= '~'; b++ {
		set[b] = b != '"' && b != '\\'
	}
	return set
}()

// AppendString appends a JSON string that is safe to show on a terminal. A byte
// that is not UTF-8 is written as in a URL, %FF, where encoding/json would
// replace it. Use AppendBytes for text that must be read back exactly.
func AppendString[Text string | []byte](line []byte, text Text) []byte {
	line = append(line, '"')
	copied := 0
	for i := 0; i < len(text); {
		if plain[text[i]] {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(string(text[i:min(i+utf8.UTFMax, len(text))]))
		switch {
		case r == utf8.RuneError && size == 1:
			line = fmt.Appendf(append(line, text[copied:i]...), "%%%02X", text[i])
			copied = i + size
		case r < utf8.RuneSelf || !strconv.IsPrint(r):
			line = AppendEscape(append(line, text[copied:i]...), r)
			copied = i + size
		}
		i += size
	}
	return append(append(line, text[copied:]...), '"')
}

// AppendEscape appends the escape that stands for r inside a JSON string.
func AppendEscape(line []byte, r rune) []byte {
	switch r {
	case '"', '\\':
		return append(line, '\\', byte(r))
	case '\n':
		return append(line, `\n`...)
	case '\t':
		return append(line, `\t`...)
	}
	for _, unit := range utf16.AppendRune(nil, r) {
		line = fmt.Appendf(line, `\u%04x`, unit)
	}
	return line
}
