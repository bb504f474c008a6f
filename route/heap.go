package route

// levelHeap finds the partition with the lowest level, as one size of record
// sees it. It is a min-heap that is allowed to fall behind: an entry is brought
// up to date only on reaching the top, which is sound because levels rise. So a
// pinned record costs it nothing. container/heap would add an indirect call to
// each comparison.
type levelHeap struct {
	entries []levelEntry // empty when it has to be reset
	perByte float64      // see load.levelFor
}

type levelEntry struct {
	level     float64
	partition int32
}

func (h *levelHeap) reset(loads []load, partitions []int32) {
	h.entries = h.entries[:0]
	for _, p := range partitions {
		h.entries = append(h.entries, levelEntry{loads[p].levelFor(h.perByte), p})
	}
	for i := len(h.entries)/2 - 1; i >= 0; i-- {
		h.sink(i)
	}
}

// find returns the lowest partition other than avoid.
func (h *levelHeap) find(loads []load, avoid int32) int32 {
	e := h.entries
	if h.settle(loads, 0); e[0].partition != avoid {
		return e[0].partition
	}
	h.settle(loads, 1)
	if len(e) > 2 {
		if h.settle(loads, 2); e[2].level < e[1].level {
			return e[2].partition
		}
	}
	return e[1].partition
}

// settle makes entry i the true lowest of its subtree.
func (h *levelHeap) settle(loads []load, i int) {
	for {
		entry := &h.entries[i]
		level := loads[entry.partition].levelFor(h.perByte)
		if !(entry.level < level) {
			return
		}
		entry.level = level
		h.sink(i)
	}
}

func (h *levelHeap) sink(i int) {
	e := h.entries
	entry := e[i]
	for child := 2*i + 1; child < len(e); child = 2*i + 1 {
		if child+1 < len(e) && e[child+1].level < e[child].level {
			child++
		}
		if entry.level <= e[child].level {
			break
		}
		e[i], i = e[child], child
	}
	e[i] = entry
}
