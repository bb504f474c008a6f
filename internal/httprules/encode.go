package httprules

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/evenkeel/evenkeel/internal/input"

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

// EncodeConfig says what a request's record holds.
type EncodeConfig struct {
	Masking Masking

	// Templates keys /orders/42 as /orders/{id}, and makes the id a field.
	Templates bool

	// Include names more logged fields for the record, as input.Request.Field knows them.
	Include []string
}

// Encoder turns requests into records. What it returns is valid until its next call.
type Encoder struct {
	config EncodeConfig
	masker masker
	found  []bool // by config.Include: some request had it

	// Most requests repeat the names and the user agents of others, and judging them is most of the work.
	method, query, headers, form, ids, logged textFields
	browsers                                  memo[string] // referrers and user agents, masked and as JSON

	key, value []byte
	omitted    string
	repeats    map[string]int // of the names in value
	fieldsAt   int
	pathIDs    []pair
	scratch    []byte
}

// textFields are the fields of one part of a request, such as the query, by their names there.
type textFields struct {
	prefix string
	names  memo[textField]
}

type textField struct {
	name   string // in the record
	secret bool
}

// NewEncoder returns an encoder, which is for one goroutine.
func NewEncoder(config EncodeConfig) *Encoder {
	e := &Encoder{config: config, masker: masker{Masking: config.Masking}, found: make([]bool, len(config.Include)), repeats: map[string]int{}, key: []byte{}}
	e.query.prefix, e.headers.prefix, e.form.prefix, e.ids.prefix, e.logged.prefix = "query.", "header.", "form.", "path.", "log."
	return e
}

// Key is the host and the path, or its template, of the latest request.
func (e *Encoder) Key() []byte { return e.key }

// Value is the latest request's record.
func (e *Encoder) Value() []byte { return e.value }

// Incomplete reports whether a part of the latest request was left out.
func (e *Encoder) Incomplete() bool { return e.omitted != "" }

// NeverFound lists the fields to include that no request has had so far.
func (e *Encoder) NeverFound() (names []string) {
	for i, name := range e.config.Include {
		if !e.found[i] {
			names = append(names, name)
		}
	}
	return names
}

// Encode makes the key and the record of a request.
func (e *Encoder) Encode(r *input.Request) {
	e.omitted = ""
	clear(e.repeats)
	e.encodeKey(r)

	e.value = append(e.value[:0], `{"v":1`...)
	if len(r.Time) > 0 {
		e.scratch = r.AppendTime(e.scratch[:0])
		e.value = recordjson.AppendString(append(e.value, `,"time":`...), e.scratch)
	}
	if len(r.Client) > 0 {
		e.value = recordjson.AppendString(append(e.value, `,"client":`...), e.masker.address(view(r.Client)))
	}
	if len(r.Status) == 3 && allDigits(view(r.Status)) && r.Status[0] != '0' {
		e.value = append(append(e.value, `,"status":`...), r.Status...)
	}
	e.value = append(e.value, `,"fields":{`...)
	e.fieldsAt = len(e.value)
	if len(r.Method) > 0 {
		e.addText(&e.method, "method", view(r.Method))
	}
	for _, id := range e.pathIDs { // They are masked already, by what comes before them in the path.
		if field := e.textField(&e.ids, id.name); field.secret {
			e.add(field.name, Masked, false)
		} else {
			e.add(field.name, id.value, false)
		}
	}
	e.addQuery(&e.query, view(r.Query))
	e.addPairs(&e.query, r.Parameters)
	e.addPairs(&e.headers, r.Headers)
	e.addBrowser(r, "referer", r.Referrer)
	e.addBrowser(r, "user-agent", r.Agent)
	e.addIncluded(r)
	e.addBody(r)
	e.value = append(e.value, '}')
	if e.omitted != "" {
		e.value = recordjson.AppendString(append(e.value, `,"omitted":`...), e.omitted)
	}
	e.value = append(e.value, '}')
}

func (e *Encoder) encodeKey(r *input.Request) {
	e.masker.field("")
	host := view(r.Host[bytes.LastIndexByte(r.Host, '@')+1:])
	e.key = append(e.key[:0], e.masker.address(host)...)
	if path := e.masker.inside(view(r.Path)); e.config.Templates {
		e.key, e.pathIDs = appendTemplate(e.key, e.pathIDs[:0], path)
	} else {
		e.key = append(e.key, path...)
	}
}

func header(r *input.Request, name string) []byte {
	for _, h := range r.Headers {
		if strings.EqualFold(view(h.Name), name) {
			return h.Value
		}
	}
	return nil
}

// addBrowser adds a header that logs have a field for, unless it is among the others too.
func (e *Encoder) addBrowser(r *input.Request, name string, value []byte) {
	if len(value) == 0 || len(header(r, name)) > 0 {
		return
	}
	field := e.textField(&e.headers, name)
	if e.masker.field(name); field.secret || e.masker.keepAccounts {
		e.addText(&e.headers, name, view(value))
		return
	}
	e.add(field.name, e.browsers.get(view(value), func(text string) string {
		e.scratch = recordjson.AppendString(e.scratch[:0], e.masker.inside(text))
		return string(e.scratch)
	}), true)
}

// addIncluded gives an empty value for one that is missing, as the size of a 304 is, so that the request still fits its rule.
func (e *Encoder) addIncluded(r *input.Request) {
	for i, name := range e.config.Include {
		value := r.Field(name)
		if name == "duration" {
			if took, known := r.Took(); known { // Always with a fraction, or a rule might learn that it is an integer.
				e.scratch = strconv.AppendFloat(e.scratch[:0], took.Seconds(), 'f', 6, 64)
				value = e.scratch
			}
		}
		e.found[i] = e.found[i] || value != nil
		e.addText(&e.logged, name, view(value))
	}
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

func (e *Encoder) textField(part *textFields, name string) textField {
	return part.names.get(name, func(name string) textField {
		e.masker.field("")
		safeName := e.masker.inside(name) // while capitals still part the name's words
		// A name that holds a secret is a text cut at its first "=", and the rest may hold more.
		secret := safeName == Masked || e.masker.secret(name)
		if part == &e.headers {
			safeName = strings.ToLower(safeName)
		}
		return textField{strings.Clone(part.prefix + safeName), secret}
	})
}

func (e *Encoder) addText(part *textFields, name, value string) {
	if field := e.textField(part, name); field.secret {
		e.add(field.name, Masked, false)
	} else {
		e.masker.field(name)
		e.add(field.name, e.masker.inside(value), false)
	}
}

func (e *Encoder) addPairs(part *textFields, pairs []input.Pair) {
	for _, p := range pairs {
		e.addText(part, view(p.Name), view(p.Value))
	}
}

func (e *Encoder) addQuery(fields *textFields, query string) {
	for part := range strings.SplitSeq(query, "&") {
		if part == "" {
			continue
		}
		if e.full() {
			return
		}
		name, value, _ := strings.Cut(part, "=")
		e.addText(fields, unescapeQuery(name), unescapeQuery(value))
	}
}
