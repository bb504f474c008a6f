package httprules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/evenkeel/evenkeel/internal/recordjson"
)

// What one request may hold. The rest is left out, and its record says so.
const (
	MaxFields     = 1000
	MaxFieldBytes = 512 << 10 // of all fields, as shipped
	MaxNameBytes  = 1024
	MaxBodyBytes  = 1 << 20
	MaxDepth      = 32
)

// jsonPrefix begins the names of the fields that come with a type of their own.
const jsonPrefix = "body"

type pair struct{ name, value string }

// request is an HTTP request, whatever it was logged in.
type request struct {
	time, client, status string
	method, host, path   string
	query                string // as in a URL
	parameters           []pair // of the query, where the log has already split it
	headers              []pair
	form                 []pair
	bodyType, body       string
}

func (r *request) header(name string) string {
	for _, h := range r.headers {
		if strings.EqualFold(h.name, name) {
			return h.value
		}
	}
	return ""
}

// Encoder turns requests into records. What it returns is valid until its next call.
type Encoder struct {
	masker masker

	key, value []byte
	omitted    string
	repeats    map[string]int // of the names in value
	fieldsAt   int
}

// NewEncoder returns an encoder, which is for one goroutine.
func NewEncoder(masking Masking) *Encoder {
	return &Encoder{masker: masker{Masking: masking}, repeats: map[string]int{}, key: []byte{}}
}

// Key is the host and the path of the latest request.
func (e *Encoder) Key() []byte { return e.key }

// Value is the latest request's record.
func (e *Encoder) Value() []byte { return e.value }

func (e *Encoder) encode(r *request) {
	e.masker.field("")
	e.key = append(append(e.key[:0], e.masker.accounts(r.host[strings.LastIndexByte(r.host, '@')+1:])...), e.masker.inside(r.path)...)
	e.omitted = ""
	clear(e.repeats)

	e.value = append(e.value[:0], `{"v":1`...)
	if r.time != "" {
		e.value = recordjson.AppendString(append(e.value, `,"time":`...), r.time)
	}
	if r.client != "" {
		e.value = recordjson.AppendString(append(e.value, `,"client":`...), e.masker.accounts(r.client))
	}
	if len(r.status) == 3 && allDigits(r.status) && r.status[0] != '0' {
		e.value = append(append(e.value, `,"status":`...), r.status...)
	}
	e.value = append(e.value, `,"fields":{`...)
	e.fieldsAt = len(e.value)
	if r.method != "" {
		e.addText("", "method", r.method)
	}
	e.addQuery("query.", r.query)
	for _, p := range r.parameters {
		e.addText("query.", p.name, p.value)
	}
	for _, h := range r.headers {
		name, value := e.mask(h.name, h.value) // while capitals still part the name's words
		e.add("header."+strings.ToLower(name), value, false)
	}
	e.addBody(r)
	e.value = append(e.value, '}')
	if e.omitted != "" {
		e.value = recordjson.AppendString(append(e.value, `,"omitted":`...), e.omitted)
	}
	e.value = append(e.value, '}')
}

func (e *Encoder) omit(format string, limit int) {
	if e.omitted == "" {
		e.omitted = fmt.Sprintf(format, limit)
	}
}

func (e *Encoder) full() bool {
	if len(e.repeats) < MaxFields {
		return false
	}
	e.omit("fields after the first %d", MaxFields)
	return true
}

// add appends a field, whose value is JSON if raw. The second of a name is name[1].
func (e *Encoder) add(name, value string, raw bool) {
	if e.full() {
		return
	}
	if len(name) > MaxNameBytes {
		e.omit("a field whose name is over %d bytes", MaxNameBytes)
		return
	}
	name = validText(name)
	for first := name; e.repeats[name] > 0; e.repeats[first]++ {
		name = first + "[" + strconv.Itoa(e.repeats[first]) + "]"
	}
	e.repeats[name] = 1
	out := e.value
	if len(out) > e.fieldsAt {
		out = append(out, ',')
	}
	if out = append(recordjson.AppendString(out, name), ':'); raw {
		out = append(out, value...)
	} else {
		out = recordjson.AppendString(out, value)
	}
	if len(out)-e.fieldsAt > MaxFieldBytes {
		e.omit("fields beyond %d KiB", MaxFieldBytes>>10)
		return
	}
	e.value = out
}

func (e *Encoder) mask(name, value string) (safeName, safeValue string) {
	e.masker.field(name)
	safeName = e.masker.inside(name)
	// A name that holds a secret is a text cut at its first "=", and the rest may hold more.
	if safeName == Masked || e.masker.secret(name) {
		return safeName, Masked
	}
	return safeName, e.masker.inside(value)
}

func (e *Encoder) addText(prefix, name, value string) {
	name, value = e.mask(name, value)
	e.add(prefix+name, value, false)
}

func (e *Encoder) addQuery(prefix, query string) {
	for part := range strings.SplitSeq(query, "&") {
		if part == "" {
			continue
		}
		if e.full() {
			return
		}
		name, value, _ := strings.Cut(part, "=")
		e.addText(prefix, unescapeQuery(name), unescapeQuery(value))
	}
}

// addBody ships no body that it cannot take apart, since it could not mask it.
func (e *Encoder) addBody(r *request) {
	bodyType := strings.ToLower(cmp.Or(r.bodyType, r.header("content-type")))
	body := strings.TrimSpace(r.body)
	isForm := strings.Contains(bodyType, "x-www-form-urlencoded")
	switch {
	case len(r.form) > 0 && (body == "" || !isForm):
		for _, p := range r.form {
			e.addText("form.", p.name, p.value)
		}
	case body == "":
	case len(body) > MaxBodyBytes:
		e.omit("a body of over %d MiB", MaxBodyBytes>>20)
	case (body[0] == '{' || body[0] == '[') && json.Valid([]byte(body)): // often sent under another type
		e.masker.field("")
		e.addJSON(jsonPrefix, gjson.Parse(body), 0)
	case isForm && startsAsForm(body) || bodyType == "" && looksLikeForm(body):
		e.addQuery("form.", body)
	default:
		e.omit("a body of %d bytes that is neither a form nor valid JSON", len(r.body))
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
		case e.masker.secret(key.Str) || labelled && strings.HasPrefix(strings.ToLower(key.Str), "value"):
			e.add(name+"."+e.masker.inside(key.Str), Masked, false)
		default:
			e.addJSON(name+"."+e.masker.inside(key.Str), member, depth)
		}
		return true
	})
	return members
}
