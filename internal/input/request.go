package input

import (
	"bytes"
	"math"
	"strconv"
	"time"
)

// Request is an HTTP request, whatever it was logged in. Its fields share memory with
// the line or with the parser, and one that is not logged, or logged as "-", is nil.
type Request struct {
	Host  []byte // with its port, if logged
	Path  []byte // as logged
	Query []byte // without the "?"; nil if the log has split it into Parameters

	Client   []byte // without a port; the first of a list of forwarded addresses
	User     []byte
	Time     []byte
	Method   []byte
	Protocol []byte
	Status   []byte
	Size     []byte // of the response
	Duration []byte // in the layout's unit: see Took

	// The log's own escapes, such as \" and \x22, are undone in these and in Query.
	Referrer, Agent, BodyType, Body []byte

	// Each of these holds at most one more than MaxPairs, which shows that there were too many.
	Headers, Parameters, Form []Pair

	parser *RequestParser
}

// TimeLayout is the time.Parse layout of the time in a common log.
const TimeLayout = "02/Jan/2006:15:04:05 -0700"

// AppendKey appends the request's key: its host, where logged, and its path.
func (r *Request) AppendKey(key []byte) []byte {
	return append(append(key, r.Host...), r.Path...)
}

// requestFieldNames are the names that Field knows in every layout.
var requestFieldNames = []string{"host", "client", "user", "time", "method", "path", "query", "protocol", "status", "size", "duration", "referrer", "agent"}

// Field gives a part of the request, or else any logged field by the name that its layout
// has for it. It is nil if there is none.
func (r *Request) Field(name string) []byte {
	if value, isPart := r.part(name); isPart {
		return value
	}
	return r.parser.logged(name)
}

func (r *Request) part(name string) (value []byte, ok bool) {
	switch name {
	case "host":
		return r.Host, true
	case "client":
		return r.Client, true
	case "user":
		return r.User, true
	case "time":
		return r.Time, true
	case "method":
		return r.Method, true
	case "path":
		return r.Path, true
	case "query":
		return r.Query, true
	case "protocol":
		return r.Protocol, true
	case "status":
		return r.Status, true
	case "size":
		return r.Size, true
	case "duration":
		return r.Duration, true
	case "referrer", "referer":
		return r.Referrer, true
	case "agent", "user_agent":
		return r.Agent, true
	}
	return nil, false
}

// Took is how long the request took. It is false if that is not logged, or not in a known unit.
func (r *Request) Took() (time.Duration, bool) {
	unit := r.parser.plan.unit
	if unit == 0 || len(r.Duration) == 0 {
		return 0, false
	}
	count, err := strconv.ParseFloat(view(r.Duration), 64)
	if took := math.Round(count * float64(unit)); err == nil && took >= 0 && took < math.MaxInt64 {
		return time.Duration(took), true
	}
	return 0, false
}

// AppendTime appends a time such as 05/Mar/2025:10:00:00 +0100 in RFC 3339, and any other as it
// is. HAProxy logs no zone, so its times get none.
func (r *Request) AppendTime(dst []byte) []byte {
	t := r.Time
	const clockEnd = len("02/Jan/2006:15:04:05")
	if len(t) < clockEnd || t[2] != '/' || t[6] != '/' || t[11] != ':' {
		return append(dst, t...)
	}
	month := monthOf(t[3:6])
	clock, zone, _ := cutByte(t[12:], ' ')
	if month == 0 || zone != nil && len(zone) != len("-0700") {
		return append(dst, t...)
	}
	dst = append(dst, t[7], t[8], t[9], t[10], '-', '0'+month/10, '0'+month%10, '-', t[0], t[1], 'T')
	switch dst = append(dst, clock...); {
	case zone == nil:
		return dst
	case string(zone[1:]) == "0000":
		return append(dst, 'Z')
	}
	return append(dst, zone[0], zone[1], zone[2], ':', zone[3], zone[4])
}

// monthOf is 1 for "Jan", and 0 for what is no month.
func monthOf(name []byte) byte {
	const months = "JanFebMarAprMayJunJulAugSepOctNovDec"
	for i := 0; i < len(months); i += 3 {
		if months[i] == name[0] && months[i+1] == name[1] && months[i+2] == name[2] {
			return byte(i/3 + 1)
		}
	}
	return 0
}

// setRequestLine reads "GET /a?b HTTP/1.1". Servers log the spaces that a client left in its
// URL, so the protocol is looked for from the end.
func (r *Request) setRequestLine(text []byte) bool {
	n := methodLength(text)
	if n == 0 || n+1 >= len(text) || text[n] != ' ' || text[n+1] == ' ' {
		return false
	}
	target := text[n+1:]
	r.Method, r.Protocol = text[:n], nil
	space := len(target) - len(" HTTP/1.1")
	if space < 1 || string(target[space:space+6]) != " HTTP/" {
		target = bytes.TrimRight(target, " ")
		if space = bytes.LastIndexByte(target, ' '); space > 0 && !isProtocol(target[space+1:]) {
			space = -1
		}
	}
	if space > 0 {
		target, r.Protocol = target[:space], target[space+1:]
		for target[len(target)-1] == ' ' {
			target = target[:len(target)-1]
		}
	}
	r.Path, r.Query, _ = cutByte(target, '?')
	if target[0] != '/' {
		r.splitAbsoluteURL()
	}
	return true
}

func methodLength(text []byte) (n int) {
	for n < len(text) && (text[n]-'A' < 26 || n > 0 && (text[n] == '-' || text[n] == '_')) {
		n++
	}
	return n
}

func isProtocol(word []byte) bool {
	n := methodLength(word)
	return string(word) == "HTTP" || n > 0 && n+1 < len(word) && word[n] == '/' && isDigit(word[n+1])
}

// setURL takes an absolute URL or a path. It reports false for one such as data:.
func (r *Request) setURL(target []byte) bool {
	target, _, _ = cutByte(target, '#')
	path, query, _ := cutByte(target, '?')
	if r.Path = path; len(query) > 0 {
		r.Query = query
	}
	if len(path) == 0 || path[0] == '/' {
		return len(path) > 0
	}
	scheme := r.splitAbsoluteURL()
	if scheme == nil {
		return !bytes.HasPrefix(path, []byte("data:"))
	}
	for _, web := range [...]string{"https", "http", "wss", "ws"} {
		if bytes.EqualFold(scheme, []byte(web)) {
			return true
		}
	}
	return false
}

var rootPath = []byte("/")

// splitAbsoluteURL moves the host out of a path such as http://example.org/a, which proxies log.
func (r *Request) splitAbsoluteURL() (scheme []byte) {
	slash := bytes.IndexByte(r.Path, '/')
	if slash < 1 || !bytes.HasPrefix(r.Path[slash-1:], []byte("://")) {
		return nil
	}
	scheme, rest := r.Path[:slash-1], r.Path[slash+2:]
	r.Host, r.Path = rest, rootPath
	if slash := bytes.IndexByte(rest, '/'); slash >= 0 {
		r.Host, r.Path = rest[:slash], rest[slash:]
	}
	r.Host = withoutPassword(r.Host)
	return scheme
}

// withoutPassword keeps user:password@ out of a key.
func withoutPassword(host []byte) []byte {
	if bytes.IndexByte(host, '@') < 0 {
		return host
	}
	return host[bytes.LastIndexByte(host, '@')+1:]
}
