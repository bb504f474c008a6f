package push

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/evenkeel/evenkeel"
)

// maxDescriptionBytes bounds what a record puts into HTTP headers. Most servers take less.
const maxDescriptionBytes = 60 << 10

// request is an HTTP request as it goes over the wire.
type request struct {
	own  http.Header // The user's headers replace any that a record would set.
	text []byte
	json []byte // room for a body that has to be encoded
}

var requests = sync.Pool{New: func() any { return new(request) }}

// newRequest begins a request. The caller frees it.
func newRequest(start *opening, topic string) *request {
	r := requests.Get().(*request)
	r.own, r.text, r.json = start.headers, append(r.text[:0], start.text...), r.json[:0]
	r.addEscaped("Evenkeel-Topic", []byte(topic))
	return r
}

func (r *request) free() { requests.Put(r) }

// name begins a header, and end ends it.
func (r *request) name(name string) []byte { return append(append(r.text, name...), ": "...) }
func (r *request) end(text []byte) {
	r.text = text
	r.text = append(r.text, "\r\n"...)
}

func (r *request) addNumber(name string, n int64) { r.end(strconv.AppendInt(r.name(name), n, 10)) }

// addEscaped percent-encodes every byte that could end a header, or be lost on the way.
func (r *request) addEscaped(name string, value []byte) { r.end(appendEscaped(r.name(name), value)) }

// addPlain is for a value that is known to be printable ASCII.
func (r *request) addPlain(name, value string) {
	if r.own[name] == nil {
		r.end(append(r.name(name), value...))
	}
}

func (r *request) addBody(body []byte) {
	r.addNumber("Content-Length", int64(len(body)))
	r.text = append(append(r.text, "\r\n"...), body...)
}

func (r *request) addPosition(m *evenkeel.Message) {
	r.addNumber("Evenkeel-Partition", int64(m.Partition))
	r.addNumber("Evenkeel-Offset", m.Offset)
	r.addNumber("Evenkeel-Time", m.Time.UnixMilli())
	r.addNumber("Evenkeel-Attempt", int64(m.Attempt))
}

// addContent makes a record's value the body, and puts the rest into headers.
// The payload is nil unless the key is or was released.
func (r *request) addContent(m *evenkeel.Message, payload []byte) error {
	before := len(r.text)
	if m.Key != nil {
		r.addEscaped("Evenkeel-Key", m.Key)
	}
	if payload != nil {
		r.addEscaped("Evenkeel-Released", payload)
	}
	if len(m.Headers) > 0 {
		r.end(appendQuery(r.name("Evenkeel-Headers"), m.Headers))
	}
	if size := len(r.text) - before; size > maxDescriptionBytes {
		return fmt.Errorf("its key, headers and payload need %d bytes of HTTP headers, and the limit is %d: send it as JSON", size, maxDescriptionBytes)
	}
	if m.Value == nil {
		r.addNumber("Evenkeel-Tombstone", 1)
	}
	if !r.addStandard(m.Headers) {
		r.addPlain("Content-Type", "application/octet-stream")
	}
	r.addBody(m.Value)
	return nil
}

// addStandard passes on the last of each header that HTTP has a name for.
func (r *request) addStandard(headers []evenkeel.Header) (hasContentType bool) {
	added := map[string]bool{}
	for _, header := range slices.Backward(headers) {
		name := standardName(header.Key)
		if name == "" || added[name] {
			continue
		}
		value := string(header.Value)
		if strings.HasPrefix(name, "Ce-") {
			value = cloudEventValue(header.Value)
		}
		if value != "" && isVisible(value) {
			r.addPlain(name, value)
			added[name] = true
		}
	}
	return added["Content-Type"]
}

// addJSON makes r.json the body.
func (r *request) addJSON() {
	r.addPlain("Content-Type", "application/json")
	r.addBody(r.json)
}

// standardName gives the HTTP name of the few record headers that have one. No
// other passes as it is, or a producer could set Authorization or Host.
func standardName(key string) string {
	if attribute, found := strings.CutPrefix(key, "ce_"); found && attribute != "" && strings.Trim(attribute, "abcdefghijklmnopqrstuvwxyz0123456789") == "" {
		return http.CanonicalHeaderKey("ce-" + attribute)
	}
	for _, name := range [...]string{"Content-Type", "Traceparent", "Tracestate"} {
		if strings.EqualFold(key, name) {
			return name
		}
	}
	return ""
}

// cloudEventValue encodes only what CloudEvents' HTTP binding asks for.
func cloudEventValue(value []byte) string {
	var encoded []byte
	for _, b := range value {
		if b > ' ' && b <= '~' && b != '"' && b != '%' {
			encoded = append(encoded, b)
		} else {
			encoded = appendPercent(encoded, b)
		}
	}
	return string(encoded)
}

// appendQuery writes headers as a query string, which keeps their order, their
// repeats and their letter case. A null value has no "=".
func appendQuery(out []byte, headers []evenkeel.Header) []byte {
	for i, header := range headers {
		if i > 0 {
			out = append(out, '&')
		}
		if out = appendEscaped(out, header.Key); header.Value != nil {
			out = appendEscaped(append(out, '='), header.Value)
		}
	}
	return out
}

// appendEscaped writes a space as %20 and a plus as %2B, so that the decoders
// for paths and for forms both read it.
func appendEscaped[Text string | []byte](out []byte, text Text) []byte {
	for i := range len(text) {
		switch b := text[i]; {
		case b|0x20 >= 'a' && b|0x20 <= 'z', b >= '-' && b <= ':', b == '_', b == '~', b == '@':
			out = append(out, b)
		default:
			out = appendPercent(out, b)
		}
	}
	return out
}

func appendPercent(out []byte, b byte) []byte {
	const digits = "0123456789ABCDEF"
	return append(out, '%', digits[b>>4], digits[b&15])
}
