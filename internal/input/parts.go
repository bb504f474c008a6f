package input

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// part is something that a log can say about a request.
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
	partSize
	partDuration
	partUser
	partProtocol
	partForm
	partLine // a whole line of another log, which a collector has wrapped
	partNone // for names that mean something else in one layout
	partCount
)

// partNames gives each part the names of its fields, parted by spaces. The first
// that a line has a value for is taken.
type partNames [partCount]string

// usualNames starts with each part's own name. JSON members, the columns of a table,
// W3C fields and nginx's variables all draw on it.
var usualNames = partNames{
	partURL:      "url request_uri request_url request.url request.uri httpRequest.requestUrl url.full url.original req.url requested_uri cs-uri",
	partHost:     "host request_host http_host authority request.host url.domain :authority req.headers.host vhost x-host-header cs-host cs(Host) server_name",
	partPath:     "path uri request_path request.path url.path document_uri cs-uri-stem cs-uri-path",
	partQuery:    "query request_query query_string args request.query url.query cs-uri-query",
	partMethod:   "method request_method http_method request.method httpRequest.requestMethod http.request.method req.method verb cs-method",
	partRequest:  "request",
	partHeaders:  "headers request_headers request.headers req.headers",
	partAgent:    "user_agent http_user_agent httpRequest.userAgent user_agent.original user-agent useragent agent cs(User-Agent)",
	partReferrer: "referer referrer http_referer httpRequest.referer http.request.referrer http_referrer cs(Referer) cs(Referrer)",
	partBody:     "body request_body request.body",
	partBodyType: "content_type request_content_type http_content_type",
	partTime:     "time timestamp @timestamp time_iso8601 time_local ts start_time time-local msec date",
	partClient: "client client_ip remote_addr request.remote_ip httpRequest.remoteIp client.ip clientip remote_ip remote ip source.address source.ip " +
		"req.remoteAddress downstream_remote_address c-ip http_x_forwarded_for x_forwarded_for x-forwarded-for http_x_real_ip",
	partStatus:   "status response_status status_code response.status httpRequest.status http.response.status_code response_code res.statusCode sc-status",
	partSize:     "size body_bytes_sent bytes_sent response_bytes response_size httpRequest.responseSize http.response.body.bytes sc-bytes bytes",
	partDuration: "duration request_time duration_ms duration_us event.duration time-taken TimeTakenMS",
	partUser:     "user remote_user user.name cs-username",
	partProtocol: "protocol server_protocol httpRequest.protocol cs-protocol-version cs-version",
	partForm:     "form",
	partLine:     "line log message MESSAGE textPayload",
}

// durationUnits has the names that settle their own unit. A layout gives that of any other.
var durationUnits = map[string]time.Duration{
	"request_time": time.Second, "duration_ms": time.Millisecond, "duration_us": time.Microsecond, "event.duration": time.Nanosecond,
	"TimeTakenMS": time.Millisecond,
}

// Parts lists the parts of a request whose field can be named in [Config.Fields].
func Parts() []string {
	var names []string
	for _, usual := range usualNames[:partNone] {
		name, _, _ := strings.Cut(usual, " ")
		names = append(names, name)
	}
	return names
}

// chosenNames are the fields that the user named. An empty name turns its part off.
type chosenNames map[part]string

func parseChosen(fields map[string]string) (chosenNames, error) {
	chosen := chosenNames{}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		p := slices.Index(Parts(), name)
		if p < 0 {
			return nil, fmt.Errorf("a request has no part %q: its parts are %s", name, strings.Join(Parts(), ", "))
		}
		chosen[part(p)] = fields[name]
	}
	return chosen, nil
}

// names lists the fields, in a fixed order.
func (c chosenNames) names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Values(c)), func(name string) bool { return name == "" })
}

// target is the part whose field the user named to hold the path, or partNone.
func (c chosenNames) target() part {
	for _, p := range []part{partURL, partPath, partRequest} {
		if c[p] != "" {
			return p
		}
	}
	return partNone
}

// plan says where the parts of a request are among the values of a line. It is made
// once for each set of fields, so that no name is looked up for a line.
type plan struct {
	layout *layout
	slots  [partCount][]int // best first
	unit   time.Duration
	date   int // the slot of a date that is logged apart from the time, or -1
	zone   string

	logger int // the slot of the field "logger" in a layout that asks about it, or -1

	// bareHost is the slot of a field that is only called "host", in a line that has no
	// client, or -1. Many loggers mean the client by it.
	bareHost int

	find  func(name string) int
	found map[string]int // find's answers so far
}

// newPlan takes a function that gives the slot of a field, or -1.
func newPlan(l *layout, chosen chosenNames, find func(name string) int) *plan {
	p := &plan{layout: l, unit: l.unit, date: -1, logger: -1, bareHost: -1, find: find, found: map[string]int{}}
	taken := chosen.names()
	for _, own := range l.own {
		taken = append(taken, strings.Fields(own)...)
	}
	for at := range partNone {
		var names []string
		if name, ok := chosen[at]; !ok {
			names = slices.DeleteFunc(strings.Fields(l.own[at]), func(name string) bool { return slices.Contains(chosen.names(), name) })
			names = append(names, slices.DeleteFunc(strings.Fields(usualNames[at]), func(name string) bool { return slices.Contains(taken, name) })...)
		} else if name != "" {
			names = []string{name}
		}
		for _, name := range names {
			if slot := find(name); slot >= 0 && (at != partDuration || len(p.slots[at]) == 0) {
				p.slots[at] = append(p.slots[at], slot)
				if at == partDuration && durationUnits[name] != 0 {
					p.unit = durationUnits[name]
				}
			}
		}
	}
	if l.zone != "" {
		if p.date, p.zone = find("date"), l.zone; p.date < 0 {
			p.date, p.zone = find("date-local"), ""
		}
	}
	if l.logger != "" {
		p.logger = find("logger")
	}
	if slot := find("host"); l.format == "" && chosen[partHost] == "" && len(p.slots[partClient]) == 0 && slices.Contains(p.slots[partHost], slot) {
		p.bareHost = slot
	}
	return p
}

// slot is that of a field, or -1.
func (p *plan) slot(name string) int {
	slot, ok := p.found[name]
	if !ok {
		slot = p.find(name)
		p.found[name] = slot
	}
	return slot
}

// hasTarget reports whether any field could hold a path.
func (p *plan) hasTarget() bool {
	return len(p.slots[partURL])+len(p.slots[partPath])+len(p.slots[partRequest]) > 0
}

// indexIn finds a name among a layout's own.
func indexIn(names []string) func(string) int {
	return func(name string) int { return slices.Index(names, name) }
}
