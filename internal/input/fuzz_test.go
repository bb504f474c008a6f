package input

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

// checkNothingIsLost holds for any text: each line is blank, part of a record,
// skipped or the header, however the text is cut into reads.
func checkNothingIsLost(t *testing.T, config Config, header, text string) {
	whole := readText(config, header+text)
	config.Stdin = iotest.OneByteReader(strings.NewReader(header + text))
	if trickled := readAll(config); whole.err == nil && !reflect.DeepEqual(whole, trickled) {
		t.Fatalf("at once %+v, byte by byte %+v", whole, trickled)
	}
	if whole.err != nil || whole.skipped.Count > 0 {
		return
	}
	visible := strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "", ",", "", ";", "").Replace
	if got := strings.Join(whole.values, ""); visible(got) != visible(text) {
		t.Fatalf("%q gave the values %q", text, whole.values)
	}
}

func FuzzLines(f *testing.F) {
	f.Add("a\r\n\nb\r")
	f.Fuzz(func(t *testing.T, text string) {
		readText(Config{Delimiter: "::"}, text) // marks and gzip must not crash it
		checkNothingIsLost(t, Config{}, " \n", text)
	})
}

func FuzzTable(f *testing.F) {
	f.Add("1,\"a\"\"\r\nb\"\n\"x,2\n")
	f.Add("title\nv;k\n1;2")
	f.Fuzz(func(t *testing.T, text string) {
		readText(Config{Format: FormatCSV, KeyFields: []string{"k", "v"}}, text)
		checkNothingIsLost(t, keyedBy("k"), "v,k\n", text)
		checkNothingIsLost(t, keyedBy("k"), "v\tk\n", text)
	})
}

func FuzzAccessLog(f *testing.F) {
	f.Add(logLine)
	f.Add(`h 1.2 - "" [t] "GET http://a@b/\"?c" 200 1 "\\" "`)
	f.Fuzz(func(t *testing.T, text string) {
		checkNothingIsLost(t, Config{Format: FormatAccessLog}, " \n", strings.ReplaceAll(text, "#", ""))
	})
}

// However a line is damaged, its key is the same whether or not the rest is read, and whatever came before.
func TestDamagedLinesHaveOneKey(t *testing.T) {
	rounds := 300
	if os.Getenv("EVENKEEL_FULL") != "" {
		rounds = 100_000
	}
	const telling = ` "\[]{}:,|-/?#<0a` + "\t\x1b"
	random := rand.New(rand.NewPCG(1, 2))
	for _, s := range samples {
		whole, _ := NewRequestParser(Config{LogFormat: s.LogFormat})
		quick, _ := NewRequestParser(Config{LogFormat: s.LogFormat})
		quick.keyOnly = true
		for line := range strings.Lines(s.Header) {
			whole.Parse([]byte(line))
			quick.Parse([]byte(line))
		}
		for range rounds {
			line := []byte(s.Line)
			for edits := 1 + random.IntN(4); edits > 0 && len(line) > 0; edits-- {
				from := random.IntN(len(line))
				to := from + random.IntN(min(len(line)-from, 1<<random.IntN(10))+1)
				line = slices.Replace(line, from, to, []byte{telling[random.IntN(len(telling))]}[:random.IntN(2)]...)
			}
			quick.Parse([]byte(samples[random.IntN(len(samples))].Line))
			r, q := whole.Parse(slices.Clip(line)), quick.Parse(slices.Clip(line))
			if key := pathOfUsualLine(line); key != nil && startsPlainly(line) && r != nil && string(key) != string(r.AppendKey(nil)) {
				t.Fatalf("%q gives %s, or by the short cut %q", line, describeRequest(r), key)
			}
			if describeRequest(r); r != nil && (q == nil || string(q.AppendKey(nil)) != string(r.AppendKey(nil))) {
				t.Fatalf("%q gives %s, or for its key alone %s", line, describeRequest(r), describeRequest(q))
			}
		}
	}
}

// The finder of members and its unescaping are our own, so encoding/json is their model.
func FuzzJSONLog(f *testing.F) {
	f.Add(`{"a":[{"url":"]"}], "url" : "/\u00e9\ud83d\ude00\/\\","request":{"method":"GET"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var object map[string]json.RawMessage
		if text = strings.TrimSpace(text); json.Unmarshal([]byte(text), &object) != nil || object == nil || !utf8.ValidString(text) {
			return
		}
		finder := newJSONFinder(nil, false)
		for range 2 { // The second time, it expects the members.
			if finder.read([]byte(text), nil) == nil {
				t.Fatalf("%q is refused", text)
			}
			slot, want := finder.slots["url"], object["url"]
			if finder.seen.has(slot) != (want != nil) {
				t.Fatalf("%q has the url %q, but found is %v", text, want, finder.seen.has(slot))
			}
			var decoded string
			if got := finder.values[slot]; string(got) == string(want) && len(want) > 0 && want[0] == '"' && json.Unmarshal(want, &decoded) == nil {
				expect(t, text, []string{string(new(scratch).unescape(got[1 : len(got)-1]))}, decoded)
			}
		}
	})
}

func FuzzJSONLines(f *testing.F) {
	f.Add(`{"a":{"k":[1]},"k":"\u00e9"}`, "é\n")
	f.Fuzz(func(t *testing.T, text, key string) {
		checkNothingIsLost(t, Config{Format: FormatJSONLines, KeyFields: []string{"k", "a.k"}}, " \n", text)
		if line, _ := json.Marshal(map[string]string{"a": text, "k": key}); utf8.ValidString(key) {
			expect(t, string(line), readText(keyedBy("k"), string(line)).keys, key)
		}
	})
}
