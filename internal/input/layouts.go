package input

import (
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
)

// layout is one way to log requests. To read another, add it to a table below.
type layout struct {
	name string

	// format is a line of text, written as nginx's log_format is. It goes as far as the key
	// and as is needed to tell the layout from all others. What may follow is in more, and
	// is read for as long as it fits, because vendors add fields at the end.
	format, more string

	// marks are the fields by which a layout of named fields is known. All must be
	// there; "a|b" asks for either.
	marks string

	// own comes before usualNames, and takes its names away from the other parts.
	own partNames

	keepsQuotes bool          // around the referrer and the user agent
	logger      string        // what the field "logger" must start with, if it is there
	unit        time.Duration // of the duration
	zone        string        // of a date and a time in separate fields
}

const (
	envoyStart   = `[$start_time] "$request" $response_code $response_flags `
	envoyEnd     = `$bytes_received $bytes_sent $duration_ms $upstream_service_time "$x_forwarded_for" "$user_agent" "$request_id" "$authority"`
	istioMore    = ` "$upstream_host" $upstream_cluster $upstream_local_address $downstream_local_address $downstream_remote_address $requested_server_name $route_name`
	haproxyStart = `$client [$time] $frontend $backend/$server $TR/$Tw/$Tc/$Tr/$duration_ms $status $bytes_sent $request_cookie $response_cookie $termination_state $connections $queues `
)

// textLayouts exclude each other, so that a line is read alike whatever came before it.
var textLayouts = []*layout{
	{
		name: "AWS Application Load Balancer log", unit: time.Second,
		format: `$type $time $elb $client $target $request_processing_time $target_processing_time $response_processing_time ` +
			`$elb_status_code $target_status_code $received_bytes $sent_bytes "$request"`,
		more: ` "$user_agent" $ssl_cipher $ssl_protocol $target_group_arn "$trace_id" "$domain_name" "$chosen_cert_arn" ` +
			`$matched_rule_priority $request_creation_time "$actions_executed" "$redirect_url" "$error_reason"`,
		own: partNames{partStatus: "elb_status_code", partSize: "sent_bytes", partDuration: "target_processing_time"},
	},
	{
		name: "AWS Classic Load Balancer log", unit: time.Second,
		format: `$time $elb $client $backend $request_processing_time $backend_processing_time $response_processing_time ` +
			`$elb_status_code $backend_status_code $received_bytes $sent_bytes "$request"`,
		more: ` "$user_agent" $ssl_cipher $ssl_protocol`,
		own:  partNames{partStatus: "elb_status_code", partSize: "sent_bytes", partDuration: "backend_processing_time"},
	},
	{
		name: "Amazon S3 access log", unit: time.Millisecond,
		format: `$bucket_owner $bucket [$time] $remote_ip $requester $request_id $operation $key "$request" $status`,
		more: ` $error_code $bytes_sent $object_size $total_time $turn_around_time "$referer" "$user_agent" $version_id $host_id ` +
			`$signature_version $cipher_suite $authentication_type $host_header $tls_version`,
		own: partNames{partUser: "requester", partDuration: "total_time"},
	},
	{name: "HAProxy HTTP log", format: haproxyStart + `"$request"`},
	{name: "HAProxy HTTP log", format: haproxyStart + `{$captured_headers} "$request"`},
	{name: "Envoy log", format: envoyStart + envoyEnd, more: ` "$upstream_host"`},
	{name: "Istio log", format: envoyStart + `$response_code_details $connection_termination_details "$upstream_transport_failure_reason" ` + envoyEnd, more: istioMore},
	{name: "Istio log", format: envoyStart + `"$upstream_transport_failure_reason" ` + envoyEnd, more: istioMore},
	{name: "Istio log", format: envoyStart + `"$mixer_status" "$upstream_transport_failure_reason" ` + envoyEnd, more: istioMore},
}

// commonLayout has a parser of its own, because so much varies in front of its time.
var commonLayout = &layout{name: "common or combined log", format: `$host $client - $user [$time] "$request" $status $size "$referer" "$user_agent"`}

// commonEndings are what well-known servers add to the combined log.
var commonEndings = []*layout{
	{ // ingress-nginx
		format: ` $request_length $request_time [$proxy_upstream_name]`,
		more:   ` [$proxy_alternative_upstream_name] $upstream_addr $upstream_response_length $upstream_response_time $upstream_status $req_id`,
	},
	{format: ` $request_count "$router_name" "$service_url" ${duration_ms}ms`}, // Traefik
	{format: ` "$http_x_forwarded_for"`},                                       // nginx's own packages
}

// namedLayouts are those of JSON objects and of #Fields lines. The first whose marks a line has is taken.
var namedLayouts = []*layout{
	{
		name: "Caddy", marks: "request.uri request.host", logger: "http.log.access", unit: time.Second,
		own: partNames{
			partURL: "request.uri", partHost: "request.host", partClient: "request.client_ip request.remote_addr",
			partProtocol: "request.proto", partUser: "user_id",
		},
	},
	{
		name: "Traefik", marks: "RequestPath", unit: time.Nanosecond,
		own: partNames{
			partURL: "RequestPath", partHost: "RequestHost", partMethod: "RequestMethod", partClient: "ClientHost ClientAddr",
			partStatus: "DownstreamStatus", partSize: "DownstreamContentSize", partDuration: "Duration", partTime: "StartUTC StartLocal",
			partAgent: "request_User-Agent", partReferrer: "request_Referer", partProtocol: "RequestProtocol", partUser: "ClientUsername",
		},
	},
	{
		name: "Cloudflare", marks: "ClientRequestURI|ClientRequestPath",
		own: partNames{
			partURL: "ClientRequestURI", partPath: "ClientRequestPath", partHost: "ClientRequestHost", partMethod: "ClientRequestMethod",
			partClient: "ClientIP", partStatus: "EdgeResponseStatus", partSize: "EdgeResponseBytes", partTime: "EdgeStartTimestamp",
			partAgent: "ClientRequestUserAgent", partReferrer: "ClientRequestReferer", partProtocol: "ClientRequestProtocol", partHeaders: "RequestHeaders",
		},
	},
	{
		name: "Envoy or Istio", marks: "authority|:authority path|x-envoy-origin-path", unit: time.Millisecond,
		own: partNames{partURL: "path x-envoy-origin-path", partHost: "authority :authority"},
	},
	{
		name: "HAR", marks: "request.url startedDateTime|request.httpVersion|request.queryString|request.postData", unit: time.Millisecond,
		own: harNames,
	},
	{name: "Fluent Bit", marks: "remote code path", own: partNames{partStatus: "code"}},
	{name: "Fluent Bit", marks: "host user code size path", own: partNames{partClient: "host", partStatus: "code"}},
	// To a collector, the host is the machine and the path is the file that it read.
	{name: "Logstash", marks: "verb request", keepsQuotes: true, own: partNames{partURL: "request", partStatus: "response", partUser: "auth", partNone: "host path"}},
	{name: "Logstash", marks: "@version method", own: partNames{partNone: "host"}},
	{name: "Logstash", marks: "@version", own: partNames{partNone: "host path"}},
	{name: "Vector", marks: "source_type", own: partNames{partNone: "host"}},
	{name: "CloudFront", marks: "x-edge-location", unit: time.Second, zone: "Z"},
	{name: "IIS", marks: "sc-substatus|sc-win32-status|s-sitename cs-uri-stem", unit: time.Millisecond, zone: "Z"},
	{marks: "cs-uri-stem|cs-uri|cs-uri-path", zone: "Z"},
	{},
}

var harNames = partNames{
	partURL: "request.url", partTime: "startedDateTime", partDuration: "time", partSize: "response.bodySize", partQuery: "request.queryString",
	partBody: "request.postData.text", partBodyType: "request.postData.mimeType", partForm: "request.postData.params", partProtocol: "request.httpVersion",
}

// namedPlan is the plan for a line whose fields have names, in a container such as "JSON".
func namedPlan(container string, chosen chosenNames, find func(name string) int) *plan {
	lacks := func(mark string) bool {
		return !slices.ContainsFunc(strings.Split(mark, "|"), func(name string) bool { return find(name) >= 0 })
	}
	l := *namedLayouts[slices.IndexFunc(namedLayouts, func(l *layout) bool { return !slices.ContainsFunc(strings.Fields(l.marks), lacks) })]
	l.name = strings.TrimSpace(l.name + " " + container)
	return newPlan(&l, chosen, find)
}

// traits are what a log has besides its layout.
type traits uint16

const (
	virtualHost traits = 1 << iota
	forwarded
	unknownWords
	timestamped
	composed
	podName
	criPrefix
	dockerJSON
	syslogPrefix
	fileName
	wrapped
)

// traitNames are in the order of the traits.
var traitNames = []string{
	"a virtual host", "forwarded addresses", "unknown words in front (--log-format can name them)", "a timestamp in front", "a Compose prefix",
	"a pod's name in front", "a CRI prefix", "Docker's JSON around it", "a syslog prefix", "a file's name in front", "a collector's JSON around it",
}

// layoutsUsed is for the summary. It keeps the order in which they were first seen.
type layoutsUsed struct {
	names  []string
	traits []traits
}

func (u *layoutsUsed) add(name string, has traits) {
	i := slices.Index(u.names, name)
	if i < 0 {
		i, u.names, u.traits = len(u.names), append(u.names, name), append(u.traits, 0)
	}
	u.traits[i] |= has
}

func (u *layoutsUsed) describe() []string {
	described := slices.Clone(u.names)
	for i := range described {
		var has []string
		for bit, trait := range traitNames {
			if u.traits[i]&(1<<bit) != 0 {
				has = append(has, trait)
			}
		}
		if len(has) > 0 {
			described[i] += " with " + english.WordSeries(has, "and")
		}
	}
	return described
}
