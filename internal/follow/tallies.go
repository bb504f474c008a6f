package follow

import (
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/input"
)

// reportEvery is the least time between two warnings of lines that were left out.
const reportEvery = time.Minute

// tallies are those of [input.Reader], for one file or for all.
type tallies struct{ skipped, damaged, unkeyed input.Tally }

// count takes over what a file's reader has tallied since the last time. A
// service may run for months, so its summary alone would tell of it too late.
func (s *shared) count(f *file, now time.Time) {
	latest := tallies{f.reader.Skipped(), f.reader.Damaged(), f.reader.Unkeyed()}
	addNew(&s.tallies.skipped, f.counted.skipped, latest.skipped)
	addNew(&s.tallies.damaged, f.counted.damaged, latest.damaged)
	addNew(&s.tallies.unkeyed, f.counted.unkeyed, latest.unkeyed)
	f.counted = latest
	if leftOut := s.tallies.skipped.Count + s.tallies.damaged.Count; leftOut > s.reported && !now.Before(s.reportAt) {
		s.config.Logger.Warn("lines that hold no record were left out", "lines", leftOut-s.reported)
		s.reported, s.reportAt = leftOut, now.Add(reportEvery)
	}
	for _, layout := range f.reader.Layouts() {
		if !slices.Contains(s.layouts, layout) {
			s.layouts = append(s.layouts, layout)
		}
	}
}

func addNew(total *input.Tally, before, after input.Tally) {
	count := total.Count + max(after.Count-before.Count, 0)
	for _, place := range after.First[min(len(before.First), len(after.First)):] {
		total.Add(place.File, place.Line)
	}
	total.Count = count
}

// These are as for an [input.Reader], and complete after Close.

func (f *Follower) Want() input.Want { return f.config.Input.Want }

func (f *Follower) Skipped() input.Tally { return f.tallies.skipped }

func (f *Follower) Damaged() input.Tally { return f.tallies.damaged }

func (f *Follower) Unkeyed() input.Tally { return f.tallies.unkeyed }

func (f *Follower) Layouts() []string { return f.layouts }
