package input

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel/internal/testing/logsamples"
)

var (
	samples  = logsamples.All
	combined = samples[0].Line
)

// describeRequest is in the form of a sample's Want.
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

// readRequests describes each request of a text.
func readRequests(t *testing.T, config Config, name, text string) (requests []string, r *Reader, err error) {
	t.Helper()
	config.Want = WantRequests
	if r, err = Open([]string{writeFile(t, name, text)}, config); err != nil {
		return nil, nil, err
	}
	defer func() { _ = r.Close() }()
	for r.Scan() {
		requests = append(requests, describeRequest(r.Request()))
	}
	return requests, r, r.Err()
}

func TestEveryLayoutGivesItsRequestToEveryCommand(t *testing.T) {
	for _, s := range samples {
		config, text := Config{LogFormat: s.LogFormat}, s.Header+s.Line+"\n"+s.Line+"\n"
		got, r, err := readRequests(t, config, "unnamed", text)
		if err != nil {
			t.Errorf("%s: %v", s.Name, err)
			continue
		}
		expect(t, s.Name, got, s.Want, s.Want)
		expect(t, s.Name, r.Layouts(), s.Layout)
		key := s.Key()
		for _, config.Want = range []Want{WantRecords, WantKeys} {
			records := readAll(config, writeFile(t, "unnamed", text))
			expect(t, s.Name, records.keys, key, key)
			expect(t, s.Name, records.values, s.Line, s.Line)
		}
	}
}

func TestEveryLayoutIsReadBehindPrefixesAndAmongOthers(t *testing.T) {
	for _, wrap := range []func(string) string{
		func(line string) string { return line },
		func(line string) string { return "proxy-1  | 2024-05-12T00:00:17.5Z " + line },
		func(line string) string { return "2024-05-12T00:00:17+0000 lb1.example.net unit[7]: " + line },
		func(line string) string { return "2024-05-12T00:00:17.5Z stderr F " + line },
		func(line string) string {
			return `{"log":"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\t", `\t`, "\x1b", `\u001b`).Replace(line) + `\r\n","stream":"stdout","time":""}`
		},
	} {
		parser, _ := NewRequestParser(Config{})
		for _, before := range samples {
			for _, s := range samples {
				if s.LogFormat != "" {
					continue
				}
				for line := range strings.Lines(before.Header + before.Line + "\n" + s.Header) {
					parser.Parse([]byte(wrap(strings.TrimSuffix(line, "\n"))))
				}
				if got := describeRequest(parser.Parse([]byte(wrap(s.Line)))); got != s.Want {
					t.Fatalf("after %s, %s\n got %s\nwant %s", before.Name, wrap(s.Line), got, s.Want)
				}
			}
		}
	}
}

func TestALineThatAContainerSplitIsOneRequest(t *testing.T) {
	long := strings.Replace(combined, "size=m", strings.Repeat("q", dockerPiece), 1)
	cut := strings.Index(long, " HTTP/")
	docker := func(text, stream string) string {
		return `{"log":"` + strings.ReplaceAll(text, `"`, `\"`) + `","stream":"` + stream + `","time":""}` + "\n"
	}
	const cri = "2024-05-12T00:00:17.5Z "
	for _, text := range []string{
		cri + "stdout P " + long[:cut] + "\n" + cri + "stderr F oops\n" + cri + "stdout F " + long[cut:] + "\n",
		docker(long[:cut], "stdout") + docker(`oops\n`, "stderr") + docker(long[cut:]+`\n`, "stdout"),
	} {
		got := readAll(Config{}, writeFile(t, "0.log", text+combined))
		expect(t, "keys", got.keys, "/shop/items/17", "/shop/items/17")
		expect(t, "values", got.values, strings.TrimSuffix(text, "\n"), combined)
	}
	got := readAll(Config{}, writeFile(t, "0.log", cri+"stdout P torn\n"+combined))
	expect(t, "without its end", got.values, cri+"stdout P torn", combined)
}

func TestDeclaredFieldsMayChange(t *testing.T) {
	const text = "#Fields: time cs-uri-stem c-ip\n00:00:17 /a 10.0.0.1\n00:00:17 /torn\n#Fields: time c-ip cs-uri-stem\n00:00:18 10.0.0.1 /b\n00:00:18 ::1 /c d\n"
	expect(t, "keys", readAll(Config{}, writeFile(t, "u.log", text)).keys, "/a", "<nil>", "/b", "<nil>")
	expect(t, "quotes and runs of spaces", readText(Config{Want: WantKeys},
		"#Fields:  cs(User-Agent) cs(Host)  cs-uri-stem\n"+`"x ""y"" z"   "a.example" /a `).keys, "a.example/a")
	expect(t, "given", readText(Config{LogFormat: "#Fields: c-ip cs-uri-stem"}, "10.0.0.1 /a").keys, "/a")
}

func TestPastedFormats(t *testing.T) {
	for format, line := range map[string]string{
		`$remote_addr [$time_local] "$request" $host`:                           `::1 [12/May/2024:00:00:17 +0000] "GET /a?b HTTP/1.1" h`,
		`"$request" $status "$host"`:                                            `web-1  | "GET /a HTTP/1.1" 200 "h" more`,
		`'$time_local $http_x_forwarded_for $request $host'`:                    `12/May/2024:00:00:17 +0000 ::1, ::2 GET /a b/../../a HTTP/1.1 h`,
		"log_format x \"$host|\" # the site\n '$request_uri';":                  `h|/a?b`,
		`$status $scheme://$host$request_uri`:                                   `200 https://h/a?b`,
		`$host | $uri$is_args$args | $status`:                                   `h | /a?b | 200`,
		`$host\t$http_user_agent\t$uri`:                                         "h\tx y\t/a",
		`log_format j escape=json '{"site":"$host","to":"$uri","s":$status}';`:  `{"site":"h","to":"\/a","s":200}`,
		`%v %h %l %u %t "%r" %>s %b`:                                            `h ::1 - Jo Doe [12/May/2024:00:00:17 +0000] "GET /a HTTP/1.1" 200 -`,
		`"%{%Y-%m-%d %T}t %V \"%r\" %{ms}T%%"`:                                  `2024-05-12 00:00:17 h "GET /a HTTP/1.1" 25%`,
		`CustomLog logs/x "%{Host}i %!200,304{Referer}i %{id}C %U" env=!static`: `h - 7 /a`,
	} {
		got := readText(Config{LogFormat: format}, line)
		if len(got.keys) != 1 || !strings.HasPrefix(got.keys[0], "h/a") || strings.Contains(got.keys[0], "?") {
			t.Errorf("%s gives %q, %v", format, got.keys, got.err)
		}
	}
	for format, says := range map[string]string{
		` -  [] ""`:                       "single quotes",
		`log_format main '$request`:       "do not pair up",
		`$status$request`:                 "nothing stands between $status and $request",
		`[%START_TIME%] "%REQ(:METHOD)%"`: "Envoy's operators",
		`$status "$request"`:              "No line fits --log-format",
	} {
		expectError(t, readText(Config{LogFormat: format}, logLine).err, says)
	}
}

func TestALineThatDoesNotFitAPastedFormatGetsNoKey(t *testing.T) {
	got := readText(Config{LogFormat: `$remote_addr $host "$request"`}, `::1 h "GET /a"`+"\n"+`::1 ::2 h "GET /a"`)
	expect(t, "keys", got.keys, "h/a", "<nil>")
}

func TestOnlyWhatIsPlainlyAHostBecomesOne(t *testing.T) {
	for line, want := range map[string]string{
		`{"host":"a.example","path":"/a"}`:                                            "a.example/a",
		`{"host":"10.0.0.1","path":"/a"}`:                                             "/a",
		`{"host":"10.0.0.5","client":"10.0.0.1","path":"/a"}`:                         "10.0.0.5/a",
		`{"host":"10.0.0.1","http_host":"a.example","path":"/a"}`:                     "a.example/a",
		`{"remote":"10.0.0.1","host":"-","path":"/a","code":"200"}`:                   "/a",
		`{"@version":"1","host":"web1","method":"GET","path":"/a"}`:                   "/a",
		`{"@version":"1","host":"web1","path":"/var/log/error.log","message":"oops"}`: "<nil>",
		`{"logger":"http.log.error","request":{"host":"a.example","uri":"/a"}}`:       "<nil>",
		`{"host":{"name":"web1"},"url":{"original":"/a?b"}}`:                          "/a",
		`{"uri":"/a","headers":{"Host":"a.example"}}`:                                 "a.example/a",
	} {
		expect(t, line, readText(Config{Format: FormatAccessLog}, logLine+"\n"+line).keys, "/a", want)
	}
}

func TestFieldsByName(t *testing.T) {
	byName := map[string]logsamples.Sample{}
	for _, s := range samples {
		byName[s.Name] = s
	}
	for _, c := range [][3]string{
		{"alb", "error_reason", "-"}, {"alb", "domain_name", "a.example"}, {"s3", "bucket", "shop-files"}, {"haproxy", "backend", "shop"},
		{"istio", "route_name", "default"}, {"envoy", "upstream_host", "10.0.0.5:80"}, {"ingress-nginx", "req_id", "6f1d0c"},
		{"cloudfront", "x-edge-result-type", "Hit"}, {"traefik", "RouterName", "web@docker"}, {"traefik", "status", "200"},
		{"docker", "client", "198.51.100.7"}, {"nginx-format", "request_time", "0.025"}, {"combined", "user", "-"},
	} {
		s := byName[c[0]]
		got := readText(Config{KeyFields: c[1:2], LogFormat: s.LogFormat}, s.Header+s.Line)
		expect(t, c[0]+" by "+c[1], got.keys, c[2])
	}
	expect(t, "without the host", readText(Config{Fields: map[string]string{"host": ""}}, byName["vhost"].Line).keys, "/shop/items/17")
	expect(t, "with another", readText(Config{Fields: map[string]string{"host": "bucket"}}, byName["s3"].Line).keys, "shop-files/shop/items/17")
	expectError(t, readText(Config{Fields: map[string]string{"host": "site"}}, combined).err, `no field "site"`)
}

func TestContentGivesKeysOnlyWhereItIsPlain(t *testing.T) {
	const order = `{"id":7,"url":"https://a.example/orders/7"}`
	expect(t, "orders", readAll(Config{}, writeFile(t, "a.jsonl", order)).keys, "<nil>")
	expect(t, "a pipe to produce", readText(Config{}, logLine).keys, "<nil>")
	expect(t, "as it is", readAll(Config{Format: FormatJSONLines}, writeFile(t, "a.jsonl", `{"method":"GET","url":"/a"}`)).keys, "<nil>")
	expect(t, "a pipe to skew", readText(Config{Want: WantKeys}, "starting up\n"+logLine).keys, "<nil>", "/a")
	expect(t, "bare keys", readText(Config{Want: WantKeys}, "x\n\nhttps://a.example/?b=c\nx").keys, "x", "https://a.example/?b=c", "x")
	expect(t, "any keys", readText(Config{Format: FormatKeys}, "user:1\n#x y").keys, "user:1", "#x y")
	for _, text := range []string{order, "user-1:hello", "a,b", "00:00:17 GET /a 200"} {
		if err := readText(Config{Want: WantKeys}, text).err; !errors.Is(err, ErrNoKeys) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestTablesWithoutAHeader(t *testing.T) {
	const text = "10.0.0.1;/a?b;200\n10.0.0.2;\"/c\";302\n"
	got := readText(Config{NoHeader: true, KeyFields: []string{"2"}}, text)
	expect(t, "keys", got.keys, "/a?b", "/c")
	expect(t, "all rows", readText(Config{NoHeader: true}, text).lines, 1, 2)
	requests, _, _ := readRequests(t, Config{NoHeader: true, Fields: map[string]string{"url": "2", "status": "3"}}, "a.csv", text)
	expect(t, "requests", requests, "/a b  200    - ", "/c   302    - ")
	for _, config := range []Config{{}, {Want: WantKeys}, {Want: WantRequests}, keyedBy("2")} {
		expectError(t, readAll(config, writeFile(t, "a.csv", text)).err, "--no-header")
	}
	expectError(t, readText(Config{NoHeader: true, KeyFields: []string{"4"}}, text).err, "columns are 1 to 3")
}

func TestATableOfRequests(t *testing.T) {
	const text = "Report\nHost\tMethod\tURL\tBytes\ndial7.example.net\tGET\t/a?b\t9\nshort\n"
	requests, r, _ := readRequests(t, Config{}, "a.tsv", text)
	expect(t, "requests", requests, "/a b GET    9 - ")
	expect(t, "skipped", []int64{r.Skipped().Count}, 2)
	expect(t, "keys", readAll(Config{Want: WantKeys}, writeFile(t, "a.tsv", text)).keys, "/a", "<nil>")
	expect(t, "a named host", readAll(Config{Fields: map[string]string{"host": "host"}}, writeFile(t, "a.tsv", text)).keys, "dial7.example.net/a", "<nil>")
}

func TestAHAREntryIsARecord(t *testing.T) {
	const entry = `{"time":25,"request":{"method":"GET","url":"https://a.example/a?b#c"},"response":{"status":200.0,"bodySize":9}}`
	text := "{\"log\": {\"entries\": [\n" + strings.ReplaceAll(entry, ",", ",\n  ") + "\n]}}"
	got := readAll(Config{}, writeFile(t, "page.har", text))
	expect(t, "keys", got.keys, "a.example/a")
	expect(t, "values", got.values, entry)
	requests, _, _ := readRequests(t, Config{}, "page.har", text)
	expect(t, "requests", requests, "a.example/a b GET 200   9 25ms ")
	expectError(t, readAll(Config{}, writeFile(t, "page.json", text)).err, "--format har")
}

func TestAnEndlessHAREntryIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("reads 64 MiB")
	}
	content := io.MultiReader(strings.NewReader(`{"log":{"entries":["`), &repeater{text: strings.Repeat("a", 1<<16)})
	expectError(t, readAll(Config{Format: FormatHAR, Stdin: content}).err, "limit of 64 MiB")
}

func TestNestingHasALimit(t *testing.T) {
	nested := func(depth int) string {
		return `{"url":"/a","x":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}\n"
	}
	requests, r, _ := readRequests(t, Config{}, "a.jsonl", nested(deepest)+nested(deepest+1))
	if len(requests) != 1 || r.Damaged().Count != 1 {
		t.Errorf("got %q, with %+v damaged", requests, r.Damaged())
	}
}
