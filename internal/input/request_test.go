package input

import (
	"strings"
	"testing"
)

func TestAccessLogKeys(t *testing.T) {
	const when = " [12/May/2024:00:00:17 +0000] "
	for line, want := range map[string]string{
		`192.0.2.1 - -` + when + `"GET /a%20b?x=/y HTTP/1.0" 200 5`:            "/a%20b",
		`::1 - jo` + when + `"GET /a" 200 -`:                                   "/a",
		`192.0.2.1 - Jo Doe` + when + `"GET /a HTTP/1.1" 200 5`:                "/a",
		`192.0.2.1 - ""` + when + `"GET /a HTTP/1.1" 401 5`:                    "/a",
		`192.0.2.1, 192.0.2.2 - -` + when + `"GET /a HTTP/1.1" 200 5`:          "/a",
		`192.0.2.1 - - [2024-05-12T00:00:17Z] "GET /a HTTP/2.0" 200 5`:         "/a",
		`example.org:443 192.0.2.1 - -` + when + `"GET /a?b HTTP/1.1" 200 5`:   "example.org:443/a",
		`[::1]:80 ::1 - -` + when + `"GET /a HTTP/1.1" 200 5`:                  "[::1]:80/a",
		`192.0.2.1 - -` + when + `"GET http://u:pw@example.org/a?b" 200 5`:     "example.org/a",
		`192.0.2.1 - -` + when + `"GET https://example.org?b HTTP/1.1" 200 5`:  "example.org/",
		`192.0.2.1 - -` + when + `"GET /to/http://example.org HTTP/1.1" 200 5`: "/to/http://example.org",
		`192.0.2.1 - -` + when + `"GET /a\"b HTTP/1.1" 404 5`:                  `/a\"b`,
		`192.0.2.1 - -` + when + `"GET /a b.pdf?c d HTTP/1.1" 200 5`:           "/a b.pdf",
		`192.0.2.1 - -` + when + `"GET /a b" 200 5`:                            "/a b",
		`192.0.2.1 - -` + when + `"VERSION-CONTROL /a  HTTP/2" 200 5`:          "/a",
		`192.0.2.1 - -` + when + `"GET /a HTTP/1.1" - - "-"`:                   "/a",
		`192.0.2.1 - -` + when + `"OPTIONS * HTTP/1.1" 200 5`:                  "*",
		`192.0.2.1 - -` + when + `"-" 408 0`:                                   "<nil>",
		`192.0.2.1 - -` + when + `"\x16\x03\x01 x" 400 0`:                      "<nil>",
		`192.0.2.1 - -` + when + `"GET /torn`:                                  "<nil>",
		` "curl/8"`:                                                            "<nil>",
	} {
		got := readText(Config{Format: FormatAccessLog}, "v.example "+logLine+"\n"+line)
		expect(t, line, got.keys, "v.example/a", want)
	}
}

func TestWhatStandsBeforeTheTime(t *testing.T) {
	for front, want := range map[string]string{ // the key's host, and the client
		`198.51.100.7, 10.0.0.1 - -`:                      " 198.51.100.7",
		`198.51.100.7,10.0.0.1 - -`:                       " 198.51.100.7",
		`"198.51.100.7, 10.0.0.1" - -`:                    " 198.51.100.7",
		`"198.51.100.7" - -`:                              " 198.51.100.7",
		`198.51.100.7 10.0.0.1 - -`:                       " 198.51.100.7",
		`198.51.100.7:50211 10.0.0.1 - -`:                 " 198.51.100.7",
		`198.51.100.7, 10.0.0.2 10.0.0.1 - -`:             " 198.51.100.7",
		`unknown, 198.51.100.7 10.0.0.1 - -`:              " 198.51.100.7",
		`- 10.0.0.1 - -`:                                  " 10.0.0.1",
		`2001:db8::7 10.0.0.1 - -`:                        " 2001:db8::7",
		`10.0.0.1 - [10.0.0.1] - -`:                       " 10.0.0.1",
		`10.0.0.1 - j.doe`:                                " 10.0.0.1",
		`10.0.0.1 - Jo van Doe`:                           " 10.0.0.1",
		`10.0.0.1 - \"Jo Doe\"`:                           " 10.0.0.1",
		`10.0.0.1 ident jo`:                               " 10.0.0.1",
		`10.0.0.1 -`:                                      " 10.0.0.1",
		`unix: - -`:                                       " unix:",
		`dial7.example.net - jo`:                          " dial7.example.net",
		`_ 10.0.0.1 - -`:                                  " 10.0.0.1",
		`web-7f9c nginx 10.0.0.1 - -`:                     " 10.0.0.1",
		`2024.05.12 10.0.0.1 - -`:                         " 10.0.0.1",
		`12:00:17 node.example.net 10.0.0.1 - -`:          " 10.0.0.1",
		`10.0.0.1 a.example -`:                            "a.example 10.0.0.1",
		`10.0.0.1 a.example:8443 jo`:                      "a.example:8443 10.0.0.1",
		`10.0.0.1 a.example - -`:                          "a.example 10.0.0.1",
		`a.example 10.0.0.1 -`:                            "a.example 10.0.0.1",
		`a.example dial7.example.net - -`:                 "a.example dial7.example.net",
		`a.example 198.51.100.7, 10.0.0.2 10.0.0.1 - -`:   "a.example 198.51.100.7",
		`blog.example:443 10.0.0.1 - -`:                   "blog.example:443 10.0.0.1",
		`localhost 10.0.0.1 - -`:                          "localhost 10.0.0.1",
		`172.17.0.2:80 172.17.0.1 - -`:                    "172.17.0.2:80 172.17.0.1",
		`2024-05-12T00:00:17.5Z a.example 10.0.0.1 - -`:   "a.example 10.0.0.1",
		`May 12 00:00:17 lb.example.net 10.0.0.1 - -`:     " 10.0.0.1",
		`2024-05-12T00:00:17Z lb.example ngx: ::1 - -`:    " ::1",
		`/var/log/nginx/access.log:12:198.51.100.7 - -`:   " 198.51.100.7",
		`access.log.1:a.example:443 198.51.100.7 - Jo Do`: "a.example:443 198.51.100.7",
	} {
		parser, _ := NewRequestParser(Config{})
		r := parser.Parse([]byte(front + ` [12/May/2024:00:00:17 +0000] "GET /a HTTP/1.1" 200 5`))
		if r == nil || string(r.Host)+" "+string(r.Client) != want {
			t.Errorf("%s gives %s, want %q", front, describeRequest(r), want)
		}
	}
}

func TestLogsKeyedByOtherFields(t *testing.T) {
	log := writeFile(t, "a.log", logLine)
	expect(t, "keys", readAll(keyedBy("status", "agent"), log).keys, "200|curl/8")
	expectError(t, readAll(keyedBy("host"), log).err, `has "host"; they have "client"`)
	expect(t, "JSON in a .log", readAll(keyedBy("k"), writeFile(t, "a.log", `{"k":1}`)).keys, "1")
	expectError(t, readAll(Config{}, writeFile(t, "app.log", strings.Repeat("started\n", 3))).err, "access log format", "--format lines")
}
