package route

import (
	"bytes"
	"math"
)

// tallySize keys are tracked for each partition that is being counted. One
// with more than 1/tallySize of the partition's votes is never dropped. A record
// has a vote, or one for each mean size if it is large.
const tallySize = 128

// tally finds the frequent keys of a stream in fixed memory, by the method of
// Misra and Gries. It never overcounts, so it cannot make a cold key look hot.
type tally struct {
	size int
	tags [tallySize]byte // a byte of each fingerprint, for a vectorised search
	keys [tallySize]tallyEntry
}

type tallyEntry struct {
	keyID
	votes int64 // less the rounds of eviction survived
	seen  traffic
	roots float64 // of the records' sizes; see largestRoot
}

func (t *tally) add(key keyID, size int, inMeans float64) {
	votes, root := max(int64(inMeans), 1), min(math.Sqrt(inMeans), largestRoot)
	tag := byte(key.fingerprint)
	for i := 0; ; i++ {
		next := bytes.IndexByte(t.tags[i:t.size], tag)
		if next < 0 {
			break
		}
		if i += next; t.keys[i].keyID == key {
			t.keys[i].votes += votes
			t.keys[i].seen.add(size)
			t.keys[i].roots += root
			return
		}
	}
	if t.size == tallySize {
		votes -= t.evict(votes)
	}
	if votes > 0 {
		t.tags[t.size], t.keys[t.size] = tag, tallyEntry{key, votes, traffic{1, int64(size)}, root}
		t.size++
	}
}

// evict takes as many votes from every key as the weakest has, up to most, and returns how many.
func (t *tally) evict(most int64) int64 {
	for i := 0; i < t.size && most > 1; i++ {
		most = min(most, t.keys[i].votes)
	}
	for i := t.size - 1; i >= 0; i-- {
		if t.keys[i].votes -= most; t.keys[i].votes == 0 {
			t.remove(i)
		}
	}
	return most
}

// takeBest removes the key that has the highest score, if that is above zero.
func (t *tally) takeBest(score func(*tallyEntry) float64) (tallyEntry, bool) {
	best, highest := 0, 0.0
	for i := range t.size {
		if s := score(&t.keys[i]); s > highest {
			best, highest = i, s
		}
	}
	if highest == 0 {
		return tallyEntry{}, false
	}
	entry := t.keys[best]
	t.remove(best)
	return entry, true
}

func (t *tally) remove(i int) {
	t.size--
	t.tags[i], t.keys[i] = t.tags[t.size], t.keys[t.size]
}
