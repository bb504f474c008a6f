package input

import (
	"fmt"
	"strings"
	"time"
)

// sampleLine is one request as a server logs it, with all the fields of its default layout.
type sampleLine struct {
	name, layout      string
	logFormat, header string
	line              string
	want              string // see describeRequest
}

const (
	browser  = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
	combined = `198.51.100.7 - - [12/May/2024:00:00:17 +0000] "GET /shop/items/17?size=m HTTP/1.1" 200 5120 "https://a.example/" "` + browser + `"`
	common   = "common or combined log"

	// These are what describeRequest gives for the usual sample, from its path on.
	described      = "/shop/items/17 size=m GET 200 198.51.100.7 2024-05-12T00:00:17"
	combinedResult = described + "Z 5120 - " + browser
)

func describeRequest(r *Request) string {
	if r == nil {
		return "no request"
	}
	took := "-"
	if d, ok := r.Took(); ok {
		took = d.Round(time.Microsecond).String()
	}
	agent := r.Agent
	for _, header := range r.Headers {
		if strings.EqualFold(string(header.Name), "user-agent") {
			agent = header.Value
		}
	}
	return fmt.Sprintf("%s %s %s %s %s %s %s %s %s", r.AppendKey(nil), r.Query, r.Method, r.Status, r.Client, r.AppendTime(nil), r.Size, took, agent)
}

func quoted(line string) string { return strings.ReplaceAll(line, `"`, `\"`) }

var samples = []sampleLine{
	{name: "combined", layout: common, line: combined, want: combinedResult},
	{name: "vhost", layout: common + " with a virtual host", line: "a.example:443 " + combined, want: "a.example:443" + combinedResult},
	{name: "forwarded", layout: common + " with forwarded addresses", line: "198.51.100.7, 10.0.0.2 10.0.0.1" + combined[12:], want: combinedResult},
	{name: "timestamps", layout: common + " with a timestamp in front", line: "2024-05-12T00:00:17.120000001Z " + combined, want: combinedResult},
	{name: "compose", layout: common + " with a Compose prefix", line: "\x1b[36mweb-1    |\x1b[0m " + combined, want: combinedResult},
	{
		name: "kubectl", layout: common + " with a timestamp in front and a pod's name in front",
		line: "[pod/web-7f9c/nginx] 2024-05-12T00:00:17.120000001Z " + combined, want: combinedResult,
	},
	{name: "cri", layout: common + " with a CRI prefix", line: "2024-05-12T02:00:17.120000001+02:00 stdout F " + combined, want: combinedResult},
	{
		name: "docker", layout: common + " with Docker's JSON around it",
		line: `{"log":"` + quoted(combined) + `\n","stream":"stdout","time":"2024-05-12T00:00:17.120000001Z"}`, want: combinedResult,
	},
	{name: "syslog", layout: common + " with a syslog prefix", line: "<190>May  2 00:00:17 lb1.example.net nginx: " + combined, want: combinedResult},
	{
		name: "syslog-5424", layout: common + " with a syslog prefix",
		line: `<190>1 2024-05-12T00:00:17Z lb1.example.net nginx 7 - [origin ip="10.0.0.1"] ` + combined, want: combinedResult,
	},
	{
		name: "ingress-nginx", layout: common, line: combined + " 412 0.025 [shop-web-80] [] 10.0.0.5:80, 10.0.0.6:80 0, 5120 0.001, 0.024 502, 200 6f1d0c",
		want: described + "Z 5120 25ms " + browser,
	},
	{name: "traefik-clf", layout: common, line: combined + ` 9 "web@docker" "http://10.0.0.5:80" 25ms`, want: described + "Z 5120 25ms " + browser},
	{
		name: "alb", layout: "AWS Application Load Balancer log",
		line: `h2 2024-05-12T00:00:17.000001Z app/shop/1f2e3d4c 198.51.100.7:50211 10.0.0.5:80 0.000 0.025 0.000 200 200 412 5120 ` +
			`"GET https://a.example:443/shop/items/17?size=m HTTP/2.0" "` + browser + `" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 ` +
			`arn:aws:elasticloadbalancing:eu-west-1:000000000000:targetgroup/shop/5b6a "Root=1-66400691-0f1e2d3c" "a.example" "-" 0 ` +
			`2024-05-12T00:00:16.975000Z "forward" "-" "-" "10.0.0.5:80" "200" "-" "-"`,
		want: "a.example:443" + described + ".000001Z 5120 25ms " + browser,
	},
	{
		name: "elb", layout: "AWS Classic Load Balancer log",
		line: `2024-05-12T00:00:17.000001Z shop 198.51.100.7:50211 10.0.0.5:80 0.000040 0.025 0.000031 200 200 0 5120 ` +
			`"GET http://a.example:80/shop/items/17?size=m HTTP/1.1" "` + browser + `" - -`,
		want: "a.example:80" + described + ".000001Z 5120 25ms " + browser,
	},
	{
		name: "s3", layout: "Amazon S3 access log",
		line: strings.Repeat("5c", 32) + ` shop-files [12/May/2024:00:00:17 +0000] 198.51.100.7 - 7D1C0B9A REST.GET.OBJECT shop/items/17 ` +
			`"GET /shop/items/17?size=m HTTP/1.1" 200 - 5120 5120 25 24 "-" "` + browser + `" - aG9zdA== SigV4 TLS_AES_128_GCM_SHA256 QueryString ` +
			`shop-files.s3.example TLSv1.3 - -`,
		want: described + "Z 5120 25ms " + browser,
	},
	{
		name: "haproxy", layout: "HAProxy HTTP log with a syslog prefix",
		line: `May 12 00:00:17 lb1 haproxy[7]: 198.51.100.7:50211 [12/May/2024:00:00:17.001] web~ shop/a 0/0/1/24/25 200 5120 - - ---- 3/3/1/1/0 0/0 ` +
			`"GET /shop/items/17?size=m HTTP/1.1"`,
		want: described + ".001 5120 25ms ",
	},
	{
		name: "haproxy-captures", layout: "HAProxy HTTP log",
		line: `198.51.100.7:50211 [12/May/2024:00:00:17.001] web~ shop/a 0/0/1/24/25 200 5120 - - ---- 3/3/1/1/0 0/0 {a.example|x y} {} ` +
			`"GET https://a.example/shop/items/17?size=m HTTP/2.0" 0/0/0/0/0 a.example/TLSv1.3/TLS_AES_256_GCM_SHA384`,
		want: "a.example" + described + ".001 5120 25ms ",
	},
	{
		name: "envoy", layout: "Envoy log",
		line: `[2024-05-12T00:00:17.001Z] "GET /shop/items/17?size=m HTTP/1.1" 200 - 0 5120 25 24 "198.51.100.7,10.0.0.1" "` + browser + `" ` +
			`"3f0e6a52-8d1c-4b7e-9a10-5c2d7e8f9a01" "a.example" "10.0.0.5:80"`,
		want: "a.example" + described + ".001Z 5120 25ms " + browser,
	},
	{
		name: "istio", layout: "Istio log",
		line: `[2024-05-12T00:00:17.001Z] "GET /shop/items/17?size=m HTTP/1.1" 200 - via_upstream - "-" 0 5120 25 24 "-" "` + browser + `" ` +
			`"3f0e6a52-8d1c-4b7e-9a10-5c2d7e8f9a01" "a.example" "10.0.0.5:80" inbound|80|| 127.0.0.6:41001 10.0.0.5:80 198.51.100.7:50211 - default`,
		want: "a.example" + described + ".001Z 5120 25ms " + browser,
	},
	{
		name: "iis", layout: "IIS W3C log",
		header: "#Software: Web Server 10.0\n#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) " +
			"sc-status sc-substatus sc-win32-status time-taken\n",
		line: "2024-05-12 00:00:17 10.0.0.5 GET /shop/items/17 size=m 443 - 198.51.100.7 " + strings.ReplaceAll(browser, " ", "+") + " https://a.example/ 200 0 0 25",
		want: described + "Z  25ms " + strings.ReplaceAll(browser, " ", "+"),
	},
	{
		name: "cloudfront", layout: "CloudFront W3C log",
		header: "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) " +
			"cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken x-forwarded-for ssl-protocol " +
			"ssl-cipher x-edge-response-result-type cs-protocol-version fle-status fle-encrypted-fields c-port time-to-first-byte " +
			"x-edge-detailed-result-type sc-content-type sc-content-len sc-range-start sc-range-end\n",
		line: strings.ReplaceAll("2024-05-12 00:00:17 AMS1-C1 5120 198.51.100.7 GET d0.cdn.example /shop/items/17 200 - "+strings.ReplaceAll(browser, " ", "%20")+
			" size=m - Hit cmVxdWVzdC1pZC1vZi10aGUtZWRnZS1zZXJ2ZXItaW4tYmFzZTY0== a.example https 412 0.025 - TLSv1.3 TLS_AES_128_GCM_SHA256 Hit HTTP/2.0 - - 50211 0.024 "+
			"Hit text/html 4800 - -", " ", "\t"),
		want: "a.example" + described + "Z 5120 25ms " + strings.ReplaceAll(browser, " ", "%20"),
	},
	{
		name: "nginx-format", layout: "the given nginx log_format",
		logFormat: `log_format timed '$time_iso8601 $remote_addr $host "$request" '` + "\n  " + `'$status $body_bytes_sent rt=$request_time "$http_user_agent"';`,
		line:      `2024-05-12T00:00:17+00:00 198.51.100.7 a.example "GET /shop/items/17?size=m HTTP/1.1" 200 5120 rt=0.025 "` + browser + `"`,
		want:      "a.example" + described + "+00:00 5120 25ms " + browser,
	},
	{
		name: "apache-format", layout: "the given Apache LogFormat",
		logFormat: `LogFormat "%t %{Host}i %a %m %U%q %>s %b %D \"%{User-Agent}i\"" timed`,
		line:      `[12/May/2024:00:00:17 +0000] a.example 198.51.100.7 GET /shop/items/17?size=m 200 5120 25000 "` + browser + `"`,
		want:      "a.example" + described + "Z 5120 25ms " + browser,
	},
	{
		name: "nginx-json", layout: "JSON",
		line: `{"time_iso8601":"2024-05-12T00:00:17+00:00","remote_addr":"198.51.100.7","request":"GET /shop/items/17?size=m HTTP/1.1","uri":"/index.php",` +
			`"status":"200","body_bytes_sent":"5120","request_time":"0.025","http_host":"a.example","http_referer":"","http_user_agent":"` + browser + `"}`,
		want: "a.example" + described + "+00:00 5120 25ms " + browser,
	},
	{
		name: "caddy", layout: "Caddy JSON",
		line: `{"level":"info","ts":1715472017.5,"logger":"http.log.access","msg":"handled request","request":{"remote_ip":"10.0.0.1","remote_port":"50211",` +
			`"client_ip":"198.51.100.7","proto":"HTTP/2.0","method":"GET","host":"a.example","uri":"/shop/items/17?size=m","headers":{"User-Agent":["` + browser + `"],` +
			`"Accept":["*/*"]},"tls":{"resumed":false,"version":772,"cipher_suite":4865,"proto":"h2","server_name":"a.example"}},"bytes_read":0,"user_id":"",` +
			`"duration":0.025,"size":5120,"status":200,"resp_headers":{"Server":["Caddy"],"Content-Type":["text/html"]}}`,
		want: "a.example/shop/items/17 size=m GET 200 198.51.100.7 1715472017.5 5120 25ms " + browser,
	},
	{
		name: "traefik", layout: "Traefik JSON",
		line: `{"ClientAddr":"198.51.100.7:50211","ClientHost":"198.51.100.7","ClientPort":"50211","ClientUsername":"-","DownstreamContentSize":5120,` +
			`"DownstreamStatus":200,"Duration":25000000,"OriginContentSize":5120,"OriginDuration":24000000,"OriginStatus":200,"Overhead":1000000,` +
			`"RequestAddr":"a.example","RequestContentSize":0,"RequestCount":9,"RequestHost":"a.example","RequestMethod":"GET",` +
			`"RequestPath":"/shop/items/17?size=m\u0026n=2","RequestPort":"-","RequestProtocol":"HTTP/2.0","RequestScheme":"https","RetryAttempts":0,` +
			`"RouterName":"web@docker","ServiceAddr":"10.0.0.5:80","ServiceName":"web@docker","ServiceURL":"http://10.0.0.5:80",` +
			`"StartLocal":"2024-05-12T00:00:17.001Z","StartUTC":"2024-05-12T00:00:17.001Z","entryPointName":"https","level":"info","msg":"","time":"2024-05-12T00:00:17Z"}`,
		want: "a.example/shop/items/17 size=m&n=2 GET 200 198.51.100.7 2024-05-12T00:00:17.001Z 5120 25ms ",
	},
	{
		name: "istio-json", layout: "Envoy or Istio JSON",
		line: `{"authority":"a.example","bytes_received":0,"bytes_sent":5120,"connection_termination_details":null,"downstream_local_address":"10.0.0.5:80",` +
			`"downstream_remote_address":"198.51.100.7:50211","duration":25,"method":"GET","path":"/shop/items/17?size=m","protocol":"HTTP/1.1",` +
			`"request_id":"3f0e6a52-8d1c-4b7e-9a10-5c2d7e8f9a01","requested_server_name":null,"response_code":200,"response_code_details":"via_upstream",` +
			`"response_flags":"-","route_name":"default","start_time":"2024-05-12T00:00:17.001Z","upstream_cluster":"inbound|80||","upstream_host":"10.0.0.5:80",` +
			`"upstream_service_time":"24","user_agent":"` + browser + `","x_forwarded_for":null}`,
		want: "a.example" + described + ".001Z 5120 25ms " + browser,
	},
	{
		name: "cloudflare", layout: "Cloudflare JSON",
		line: `{"ClientIP":"198.51.100.7","ClientRequestHost":"a.example","ClientRequestMethod":"GET","ClientRequestURI":"/shop/items/17?size=m",` +
			`"EdgeEndTimestamp":"2024-05-12T00:00:17Z","EdgeResponseBytes":5120,"EdgeResponseStatus":200,"EdgeStartTimestamp":"2024-05-12T00:00:17Z","RayID":"8825f0a1b2c3d4e5"}`,
		want: "a.example" + described + "Z 5120 - ",
	},
	{
		name: "fluent-bit", layout: "Fluent Bit JSON",
		line: `{"date":1715472017.0,"host":"dial7.example.net","user":"-","method":"GET","path":"/shop/items/17?size=m","code":"200","size":"5120",` +
			`"referer":"-","agent":"` + browser + `"}`,
		want: "/shop/items/17 size=m GET 200 dial7.example.net 1715472017.0 5120 - " + browser,
	},
	{
		name: "logstash", layout: "Logstash JSON",
		line: `{"@version":"1","@timestamp":"2024-05-12T00:00:17.000Z","host":"web1.example.net","path":"/var/log/access.log","clientip":"198.51.100.7",` +
			`"ident":"-","auth":"-","verb":"GET","request":"/shop/items/17?size=m","httpversion":"1.1","response":"200","bytes":"5120","agent":"` + browser + `"}`,
		want: described + ".000Z 5120 - " + browser,
	},
	{
		name: "logstash-unparsed", layout: common + " with a collector's JSON around it",
		line: `{"@version":"1","host":"web1.example.net","path":"/var/log/access.log","message":"` + quoted(combined) + `"}`, want: combinedResult,
	},
}
