package http

import (
	"fmt"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/keeltest"
)

func TestHTTPRequestsAreShippedLearnedAndSpread(t *testing.T) {
	t.Parallel()
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"http": 3, "typed": 1}})
	http := func(stdin string, args ...string) clitest.Result {
		return clitest.Run(t, stdin, append(append([]string{"http"}, args...), "-b", cluster.Addrs()[0], "-t", "http")...)
	}
	line := func(target string) string {
		return fmt.Sprintf("h.example 192.0.2.1 - - [17/May/2015:10:05:03 +0000] \"GET %s HTTP/1.1\" 200 5\n", target)
	}
	extract := []string{"extract", "-e", "-g", "extractors", "--samples", "2"}

	http(line("/a?n=1&token=S3CRET")+"stray\n"+line("/rare")+line("/a?n=2"), "ship").WantStatus(0).
		WantStderr("Stored 3 records", "0 keyed records free", "1 line with no request, left out: stdin line 2")
	http("", "extract", "-e", "--samples", "2").WantStatus(0).WantStderr("2 fit", "no rule is stored")
	clitest.WantTopics(t, cluster.Addrs()[0], "http", "typed")
	first := http("", extract...).WantStatus(0).WantStderr("Wrote 3 records", "Released 1 key, with 1 rule.").
		WantStdout(`"key":"h.example/rare"`, `"query.n":1,"query.token":"***"}`, `"query.n":2}`)
	if strings.Count(first.Stdout, "\n") != 3 {
		t.Errorf("want 3 lines: %v", first)
	}
	const rules = "h.example/a (GET, released, 2 samples)\n  always    string   method\n  always    integer  query.n\n  optional  string   query.token\n"
	if got := http("", "rules").WantStatus(0).Stdout; got != rules {
		t.Errorf("the rules are:\n%s", got)
	}
	http("", "rules", "--json", "h.example/").WantStdout(`"key": "h.example/a"`, `"type": "integer"`)
	http("", "rules", "--json", "other").WantStdout(`"rules": []`)

	http("", "ship", clitest.TempFile(t, "more.log", line("/a?n=x")+line("/rare"))).WantStatus(0).WantStderr("1 keyed record free")
	http("", append(extract, "--to", "typed")...).WantStatus(0).WantStderr("Wrote 2 records: 0 fit, 1 misfit, 1 without a rule")
	clitest.Run(t, "", "consume", "-e", "-b", cluster.Addrs()[0], "-t", "typed").WantStdout("query.n is not of type integer", "h.example/rare")

	http(line("/b")+`{"url":"/torn`, "ship").WantStatus(1).WantStderr("Stored 1 record", "1 line not sent, being invalid JSON: stdin line 2")
	http("", "extract", "--to", "http").WantStatus(2)
	http("", "extract", "--samples", "0").WantStatus(2)
	http("", "ship", "--format", "xml").WantStatus(2)
}

func TestTemplatesGiveAnAPIOneRuleForEachMethod(t *testing.T) {
	t.Parallel()
	c := clitest.Embedded(t)
	c.Create(3, nil, "http")
	var log strings.Builder
	for n := range 20_000 {
		fmt.Fprintf(&log, "192.0.2.1 - - [17/May/2015:10:05:03 +0000] \"GET /api/orders/%d HTTP/1.1\" 200 5\n", n)
	}
	c.Pipe(log.String(), "http ship -t http --templates --include size,colour").WantStatus(0).WantStderr("no request had these fields of --include: colour")
	// A commit may fall among the first samples, which then come out before their rule.
	c.Do("http extract -t http -e -g g").WantStatus(0).WantStderr("Wrote 20,000 records", " 0 misfit", "Released 1 key, with 1 rule.").
		WantStdout(`"fields":{"method":"GET","path.id":19999,"log.size":5,"log.colour":""},"rule":"fits"}`)

	c.Pipe(`{"method":"PUT","url":"/api/orders/7","body":{"paid":true}}`, "http ship -t http --templates").WantStatus(0)
	c.Do("http extract -t http -e -g g --samples 1").WantStatus(0).WantStderr("1 fit", "Released 0 keys, with 1 rule.")
	c.Do("keys pin -t http /api/orders/{id}").WantStatus(0)
	c.Do("http rules -t http /api/").WantStderr("2 rules").WantStdout("/api/orders/{id} (GET, pinned, 100 samples)",
		"/api/orders/{id} (PUT, pinned, 1 sample, stored under 'PUT /api/orders/{id}')\n  always  boolean  body.paid")
}

func TestHTTPExtractGetsPastARecordThatIsTooLarge(t *testing.T) {
	t.Parallel()
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"http": 1}})
	if err := cluster.CreateTopic("typed", 1, map[string]string{"max.message.bytes": "1000"}); err != nil {
		t.Fatal(err)
	}
	broker := "--brokers=" + cluster.Addrs()[0]
	clitest.Run(t, `{"url":"/big?a=`+strings.Repeat("x", 2000)+`"}`+"\n"+`{"url":"/next"}`, "http", "ship", broker, "-t", "http").WantStatus(0)
	extract := []string{"http", "extract", broker, "-t", "http", "-e", "-g", "extractors", "--to", "typed"}
	clitest.Run(t, "", extract...).WantStatus(1).WantStderr("partition 0, offset 0", "max.message.bytes is 1000", `topic "typed" refused 1 record`)
	clitest.Run(t, "", extract...).WantStatus(0).WantStderr("Wrote 0 records")
	clitest.Run(t, "", "consume", broker, "-t", "typed", "-e").WantStdout(`{"key":"/big","partition":0,"offset":0,"rule":"refused","bytes":`, `"key":"/next"`)
}
