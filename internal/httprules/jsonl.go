package httprules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// part is something that a line of JSON can say about a request.
type part int

const (
	partURL part = iota
	partHost
	partPath
	partQuery
	partMethod
	partRequest // a request line, or the method alone
	partHeaders
	partAgent
	partReferrer
	partBody
	partBodyType
	partTime
	partClient
	partStatus
	partCount
)

// usualNames gives each part's own name, then the others that common loggers use.
var usualNames = [partCount][]string{
	partURL:      {"url", "request_uri", "request_url", "uri", "request.url", "request.uri", "httpRequest.requestUrl", "url.full", "url.original"},
	partHost:     {"host", "request_host", "http_host", "authority", "request.host", "url.domain"},
	partPath:     {"path", "request_path", "request.path", "url.path"},
	partQuery:    {"query", "request_query", "query_string", "args", "request.query", "url.query"},
	partMethod:   {"method", "request_method", "http_method", "request.method", "httpRequest.requestMethod", "http.request.method"},
	partRequest:  {"request"},
	partHeaders:  {"headers", "request_headers", "request.headers"},
	partAgent:    {"user_agent", "http_user_agent", "httpRequest.userAgent", "user_agent.original"},
	partReferrer: {"referer", "referrer", "http_referer", "httpRequest.referer", "http.request.referrer"},
	partBody:     {"body", "request_body", "request.body"},
	partBodyType: {"content_type", "request_content_type"},
	partTime:     {"time", "timestamp", "@timestamp", "time_iso8601", "time_local", "ts"},
	partClient:   {"client", "client_ip", "remote_addr", "request.remote_ip", "httpRequest.remoteIp", "client.ip"},
	partStatus:   {"status", "response_status", "status_code", "response.status", "httpRequest.status", "http.response.status_code"},
}

// Parts lists the parts of a request whose JSON field can be named.
func Parts() []string {
	var names []string
	for _, usual := range usualNames {
		names = append(names, usual[0])
	}
	return names
}

// jsonNames finds all the parts of a request in one pass over a line.
type jsonNames struct {
	meanings map[string]meaning
	parents  map[string]bool // the objects that hold some of them
	chosen   []string        // the names that the user gave
	ownPath  bool            // the user named the path and not the URL
	ownHost  bool
}

type meaning struct {
	part part
	rank int // of two fields for one part, the lower is taken
}

// newJSONNames takes the user's names by part. An empty name turns the part off.
func newJSONNames(chosen map[string]string) (*jsonNames, error) {
	n := &jsonNames{meanings: map[string]meaning{}, parents: map[string]bool{}}
	for p, usual := range usualNames {
		if _, ok := chosen[usual[0]]; !ok {
			for rank, name := range usual {
				n.add(name, meaning{part(p), rank})
			}
		}
	}
	for _, partName := range slices.Sorted(maps.Keys(chosen)) {
		p := slices.Index(Parts(), partName)
		if p < 0 {
			return nil, fmt.Errorf("a request has no part %q: its parts are %s", partName, strings.Join(Parts(), ", "))
		}
		if name := chosen[partName]; name != "" {
			n.add(name, meaning{part: part(p)})
			n.chosen = append(n.chosen, name)
		}
	}
	n.ownPath, n.ownHost = chosen["path"] != "" && chosen["url"] == "", chosen["host"] != ""
	return n, nil
}

func (n *jsonNames) add(name string, m meaning) {
	n.meanings[name] = m
	for i, c := range name {
		if c == '.' {
			n.parents[name[:i]] = true
		}
	}
}

type foundParts struct {
	values [partCount]gjson.Result
	ranks  [partCount]int
}

func (n *jsonNames) find(found *foundParts, prefix string, object gjson.Result) {
	object.ForEach(func(key, value gjson.Result) bool {
		name := prefix + key.Str
		if value.Type == gjson.JSON && n.parents[name] {
			n.find(found, name+".", value)
		}
		m, ok := n.meanings[name]
		structured := m.part == partQuery || m.part == partHeaders || m.part == partBody
		if !ok || value.Type == gjson.Null || value.Type == gjson.JSON && !structured || value.Raw == `""` || value.Raw == `"-"` {
			return true
		}
		if !found.values[m.part].Exists() || m.rank < found.ranks[m.part] {
			found.values[m.part], found.ranks[m.part] = value, m.rank
		}
		return true
	})
}

func (f *foundParts) text(p part) string {
	if f.values[p].Type == gjson.String {
		return f.values[p].Str
	}
	return f.values[p].Raw
}

// jsonLine encodes a valid object that describes a request, and reports whether it is one.
func (e *Encoder) jsonLine(line []byte, names *jsonNames) bool {
	var f foundParts
	names.find(&f, "", gjson.ParseBytes(line))
	method, target, _ := strings.Cut(f.text(partRequest), " ")
	target, _, _ = strings.Cut(target, " ")
	if method != strings.ToUpper(method) || strings.HasPrefix(method, "/") {
		method, target = "", ""
	}
	r := request{
		time: e.times.standard([]byte(f.text(partTime))), client: f.text(partClient), status: f.text(partStatus),
		method: cmp.Or(f.text(partMethod), method), headers: pairsOf(f.values[partHeaders]),
		bodyType: f.text(partBodyType), body: f.text(partBody),
	}
	r.host = cmp.Or(f.text(partHost), r.header("host"))
	if query := f.values[partQuery]; query.Type == gjson.JSON {
		r.parameters = pairsOf(query)
	} else {
		r.query = strings.TrimPrefix(f.text(partQuery), "?")
	}
	if names.ownPath {
		target = f.text(partPath)
	} else {
		target = cmp.Or(f.text(partURL), f.text(partPath), target)
	}
	if !r.setURL(target) {
		return false
	}
	if names.ownHost {
		r.host = cmp.Or(f.text(partHost), r.host)
	}
	if len(r.parameters) > 0 {
		r.query = "" // the same again
	}
	r.addLoggedHeader("referer", f.text(partReferrer))
	r.addLoggedHeader("user-agent", f.text(partAgent))
	e.encode(&r)
	return true
}

// pairsOf reads {"a": "1"}, {"a": ["1", "2"]}, [{"name": "a", "value": "1"}],
// [["a", "1"]] and the lines of "a: 1".
func pairsOf(list gjson.Result) (pairs []pair) {
	add := func(name string, value gjson.Result) bool {
		if !value.IsArray() {
			pairs = append(pairs, pair{name, value.String()})
			return len(pairs) <= MaxFields
		}
		value.ForEach(func(_, one gjson.Result) bool {
			pairs = append(pairs, pair{name, one.String()})
			return len(pairs) <= MaxFields
		})
		return len(pairs) <= MaxFields
	}
	switch {
	case list.IsObject():
		list.ForEach(func(name, value gjson.Result) bool { return add(name.Str, value) })
	case list.IsArray():
		list.ForEach(func(_, item gjson.Result) bool {
			switch {
			case item.IsArray():
				return add(item.Get("0").Str, item.Get("1"))
			case item.IsObject():
				return add(cmp.Or(item.Get("name").Str, item.Get("key").Str), item.Get("value"))
			}
			pairs = appendHeaderLines(pairs, item.Str)
			return len(pairs) <= MaxFields
		})
	default:
		pairs = appendHeaderLines(pairs, list.Str)
	}
	return pairs
}

func appendHeaderLines(pairs []pair, text string) []pair {
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(line, ":"); ok && len(pairs) <= MaxFields {
			pairs = append(pairs, pair{strings.TrimSpace(name), strings.TrimSpace(value)})
		}
	}
	return pairs
}
