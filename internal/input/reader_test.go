package input

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"golang.org/x/text/encoding/unicode"
)

const logLine = `192.0.2.1 - - [12/May/2024:00:00:17 +0000] "GET /a?x=1 HTTP/1.1" 200 5 "-" "curl/8"`

func keyedBy(fields ...string) Config { return Config{KeyFields: fields} }

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func show(data []byte) string {
	if data == nil {
		return "<nil>"
	}
	return string(data)
}

// outcome is all that a Reader gave.
type outcome struct {
	keys, values     []string
	lines            []int64
	unkeyed, skipped Tally
	err              error
}

func readAll(config Config, names ...string) (got outcome) {
	r, err := Open(names, config)
	if err != nil {
		return outcome{err: err}
	}
	defer func() { _ = r.Close() }()
	for r.Scan() {
		got.keys, got.values = append(got.keys, show(r.Key())), append(got.values, show(r.Value()))
		got.lines = append(got.lines, r.Line())
	}
	got.unkeyed, got.skipped, got.err = r.Unkeyed(), r.Skipped(), r.Err()
	return got
}

func readText(config Config, text string) outcome {
	config.Stdin = strings.NewReader(text)
	return readAll(config)
}

func expect[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error %v does not say %q", err, part)
		}
	}
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestNullEmptyAndTheWordNullStayDistinct(t *testing.T) {
	const text = "k:v:w\n:v\nk:\nnull:null\nbare\n\n\xff\x00:\xfe\n"
	got := readText(Config{Delimiter: ":"}, text)
	expect(t, "keys", got.keys, "k", "", "k", "null", "<nil>", "\xff\x00")
	expect(t, "values", got.values, "v:w", "v", "", "null", "bare", "\xfe")
	expect(t, "lines", got.lines, 1, 2, 3, 4, 5, 7)

	got = readText(Config{Delimiter: ":", EmptyIsNull: true}, text)
	expect(t, "keys with -Z", got.keys, "k", "<nil>", "k", "null", "<nil>", "\xff\x00")
	expect(t, "values with -Z", got.values, "v:w", "v", "<nil>", "null", "bare", "\xfe")
	expect(t, "unkeyed", got.unkeyed.First, Place{"stdin", 5})
}

func TestSavedFormsGiveTheCleanResult(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
			return encoded
		}
	}
	forms := map[string]func(string) string{
		"clean":            func(s string) string { return s },
		"BOM":              func(s string) string { return "\xef\xbb\xbf" + s },
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"no final newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
		"empty lines":      func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n\n") },
		"gzip":             zipped,
		"gzip in parts":    func(s string) string { return zipped(s[:5]) + zipped(s[5:]) },
		"gzipped UTF-16":   func(s string) string { return zipped(utf16(unicode.LittleEndian)(s)) },
	}
	for name, file := range map[string]struct {
		config          Config
		header, records string
	}{
		"a.txt":        {Config{Delimiter: "::"}, "", "/é::1\n/b::2\n"},
		"a.jsonl":      {keyedBy("k"), "", `{"k":"/é"}` + "\n" + `{"k":"/b"}` + "\n"},
		"a.CSV":        {keyedBy("k"), "k,v\n", "/é,1\n/b,2\n"},
		"a.tsv":        {keyedBy("k"), "v\tk\n", "1\t/é\n2\t/b\n"},
		"access.log.1": {Config{}, "", strings.Replace(logLine, "/a", "/é", 1) + "\n" + strings.Replace(logLine, "/a", "/b", 1) + "\n"},
	} {
		clean := readAll(file.config, writeFile(t, name, file.header+file.records))
		for form, save := range forms {
			saved := save(file.header + file.records)
			piped := file.config
			piped.Stdin = iotest.OneByteReader(strings.NewReader(saved))
			if piped.Delimiter == "" {
				piped.Format = FormatOf(name)
			}
			for _, got := range []outcome{readAll(file.config, writeFile(t, name, saved)), readAll(piped)} {
				if got.err != nil {
					t.Errorf("%s, %s: %v", name, form, got.err)
				}
				expect(t, name+", "+form, got.keys, "/é", "/b")
				expect(t, name+", "+form, got.values, clean.values...)
			}
		}
	}
}

func TestBytesThatAreNotTextPassUnchanged(t *testing.T) {
	expect(t, "marked UTF-8", readText(Config{}, "\xef\xbb\xbfa\xff\xc3\n").values, "a\xff\xc3")
	expect(t, "keys like a UTF-16 mark", readText(Config{Delimiter: ":"}, "\xff\xfe:1\nb:2\n").keys, "\xff\xfe", "b")
	expect(t, "an empty UTF-16 file", readText(Config{}, "\xff\xfe").values)
}

func TestEveryFileIsCheckedBeforeTheFirstRecord(t *testing.T) {
	good := writeFile(t, "good.csv", "k,v\na,1\n")
	for name, bad := range map[string]struct{ content, says string }{
		"b.csv":      {"id,name\n1,k\n", `no column "k"; the header on line 1 has "id", "name"`},
		"twice.csv":  {"k,v,k\n1,2,3\n", "columns 1 and 3"},
		"b.jsonl":    {`{"id":1,"in":{"name":2}}`, `fields are "id", "in.name"`},
		"text.jsonl": {"hello\n", "is --format right"},
		"array.json": {"[\n{\"k\":1}\n]\n", "one JSON document"},
		"b.log":      {logLine, `has "k"; they have "client"`},
		"mac.csv":    {"k,v\ra,1\r", "CR alone"},
		"b.csv.gz":   {zipped("k,v\n")[:12], "cut short"},
		"utf32.csv":  {"\xff\xfe\x00\x00k\x00\x00\x00", "UTF-32"},
		"b.xlsx":     {"PK", "cannot read .xlsx"},
	} {
		got := readAll(keyedBy("k"), good, writeFile(t, name, bad.content))
		expectError(t, got.err, name, bad.says)
		expect(t, name, got.keys)
	}
	for name, says := range map[string]string{"absent": "absent", t.TempDir(): "directory"} {
		got := readAll(Config{}, good, name)
		expectError(t, got.err, says)
		expect(t, name, got.keys)
	}
}

func TestUnkeyedLinesAreDeliveredAndTallied(t *testing.T) {
	a, b := writeFile(t, "a.log", "junk\n#note\n"+logLine+"\njunk\n"), writeFile(t, "b.log", logLine+strings.Repeat("\njunk", 4))
	got := readAll(Config{}, a, writeFile(t, "empty.log", ""), b)
	expect(t, "keys", got.keys, "<nil>", "/a", "<nil>", "/a", "<nil>", "<nil>", "<nil>", "<nil>")
	expect(t, "skipped", got.skipped.First, Place{a, 2})
	if want := fmt.Sprintf("%s line 1, 4; %s line 2, 3, 4, ...", a, b); got.unkeyed.Count != 6 || got.unkeyed.Places() != want {
		t.Errorf("%d unkeyed at %s, want 6 at %s", got.unkeyed.Count, got.unkeyed.Places(), want)
	}
	if got := readText(Config{}, "no key was asked for\n"); got.unkeyed.Count != 0 {
		t.Errorf("%d unkeyed among plain lines", got.unkeyed.Count)
	}
}

func TestTornGzipGivesOnlyWholeLinesAndThenAnError(t *testing.T) {
	var text strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&text, "%d:end\n", i*7919)
	}
	whole := zipped(text.String())
	got := readAll(Config{Delimiter: ":"}, writeFile(t, "torn.gz", whole[:len(whole)/2]))
	expectError(t, got.err, "torn.gz", "cut short")
	expect(t, "values", slices.Compact(got.values), "end")

	flipped := []byte(whole)
	flipped[len(flipped)-6] ^= 1
	expectError(t, readText(Config{}, string(flipped)).err, "damaged")
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func TestLongLines(t *testing.T) {
	long := strings.Repeat("x", 5*readBytes)
	expect(t, "values", readText(Config{}, "a\n"+long+"\nb").values, "a", long, "b")

	got := readAll(Config{Stdin: io.MultiReader(strings.NewReader("a\n"), endless{})})
	expect(t, "values", got.values, "a")
	expectError(t, got.err, "line 2 is longer than the limit of 64 MiB")
}

func TestALineOnAPipeIsDeliveredAtOnce(t *testing.T) {
	for text, config := range map[string]Config{
		"a\n":              {},
		`{"k":1}` + "\n":   keyedBy("k"),
		"k,v\na,1\n":       keyedBy("k"),
		"k,v\na,1\nb,\"\n": keyedBy("k"),
		logLine + "\n":     {Format: FormatAccessLog},
	} {
		synctest.Test(t, func(t *testing.T) { // waiting for more would be a deadlock
			in, out := io.Pipe()
			config.Stdin = in
			r, err := Open(nil, config)
			if err != nil {
				t.Fatal(err)
			}
			go func() { _, _ = io.WriteString(out, text) }()
			if !r.Scan() {
				t.Errorf("%q: %v", text, r.Err())
			}
		})
	}
}

func TestContradictorySettings(t *testing.T) {
	for says, config := range map[string]Config{
		"unknown --format": {Format: "xml"},
		"give one":         {Delimiter: ":", KeyFields: []string{"k"}},
		"use --key":        {Delimiter: ":", Format: FormatCSV},
		"no fields":        {Format: FormatLines, KeyFields: []string{"k"}},
		"newline":          {Delimiter: "\n"},
		"fields of --key":  {StripQuery: true},
		"empty field":      keyedBy("a", ""),
	} {
		expectError(t, readAll(config).err, says)
	}
	expectError(t, readAll(Config{}, "-", "-").err, "twice")
}
