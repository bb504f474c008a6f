package main

import (
	"errors"
	"fmt"
	"log"
	"reflect"
	"slices"
)

const (
	// mostStored is how many times evenkeel's stored size still counts as about equal.
	mostStored = 1.2

	// leastGain keeps noise from changing a tuning that is as good as any.
	leastGain = 1.02
)

// climb tries the choices of each knob in turn, and keeps one only if it also
// wins a second pair of runs. score is zero for a tuning that fails.
func climb(best tuning, knobs []knob, same func(a, b tuning) bool, score func(tuning) float64) tuning {
	for _, k := range knobs {
		held := score(best) // again for each knob, since a machine drifts
		rival, rivals := best, 0.0
		for _, choice := range k {
			if t := best.with(choice); !same(t, best) {
				if s := score(t); s > rivals {
					rival, rivals = t, s
				}
			}
		}
		if rivals > held && rivals+score(rival) > leastGain*(held+score(best)) {
			best = rival
		}
	}
	return best
}

// searchRow improves each tuned peer's entry in the tuning file.
func (b *bench) searchRow(r row) (failures error) {
	var ours sample
	if slices.Contains(r.Metrics, storedBytes) {
		var err error
		if ours, err = r.run(b, r, entrant{client: evenkeel}); err != nil {
			return fmt.Errorf("%s, %s: %w", r.Name, evenkeel, err)
		}
	}
	for _, e := range r.entrants {
		knobs := r.knobs(r, e.client)
		if !e.tuned || len(knobs) == 0 {
			continue
		}
		as := func(t tuning) entrant { e.found = t; return e }
		same := func(x, y tuning) bool { return reflect.DeepEqual(as(x).job(r), as(y).job(r)) }
		warm := map[string]bool{} // by the JVM's flags
		best := climb(e.found.with(nil), knobs, same, func(t tuning) float64 {
			if flags := as(t).job(r).JVM; !warm[flags] {
				_, err := r.run(b, r, as(t)) // on memory that is still untouched
				warm[flags] = errors.Join(err, b.warmUp(r, as(t))) == nil
			}
			s, err := r.run(b, r, as(t))
			if err != nil {
				log.Printf("%s, %s %v: %v", r.Name, e.client, t, err)
				return 0
			}
			log.Printf("%s, %s %v: %v", r.Name, e.client, t, s)
			return s.score(r.Metrics[0], ours[storedBytes])
		})
		if b.ctx.Err() != nil {
			return b.ctx.Err()
		}
		log.Printf("%s, %s: the best is %v", r.Name, e.client, best)
		failures = errors.Join(failures, b.options.tunings.keep(tuningFile, r.Name, e.client, best))
	}
	return failures
}

// score is higher for a better run, and far lower for one that stores too much more than evenkeel.
func (s sample) score(m metric, ourSize float64) float64 {
	if s[storedBytes] > mostStored*ourSize {
		return s[m] / 100
	}
	return s[m]
}
