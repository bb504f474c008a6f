package input

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// grower is a file of which only the start has been written.
type grower struct {
	text    string
	written int
}

func (g *grower) ReadAt(p []byte, offset int64) (int, error) {
	return strings.NewReader(g.text[:g.written]).ReadAt(p, offset)
}

// However a file is written and its reader restarted, it gives the records of the whole file.
func TestAGrowingFileGivesEachRecordOnce(t *testing.T) {
	const cri = "2024-05-12T00:00:17.5Z stdout "
	for name, c := range map[string]struct {
		config Config
		text   string
	}{
		"access.log": {Config{Want: WantRequests}, "\ufeffstarting\r\n" + logLine + "\r\n\r\njunk\n" + combined + "\n" + logLine},
		"u.log":      {Config{}, "#Fields: c-ip cs-uri-stem\n::1 /a\n::1 /b\n#Fields: cs-uri-stem c-ip\n/c ::1\n/d ::1\n"},
		"0.log":      {Config{}, cri + "F " + logLine + "\n" + cri + "P " + combined[:60] + "\n" + cri + "F " + combined[60:] + "\n"},
		"a.csv":      {keyedBy("k"), ",\nTitle\nv,k\n\"1\n2\",a\n3,\"b\"\n\"4\n\n5\",c"},
		"b.csv":      {Config{NoHeader: true, KeyFields: []string{"2"}}, "\"1\n2\",a\n3,b\n"},
		"a.jsonl":    {keyedBy("k"), "{}\n{\"k\":1}\n{\"k\":2}\n"},
		"a.txt":      {Config{Delimiter: ":"}, "a:1\n\nb:2\nc:3"},
	} {
		whole := readAll(c.config, writeFile(t, name, c.text))
		var want []string
		for i := range whole.keys {
			want = append(want, fmt.Sprint(whole.lines[i], " ", whole.keys[i], " ", whole.values[i]))
		}
		if whole.err != nil || len(want) < 2 {
			t.Fatalf("%s: %q, %v", name, want, whole.err)
		}
		rapid.Check(t, func(t *rapid.T) {
			content := &grower{text: c.text}
			r, _ := OpenGrowing(name, content, Position{}, c.config)
			var got []string
			scan := func(most int) {
				for ; most > 0 && r.Scan(); most-- {
					got = append(got, fmt.Sprint(r.Line(), " ", show(r.Key()), " ", show(r.Value())))
					if before := c.text[:r.Position().Offset]; !strings.HasSuffix(strings.TrimRight(before, "\r\n"), string(r.Value())) {
						t.Fatalf("%s: %q does not end after %q", name, r.Value(), before)
					}
				}
			}
			for content.written < len(c.text) {
				content.written = min(content.written+rapid.IntRange(1, len(c.text)).Draw(t, "bytes"), len(c.text))
				if scan(rapid.IntRange(0, 3).Draw(t, "records")); rapid.Bool().Draw(t, "restart") {
					r, _ = OpenGrowing(name, content, r.Position(), c.config)
				}
			}
			r.Finish()
			if scan(len(c.text)); r.Err() != nil || fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) || r.Position().Offset != int64(len(c.text)) {
				t.Fatalf("%s: %v, at %+v\n got %q\nwant %q", name, r.Err(), r.Position(), got, want)
			}
		})
	}
}

func TestAGrowingFileWaitsForItsLayout(t *testing.T) {
	r, _ := OpenGrowing("access.log", strings.NewReader("starting\n"), Position{}, Config{Want: WantRequests})
	if r.Scan() || r.Err() != nil || r.Position() != (Position{}) {
		t.Errorf("at %+v: %v", r.Position(), r.Err())
	}
	expectError(t, r.Waiting(), "no request", "--log-format")
	if r.Finish(); r.Scan() || !errors.Is(r.Err(), ErrNoLayout) {
		t.Errorf("after Finish: %v", r.Err())
	}
	for text, says := range map[string]string{strings.Repeat("starting\n", sampleLines): "no request", zipped(logLine): "cannot be followed"} {
		r, _ = OpenGrowing("access.log", strings.NewReader(text), Position{}, Config{})
		r.Scan()
		expectError(t, r.Err(), says)
	}
}

func TestARequestBetweenThePiecesOfASplitLineIsReadBeforeThePlacePassesIt(t *testing.T) {
	const cri = "2024-05-12T00:00:17.5Z "
	other := strings.Replace(combined, "/shop/items/17", "/other", 1)
	text := cri + "stdout P " + combined[:40] + "\n" + cri + "stderr F oops\n" + cri + "stderr F " + other + "\n" + cri + "stdout F " + combined[40:] + "\n"
	r, err := OpenGrowing("0.log", strings.NewReader(text), Position{}, Config{Want: WantRequests})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for r.Scan() {
		got = append(got, fmt.Sprintf("%s from line %d, place after %d", r.Key(), r.Line(), r.Position().Line))
	}
	expect(t, "requests", got, "/shop/items/17 from line 1, place after 0", "/other from line 3, place after 4")
	if r.Skipped().Count != 1 {
		t.Errorf("skipped %+v, want the line that holds no request", r.Skipped())
	}
}
