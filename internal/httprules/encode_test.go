package httprules

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/evenkeel/evenkeel/internal/input"
)

// reading is what the flags of http ship say.
type reading struct {
	Format    input.Format
	LogFormat string
	Fields    map[string]string
	Masking   Masking
	Templates bool
	Include   []string
}

// encodeAll calls visit for each request of a text.
func encodeAll(text string, c reading, visit func(*Encoder)) error {
	r, err := input.Open(nil, input.Config{Want: input.WantRequests, Format: c.Format, LogFormat: c.LogFormat, Fields: c.Fields, Stdin: strings.NewReader(text)})
	if err != nil {
		return err
	}
	for e := NewEncoder(EncodeConfig{c.Masking, c.Templates, c.Include}); r.Scan(); visit(e) {
		e.Encode(r.Request())
	}
	return r.Err()
}

// read gives each request as its key, a space and its value.
func read(text string, config reading) (records []string, incomplete bool, err error) {
	err = encodeAll(text, config, func(e *Encoder) {
		records, incomplete = append(records, string(e.Key())+" "+string(e.Value())), e.Incomplete()
	})
	return records, incomplete, err
}

func readOne(t *testing.T, text string, config reading) string {
	t.Helper()
	records, _, err := read(text, config)
	if err != nil || len(records) != 1 {
		t.Fatalf("%.200s gives %.200q, %v", text, records, err)
	}
	return records[0]
}

func post(contentType, body string) string {
	line, _ := json.Marshal(map[string]string{"url": "/p", "content_type": contentType, "body": body})
	return string(line)
}

func har(entries ...string) string {
	return `{"log": {"pages": [{"entries": 1}], "entries": [` + strings.Join(entries, ",") + `], "comment": ""}}`
}

// These bytes are stored in users' topics: a change needs a new version.
func TestRequestsAreShippedAsDocumented(t *testing.T) {
	for _, c := range []struct {
		input  string
		config reading
		want   string
	}{
		{
			input: `a.example:443 192.0.2.1 - bob [17/May/2015:10:05:03 +0200] "GET /x%20y?q=a+b&t=1&t=2&bad=%zz&raw=%FF&flag HTTP/1.1" 200 5 "-" "say \"hi\" \xc3\xa9\x1b"`,
			want: `a.example:443/x%20y {"v":1,"time":"2015-05-17T10:05:03+02:00","client":"192.0.2.1","status":200,"fields":{"method":"GET",` +
				`"query.q":"a b","query.t":"1","query.t[1]":"2","query.bad":"%zz","query.raw":"%FF","query.flag":"","header.user-agent":"say \"hi\" é\u001b"}}`,
		},
		{
			input: `{"method":"POST","url":"https://u:p@a.example?x=1#f","status":"201","headers":{"Accept":["a","b"]},"body":{"n":"7","l":[{"s":1.5},null],"e":[ ]}}`,
			want: `a.example/ {"v":1,"status":201,"fields":{"method":"POST","query.x":"1","header.accept":"a","header.accept[1]":"b",` +
				`"body.n":"7","body.l[0].s":1.5,"body.l[1]":null,"body.e":[]}}`,
		},
		{
			input: `{"request":"GET","request_host":"h","request_path":"/p","request_query":"?a=1","user_agent":"u","timestamp":"noon"}`,
			want:  `h/p {"v":1,"time":"noon","fields":{"method":"GET","query.a":"1","header.user-agent":"u"}}`,
		},
		{
			input: `{"request":"PUT /p?a=1 HTTP/1.1","request_body":"b=2","http_referer":"-"}`,
			want:  `/p {"v":1,"fields":{"method":"PUT","query.a":"1","form.b":"2"}}`,
		},
		{
			input: `{"request":{"method":"GET","uri":"/p?a=1","headers":[["Host","h"]]},"query":{"a":1}}`,
			want:  `h/p {"v":1,"fields":{"method":"GET","query.a":"1","header.host":"h"}}`,
		},
		{
			input:  `{"host":"machine","url":"/other","r":{"where":"/p"}}`,
			config: reading{Fields: map[string]string{"path": "r.where", "host": ""}},
			want:   `/p {"v":1,"fields":{}}`,
		},
		{
			input:  `{"url":"/users/7/token/8f3a/cards/4111111111111111.json?a=1"}`,
			config: reading{Templates: true},
			want:   `/users/{id}/token/{id2}/cards/{id3}.json {"v":1,"fields":{"path.id":"7","path.id2":"***","path.id3":"***","query.a":"1"}}`,
		},
		{
			input: `"GET /p HTTP/1.1" 304 - 2 "a=b" "paid by 4111 1111 1111 1111" eu`,
			config: reading{
				LogFormat: `"$request" $status $body_bytes_sent $request_time "$http_cookie" "$note" $region`,
				Include:   []string{"size", "duration", "http_cookie", "note", "region"},
			},
			want: `/p {"v":1,"status":304,"fields":{"method":"GET",` +
				`"log.size":"","log.duration":"2.000000","log.http_cookie":"***","log.note":"paid by ***","log.region":"eu"}}`,
		},
		{
			input: har(`{"startedDateTime":"then","response":{"status":0},"request":{"method":"POST","url":"http://h/p?a=1","queryString":[{"name":"a","value":"1"}],` +
				`"headers":[{"name":":path","value":"/p"},{"name":"A","value":"b"}],"postData":{"mimeType":"multipart/form-data","text":"--x","params":[{"name":"f","value":"g"}]}}}`),
			config: reading{Format: input.FormatHAR},
			want:   `h/p {"v":1,"time":"then","fields":{"method":"POST","query.a":"1","header.a":"b","form.f":"g"}}`,
		},
	} {
		if got := readOne(t, c.input, c.config); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.input, got, c.want)
		}
	}
}

func TestSecretsAreMaskedWhereverTheyAre(t *testing.T) {
	lines := []string{
		`{"url":"/p;jsessionid=S3CRET"}`,
		`{"url":"http://me:S3CRET@h/p"}`,
		`{"url":"/p?a=1;token=S3CRET"}`,
		`{"url":"/p?token%3DS3CRET"}`,
		`{"url":"/p/eyJhbGciOiJIUzI1NiJ9.S3CRET.x"}`,
		`{"url":"/p","referer":"http://me:S3CRET@h/?a=1&access_token=S3CRET#id_token=S3CRET"}`,
		`{"url":"/p","referer":"http://h/?next=%2Fa%3Fb%3D1%26key%3DS3CRET&again=a%253Fcode%253DS3CRET"}`,
		`{"url":"/p","headers":{"X-Odd":"Bearer S3CRET"}}`,
		`{"url":"/p","headers":"Accept: a\r\nCookie: a=S3CRET"}`,
		`{"url":"/p?data=%7B%22password%22%3A%22S3CRET%22%7D"}`,
		`{"url":"/p","query":{"user":{"password":"S3CRET"}}}`,
		post("", `{"credentials":{"a":["S3CRET"]},"list":[{"name":"password","value":"S3CRET"}]}`),
		post("application/x-www-form-urlencoded", `user%5Bpassword%5D=S3CRET`),
		post("application/x-www-form-urlencoded", `{"password":"S3CRET"`),
		post("text/xml", `<password>S3CRET</password>`),
	}
	for _, name := range strings.Fields("Cookie Authorization Proxy-Authorization X-API-Key apiKey APIKEY pwd newPassword client_secret X-Auth PHPSESSID _csrf code") {
		lines = append(lines, fmt.Sprintf(`{"url":"/p?%[1]s=S3CRET","headers":{"%[1]s":"S3CRET"},"body":{"a":{"%[1]s":"S3CRET"}}}`, name))
	}
	for _, line := range lines {
		if got := readOne(t, line, reading{}); strings.Contains(got, "S3CRET") {
			t.Errorf("%s gives %s", line, got)
		}
	}
	const line = `{"url":"/p?author=a&keyword=b&country_code=c&passenger=d&email=e&key=f"}`
	for masked, masking := range map[string]Masking{"key": {}, "email": {Also: []string{"EMAIL"}, Keep: []string{"key"}}, "": {Off: true}} {
		got := readOne(t, line, reading{Masking: masking})
		if want := min(len(masked), 1); strings.Count(got, Masked) != want || strings.Count(got, masked+`":"`+Masked) != want {
			t.Errorf("%+v gives %s, want only %q masked", masking, got, masked)
		}
	}
}

func TestARequestOverALimitIsShippedInPart(t *testing.T) {
	for want, line := range map[string]string{
		"deeper than 32":   post("", strings.Repeat("[", 33)+strings.Repeat("]", 33)),
		"nor valid JSON":   post("", strings.Repeat("[", 100_000)),
		"over 1 MiB":       post("", strings.Repeat("a", MaxBodyBytes+1)),
		"the first 1000":   `{"url":"/p?` + strings.Repeat("a=1&", 1001) + `"}`,
		"after the first ": post("", "["+strings.Repeat("1,", 1000)+"1]"),
		"over 1024 bytes":  post("", `{"`+strings.Repeat("n", 2000)+`":{"a":1}}`),
		"beyond 512 KiB":   post("", `["`+strings.Repeat("v", MaxFieldBytes)+`"]`),
	} {
		records, incomplete, err := read(line, reading{})
		if err != nil || len(records) != 1 || !strings.Contains(gjson.Get(records[0][3:], "omitted").Str, want) || !incomplete {
			t.Errorf("got %.200q, %v, want %q", records, err, want)
		}
	}
	if got := readOne(t, post("", strings.Repeat("[", 32)+strings.Repeat("]", 32)), reading{}); strings.Contains(got, "omitted") {
		t.Errorf("JSON at the limit gives %s", got)
	}
}

func TestBadFilesAreRefusedWithTheCause(t *testing.T) {
	entry := `{"request":{"url":"http://h/"}}`
	asHAR := reading{Format: input.FormatHAR}
	for _, c := range []struct {
		input  string
		config reading
		want   string
	}{
		{`{"url":"/a"}`, reading{Fields: map[string]string{"host": "site"}}, `no field "site"`},
		{"", reading{Fields: map[string]string{"site": "host"}}, `no part "site"`},
		{`{"entries":[]}`, asHAR, "not a HAR file"},
		{har(entry, entry)[:100], asHAR, "after entry 1: the HAR document is cut short"},
		{har(entry) + har(entry), asHAR, "more follows"},
		{har(entry, "nonsense"), asHAR, "after entry 1: the JSON cannot be read"},
		{har(strings.Repeat("[", 20_000)), asHAR, "max depth"},
		{har(`{"request":{"url":"data:,x"}}`), asHAR, "HTTP URL"},
	} {
		if _, _, err := read(c.input, c.config); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.100s: got %v, want %q", c.input, err, c.want)
		}
	}
}

// The reader's buffer is used again, so nothing that the encoder remembers may point into it.
func TestWhatIsRememberedOfOneRequestDoesNotChangeAnother(t *testing.T) {
	var lines []string
	for i := range rememberedNames + 500 {
		lines = append(lines, fmt.Sprintf(`{"url":"/token/x%[1]dx/%[1]d?a%[1]d=1&pin%[2]d=2","user_agent":"u%[2]d","referer":"/?key=%[1]d","headers":{"H%[2]d":"v"}}`, i, i%7))
	}
	config := reading{Templates: true}
	records, _, err := read(strings.Join(lines, "\n"), config)
	for i := 0; i < len(lines) && err == nil; i += 97 {
		if alone := readOne(t, lines[i], config); records[i] != alone {
			t.Fatalf("got %s, and alone %s", records[i], alone)
		}
	}
	if err != nil {
		t.Error(err)
	}
}

// Whatever is read must ship as a record that fits the rule learned from it.
func FuzzShipAndExtract(f *testing.F) {
	f.Add(`h 192.0.2.1 - - [17/May/2015:10:05:03 +0200] "GET /x?a=1&a=b&a[1]=c&%FF=1&%25FF=2 HTTP/1.1" 200 5 "http://h/?key%3D1&b=2" "u"`, false)
	f.Add(`{"url":"http://h/p?a=-0.5","headers":[["a","true"]],"body":{"a.b":"1","a":{"b":2},"c":[1,"",{},"2024-01-02"]}}`, false)
	f.Add(har(`{"request":{"url":"http://h/","postData":{"text":"a=1","params":[{"name":"a"}]}}}`), true)
	f.Fuzz(func(t *testing.T, text string, isHAR bool) {
		config := reading{Templates: len(text)%2 == 0}
		if isHAR {
			config.Format = input.FormatHAR
		}
		_ = encodeAll(text, config, func(r *Encoder) {
			var request shipped
			var seen evidence
			if !request.parse(string(r.Value())) {
				t.Fatalf("cannot read back %s", r.Value())
			}
			seen.add(request.fields)
			rule, ok := ParseRule(seen.rule().payload())
			if !ok {
				t.Fatalf("cannot read back %s", seen.rule().payload())
			}
			var out typist
			verdict := out.write(stored{key: r.Key()}, &request, rule, false)
			var decoded struct{ Fields map[string]json.RawMessage }
			if err := json.Unmarshal(out.line, &decoded); err != nil || len(decoded.Fields) != len(request.fields) || verdict != Fits && seen.bytes < maxRuleBytes/2 {
				t.Fatalf("%s gives %s: %v", r.Value(), out.line, err)
			}
		})
	})
}
