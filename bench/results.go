package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

// metric is a kind of figure, named as reports name it.
type metric string

const (
	perCPUSecond metric = "records per CPU-second"
	perSecond    metric = "records a second"
	storedRate   metric = "records stored a second"
	storedBytes  metric = "bytes stored a record"
	p50          metric = "p50, ms"
	p99          metric = "p99, ms"
	toSickBroker metric = "% sent to the slower broker"
	storedShare  metric = "% of the offered rate stored at the end"
	failedShare  metric = "% of all records refused or given up"
	blockedShare metric = "% of all records held up by a blocked sender"
	timed        metric = "records timed a round"
	imbalance    metric = "imbalance"
	compiling    metric = "% in compilers"
)

func (m metric) lowerIsBetter() bool { return m == p50 || m == p99 }

func (m metric) format(v float64) string {
	switch {
	case strings.HasPrefix(string(m), "%"):
		return fmt.Sprintf("%.0f", v)
	case v >= 1e6:
		return fmt.Sprintf("%.2f M", v/1e6)
	case v >= 100:
		rounded, _ := strconv.ParseFloat(fmt.Sprintf("%.3g", v), 64)
		return humanize.Commaf(rounded)
	case v >= 10:
		return fmt.Sprintf("%.1f", v)
	case v < 1 && m.lowerIsBetter():
		return fmt.Sprintf("%.3f", v)
	default:
		return fmt.Sprintf("%.2f", v)
	}
}

// sample is the figures of one run.
type sample map[metric]float64

func (s sample) addCosts(r job.Result) {
	s[perCPUSecond] = float64(r.Records) / r.CPU.Seconds()
	s[perSecond] = float64(r.Records) / r.Wall.Seconds()
	if r.Compiling > 0 && len(r.Latencies) > 0 { // such a run is mostly idle, and suffers only while they hold a core
		s[compiling] = 100 * r.Compiling.Seconds() / r.Wall.Seconds()
	} else if r.Compiling > 0 {
		s[compiling] = 100 * r.Compiling.Seconds() / r.CPU.Seconds()
	}
	s.addLatencies(r.Latencies)
}

func (s sample) addLatencies(latencies []time.Duration) {
	if n := len(latencies); n > 0 {
		slices.Sort(latencies)
		s[timed] = float64(n)
		s[p50] = float64(latencies[n/2]) / float64(time.Millisecond)
		s[p99] = float64(latencies[n*99/100]) / float64(time.Millisecond)
	}
}

func (s sample) String() string {
	var figures []string
	for _, m := range slices.Sorted(maps.Keys(s)) {
		figures = append(figures, m.format(s[m])+" "+string(m))
	}
	return strings.Join(figures, "; ")
}

type rowResult struct {
	heading
	Commit   string
	Entrants []entrantResult
}

type entrantResult struct {
	Name, Client string
	Samples      []sample
}

func (e entrantResult) ours() bool { return strings.HasPrefix(e.Client, evenkeel) }

// figure sums up the runs that measured one metric.
type figure struct {
	runs                int
	median, least, most float64
}

func (e entrantResult) figure(m metric) figure {
	var values []float64
	for _, s := range e.Samples {
		if v, ok := s[m]; ok {
			values = append(values, v)
		}
	}
	n := len(values)
	if n == 0 {
		return figure{}
	}
	slices.Sort(values)
	return figure{n, (values[(n-1)/2] + values[n/2]) / 2, values[0], values[n-1]}
}

// lead is how many times better a's median is than b's.
func lead(m metric, a, b entrantResult) float64 {
	if m.lowerIsBetter() {
		a, b = b, a
	}
	return a.figure(m).median / b.figure(m).median
}

func (r rowResult) bestPeer(t target) (best entrantResult, found bool) {
	for _, e := range r.Entrants {
		eligible := !e.ours() && e.Client != floor && e.figure(t.Metric).runs > 0 && (t.Against == "" || t.Against == e.Client)
		if eligible && (!found || lead(t.Metric, e, best) > 1) {
			best, found = e, true
		}
	}
	return best, found
}
