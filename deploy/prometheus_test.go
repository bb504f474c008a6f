//go:build prometheus

// Package deploy_test tries the alert rules and the dashboard with promtool and
// a real Prometheus, which must be on PATH.
package deploy_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/sidecar"
	"github.com/evenkeel/evenkeel/internal/top"
	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/metrics"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(name)
	must(t, err)
	return content
}

func promtool(t *testing.T, stdin []byte, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = bytes.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func TestAlertRules(t *testing.T) {
	promtool(t, nil, "check", "rules", "--lint-fatal", "alerts.yml")
	promtool(t, nil, "test", "rules", "alerts_test.yml")
	tests := read(t, "alerts_test.yml")
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllSubmatch(read(t, "alerts.yml"), -1) {
		if !bytes.Contains(tests, alert[1]) {
			t.Errorf("%s has no test", alert[1])
		}
	}
}

// startTraffic runs a producer and a consumer through an outage of broker 1,
// with half of the records on one key, and returns the server of their metrics.
func startTraffic(t *testing.T) *httptest.Server {
	quiet := slog.New(slog.DiscardHandler)
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"orders": 6}})
	producer, err := evenkeel.NewProducer(t.Context(), evenkeel.ProducerConfig{Brokers: cluster.Addrs(), SpoolDir: t.TempDir(), Logger: quiet})
	must(t, err)
	monitor := new(evenkeel.ConsumerMonitor)
	var running sync.WaitGroup
	t.Cleanup(func() {
		cluster.Heal(1)
		running.Wait()
		must(t, producer.Close(context.Background()))
	})
	running.Go(func() {
		config := evenkeel.ConsumerConfig{Brokers: cluster.Addrs(), Group: "billing", Topics: []string{"orders"}, Monitor: monitor, Logger: quiet}
		if err := evenkeel.Consume(t.Context(), config, func(context.Context, evenkeel.Message) error { return nil }); err != nil {
			t.Error(err)
		}
	})
	running.Go(func() {
		outage := sync.OnceFunc(func() { cluster.BlackHole(1) })
		for i := 0; t.Context().Err() == nil; i++ {
			key := fmt.Append(nil, i%2*i)
			if err := producer.Send(t.Context(), evenkeel.Record{Topic: "orders", Key: key, Value: key}); err != nil && t.Context().Err() == nil {
				t.Error(err)
			}
			if monitor.Stats().Handled > 0 {
				outage()
			}
			time.Sleep(time.Millisecond)
		}
	})
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewProducerCollector(producer.Stats), metrics.NewConsumerCollector(monitor.Stats))
	relay, err := sidecar.Open(t.Context(), sidecar.Config{Producer: evenkeel.ProducerConfig{Brokers: cluster.Addrs(), Logger: quiet}})
	must(t, err)
	t.Cleanup(relay.Close)
	registry.MustRegister(relay.Collectors()...)
	watcher, err := top.Start(t.Context(), top.Config{Brokers: cluster.Addrs(), List: true})
	must(t, err)
	t.Cleanup(watcher.Close)
	registry.MustRegister(top.Collector(func() top.Snapshot { return watcher.Snapshot(t.Context(), 50*time.Millisecond) }))
	server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	t.Cleanup(server.Close)
	return server
}

// startPrometheus returns the address of one that scrapes target and evaluates our rules.
func startPrometheus(t *testing.T, target string) string {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "alerts.yml"), read(t, "alerts.yml"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), fmt.Appendf(nil, `
global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: [alerts.yml]
scrape_configs: [{job_name: shop, static_configs: [{targets: [%q]}]}]
`, target), 0o600))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, free.Close())

	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+free.Addr().String())
	cmd.Dir, cmd.Stderr = dir, &log
	must(t, cmd.Start())
	t.Cleanup(func() {
		if err := cmd.Wait(); t.Failed() {
			t.Logf("prometheus ended (%v):\n%s", err, &log)
		}
	})
	return free.Addr().String()
}

// answers fails unless the query gives at least one series.
func answers(address, query string) error {
	response, err := http.PostForm("http://"+address+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []json.RawMessage }
	}
	switch err := json.NewDecoder(response.Body).Decode(&answer); {
	case err != nil:
		return err
	case answer.Error != "":
		return errors.New(answer.Error)
	case len(answer.Data.Result) == 0:
		return errors.New("no series")
	}
	return nil
}

// dashboardQueries fills in the variables as Grafana would.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Templating struct{ List []struct{ Query string } }
		Panels     []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal(read(t, "dashboard.json"), &dashboard))
	fill := strings.NewReplacer("$job", "shop", "$topic", "orders", "$__rate_interval", "1m").Replace
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, fill(target.Expr))
		}
	}
	labelValues := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	for _, variable := range dashboard.Templating.List {
		if labelValues.MatchString(variable.Query) {
			queries = append(queries, fill(labelValues.ReplaceAllString(variable.Query, `count by ($2) ($1) unless on ($2) vector(0)`)))
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

func TestQueriesOnRealPrometheus(t *testing.T) {
	server := startTraffic(t)
	address := startPrometheus(t, server.Listener.Addr().String())

	queries := append(dashboardQueries(t),
		`ALERTS{alertname="EvenkeelPartitionStalled", topic="orders"}`,
		`ALERTS{alertname="EvenkeelTopicSkewed", topic="orders"}`,
		`evenkeel_producer_spooled_records > 0`,
	)
	// The rules' tests make their series up, so see that each name is a real one.
	queries = append(queries, regexp.MustCompile(`[\w:]*evenkeel_[\w:]+`).FindAllString(string(read(t, "alerts.yml")), -1)...)
	deadline := time.Now().Add(time.Minute)
	for _, query := range queries {
		err := answers(address, query)
		for ; err != nil && time.Now().Before(deadline); err = answers(address, query) {
			time.Sleep(200 * time.Millisecond)
		}
		if err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}

	exposed := httptest.NewRecorder()
	server.Config.Handler.ServeHTTP(exposed, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	promtool(t, exposed.Body.Bytes(), "check", "metrics")
}
