package consume

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/testcert"
)

// serve starts a service whose calls come one at a time, and returns its address.
func serve(t testing.TB, handle func(w http.ResponseWriter, r *http.Request, body string)) string {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		handle(w, r, string(body))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// numberedRecords count up from 0, over some keys.
func numberedRecords(n, keys int) (records []*kgo.Record) {
	for i := range n {
		records = append(records, kgo.KeyStringRecord(fmt.Sprint("k", i%keys), strconv.Itoa(i)))
	}
	return records
}

func TestPostKeepsEachKeysOrderOnFewConnections(t *testing.T) {
	f := newConsumeFixture(t, numberedRecords(400, 10)...)
	got, connections := map[string][]int{}, map[string]bool{}
	address := serve(t, func(w http.ResponseWriter, r *http.Request, body string) {
		connections[r.RemoteAddr] = true
		if r.Header.Get("Evenkeel-Offset") != body || r.Header.Get("Evenkeel-Topic") != "in" || r.RequestURI != "/path?a=b" {
			t.Errorf("got %v with %q", r, body)
		}
		if n, _ := strconv.Atoi(body); n%37 == 0 && r.Header.Get("Evenkeel-Attempt") == "1" {
			http.Error(w, "try again", http.StatusInternalServerError)
		} else {
			got[r.Header.Get("Evenkeel-Key")] = append(got[r.Header.Get("Evenkeel-Key")], n)
			fmt.Fprint(w, "thanks")
		}
	})
	f.consume("-g", "g", "-e", "--post", address+"/path?a=b", "--concurrency", "4", "--backoff", "1ms").WantStatus(0)
	f.wantCommitted(400)
	for key, values := range got {
		if len(values) != 40 || !slices.IsSorted(values) {
			t.Errorf("%s got %v", key, values)
		}
	}
	if len(got) != 10 || len(connections) > 4 {
		t.Errorf("%d keys came over %d connections", len(got), len(connections))
	}
}

func TestPostStatusDecidesTheRecordsFate(t *testing.T) {
	f := newConsumeFixture(t, pairRecords("a:204 a:400 a:413 a:422 a:200 a:404 a:200 a:307 a:200 a:500 a:200")...)
	calls := map[string]int{}
	address := serve(t, func(w http.ResponseWriter, r *http.Request, body string) {
		calls[r.URL.Path+body]++
		status, _ := strconv.Atoi(body)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	})
	f.consume("-e", "--post", address, "--dead-letter", "dead", "--attempts", "2", "--backoff", "1ms").WantStatus(0).WantStderr("6 of them dead-lettered")
	if want := "map[/200:4 /204:1 /307:2 /400:1 /404:2 /413:1 /422:1 /500:2]"; fmt.Sprint(calls) != want {
		t.Errorf("got %v, want %s", calls, want)
	}
}

func TestPostObeysRetryAfterWithoutUsingATry(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			f := newConsumeFixture(t, pairRecords("a:1")...)
			var calls []time.Time
			address := serve(t, func(w http.ResponseWriter, _ *http.Request, _ string) {
				if calls = append(calls, time.Now()); len(calls) == 1 {
					w.Header().Set("Retry-After", "1")
					w.WriteHeader(status)
				}
			})
			f.consume("-e", "--post", address, "--attempts", "1").WantStatus(0)
			if len(calls) != 2 || calls[1].Sub(calls[0]) < time.Second {
				t.Errorf("called at %v", calls)
			}
		})
	}
}

func TestPostTakesAWrongAddressOrPasswordForAnOutage(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	t.Cleanup(untrusted.Close)
	refusing := serve(t, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(http.StatusUnauthorized) })
	for want, address := range map[string]string{
		"401 Unauthorized":       strings.Replace(refusing, "//", "//me:hunter2@", 1) + "?token=hunter2",
		"needs an https address": strings.Replace(untrusted.URL, "https", "http", 1),
		"certificate":            untrusted.URL,
	} {
		t.Run(want, func(t *testing.T) {
			f := newConsumeFixture(t, numberedRecords(200, 100)...)
			result := f.consume("-g", "g", "-e", "--post", address, "--dead-letter", "dead", "--outage-timeout", "500ms").WantStatus(1).WantStderr(want, "--outage-timeout")
			if dead := f.deadLetters(); dead != "" || strings.Contains(result.Stderr, "hunter2") {
				t.Errorf("dead-lettered %q, after %v", dead, result)
			}
			f.wantCommitted(0)
		})
	}
}

func TestPostGivesUpOnARequestThatHangs(t *testing.T) {
	f := newConsumeFixture(t, pairRecords("a:1")...)
	address := serve(t, func(_ http.ResponseWriter, r *http.Request, _ string) { <-r.Context().Done() })
	f.consume("-e", "--post", address, "--timeout", "50ms", "--attempts", "1").WantStatus(1).WantStderr("took more than 50ms")
}

func TestPostShowsItsCertificateAndSecret(t *testing.T) {
	f := newConsumeFixture(t, pairRecords("a:1")...)
	authority := testcert.Authority("authority")
	service, client, trusted := authority.Issue("127.0.0.1"), authority.Issue("client"), x509.NewCertPool()
	trusted.AddCert(authority.Cert)
	var got atomic.Value
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		got.Store(r.Header.Get("Authorization") + " " + r.Header.Get("Content-Type"))
	}))
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{service.Cert.Raw}, PrivateKey: service.Key}},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: trusted,
	}
	server.StartTLS()
	defer server.Close()
	f.consume("-e", "--post", server.URL, "--outage-timeout", "5s",
		"--post-ca", clitest.TempFile(t, "ca.pem", string(authority.CertPEM())),
		"--post-cert", clitest.TempFile(t, "client.pem", string(client.CertPEM())+string(client.KeyPEM())),
		"--post-header", "@"+clitest.TempFile(t, "auth", "Authorization: Bearer s\n"), "--post-header", "content-type: text/csv").WantStatus(0)
	if want := "Bearer s text/csv"; got.Load() != want {
		t.Errorf("got %v, want %s", got.Load(), want)
	}
}

// pushed is what these tests read of a record's JSON.
type pushed struct {
	Key, Value string
	Released   *string
}

func TestPostNarrowsABatchToItsBadRecord(t *testing.T) {
	f := newConsumeFixture(t, numberedRecords(100, 1)...)
	var saved []int
	largest := 0
	address := serve(t, func(w http.ResponseWriter, _ *http.Request, body string) {
		var batch []pushed
		clitest.Result{T: t, Stdout: body}.Decode(&batch)
		if largest = max(largest, len(batch)); slices.ContainsFunc(batch, func(r pushed) bool { return r.Value == "42" }) {
			http.Error(w, "no such order", http.StatusUnprocessableEntity)
			return
		}
		for _, r := range batch {
			n, _ := strconv.Atoi(r.Value)
			saved = append(saved, n)
		}
	})
	f.consume("-e", "--post", address, "--batch", "25", "--dead-letter", "dead").WantStatus(0)
	if dead := f.deadLetters(); len(saved) != 99 || !slices.IsSorted(saved) || largest != 25 || strings.Count(dead, "\n") != 1 || !strings.Contains(dead, "no such order") {
		t.Errorf("saved %v in batches of up to %d; dead letters: %s", saved, largest, dead)
	}
}

func TestAReplyReleasesItsKeyAndLaterRecordsCarryThePayload(t *testing.T) {
	for mode, reply := range map[string]string{
		"--json=false": "a rule", "--json": "a rule",
		"--batch=1": "[\n{\"key\":\"a\",\"value\":\"a rule\"}, {\"key\":\"b\",\"value\":\"not in this batch\"}]",
	} {
		t.Run(mode, func(t *testing.T) {
			f := newConsumeFixture(t, pairRecords("a:1 a:learn a:3 b:4")...)
			var got []string
			address := serve(t, func(w http.ResponseWriter, r *http.Request, body string) {
				record := pushed{Value: body}
				if payload, released := r.Header["Evenkeel-Released"]; released {
					record.Released = new(strings.ReplaceAll(payload[0], "%20", " "))
				}
				_ = json.Unmarshal([]byte(strings.Trim(body, "[]")), &record) // A plain value stays as it is.
				if record.Released != nil {
					got = append(got, record.Value+" has "+*record.Released)
				} else if record.Value == "learn" {
					w.Header().Set("Evenkeel-Release", "1")
					fmt.Fprint(w, reply)
				}
			})
			for range 2 { // The second run knows the payload from its start.
				f.consume("-e", "--order", "partition", "--post", address, mode).WantStatus(0)
			}
			if want := []string{"3 has a rule", "1 has a rule", "learn has a rule", "3 has a rule"}; !slices.Equal(got, want) {
				t.Errorf("got %q", got)
			}
		})
	}
}

// TestOrderFlagsLetOneKeyRunInParallel has a service that answers only once two requests are waiting.
func TestOrderFlagsLetOneKeyRunInParallel(t *testing.T) {
	for _, flag := range []string{"--order=none", "--order=header:h", "--order=field:user.id", "--parallel-released"} {
		t.Run(flag, func(t *testing.T) {
			records := pairRecords(`a:{"user":{"id":1}} a:{"user":{"id":2}}`)
			records[0].Headers = []kgo.RecordHeader{{Key: "h", Value: []byte("1")}}
			f := newConsumeFixture(t, records...)
			clitest.Run(t, "", "keys", "release", "-b", f.broker, "-t", "in", "a").WantStatus(0)
			meet := make(chan struct{})
			server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				select {
				case meet <- struct{}{}:
				case <-meet:
				case <-r.Context().Done():
				}
			}))
			defer server.Close()
			f.consume("-e", "--post", server.URL, "--attempts", "1", flag).WantStatus(0)
		})
	}
}
