// Package logsamples has a line of each layout of requests, for tests and benchmarks.
package logsamples

import "strings"

// Sample is one request for [Path] as a server logs it, with the fields of its default layout.
type Sample struct {
	Name, Layout      string
	LogFormat, Header string
	Line              string

	// Want is the key, query, method, status, client, time, size, duration and user agent, parted by spaces.
	Want string
}

// Key is the request's host, where logged, and its path.
func (s Sample) Key() string { return s.Want[:strings.IndexByte(s.Want, ' ')] }

// Path is that of every sample's request.
const Path = "/shop/items/17"

const (
	browser  = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
	combined = `198.51.100.7 - - [12/May/2024:00:00:17 +0000] "GET /shop/items/17?size=m HTTP/1.1" 200 5120 "https://a.example/" "` + browser + `"`
	common   = "common or combined log"

	// These are the usual Want, from its path on.
	described      = "/shop/items/17 size=m GET 200 198.51.100.7 2024-05-12T00:00:17"
	combinedResult = described + "Z 5120 - " + browser
)

func quoted(line string) string { return strings.ReplaceAll(line, `"`, `\"`) }

// All starts with the combined log.
var All = []Sample{
	{Name: "combined", Layout: common, Line: combined, Want: combinedResult},
	{Name: "vhost", Layout: common + " with a virtual host", Line: "a.example:443 " + combined, Want: "a.example:443" + combinedResult},
	{Name: "forwarded", Layout: common + " with forwarded addresses", Line: "198.51.100.7, 10.0.0.2 10.0.0.1" + combined[12:], Want: combinedResult},
	{Name: "timestamps", Layout: common + " with a timestamp in front", Line: "2024-05-12T00:00:17.120000001Z " + combined, Want: combinedResult},
	{Name: "compose", Layout: common + " with a Compose prefix", Line: "\x1b[36mweb-1    |\x1b[0m " + combined, Want: combinedResult},
	{
		Name: "kubectl", Layout: common + " with a timestamp in front and a pod's name in front",
		Line: "[pod/web-7f9c/nginx] 2024-05-12T00:00:17.120000001Z " + combined, Want: combinedResult,
	},
	{Name: "cri", Layout: common + " with a CRI prefix", Line: "2024-05-12T02:00:17.120000001+02:00 stdout F " + combined, Want: combinedResult},
	{
		Name: "docker", Layout: common + " with Docker's JSON around it",
		Line: `{"log":"` + quoted(combined) + `\n","stream":"stdout","time":"2024-05-12T00:00:17.120000001Z"}`, Want: combinedResult,
	},
	{Name: "syslog", Layout: common + " with a syslog prefix", Line: "<190>May  2 00:00:17 lb1.example.net nginx: " + combined, Want: combinedResult},
	{
		Name: "syslog-5424", Layout: common + " with a syslog prefix",
		Line: `<190>1 2024-05-12T00:00:17Z lb1.example.net nginx 7 - [origin ip="10.0.0.1"] ` + combined, Want: combinedResult,
	},
	{
		Name: "ingress-nginx", Layout: common, Line: combined + " 412 0.025 [shop-web-80] [] 10.0.0.5:80, 10.0.0.6:80 0, 5120 0.001, 0.024 502, 200 6f1d0c",
		Want: described + "Z 5120 25ms " + browser,
	},
	{Name: "traefik-clf", Layout: common, Line: combined + ` 9 "web@docker" "http://10.0.0.5:80" 25ms`, Want: described + "Z 5120 25ms " + browser},
	{
		Name: "alb", Layout: "AWS Application Load Balancer log",
		Line: `h2 2024-05-12T00:00:17.000001Z app/shop/1f2e3d4c 198.51.100.7:50211 10.0.0.5:80 0.000 0.025 0.000 200 200 412 5120 ` +
			`"GET https://a.example:443/shop/items/17?size=m HTTP/2.0" "` + browser + `" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2 ` +
			`arn:aws:elasticloadbalancing:eu-west-1:000000000000:targetgroup/shop/5b6a "Root=1-66400691-0f1e2d3c" "a.example" "-" 0 ` +
			`2024-05-12T00:00:16.975000Z "forward" "-" "-" "10.0.0.5:80" "200" "-" "-"`,
		Want: "a.example:443" + described + ".000001Z 5120 25ms " + browser,
	},
	{
		Name: "elb", Layout: "AWS Classic Load Balancer log",
		Line: `2024-05-12T00:00:17.000001Z shop 198.51.100.7:50211 10.0.0.5:80 0.000040 0.025 0.000031 200 200 0 5120 ` +
			`"GET http://a.example:80/shop/items/17?size=m HTTP/1.1" "` + browser + `" - -`,
		Want: "a.example:80" + described + ".000001Z 5120 25ms " + browser,
	},
	{
		Name: "s3", Layout: "Amazon S3 access log",
		Line: strings.Repeat("5c", 32) + ` shop-files [12/May/2024:00:00:17 +0000] 198.51.100.7 - 7D1C0B9A REST.GET.OBJECT shop/items/17 ` +
			`"GET /shop/items/17?size=m HTTP/1.1" 200 - 5120 5120 25 24 "-" "` + browser + `" - aG9zdA== SigV4 TLS_AES_128_GCM_SHA256 QueryString ` +
			`shop-files.s3.example TLSv1.3 - -`,
		Want: described + "Z 5120 25ms " + browser,
	},
	{
		Name: "haproxy", Layout: "HAProxy HTTP log with a syslog prefix",
		Line: `May 12 00:00:17 lb1 haproxy[7]: 198.51.100.7:50211 [12/May/2024:00:00:17.001] web~ shop/a 0/0/1/24/25 200 5120 - - ---- 3/3/1/1/0 0/0 ` +
			`"GET /shop/items/17?size=m HTTP/1.1"`,
		Want: described + ".001 5120 25ms ",
	},
	{
		Name: "haproxy-captures", Layout: "HAProxy HTTP log",
		Line: `198.51.100.7:50211 [12/May/2024:00:00:17.001] web~ shop/a 0/0/1/24/25 200 5120 - - ---- 3/3/1/1/0 0/0 {a.example|x y} {} ` +
			`"GET https://a.example/shop/items/17?size=m HTTP/2.0" 0/0/0/0/0 a.example/TLSv1.3/TLS_AES_256_GCM_SHA384`,
		Want: "a.example" + described + ".001 5120 25ms ",
	},
	{
		Name: "envoy", Layout: "Envoy log",
		Line: `[2024-05-12T00:00:17.001Z] "GET /shop/items/17?size=m HTTP/1.1" 200 - 0 5120 25 24 "198.51.100.7,10.0.0.1" "` + browser + `" ` +
			`"3f0e6a52-8d1c-4b7e-9a10-5c2d7e8f9a01" "a.example" "10.0.0.5:80"`,
		Want: "a.example" + described + ".001Z 5120 25ms " + browser,
	},
	{
		Name: "istio", Layout: "Istio log",
		Line: `[2024-05-12T00:00:17.001Z] "GET /shop/items/17?size=m HTTP/1.1" 200 - via_upstream - "-" 0 5120 25 24 "-" "` + browser + `" ` +
			`"3f0e6a52-8d1c-4b7e-9a10-5c2d7e8f9a01" "a.example" "10.0.0.5:80" inbound|80|| 127.0.0.6:41001 10.0.0.5:80 198.51.100.7:50211 - default`,
		Want: "a.example" + described + ".001Z 5120 25ms " + browser,
	},
	{
		Name: "iis", Layout: "IIS W3C log",
		Header: "#Software: Web Server 10.0\n#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) " +
			"sc-status sc-substatus sc-win32-status time-taken\n",
		Line: "2024-05-12 00:00:17 10.0.0.5 GET /shop/items/17 size=m 443 - 198.51.100.7 " + strings.ReplaceAll(browser, " ", "+") + " https://a.example/ 200 0 0 25",
		Want: described + "Z  25ms " + strings.ReplaceAll(browser, " ", "+"),
	},
	{
		Name: "cloudfront", Layout: "CloudFront W3C log",
		Header: "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status cs(Referer) cs(User-Agent) " +
			"cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes time-taken x-forwarded-for ssl-protocol " +
			"ssl-cipher x-edge-response-result-type cs-protocol-version fle-status fle-encrypted-fields c-port time-to-first-byte " +
			"x-edge-detailed-result-type sc-content-type sc-content-len sc-range-start sc-range-end\n",
		Line: strings.ReplaceAll("2024-05-12 00:00:17 AMS1-C1 5120 198.51.100.7 GET d0.cdn.example /shop/items/17 200 - "+strings.ReplaceAll(browser, " ", "%20")+
			" size=m - Hit cmVxdWVzdC1pZC1vZi10aGUtZWRnZS1zZXJ2ZXItaW4tYmFzZTY0== a.example https 412 0.025 - TLSv1.3 TLS_AES_128_GCM_SHA256 Hit HTTP/2.0 - - 50211 0.024 "+
			"Hit text/html 4800 - -", " ", "\t"),
		Want: "a.example" + described + "Z 5120 25ms " + strings.ReplaceAll(browser, " ", "%20"),
	},
	{
		Name: "nginx-format", Layout: "the given nginx log_format",
		LogFormat: `log_format timed '$time_iso8601 $remote_addr $host "$request" '` + "\n  " + `'$status $body_bytes_sent rt=$request_time "$http_user_agent"';`,
		Line:      `2024-05-12T00:00:17+00:00 198.51.100.7 a.example "GET /shop/items/17?size=m HTTP/1.1" 200 5120 rt=0.025 "` + browser + `"`,
		Want:      "a.example" + described + "+00:00 5120 25ms " + browser,
	},
	{
		Name: "apache-format", Layout: "the given Apache LogFormat",
		LogFormat: `LogFormat "%t %{Host}i %a %m %U%q %>s %b %D \"%{User-Agent}i\"" timed`,
		Line:      `[12/May/2024:00:00:17 +0000] a.example 198.51.100.7 GET /shop/items/17?size=m 200 5120 25000 "` + browser + `"`,
		Want:      "a.example" + described + "Z 5120 25ms " + browser,
	},
	{
		Name: "nginx-json", Layout: "JSON",
		Line: `{"time_iso8601":"2024-05-12T00:00:17+00:00","remote_addr":"198.51.100.7","request":"GET /shop/items/17?size=m HTTP/1.1","uri":"/index.php",` +
			`"status":"200","body_bytes_sent":"5120","request_time":"0.025","http_host":"a.example","http_referer":"","http_user_agent":"` + browser + `"}`,
		Want: "a.example" + described + "+00:00 5120 25ms " + browser,
	},
	{
		Name: "caddy", Layout: "Caddy JSON",
		Line: `{"level":"info","ts":1715472017.5,"logger":"http.log.access","msg":"handled request","request":{"remote_ip":"10.0.0.1","remote_port":"50211",` +
			`"client_ip":"198.51.100.7","proto":"HTTP/2.0","method":"GET","host":"a.example","uri":"/shop/items/17?size=m","headers":{"User-Agent":["` + browser + `"],` +
			`"Accept":["*/*"]},"tls":{"resumed":false,"version":772,"cipher_suite":4865,"proto":"h2","server_name":"a.example"}},"bytes_read":0,"user_id":"",` +
			`"duration":0.025,"size":5120,"status":200,"resp_headers":{"Server":["Caddy"],"Content-Type":["text/html"]}}`,
		Want: "a.example/shop/items/17 size=m GET 200 198.51.100.7 1715472017.5 5120 25ms " + browser,
	},
	{
		Name: "traefik", Layout: "Traefik JSON",
		Line: `{"ClientAddr":"198.51.100.7:50211","ClientHost":"198.51.100.7","ClientPort":"50211","ClientUsername":"-","DownstreamContentSize":5120,` +
			`"DownstreamStatus":200,"Duration":25000000,"OriginContentSize":5120,"OriginDuration":24000000,"OriginStatus":200,"Overhead":1000000,` +
			`"RequestAddr":"a.example","RequestContentSize":0,"RequestCount":9,"RequestHost":"a.example","RequestMethod":"GET",` +
			`"RequestPath":"/shop/items/17?size=m\u0026n=2","RequestPort":"-","RequestProtocol":"HTTP/2.0","RequestScheme":"https","RetryAttempts":0,` +
			`"RouterName":"web@docker","ServiceAddr":"10.0.0.5:80","ServiceName":"web@docker","ServiceURL":"http://10.0.0.5:80",` +
			`"StartLocal":"2024-05-12T00:00:17.001Z","StartUTC":"2024-05-12T00:00:17.001Z","entryPointName":"https","level":"info","msg":"","time":"2024-05-12T00:00:17Z"}`,
		Want: "a.example/shop/items/17 size=m&n=2 GET 200 198.51.100.7 2024-05-12T00:00:17.001Z 5120 25ms ",
	},
	{
		Name: "istio-json", Layout: "Envoy or Istio JSON",
		Line: `{"authority":"a.example","bytes_received":0,"bytes_sent":5120,"connection_termination_details":null,"downstream_local_address":"10.0.0.5:80",` +
			`"downstream_remote_address":"198.51.100.7:50211","duration":25,"method":"GET","path":"/shop/items/17?size=m","protocol":"HTTP/1.1",` +
			`"request_id":"3f0e6a52-8d1c-4b7e-9a10-5c2d7e8f9a01","requested_server_name":null,"response_code":200,"response_code_details":"via_upstream",` +
			`"response_flags":"-","route_name":"default","start_time":"2024-05-12T00:00:17.001Z","upstream_cluster":"inbound|80||","upstream_host":"10.0.0.5:80",` +
			`"upstream_service_time":"24","user_agent":"` + browser + `","x_forwarded_for":null}`,
		Want: "a.example" + described + ".001Z 5120 25ms " + browser,
	},
	{
		Name: "cloudflare", Layout: "Cloudflare JSON",
		Line: `{"ClientIP":"198.51.100.7","ClientRequestHost":"a.example","ClientRequestMethod":"GET","ClientRequestURI":"/shop/items/17?size=m",` +
			`"EdgeEndTimestamp":"2024-05-12T00:00:17Z","EdgeResponseBytes":5120,"EdgeResponseStatus":200,"EdgeStartTimestamp":"2024-05-12T00:00:17Z","RayID":"8825f0a1b2c3d4e5"}`,
		Want: "a.example" + described + "Z 5120 - ",
	},
	{
		Name: "fluent-bit", Layout: "Fluent Bit JSON",
		Line: `{"date":1715472017.0,"host":"dial7.example.net","user":"-","method":"GET","path":"/shop/items/17?size=m","code":"200","size":"5120",` +
			`"referer":"-","agent":"` + browser + `"}`,
		Want: "/shop/items/17 size=m GET 200 dial7.example.net 1715472017.0 5120 - " + browser,
	},
	{
		Name: "logstash", Layout: "Logstash JSON",
		Line: `{"@version":"1","@timestamp":"2024-05-12T00:00:17.000Z","host":"web1.example.net","path":"/var/log/access.log","clientip":"198.51.100.7",` +
			`"ident":"-","auth":"-","verb":"GET","request":"/shop/items/17?size=m","httpversion":"1.1","response":"200","bytes":"5120","agent":"\"` + browser + `\""}`,
		Want: described + ".000Z 5120 - " + browser,
	},
	{
		Name: "logstash-unparsed", Layout: common + " with a collector's JSON around it",
		Line: `{"@version":"1","host":"web1.example.net","path":"/var/log/access.log","message":"` + quoted(combined) + `"}`, Want: combinedResult,
	},
}
