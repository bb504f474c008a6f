// Package shell writes users' text into commands that we print.
package shell

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"al.essio.dev/pkg/shellescape"
)

// Quote makes text one word of a command that is safe both to show and to
// paste. What a terminal cannot show is spelt out in $'...', which bash, zsh
// and POSIX.1-2024 know. No word can hold a zero byte.
func Quote(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return shellescape.Quote(text)
	}
	var word strings.Builder
	for _, b := range []byte(text) {
		// With only plain characters left, a shell that lacks $'...' still runs nothing.
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&word, `\%03o`, b)
		} else {
			word.WriteByte(b)
		}
	}
	return "$'" + word.String() + "'"
}

// Command quotes each word.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}
