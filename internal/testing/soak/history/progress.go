package history

import (
	"fmt"
	"maps"
	"slices"
)

// mostWatched bounds the partitions that a watch asks of each producer.
const mostWatched = 150

// Watch judges liveness without a clock. It begins once a fault has taken hold,
// and the fault is then kept up until the watch has nothing Missing. So a slow
// machine only makes a fault longer, and a client that waits for its end fails.
type Watch struct {
	begin   Event
	wanted  map[uint8]*sighting // by producer
	excused map[int16]bool
}

// sighting is what a producer has done with records that it took during a watch.
type sighting struct {
	first   ID
	secured bool
	reached map[int16]bool
}

// NewWatch takes a Watching or a CutOff event. Follow takes those after it.
func (s Scenario) NewWatch(begin Event) *Watch {
	w := &Watch{begin: begin, wanted: map[uint8]*sighting{}, excused: map[int16]bool{}}
	for i, p := range s.Producers {
		if begin.Kind == Watching && p.KeepsMoving || begin.Kind == CutOff && i == int(begin.Client) {
			w.wanted[uint8(i)] = &sighting{reached: map[int16]bool{}}
		}
	}
	return w
}

func (w *Watch) Follow(e Event) {
	switch e.Kind {
	case Excused:
		if e.Offset == w.begin.Offset {
			w.excused[e.Partition] = true
		}
	case Accepted:
		if s := w.wanted[e.Client]; s != nil && s.first == 0 {
			s.first = ID(e.Value)
		}
	case Acknowledged, ReceiptSpooled:
		if s := w.wanted[e.Client]; s != nil && s.first != 0 && ID(e.Value) >= s.first {
			s.secured = true
			if e.Kind == Acknowledged && uint64(e.Partition) < w.begin.Value {
				s.reached[e.Partition] = true
			}
		}
	}
}

func (w *Watch) healthy() int { return int(w.begin.Value) - len(w.excused) }

// due is how many healthy partitions each producer must reach. Of a large topic,
// a producer's keys reach only about two thirds, however long it runs.
func (w *Watch) due() int {
	if w.begin.Value <= mostWatched {
		return w.healthy()
	}
	return min(w.healthy()/4, mostWatched)
}

// Missing says what has not happened yet.
func (w *Watch) Missing() (missing []string) {
	for _, producer := range slices.Sorted(maps.Keys(w.wanted)) {
		s, reached := w.wanted[producer], 0
		for partition := range s.reached {
			if !w.excused[partition] {
				reached++
			}
		}
		if w.begin.Kind == CutOff && !s.secured {
			missing = append(missing, fmt.Sprintf("producer %d has spooled nothing", producer))
		} else if reached < w.due() {
			missing = append(missing, fmt.Sprintf("producer %d has reached %d of %d healthy partitions", producer, reached, w.healthy()))
		}
	}
	return missing
}

// progress judges every watch of a history.
type progress struct {
	*checker
	open []*Watch
}

func newProgress(c *checker) *progress { return &progress{checker: c} }

func (p *progress) follow(e Event) {
	for _, w := range p.open {
		w.Follow(e)
	}
	switch e.Kind {
	case Watching, CutOff:
		p.open = append(p.open, p.NewWatch(e))
	case WatchOver:
		at := slices.IndexFunc(p.open, func(w *Watch) bool { return w.begin.Offset == e.Offset })
		p.judge(p.open[at])
		p.open = slices.Delete(p.open, at, at+1)
	case Stuck:
		p.note(NotDrained, "client %d at %v, with %d records to go", e.Client, p.now, e.Value)
	}
}

func (p *progress) judge(w *Watch) {
	violation := HeldUp
	if w.begin.Kind == CutOff {
		violation = NoStart
		p.OutageStarts++
	} else if w.healthy() > 0 {
		p.Watches++
	}
	for _, missing := range w.Missing() {
		p.note(violation, "in fault %d, until %v: %s", w.begin.Offset, p.now, missing)
	}
}
