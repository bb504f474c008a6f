package term

import (
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/evenkeel/evenkeel/internal/recordjson"
)

// WriteJSON prints a command's result for --json. It also escapes the control
// and invisible characters that encoding/json lets through to a terminal.
func WriteJSON(w io.Writer, result any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return err
	}
	safe := make([]byte, 0, text.Len())
	for _, r := range text.String() {
		if r == '\n' || strconv.IsPrint(r) {
			safe = utf8.AppendRune(safe, r)
		} else {
			safe = recordjson.AppendEscape(safe, r)
		}
	}
	_, err := w.Write(safe)
	return err
}
