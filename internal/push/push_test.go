package push

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/evenkeel/evenkeel"
)

func newPusher(t *testing.T, service http.HandlerFunc, headers ...string) *Pusher {
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	p, err := New(Config{URL: server.URL, Headers: headers})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// recordOf reads a request as docs/push.md tells a service to.
func recordOf(r *http.Request) (m evenkeel.Message) {
	unescape := func(text string) []byte {
		text, _ = url.QueryUnescape(text)
		return append([]byte{}, text...)
	}
	if key, found := r.Header["Evenkeel-Key"]; found {
		m.Key = unescape(key[0])
	}
	if r.Header.Get("Evenkeel-Tombstone") != "1" {
		m.Value, _ = io.ReadAll(r.Body)
	}
	if query, found := r.Header["Evenkeel-Headers"]; found {
		for pair := range strings.SplitSeq(query[0], "&") {
			name, value, hasValue := strings.Cut(pair, "=")
			header := evenkeel.Header{Key: string(unescape(name))}
			if hasValue {
				header.Value = unescape(value)
			}
			m.Headers = append(m.Headers, header)
		}
	}
	return m
}

func TestAnyRecordArrivesWholeAndSetsNoOtherHeader(t *testing.T) {
	arrived := make(chan evenkeel.Message, 1)
	p := newPusher(t, func(_ http.ResponseWriter, r *http.Request) {
		for name := range r.Header {
			if !strings.HasPrefix(name, "Evenkeel-") && !slices.Contains([]string{"Content-Length", "Content-Type", "User-Agent", "Ce-Id", "Traceparent"}, name) {
				t.Errorf("the service got the header %q", name)
			}
		}
		arrived <- recordOf(r)
	})
	words := rapid.SampledFrom([]string{"", " a+b ", "x\r\nAuthorization: y", "Authorization", "Host", "content-type", "ce_id", "ce_a\r\nb: c", "traceparent", "a=b&c%41"})
	field := rapid.OneOf(rapid.Just([]byte(nil)), rapid.SliceOf(rapid.Byte()), rapid.Map(words, func(s string) []byte { return []byte(s) }))
	rapid.Check(t, func(rt *rapid.T) {
		want := evenkeel.Message{Key: field.Draw(rt, "key"), Value: field.Draw(rt, "value")}
		for range rapid.IntRange(0, 4).Draw(rt, "headers") {
			want.Headers = append(want.Headers, evenkeel.Header{Key: string(field.Draw(rt, "name")), Value: field.Draw(rt, "text")})
		}
		if err := p.Handle(t.Context(), want); err != nil {
			rt.Fatal(err)
		}
		if got := <-arrived; !reflect.DeepEqual(got, want) {
			rt.Fatalf("got %#v, want %#v", got, want)
		}
	})
}

func TestStandardHeadersKeepTheirMeaning(t *testing.T) {
	p := newPusher(t, func(_ http.ResponseWriter, r *http.Request) {
		if got := fmt.Sprint(r.Header["Content-Type"], r.Header["Ce-Subject"]); got != "[text/plain; charset=utf-8] [a%20%22%E2%82%AC%22/%25]" {
			t.Errorf("got %s", got)
		}
	})
	if err := p.Handle(t.Context(), evenkeel.Message{Headers: []evenkeel.Header{
		{Key: "Content-Type", Value: []byte("text/html")}, {Key: "content-type", Value: []byte("text/plain; charset=utf-8")},
		{Key: "ce_subject", Value: []byte(`a "€"/%`)},
	}}); err != nil {
		t.Error(err)
	}
	if err := p.Handle(t.Context(), evenkeel.Message{Key: make([]byte, 30<<10)}); err == nil {
		t.Error("a key of 90 KiB, once encoded, was accepted")
	}
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	now := time.Date(2026, 3, 1, 8, 0, 0, 0, time.UTC)
	date := func(d time.Duration) string { return now.Add(d).Format(http.TimeFormat) }
	for _, c := range []struct {
		retryAfter, date string
		want             time.Duration // negative for none
	}{
		{"7", "", 7 * time.Second}, {"0.5", "", time.Second / 2}, {"99999999999999999999", "", time.Hour},
		{date(time.Minute), "", time.Minute}, {date(-time.Minute), "", 0}, {date(-time.Hour), date(-time.Hour - time.Second), time.Second},
		{"", "", -1}, {"-5", "", -1}, {"NaN", "", -1}, {"soon", "", -1},
	} {
		got, given := retryAfterOf(http.Header{"Retry-After": {c.retryAfter}, "Date": {c.date}}, now)
		if given != (c.want >= 0) || got != max(c.want, 0) {
			t.Errorf("%+v: got %v, %v", c, got, given)
		}
	}
}

func TestAReplacedSecretIsPickedUpAndNeverShown(t *testing.T) {
	file := filepath.Join(t.TempDir(), "auth")
	write := func(text string) {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("\uFEFF# for billing\r\nAuthorization: Bearer old-secret\r\n")
	p := newPusher(t, func(w http.ResponseWriter, r *http.Request) {
		if token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); token != "new-secret" {
			http.Error(w, token+" has expired", http.StatusUnauthorized)
		}
	}, "@"+file)
	write("Authorization: Bearer new-secret")
	if err := p.Handle(t.Context(), evenkeel.Message{}); err == nil || !strings.HasSuffix(err.Error(), "401 Unauthorized: [hidden] has expired") {
		t.Errorf("got %v", err)
	}
	if err := p.Handle(t.Context(), evenkeel.Message{}); err != nil {
		t.Error(err)
	}

	for _, text := range []string{"only-a-secret", "Bearer a:secret", "A: secret\x00", "Evenkeel-Key: secret", "\n"} {
		write(text)
		if _, err := New(Config{URL: "http://localhost", Headers: []string{"@" + file}}); err == nil || strings.Contains(strings.ReplaceAll(err.Error(), file, ""), "secret") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}
