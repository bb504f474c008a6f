package route

import (
	"cmp"
	"slices"
)

// Report says what a router's spreading has done, or would have done under
// [Config.Rehearse]. Its counts and imbalances are since the router's start.
type Report struct {
	Rehearsal bool `json:"rehearsal"`

	// Moved are those of Records that have a [Reason], or would have.
	Records int64 `json:"records"`
	Moved   int64 `json:"moved"`

	// Actual is of where records went, and Rehearsed of where they would have
	// gone. The latter is zero unless this is a rehearsal.
	Actual    Evenness `json:"actual"`
	Rehearsed Evenness `json:"rehearsed,omitzero"`

	// Keys are those that are hot now, the largest first. Released keys are not
	// among them.
	Keys []HotKey `json:"keys"`
}

// Evenness is the [Imbalance] of records and that of bytes.
type Evenness struct {
	Records float64 `json:"records"`
	Bytes   float64 `json:"bytes"`
}

// HotKey is a key that is spread because it overloads its home.
type HotKey struct {
	Key  string `json:"key"` // its first 256 bytes
	Home int32  `json:"home"`

	// ByBytes says that it was found by its bytes, and not by its records.
	ByBytes bool `json:"by_bytes"`

	// The shares are of the router's recent traffic, from 0 to 1.
	RecordShare float64 `json:"record_share"`
	ByteShare   float64 `json:"byte_share"`
}

const longestReportedKey = 256

// Report takes time in proportion to the partitions and the hot keys.
func (r *Router) Report() Report {
	if r.rehearsal != nil {
		report := r.rehearsal.Report()
		report.Rehearsal, report.Rehearsed, report.Actual = true, report.Actual, r.evenness()
		return report
	}
	report := Report{Records: r.records, Moved: r.moved, Actual: r.evenness(), Keys: []HotKey{}}
	if r.hot == nil {
		return report
	}
	total := r.total()
	for p := range r.hot.homes {
		for _, m := range r.hot.homes[p].moved {
			if m.recent.records+m.earlier.records == 0 {
				continue // it has not left home yet, so its name is not known
			}
			own, all := m.recent.plus(m.earlier), total.minus(m.earlierFrom)
			report.Keys = append(report.Keys, HotKey{
				Key: m.name, Home: int32(p), ByBytes: m.measure == inBytes,
				RecordShare: float64(own.records) / float64(max(all.records, 1)),
				ByteShare:   float64(own.bytes) / float64(max(all.bytes, 1)),
			})
		}
	}
	slices.SortStableFunc(report.Keys, func(a, b HotKey) int {
		return cmp.Compare(max(b.RecordShare, b.ByteShare), max(a.RecordShare, a.ByteShare))
	})
	return report
}

func (r *Router) evenness() Evenness {
	records, bytes := make([]int64, r.partitions), make([]int64, r.partitions)
	for p, l := range r.spreader.loads {
		total := l.pinned.plus(l.free)
		records[p], bytes[p] = total.records, total.bytes
	}
	return Evenness{Imbalance(records), Imbalance(bytes)}
}
