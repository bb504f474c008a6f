package term

import (
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const keyLabelCells = 120

// KeyLabel shows a key as text. It adds quotes where the key's ends would not show.
func KeyLabel(key string) string {
	if key == "" {
		return `"" (empty key)`
	}
	label := Printable(key)
	if label[0] == '"' || strings.TrimSpace(label) != label {
		label = strconv.Quote(key)
	}
	return Shortened(label, keyLabelCells)
}

// Shortened cuts out the middle, since long keys such as URLs tend to differ at their ends.
func Shortened(text string, cells int) string {
	width := ansi.StringWidth(text)
	if width <= cells {
		return text
	}
	end := ansi.TruncateLeft(text, width-(cells-1)/2, "…") // a cell longer if the cut falls in a wide character
	return ansi.Truncate(text, cells-ansi.StringWidth(end), "") + end
}
