package recordjson

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzRecordJSON(f *testing.F) {
	for _, seed := range []string{"", `"\`, "é\n\t\r\x7f\u009b\u202e😀\U000e0001", "\xed\xa0\x80"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		encoded := AppendBytes(nil, append([]byte{}, text...))
		var plain string
		var binary struct{ Base64 []byte }
		into := any(&plain)
		if !utf8.Valid(text) {
			into = &binary
		}
		if err := json.Unmarshal(encoded, into); err != nil || plain+string(binary.Base64) != string(text) {
			t.Errorf("%q became %s: %v", text, encoded, err)
		}
		if strings.ContainsFunc(string(encoded), func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("%q is not printable", encoded)
		}
	})
}
