package route

// A partition whose pinned records are few and large needs small free records,
// and one with many small ones needs the large. So free records are sorted into
// classes by size, and each class has its own run. A class adds the two levels,
// and heeds bytes the more, the larger its records are.
//
// Records come first. A partition is charged only for the bytes that it gets
// beyond byteTolerance, so one that cannot be filled with bytes is not flooded
// with records for their sake.
const (
	byteTolerance = 1.025

	// A byte beyond the mean partition's counts steepness times. Holding one
	// partition back costs the others little, but holding most of them back
	// sends their records to a few.
	steepness = 2

	// sizeMemory is the number of reviews over which sizes are averaged.
	sizeMemory = 64

	// Sorting by size makes smaller batches, so it is done only while the byte
	// levels are more than this many runs apart.
	sortingGap = 2
)

// classLimits part the classes, in mean sizes.
var classLimits = [...]float64{0.4, 0.65, 0.85, 1.1, 1.6, 4}

// sizes is the part of a spreader that evens bytes.
type sizes struct {
	sorting bool
	limits  [len(classLimits)]int       // in bytes
	classes [len(classLimits) + 2]class // the last takes all sizes while there is no sorting

	all      meanOf
	meanSize float64 // of all records, and at least 1; 0 before the first review
	fillSize float64 // of the small free records, with which a gap in records is filled
	floor    float64 // of the byte levels, which are measured from their mean
}

// class is the free records of one range of sizes.
type class struct {
	run    run
	recent traffic // since the last review
	lowest levelHeap
	sizes  meanOf
}

// meanOf is a running mean of sizes.
type meanOf struct{ records, bytes float64 }

func (m *meanOf) add(records, bytes float64) {
	const keep = 1 - 1.0/sizeMemory
	m.records, m.bytes = keep*m.records+records, keep*m.bytes+bytes
	if m.records < 1.0/sizeMemory {
		*m = meanOf{}
	}
}

func (m meanOf) size() float64 { return m.bytes / max(m.records, 1.0/sizeMemory) }

// classOf counts rather than searches, since sizes are hard to predict.
func (s *sizes) classOf(size int) *class {
	if !s.sorting {
		return &s.classes[len(s.classes)-1]
	}
	i := 0
	for _, limit := range &s.limits {
		i += oneIf(size >= limit)
	}
	return &s.classes[i]
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// levelFor is the level as a record sees it to which a byte is worth so many records.
func (l *load) levelFor(perByte float64) float64 {
	return l.level + perByte*max(l.byteLevel, steepness*l.byteLevel)
}

func (s *sizes) perByte(size float64) float64 { return size / max(s.meanSize*s.meanSize, 1) }

func (s *sizes) endAllRuns() {
	for i := range s.classes {
		s.classes[i].run = run{}
	}
}

func (s *sizes) dropHeaps() {
	for i := range s.classes {
		h := &s.classes[i].lowest
		h.entries = h.entries[:0]
	}
}

// learnSizes takes in the traffic since the last review. Follow it with fade.
func (s *spreader) learnSizes(latest traffic) {
	s.all.add(float64(latest.records), float64(latest.bytes))
	s.meanSize = max(s.all.size(), 1)
	var free, small meanOf
	for i := range s.classes {
		c := &s.classes[i]
		c.sizes.add(float64(c.recent.records), float64(c.recent.bytes))
		c.recent, c.lowest.perByte = traffic{}, s.perByte(c.sizes.size())
		free.records += c.sizes.records
	}
	for _, c := range s.classes {
		if small.records < free.records/4 {
			small = meanOf{small.records + c.sizes.records, small.bytes + c.sizes.bytes}
		}
	}
	s.fillSize = small.size()
	for i, limit := range classLimits {
		s.limits[i] = int(limit * s.meanSize)
	}
}

func (s *spreader) meanByteLevel() (mean float64) {
	for _, p := range s.open {
		mean += s.loads[p].byteLevel
	}
	return mean / float64(len(s.open))
}

// drainBytes raises the floor by a fair share of the latest bytes, and forgets
// any lead beyond limit records of the mean size.
func (s *spreader) drainBytes(limit float64) {
	risen := s.meanByteLevel()
	run, most := float64(s.runLimit)*s.meanSize, limit*s.meanSize
	floor := s.floor + byteTolerance*max(risen, 0)
	var level float64
	for _, p := range s.open {
		level += s.loads[p].level / float64(len(s.open))
	}
	for _, p := range s.open {
		l := &s.loads[p]
		owed := max(level-l.level, 0) * s.meanSize // with the records that it is owed
		l.byteLevel = min(max(l.byteLevel, floor-owed), floor+most)
	}
	mean, high := s.meanByteLevel(), 0.0
	for _, p := range s.open {
		l := &s.loads[p]
		l.byteLevel -= mean
		high = max(high, l.byteLevel)
	}
	s.floor = floor - mean
	if sorting := high-s.floor > sortingGap*run; sorting != s.sorting {
		s.sorting = sorting
		s.endAllRuns()
	}
}
