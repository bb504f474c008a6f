package history

import "math"

// work checks the consumers against the log. Only a record's first handling
// counts, whichever consumer did it.
type work struct {
	*checker
	done     [][]bool // by partition and offset
	frontier []int32  // each partition's first offset that is not done
	latest   map[keyOnPartition]int32
	failed   map[position]bool // by a plain error, while all records failed
	guesses  int
}

type keyOnPartition struct {
	key       Key
	partition int32
}

func newWork(c *checker) *work {
	w := &work{checker: c, frontier: make([]int32, len(c.log)), latest: map[keyOnPartition]int32{}, failed: map[position]bool{}}
	for _, ids := range c.log {
		w.done = append(w.done, make([]bool, len(ids)))
	}
	return w
}

func (w *work) follow(e Event) {
	switch e.Kind {
	case Handled:
		w.handled(e)
	case Guessing:
		w.guesses++
	case Failed:
		w.failed[position{e.Partition, e.Offset}] = true
	case Committing:
		w.Commits++
		if first := w.firstUnfinished(e.Partition, int64(e.Value)); e.Offset > first {
			w.note(CommittedEarly, "client %d committed %d/%d at %v, with %d unfinished", e.Client, e.Partition, e.Offset, w.now, first)
		}
	}
}

func (w *work) handled(e Event) {
	id := ID(e.Value)
	if id == 0 || w.storedAt(e.Partition, e.Offset) != id {
		w.note(Misreported, "id %d was handled as %d/%d at %v", id, e.Partition, e.Offset, w.now)
		return
	}
	if w.done[e.Partition][e.Offset] {
		w.HandledAgain++
		return
	}
	w.done[e.Partition][e.Offset] = true
	w.Handled++

	at := keyOnPartition{w.Key(id), int32(e.Partition)}
	if w.log[e.Partition][e.Offset].moved != notMoved || at.key == NoKey {
		return
	}
	if _, givenUp := w.letters[position{e.Partition, e.Offset}]; givenUp {
		return // its key went on without it, and this is a repeat
	}
	if latest := w.latest[at]; e.Offset < latest {
		w.note(HandledEarly, "%d/%d came before %d, which client %d handled at %v", e.Partition, latest, e.Offset, e.Client, w.now)
	} else {
		w.latest[at] = e.Offset
	}
}

// firstUnfinished counts a dead letter from when the broker took it.
func (w *work) firstUnfinished(partition int16, now int64) int32 {
	if int(partition) >= len(w.log) {
		return 0
	}
	at, done := &w.frontier[partition], w.done[partition]
	for ; int(*at) < len(done); *at++ {
		if done[*at] || w.log[partition][*at].id == 0 {
			continue
		}
		if written, givenUp := w.letters[position{partition, *at}]; !givenUp || written > now {
			return *at
		}
	}
	return math.MaxInt32 // Only the markers of transactions can follow.
}

func (w *work) finish() {
	for partition, entries := range w.log {
		for offset, e := range entries {
			if e.id == 0 || w.done[partition][offset] {
				continue
			}
			if _, givenUp := w.letters[position{int16(partition), int32(offset)}]; !givenUp {
				w.note(NotHandled, "%d/%d", partition, offset)
			}
		}
	}
	w.judgeGivingUp()
}
