package httprules

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/evenkeel/evenkeel/internal/input"
)

// addBody ships no body that it cannot take apart, since it could not mask it.
func (e *Encoder) addBody(r *input.Request) {
	if len(r.Body)+len(r.Form) == 0 {
		return
	}
	bodyType := strings.ToLower(cmp.Or(view(r.BodyType), view(header(r, "content-type"))))
	body := strings.TrimSpace(view(r.Body))
	isForm := strings.Contains(bodyType, "x-www-form-urlencoded")
	switch {
	case len(r.Form) > 0 && (body == "" || !isForm):
		e.addPairs(&e.form, r.Form)
	case body == "":
	case len(body) > MaxBodyBytes:
		e.omit("a body of over %d MiB", MaxBodyBytes>>20)
	case (body[0] == '{' || body[0] == '[') && json.Valid([]byte(body)): // often sent under another type
		e.masker.field("")
		e.addJSON(jsonPrefix, gjson.Parse(body), 0)
	case isForm && startsAsForm(body) || bodyType == "" && looksLikeForm(body):
		e.addQuery(&e.form, body)
	default:
		e.omit("a body of %d bytes that is neither a form nor valid JSON", len(r.Body))
	}
}

// startsAsForm doubts the content type, which curl -d gives to any body.
func startsAsForm(body string) bool {
	name, _, _ := strings.Cut(body, "=")
	return !strings.ContainsAny(name, "{\r\n<>\"") && !strings.HasPrefix(name, "--")
}

func looksLikeForm(body string) bool {
	return startsAsForm(body) && strings.Contains(body, "=") && !strings.ContainsAny(body, " \r\n<>\"")
}

func (e *Encoder) addJSON(name string, value gjson.Result, depth int) {
	switch {
	case value.Type == gjson.String:
		e.add(name, e.masker.inside(value.Str), false)
	case value.Type == gjson.Number && e.masker.accounts(value.Raw) != value.Raw:
		e.add(name, Masked, false)
	case value.Type != gjson.JSON:
		e.add(name, value.Raw, true)
	case depth == MaxDepth:
		e.omit("JSON nested deeper than %d", MaxDepth)
	case len(name) > MaxNameBytes:
		e.add(name, "", false) // which refuses it
	default:
		if e.addMembers(name, value, depth+1) == 0 {
			e.add(name, strings.Join(strings.Fields(value.Raw), ""), true) // {} or []
		}
	}
}

func (e *Encoder) addMembers(name string, value gjson.Result, depth int) (members int) {
	isObject, labelled, kept := value.IsObject(), e.masker.labelled(value), e.masker.keepAccounts
	value.ForEach(func(key, member gjson.Result) bool {
		members++
		if e.masker.keepAccounts = kept; isObject {
			e.masker.field(key.Str)
		}
		switch {
		case e.full():
			return false
		case !isObject && labelled && members == 2:
			e.add(name+"[1]", Masked, false)
		case !isObject:
			e.addJSON(name+"["+strconv.Itoa(members-1)+"]", member, depth)
		case e.masker.secret(key.Str) || labelled && isLabelledValue(key.Str):
			e.add(name+"."+e.masker.inside(key.Str), Masked, false)
		default:
			e.addJSON(name+"."+e.masker.inside(key.Str), member, depth)
		}
		return true
	})
	return members
}
