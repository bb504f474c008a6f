package clientprops

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const secret = "hunter2"

func parsed(t testing.TB, lines ...string) *Properties {
	t.Helper()
	documents, err := parse([]byte(strings.Join(lines, "\n")), "")
	if err != nil {
		t.Fatal(err)
	}
	return &documents[0].Properties
}

func saved(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return filepath.ToSlash(path)
}

// wantError also checks that the secret stayed out of the message.
func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), secret) {
		t.Errorf("got %v, want an error with %q and without the secret", err, part)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "# café\n! old\n\nbootstrap.servers = a:1, \\\n   b:2  \nacks all\nsasl.password: é${x}#\\\\\nclient.id="
	want := map[string]string{"bootstrap.servers": "a:1, b:2", "acks": "all", "sasl.password": `é${x}#\`, "client.id": ""}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean": clean, "BOM": "\uFEFF" + clean, "CRLF": crlf, "UTF-16": utf16,
		"Latin-1 comment": "# caf\xe9\n" + clean, "backslash at the end": clean + `\`,
	} {
		file, err := Load(saved(t, []byte(text)))
		if err != nil || !maps.Equal(file.merged().values, want) {
			t.Errorf("%s: got %v, %v", name, file, err)
		}
	}
}

func TestBadFilesAreRefusedWithoutQuotingThem(t *testing.T) {
	for text, want := range map[string]string{
		"sasl.password=\n" + secret:                "line 2 is not name=value",
		"a.b=1\n=" + secret:                        "line 2 is not name=value",
		"a.b=1\nmy." + secret:                      "line 2 is not name=value",
		"ssl.key.pem=-----BEGIN\n" + secret + "+=": "line 2 is not name=value",
		"sasl.password=" + secret + "\xe9":         "line 1 is not UTF-8",
		"a\x00=\x00":                               "line 1 is not UTF-8",
		`sasl.password=\u` + secret:                "unicode",
		strings.Repeat("a.b=1\n", 200_000):         "limit of 1 MiB",
	} {
		_, err := Load(saved(t, []byte(text)))
		wantError(t, err, want)
	}
}

func TestTheLaterAliasWins(t *testing.T) {
	p := parsed(t, "bootstrap.servers=a:1", "metadata.broker.list=b:2")
	if got := p.Brokers(); !slices.Equal(got, []string{"b:2"}) {
		t.Errorf("got %v", got)
	}
	p.Set("bootstrap.servers", "PLAINTEXT://c:3, d:4,")
	if got := p.Brokers(); !slices.Equal(got, []string{"c:3", "d:4"}) {
		t.Errorf("got %v", got)
	}
	p = parsed(t, "bootstrap.servers=a:1", "metadata.broker.list=b:2", "bootstrap.servers=c:3")
	if got := p.Brokers(); !slices.Equal(got, []string{"c:3"}) {
		t.Errorf("with a name set again, got %v", got)
	}
}

// FuzzProperties stops short of the roles, which would open the paths that it invents.
func FuzzProperties(f *testing.F) {
	f.Add("a.b=c\\\n d\n# e")
	f.Add("\v")
	f.Add("a: &a {b: 1}\nspring:\n  <<: *a\n  profiles: '!a & (b | c)'\n  kafka.client-id: ${a.${x:b}:${y}}\n---\nx: [1, 2]")
	f.Add(`sasl.jaas.config=a.B required c="d\\"\\101" /* e */ f='g';`)
	f.Fuzz(func(t *testing.T, text string) {
		documents, err := parse([]byte(text), "")
		if err != nil {
			return
		}
		file := &File{documents: documents, spring: slices.ContainsFunc(documents, (*document).isSprings), springKafka: true}
		p, _, err := file.Choose(new(Properties))
		if err != nil {
			return
		}
		for _, name := range p.Names() {
			if !propertyName.MatchString(name) {
				t.Fatalf("%q was taken for a name, and would be printed", name)
			}
			if entry, err := parseJAAS(p.Get(name)); err == nil && entry.module == "" {
				t.Fatal("a JAAS entry without a module")
			}
		}
	})
}
