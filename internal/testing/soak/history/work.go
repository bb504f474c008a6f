package history

// work checks the consumers against the log. Only a record's first handling
// counts, whichever consumer did it.
type work struct {
	*checker
	done     [][]bool // by partition and offset
	frontier []int32  // each partition's first offset that is not done
	latest   map[keyOnPartition]int32
}

type keyOnPartition struct {
	key       Key
	partition int32
}

func newWork(c *checker) *work {
	w := &work{checker: c, frontier: make([]int32, len(c.log)), latest: map[keyOnPartition]int32{}}
	for _, ids := range c.log {
		w.done = append(w.done, make([]bool, len(ids)))
	}
	return w
}

func (w *work) follow(e Event) {
	switch e.Kind {
	case Handled:
		w.handled(e)
	case Committing:
		w.Commits++
		if first := w.firstUnfinished(int(e.Partition)); e.Offset > first {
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
	if _, r := w.find(id); r == nil || r.moved != notMoved || at.key == NoKey {
		return
	}
	if latest := w.latest[at]; e.Offset < latest {
		w.note(HandledEarly, "%d/%d came before %d, which client %d handled at %v", e.Partition, latest, e.Offset, e.Client, w.now)
	} else {
		w.latest[at] = e.Offset
	}
}

func (w *work) firstUnfinished(partition int) int32 {
	if partition >= len(w.log) {
		return 0
	}
	at, done := &w.frontier[partition], w.done[partition]
	for int(*at) < len(done) && (done[*at] || w.log[partition][*at] == 0) {
		*at++
	}
	return *at
}

func (w *work) finish() {
	for partition, ids := range w.log {
		for offset, id := range ids {
			if id != 0 && !w.done[partition][offset] {
				w.note(NotHandled, "%d/%d", partition, offset)
			}
		}
	}
}
