package skew

import (
	"math/rand/v2"

	"github.com/evenkeel/evenkeel/route"
)

// A timeline keeps the order of the records, to be played again once it is known
// which keys are the busiest. Totals alone would not do: a router evens out what
// it sees now, and cannot make up for a key that was hot an hour ago.
//
// When it is full it drops one of each two moments at random, and from then on
// keeps one record, at random, of each stride.
type timeline struct {
	moments []moment
	stride  int // a power of two
	at      int // in the current stride
	chosen  int
	rng     *rand.Rand
}

type moment struct {
	id         uint64
	home, size int32
}

const (
	timelineMoments       = 1 << 19
	keyless         int32 = -1

	// maxRepeats bounds the time of a replay. Up to there it has as many records
	// as the original, so that the router's memory covers the same stretch.
	maxRepeats = 16
)

func newTimeline() timeline {
	return timeline{moments: make([]moment, 0, timelineMoments), stride: 1, rng: rand.New(rand.NewPCG(3, 4))}
}

func (t *timeline) add(m moment) {
	if t.at == t.chosen {
		t.moments = append(t.moments, m)
	}
	if t.at++; t.at < t.stride {
		return
	}
	if len(t.moments) == timelineMoments {
		t.halve()
	}
	t.at, t.chosen = 0, t.rng.IntN(t.stride)
}

func (t *timeline) halve() {
	for i := range len(t.moments) / 2 {
		t.moments[i] = t.moments[2*i+t.rng.IntN(2)]
	}
	t.moments = t.moments[:len(t.moments)/2]
	t.stride *= 2
}

// release plays the timeline with the given keys released. It takes the order
// from the timeline and the totals from partitions: the luck of the sample would
// otherwise show as an imbalance, of 5% among 100 even partitions.
func (t *timeline) release(keys []*keyCount, partitions []Partition, allBytes int64) trial {
	released, pinned := make(map[uint64]bool, len(keys)), make([]share, len(partitions))
	loose := share{bytes: allBytes}
	for p, partition := range partitions {
		pinned[p].records, pinned[p].bytes = partition.Records, partition.Bytes
		loose.bytes -= partition.Bytes
	}
	for _, key := range keys {
		released[key.id] = true
		home := &pinned[key.places[0].partition]
		home.records, home.bytes, loose.bytes = home.records-key.records, home.bytes-key.bytes, loose.bytes+key.bytes
	}
	free := make([]bool, len(t.moments))
	for i, m := range t.moments {
		if free[i] = m.home == keyless || released[m.id]; free[i] {
			loose.records += int64(t.stride)
			loose.note(m)
		} else {
			pinned[m.home].note(m)
		}
	}
	// Only released keys are routed by name, so any name will do for them.
	config := route.Config{Spread: route.SpreadReleased, Released: func([]byte) bool { return true }}
	replay, repeats := newTrial(config, int32(len(partitions))), min(t.stride, maxRepeats)
	for i, m := range t.moments {
		if !free[i] {
			for range pinned[m.home].next(t.stride / repeats) {
				replay.pin(m.home, pinned[m.home].size(m))
			}
			continue
		}
		name := []byte{}
		if m.home == keyless {
			name = nil
		}
		for range repeats {
			replay.route(name, loose.size(m))
		}
	}
	return replay
}

// share divides records, such as a partition's pinned ones, among the moments that stand for them.
type share struct{ records, bytes, moments, momentBytes, owed int64 }

func (s *share) note(m moment) {
	s.moments++
	s.momentBytes += int64(m.size)
}

// size scales a moment's size, so that the moments have the records' mean.
func (s *share) size(m moment) int {
	if s.records == 0 || s.momentBytes == 0 {
		return int(m.size)
	}
	return int((scale(s.bytes) / scale(s.records) * scale(s.moments) / scale(s.momentBytes)).of(int64(m.size)))
}

// next is the number to play for the next moment, in a replay that is shrunk so many times.
func (s *share) next(shrunk int) int64 {
	s.owed += s.records
	unit := s.moments * int64(shrunk)
	play := s.owed / unit
	s.owed %= unit
	return play
}
