package input

import (
	"io"
	"strings"
	"testing"
)

type workload struct {
	name, header, line string
	config             Config
}

func workloads() []workload {
	all := []workload{
		{"lines", "", "user-12345:" + strings.Repeat("v", 100), Config{Delimiter: ":"}},
		{"jsonl", "", `{"time":"2015-09-12T00:46:58.771Z","host":"example.org","path":"/a/b","bytes":36}`, keyedBy("host", "path")},
		{"tsv", "host\ttime\turl\tbytes\n", "client1.example.net\t807256800\t/images/launch-logo.gif\t1713", keyedBy("url")},
		{"quoted-csv", "host,note,url\n", `"client1.example.net","two` + "\n" + `lines","/a ""b"""`, keyedBy("url")},
	}
	for _, s := range samples {
		all = append(all,
			workload{"key/" + s.Name, s.Header, s.Line, Config{Want: WantKeys, LogFormat: s.LogFormat}},
			workload{"request/" + s.Name, s.Header, s.Line, Config{Want: WantRequests, LogFormat: s.LogFormat}})
	}
	return all
}

// repeater gives its text over and over.
type repeater struct {
	text string
	at   int
}

func (r *repeater) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.at:])
	r.at = (r.at + n) % len(r.text)
	return n, nil
}

func openEndless(t testing.TB, config Config, header, line string) *Reader {
	t.Helper()
	config.Stdin = io.MultiReader(strings.NewReader(header), &repeater{text: strings.Repeat(line+"\n", 2000)})
	r, err := Open(nil, config)
	if err != nil || !r.Scan() || r.Key() == nil {
		t.Fatalf("no keyed record from %q: %v", line, err)
	}
	return r
}

func TestScanDoesNotAllocate(t *testing.T) {
	for _, w := range workloads() {
		r := openEndless(t, w.config, w.header, w.line)
		if n := testing.AllocsPerRun(1000, func() { r.Scan() }); n > 0 || r.Err() != nil {
			t.Errorf("%s: %v allocations a record, error %v", w.name, n, r.Err())
		}
	}
}

func BenchmarkScan(b *testing.B) {
	for _, w := range workloads() {
		b.Run(w.name, func(b *testing.B) {
			r := openEndless(b, w.config, w.header, w.line)
			b.SetBytes(int64(len(w.line) + 1))
			for b.Loop() {
				r.Scan()
			}
		})
	}
}
