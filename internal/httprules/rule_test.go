package httprules

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
)

func shippedFields(t *testing.T, fields string) *shipped {
	t.Helper()
	request := new(shipped)
	if !request.parse(`{"v":1,"fields":{` + fields + `}}`) {
		t.Fatalf("cannot read %s", fields)
	}
	return request
}

func TestTypesAreTheNarrowestThatHoldEverySample(t *testing.T) {
	for _, c := range []struct {
		name, values string
		want         Type
	}{
		{"query.a", `"1"|"-20"|""`, Integer},
		{"query.a", `"1"|"0.5"`, Number},
		{"query.a", `"true"|"false"`, Boolean},
		{"query.a", `"1"|"true"`, String},
		{"query.a", `"007"`, String},
		{"query.a", `"1e5"`, String},
		{"query.a", `"1."`, String},
		{"query.a", `"1234567890123456"`, String},
		{"query.a", `"2024-02-29"`, Date},
		{"query.a", `"2023-02-29"`, String},
		{"query.a", `"2024-02-29T10:00:00.5Z"`, Timestamp},
		{"query.a", `"123E4567-e89b-12d3-a456-426614174000"`, UUID},
		{"query.a", `""`, Empty},
		{"query.a", `"***"`, String},
		{"query.a", `"1"|"***"`, Integer},
		{"body.a", `"***"|1`, Integer},
		{"body.a", `"1"`, String},
		{"body.a", `1|null|2.5`, Number},
		{"body.a", `"2024-02-29"|"x"`, String},
		{"body.a", `1|"x"|"y"`, Any},
	} {
		var seen evidence
		for value := range strings.SplitSeq(c.values, "|") {
			seen.add(shippedFields(t, `"`+c.name+`":`+value).fields)
		}
		if got := seen.rule().Fields[0].Type; got != c.want {
			t.Errorf("%s of %s is %s, want %s", c.name, c.values, got, c.want)
		}
	}
}

// These bytes are stored in users' topics: a change needs a new version.
const storedRule = `{"v":2,"method":"-","samples":2,"fields":[{"name":"body.l[].n","type":"integer","always":true},` +
	`{"name":"query.page","type":"integer","always":true},{"name":"query.q","type":"string","always":false}]}`

func TestRulesAreStoredAsDocumented(t *testing.T) {
	var seen evidence
	seen.add(shippedFields(t, `"query.page":"1","query.q":"a","body.l[0].n":1,"body.l[1].n":2`).fields)
	seen.add(shippedFields(t, `"query.page":"2","body.l[0].n":1`).fields)
	if got := string(seen.rule().payload()); got != storedRule {
		t.Errorf("got %s", got)
	}
	for _, payload := range []string{"", "null", `{"tier":1}`, `{"v":1}`, `{"v":2,"fields":[]}`, `{"v":3,"method":"GET","fields":[]}`} {
		if _, ok := ParseRule([]byte(payload)); ok {
			t.Errorf("%s passes for a rule", payload)
		}
	}
}

func TestRequestsAreTypedAndJudgedByTheRule(t *testing.T) {
	rule, _ := ParseRule([]byte(storedRule))
	for fields, want := range map[string]string{
		`"query.page":"3","query.q":"7","body.l[9].n":1`:     `"query.page":3,"query.q":"7","body.l[9].n":1},"rule":"fits"}`,
		`"query.page":"","body.l[0].n":null`:                 `"query.page":null,"body.l[0].n":null},"rule":"fits"}`,
		`"query.page":"***","query.q":"***","body.l[0].n":1`: `"query.page":null,"query.q":"***","body.l[0].n":1},"rule":"fits"}`,
		`"query.page":"1.5","body.l[0].n":"1"`: `"query.page":"1.5","body.l[0].n":"1"},"rule":"misfit",` +
			`"problems":["query.page is not of type integer","body.l[0].n is not of type integer"]}`,
		`"query.page":"3","query.new":"1"`: `"query.page":3,"query.new":"1"},"rule":"misfit",` +
			`"problems":["query.new is not in the rule","body.l[].n is missing"]}`,
	} {
		var out typist
		out.write(stored{key: []byte("k"), partition: 1, offset: 2}, shippedFields(t, fields), rule, false)
		if want = `{"key":"k","partition":1,"offset":2,"fields":{` + want; string(out.line) != want {
			t.Errorf("got %s\nwant %s", out.line, want)
		}
	}
}

func TestARuleStopsGrowingWithEverNewNames(t *testing.T) {
	var seen evidence
	for i := range 2000 {
		seen.add(shippedFields(t, `"query.`+strconv.Itoa(i)+`":""`).fields)
	}
	if size := len(seen.rule().payload()); size > maxRuleBytes {
		t.Errorf("the rule takes %d bytes", size)
	}
}

// Anyone may write to the topics, and the output must still be lines of JSON.
func FuzzForeignRecords(f *testing.F) {
	f.Add("{\"v\":1,\n\"time\":\"t\",\"fields\":{\"query.page\":\"1\",\"body.l[0].n\":[]}}", []byte(storedRule))
	f.Add("\xff", []byte(`{"v":1,"fields":[{"name":"a","type":"new"}]}`))
	f.Fuzz(func(t *testing.T, value string, payload []byte) {
		var request shipped
		var out typist
		record := stored{key: payload, value: value}
		if rule, ok := ParseRule(payload); ok && request.parse(value) {
			out.write(record, &request, rule, false)
		} else {
			out.unreadable(record)
		}
		if !json.Valid(out.line) || bytes.ContainsAny(out.line, "\r\n") {
			t.Fatalf("wrote %q", out.line)
		}
	})
}
