package sidecar

import (
	"github.com/prometheus/client_golang/prometheus"
)

// answer is what became of a batch, as far as its client knows.
type answer int

const (
	answeredByKafka answer = iota
	answeredByDisk
	deferred
	failed
	dropped
	unanswered
)

var answerLabels = [...]string{
	answeredByKafka: "stored", answeredByDisk: "spooled", deferred: "retry", failed: "failed", dropped: "dropped", unanswered: "none",
}

type metrics struct {
	all          []prometheus.Collector
	batches      [len(answerLabels)]prometheus.Counter
	repeated     prometheus.Counter
	refusals     *prometheus.CounterVec
	replySeconds prometheus.Histogram
}

func newMetrics(s *Server) *metrics {
	opts := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Name: "evenkeel_sidecar_" + name, Help: help}
	}
	gauge := func(name, help string, read func() int) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts(opts(name, help)), func() float64 { return float64(read()) })
	}
	batches := prometheus.NewCounterVec(prometheus.CounterOpts(opts("batches_total", "Batches received, by the answer that their client got.")), []string{"answer"})
	m := &metrics{
		repeated: prometheus.NewCounter(prometheus.CounterOpts(opts("repeated_batches_total", "Retries that were recognised, and not stored again."))),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts(opts("turned_away_total", "Requests and connections that were turned away.")), []string{"reason"}),
		replySeconds: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "evenkeel_sidecar_reply_seconds", Help: "Time from a produce request to its reply.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
		}),
	}
	// Every series starts at zero, so that an alert sees its first increase.
	for i, label := range answerLabels {
		m.batches[i] = batches.WithLabelValues(label)
	}
	for _, kind := range []offenceKind{badRequest, notForUs, failedSignIn, stuckClient, tooManyConnections} {
		m.refusals.WithLabelValues(kind.label)
	}
	m.all = []prometheus.Collector{
		batches, m.repeated, m.refusals, m.replySeconds,
		gauge("connections", "Clients' open connections.", func() (n int) {
			s.eachConn(func(*conn) { n++ })
			return n
		}),
		gauge("streams", "Pairs of an idempotent producer and a partition that are remembered.", s.streams.len),
		gauge("memory_bytes", "Shared memory that holds requests and replies.", s.memory.used),
	}
	return m
}

func (m *metrics) count(a answer) { m.batches[a].Inc() }

func (m *metrics) turnedAway(kind offenceKind) { m.refusals.WithLabelValues(kind.label).Inc() }

// Collectors returns the metrics evenkeel_sidecar_*.
func (s *Server) Collectors() []prometheus.Collector { return s.metrics.all }
