package route

import (
	"math"
	"math/rand/v2"
)

// Spreading pours free records into the partition with the lowest level. Each
// record raises its partition's level, so if pinned keys give three partitions
// 50, 20 and 0 records, the next 80 free ones go 0, 30 and 50. Round-robin
// would leave 77, 47 and 26.
//
// Bytes have a level too, which sizes.go brings into the choice.
//
// Weights, zones and lag act through what a record costs: at weight 0.5 a free
// record raises the level by 2, so the partition fills with half as many.
const (
	// A run is the stretch of free records that go to one partition, to share
	// a batch. It ends at whichever of these limits comes first.
	maxRunRecords = 512
	maxRunBytes   = 64 << 10

	// memory is the most that a partition is remembered to be ahead or behind,
	// in records. Decaying every level instead would also forgive small leads,
	// which then add up to a bias.
	memory = 4096

	// minWeight bounds the search for a partition that takes its turn, and leaves
	// one that is both slow and far a trickle, by which its healing is noticed.
	minWeight = 1.0 / 64

	nowhere int32 = -1
)

// runFor returns the longest run that adds under 1% to the imbalance when the
// mean partition has had so many records.
func runFor(mean int64) int { return int(min(max(mean/128, 1), maxRunRecords)) }

// traffic is some records and their bytes.
type traffic struct{ records, bytes int64 }

func (t *traffic) add(size int) {
	t.records++
	t.bytes += int64(size)
}

func (t traffic) plus(u traffic) traffic  { return traffic{t.records + u.records, t.bytes + u.bytes} }
func (t traffic) minus(u traffic) traffic { return traffic{t.records - u.records, t.bytes - u.bytes} }

// load is what is known of one partition.
type load struct {
	level        float64
	byteLevel    float64
	pinnedCost   float64 // 1 / share
	freeCost     float64 // 1 / (share * weight * pull)
	pinned, free traffic // ever

	pull   float64 // on free records, relative to the others; set by the zone
	share  float64 // of all records, relative to the others; set by lag
	weight float64 // of free records; set by health
	credit float64 // towards its next round-robin turn

	// rejoining means that the level is out of date, because the partition is
	// new or was unavailable.
	rejoining bool
}

// eagerness is the weight, save that with every partition unavailable all are
// used alike.
func (l *load) eagerness() float64 {
	if l.weight == 0 {
		return 1
	}
	return l.weight
}

func (l *load) price() {
	l.pinnedCost = 1 / l.share
	l.freeCost = l.pinnedCost / max(l.eagerness()*l.pull, minWeight)
}

func (l *load) raise(cost float64, size int) {
	l.level += cost
	l.byteLevel += cost * float64(size)
}

// spreader places free records.
type spreader struct {
	sizes
	loads    []load // by partition
	strategy Strategy
	runLimit int
	rng      *rand.Rand

	available int // partitions with a weight above 0

	// stale means that open must be rebuilt before use, which is
	// put off so that a thousand changes of weight cost one rebuild.
	stale bool
	open  []int32 // the available partitions, or all if there are none
	turn  int32   // the partition that round-robin comes to next
	after []int32 // by partition: the next open one
}

// run is what is left of the current run.
type run struct {
	partition      int32
	records, bytes int
}

// place counts a free record on the partition that it returns. Unless avoid is
// nowhere, another partition must be available.
func (s *spreader) place(size int, avoid int32) int32 {
	c := s.classOf(size)
	if c.run.records <= 0 || c.run.bytes <= 0 {
		c.run = s.startRun(c, avoid)
	}
	c.run.records--
	c.run.bytes -= size
	c.recent.add(size)
	l := &s.loads[c.run.partition]
	l.free.add(size)
	l.raise(l.freeCost, size)
	return c.run.partition
}

func (s *spreader) startRun(c *class, avoid int32) run {
	s.refresh()
	switch s.strategy {
	case RoundRobin:
		return run{partition: s.nextInTurn(avoid), records: 1}
	case Random:
		return run{partition: s.draw(avoid), records: 1}
	}
	if len(c.lowest.entries) == 0 {
		c.lowest.reset(s.loads, s.open)
	}
	p := c.lowest.find(s.loads, avoid)
	// Jitter keeps producers that started together from moving together.
	scale := (1 - s.rng.Float64()/2) * min(1/s.loads[p].freeCost, 1)
	bytes := min(maxRunBytes, 2*float64(s.runLimit)*max(s.meanSize, 1))
	return run{p, int(math.Ceil(scale * float64(s.runLimit))), int(scale * bytes)}
}

// endRuns ends the runs on partition p, and on any that is unavailable.
func (s *spreader) endRuns(p int32) {
	for i := range s.classes {
		if c := &s.classes[i]; c.run.partition == p || !s.isOpen(c.run.partition) {
			c.run = run{}
		}
	}
}

// nextInTurn follows a ring, so there is no counter to overflow.
func (s *spreader) nextInTurn(avoid int32) int32 {
	for {
		p := s.turn
		s.turn = s.after[p]
		if p == avoid {
			continue
		}
		l := &s.loads[p]
		if l.credit += l.eagerness(); l.credit >= 1 {
			l.credit--
			return p
		}
	}
}

func (s *spreader) draw(avoid int32) int32 {
	for {
		p := s.open[s.rng.IntN(len(s.open))]
		if w := s.loads[p].eagerness(); p != avoid && (w == 1 || s.rng.Float64() < w) {
			return p
		}
	}
}

func (s *spreader) isOpen(p int32) bool { return s.available == 0 || s.loads[p].weight > 0 }

// hasOtherThan reports whether a partition other than p is available, and
// brings open up to date.
func (s *spreader) hasOtherThan(p int32) bool {
	s.refresh()
	return s.available > 1 || s.available == 1 && s.open[0] != p
}

func (s *spreader) setWeight(p int32, w float64) {
	if w > 0 {
		w = min(max(w, minWeight), 1)
	} else {
		w = 0 // NaN too
	}
	l := &s.loads[p]
	if w == l.weight {
		return
	}
	if w == 0 || l.weight == 0 {
		l.rejoining = true
		s.stale = true
		if w == 0 {
			s.available--
		} else {
			s.available++
		}
	}
	l.weight = w
	l.price()
	s.endRuns(p)
}

func (s *spreader) resize(partitions int32) {
	loads := make([]load, partitions)
	for p := copy(loads, s.loads); p < len(loads); p++ {
		loads[p] = load{share: 1, weight: 1, pull: 1, rejoining: true}
		loads[p].price()
	}
	s.loads, s.after = loads, make([]int32, partitions)
	s.available = 0
	for p := range loads {
		if loads[p].weight > 0 {
			s.available++
		}
	}
	s.endAllRuns()
	s.turn, s.stale = s.rng.Int32N(partitions), true
	s.refresh()
}

func (s *spreader) refresh() {
	if s.stale {
		s.rebuild()
	}
}

func (s *spreader) rebuild() {
	s.stale = false
	s.open = s.open[:0]
	for p := range int32(len(s.loads)) {
		if s.isOpen(p) {
			s.open = append(s.open, p)
		}
	}
	next := s.open[0]
	for p := int32(len(s.loads)) - 1; p >= 0; p-- {
		s.after[p] = next
		if s.isOpen(p) {
			next = p
		}
	}
	if !s.isOpen(s.turn) {
		s.turn = s.after[s.turn]
	}
	s.rejoin()
	s.dropHeaps()
}

// rejoin lifts the partitions that have come back to the level now being
// filled, so that they are owed nothing. The random fraction breaks ties
// differently in each producer.
func (s *spreader) rejoin() {
	var total, bytes, settled float64
	for _, p := range s.open {
		if l := &s.loads[p]; !l.rejoining {
			total += l.level
			bytes += l.byteLevel
			settled++
		}
	}
	for _, p := range s.open {
		if l := &s.loads[p]; l.rejoining {
			l.level, l.rejoining = total/max(settled, 1)+s.rng.Float64(), false
			l.byteLevel = bytes / max(settled, 1)
		}
	}
}

// fade measures levels from the one being filled, and forgets any gap beyond
// limit. That may not be the lowest, if a partition has no room for more bytes.
func (s *spreader) fade(limit float64) {
	s.refresh()
	filling, perByte := &s.loads[s.open[0]], s.perByte(s.fillSize)
	for _, p := range s.open {
		if l := &s.loads[p]; l.levelFor(perByte) < filling.levelFor(perByte) {
			filling = l
		}
	}
	line := filling.level
	for _, p := range s.open {
		l := &s.loads[p]
		l.level = min(max(l.level-line, -limit), limit)
	}
	s.drainBytes(limit)
	s.dropHeaps()
}
