package flags

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/metrics"
)

// Metrics is --metrics, for the commands that run for long. Call Serve
// before any work begins, so that a port that is taken costs no records.
type Metrics struct {
	address  listenAddress
	registry *prometheus.Registry // nil without the flag
	mux      *http.ServeMux
}

func (f *Metrics) Register(cmd *cobra.Command) {
	cmd.Flags().Var(&f.address, "metrics", "serve Prometheus metrics at `[host:]port`; the host defaults to 127.0.0.1")
}

// Serve answers on /metrics until stop is called.
func (f *Metrics) Serve(cmd *cobra.Command) (stop func(), err error) {
	if f.address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", string(f.address))
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	f.registry = prometheus.NewRegistry()
	f.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	log := term.NewLogger(cmd.ErrOrStderr())
	f.mux = http.NewServeMux()
	f.mux.Handle("GET /metrics", promhttp.HandlerFor(f.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	server := &http.Server{
		Handler: f.mux, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute,
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("metrics are no longer served", "cause", err)
		}
	})
	log.Info(fmt.Sprintf("metrics are at http://%s/metrics", listener.Addr()))
	return func() {
		_ = server.Close()
		serving.Wait()
	}, nil
}

// Handle adds a page to the server that Serve started, if it started one.
func (f *Metrics) Handle(pattern string, handler http.Handler) {
	if f.mux != nil {
		f.mux.Handle(pattern, handler)
	}
}

// Watch adds a collector to the metrics, if Serve is serving them.
func (f *Metrics) Watch(collector prometheus.Collector) {
	if f.registry != nil {
		f.registry.MustRegister(collector)
	}
}

// WatchProducer also serves the keys that are being spread, which must not become labels.
func (f *Metrics) WatchProducer(producer *evenkeel.Producer) {
	f.Handle("GET /spreading", spreadingPage(producer))
	f.Watch(metrics.NewProducerCollector(producer.Stats))
}

// WatchConsumer gives config a monitor if it needs one.
func (f *Metrics) WatchConsumer(config *evenkeel.ConsumerConfig) {
	if f.registry != nil {
		config.Monitor = cmp.Or(config.Monitor, new(evenkeel.ConsumerMonitor))
		f.registry.MustRegister(metrics.NewConsumerCollector(config.Monitor.Stats))
	}
}

// listenAddress is a host and port. Unlike Go's ":9464", one without a host means loopback.
type listenAddress string

func (a *listenAddress) String() string { return string(*a) }
func (*listenAddress) Type() string     { return "address" }

func (a *listenAddress) Set(text string) error {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return errors.New("want a port from 0 to 65535, or host:port")
	}
	*a = listenAddress(net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	return nil
}
