package httprules

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Type is the kind of value that a field holds.
type Type string

// The types. They are stored in rules.
const (
	Empty     Type = "empty" // null, "", [] or {}, which every type allows
	Boolean   Type = "boolean"
	Integer   Type = "integer"
	Number    Type = "number"
	UUID      Type = "uuid"
	Date      Type = "date"
	Timestamp Type = "timestamp"
	String    Type = "string"
	Any       Type = "any" // JSON values of several types
)

// mostDigits is what survives in a reader that holds numbers as float64.
const mostDigits = 15

// field is one of a shipped request's fields.
type field struct {
	name  string
	value gjson.Result
}

// isText reports a field of a query, header or form, where everything is text.
// The "7" of a JSON body is a string because its sender said so.
func (f field) isText() bool { return !strings.HasPrefix(f.name, jsonPrefix) }

// isMasked reports a value that says nothing of its field's type. One order
// number in many looks like a card's, and must not make the others strings.
func (f field) isMasked() bool { return f.value.Str == Masked }

// kind is the narrowest type that allows the field's value.
func (f field) kind() Type {
	switch text := f.value.Str; f.value.Type {
	case gjson.True, gjson.False:
		return Boolean
	case gjson.Number:
		if strings.ContainsAny(f.value.Raw, ".eE") {
			return Number
		}
		return Integer
	case gjson.String:
		if kind := literalKind(text); kind != String && f.isText() {
			return kind
		}
		return stringKind(text)
	default:
		return Empty
	}
}

// literalKind takes for a number only text that JSON can write unchanged, so
// 007 and 1e5 stay strings.
func literalKind(text string) Type {
	if text == "true" || text == "false" {
		return Boolean
	}
	if len(text) > len("-.")+mostDigits {
		return String
	}
	whole, fraction, decimal := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	switch {
	case !allDigits(whole) || whole[0] == '0' && len(whole) > 1 || len(whole)+len(fraction) > mostDigits:
		return String
	case !decimal:
		return Integer
	case allDigits(fraction):
		return Number
	}
	return String
}

func stringKind(text string) Type {
	parses := func(layout string) bool {
		_, err := time.Parse(layout, text)
		return err == nil
	}
	switch dated := len(text) >= len(time.DateOnly) && text[4] == '-' && text[7] == '-'; {
	case text == "":
		return Empty
	case dated && len(text) == len(time.DateOnly) && parses(time.DateOnly):
		return Date
	case dated && parses(time.RFC3339):
		return Timestamp
	case isUUID(text):
		return UUID
	}
	return String
}

const uuidBytes = 36

func isUUID(text string) bool {
	const form = "00000000-0000-0000-0000-000000000000"
	if len(text) != uuidBytes {
		return false
	}
	for i := range len(form) {
		if c := text[i]; form[i] == '-' && c != '-' || form[i] == '0' && !isHex(c) {
			return false
		}
	}
	return true
}

func (t Type) isLiteral() bool { return t == Boolean || t == Integer || t == Number }

// widen gives the narrowest type that allows both.
func (t Type) widen(other Type, text bool) Type {
	switch {
	case t == other || other == Empty:
		return t
	case t == Empty:
		return other
	case t == Integer && other == Number || t == Number && other == Integer:
		return Number
	case t != Any && (text || !t.isLiteral() && !other.isLiteral()):
		return String
	}
	return Any
}

// allows reports whether the field's value is of this type.
func (t Type) allows(f field) bool {
	return t == String && f.value.Type == gjson.String || t.widen(f.kind(), f.isText()) == t
}
