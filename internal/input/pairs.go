package input

import (
	"bytes"
	"cmp"

	"github.com/tidwall/gjson"
)

// MaxPairs is how many headers, parameters or form fields of one request are of use.
const MaxPairs = 1000

// Pair is a header, a parameter or a field of a form.
type Pair struct{ Name, Value []byte }

// appendPairs reads {"a": "1"}, {"a": ["1", "2"]}, [{"name": "a", "value": "1"}],
// [["a", "1"]] and the lines of "a: 1".
func appendPairs(pairs []Pair, written []byte) []Pair {
	add := func(name string, value gjson.Result) bool {
		if !value.IsArray() {
			pairs = append(pairs, Pair{unview(name), textOf(value)})
			return len(pairs) <= MaxPairs
		}
		value.ForEach(func(_, one gjson.Result) bool {
			pairs = append(pairs, Pair{unview(name), textOf(one)})
			return len(pairs) <= MaxPairs
		})
		return len(pairs) <= MaxPairs
	}
	list := gjson.Parse(view(written))
	list.ForEach(func(name, item gjson.Result) bool {
		switch {
		case list.IsObject():
			return add(name.Str, item)
		case item.IsArray():
			return add(item.Get("0").Str, item.Get("1"))
		case item.IsObject():
			var label, file string
			var value gjson.Result
			item.ForEach(func(member, content gjson.Result) bool {
				switch member.Str {
				case "name", "key":
					label = cmp.Or(label, content.Str)
				case "value":
					value = content
				case "fileName":
					file = content.Str
				}
				return true
			})
			if file != "" { // An uploaded file cannot be masked, so its name stands for it.
				value = gjson.Result{Type: gjson.String, Str: file}
			}
			return add(label, value)
		}
		pairs = appendHeaderLines(pairs, unview(item.Str))
		return len(pairs) <= MaxPairs
	})
	return pairs
}

func textOf(value gjson.Result) []byte {
	if value.Type == gjson.String || value.Type == gjson.Null {
		return unview(value.Str)
	}
	return unview(value.Raw)
}

func appendHeaderLines(pairs []Pair, text []byte) []Pair {
	for line := range bytes.Lines(text) {
		if name, value, ok := cutByte(line, ':'); ok && len(pairs) <= MaxPairs {
			pairs = append(pairs, Pair{bytes.TrimSpace(name), bytes.TrimSpace(value)})
		}
	}
	return pairs
}

// repeatsURL reports HTTP/2's :path and its like, and a request line that was taken for a header.
func repeatsURL(header Pair) bool {
	return hasPrefix(header.Name, ":") || bytes.IndexByte(header.Name, ' ') >= 0
}
