package route

import (
	"cmp"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"slices"
)

// A key is hot when its home has too much pinned traffic and it is the largest
// part of it. Moving every key above some share would be simpler, but would
// take the order from keys whose home can carry them.
//
// Each partition sums how far its pinned records run over its fair share. Only
// while that excess is beyond chance are its keys counted, and the busiest are
// moved, one by one, until the rest fit. They return when they cool or fit
// again. Counting starts afresh each time, so yesterday's keys do not hide today's.
//
// All of this is done in two measures, records and bytes. Bytes are counted in
// records of the mean size, and "mean" is the traffic of the mean partition.
const (
	inRecords = iota
	inBytes
	measures
)

var (
	// tolerance is the overload that is not worth any key's order.
	tolerance = amount{1.008, 1.025}

	// Keys leave until the rest are under movedTo of the fair share, and
	// return only while all stay under returnedTo, so that they do not flap.
	movedTo    = amount{0.98, 1.01}
	returnedTo = amount{0.93, 1.005}
)

const (
	// Counting starts at an excess of so many standard deviations: many while
	// the topic may yet be even, fewer once a key has shown that it is not.
	evenAlarm   = 4
	skewedAlarm = 1.5
	maxAlarm    = 600 // records

	// To move, a key needs minShare of the mean (0.13% of all traffic at 12
	// partitions) and minSightings. A key with 0.05% gets there by chance in
	// about one count in ten million.
	minShare     = 1.0 / 64
	minSightings = 40

	// A key of large records cannot wait for so many sightings, so in bytes each
	// counts as the square root of its size: 15 will do at four times the mean.
	// The root, and its cap, keep one giant record from moving a cold key.
	minRoots    = 30
	largestRoot = 8

	// A record of giant mean sizes starts a count at once, since a few more
	// would overload its home for the whole of a short job.
	giant = 16

	// period is the mean after which moved keys are judged again, and a count
	// is started over.
	period = 4096

	// A partition that is overloaded by cold keys alone would be counted for
	// ever, so after a fruitless count only one record in sparse is looked at.
	sparse = 16

	maxMoved = 64 // keys a partition
)

// keyID identifies a key without keeping it. The partitioner's own hash is not
// enough, since a cold key may share it with a hot one, but it spares most
// records the fingerprint.
type keyID struct {
	fingerprint uint64
	sum         uint32
}

type movedKey struct {
	keyID
	recent traffic // in this period

	// The rest is for the report.
	name                    string // set by its first record
	measure                 int    // that it was moved for
	earlier                 traffic
	recentFrom, earlierFrom traffic // the router's totals when those two began
}

// home is the state of one partition's keys.
type home struct {
	moved    []movedKey // busiest first
	counting bool
	wary     bool  // a giant record began the count, which goes on while there is any excess of bytes
	skip     int32 // records until the next one is counted
	stride   int32 // mean records for each one counted

	pinned traffic // as of the last review
	excess amount
	count  span
	tally  *tally
	period span
}

// amount is a figure in each measure.
type amount [measures]float64

func (a amount) plus(b amount, times float64) amount {
	return amount{a[0] + b[0]*times, a[1] + b[1]*times}
}

// span is the traffic of one partition over some stretch.
type span struct{ pinned, fair, mean amount }

func (s *span) add(t span) {
	*s = span{s.pinned.plus(t.pinned, 1), s.fair.plus(t.fair, 1), s.mean.plus(t.mean, 1)}
}

// burden is what the partition gets because of its pinned keys. If they are few
// and large, that includes the bytes of the free records that make up their number.
func (s span) burden(st *stock) amount {
	missing := max(s.fair[inRecords]-s.pinned[inRecords], 0)
	return amount{s.pinned[inRecords], s.pinned[inBytes] + missing*st.fill}
}

// surgesOver reports whether s has far more pinned traffic than usual predicts.
func (s span) surgesOver(usual span, st *stock) bool {
	for m := range measures {
		expected := usual.pinned[m] / usual.mean[inRecords] * s.mean[inRecords]
		if s.pinned[m] > expected+5*math.Sqrt(expected*st.variance[m]) {
			return true
		}
	}
	return false
}

// stock is what a review knows of the whole topic.
type stock struct {
	total    traffic
	meanSize float64
	fill     float64 // the size of a small free record, in mean sizes, and at most 1
	variance amount  // that a record adds to a partition's traffic
	alarm    amount
}

func (st *stock) amountOf(t traffic) amount {
	return amount{float64(t.records), float64(t.bytes) / st.meanSize}
}

type hotKeys struct {
	homes   []home
	squares float64 // of the pinned records' sizes, since the last review
	perSize float64 // 1 / the mean size
	mean    float64 // records so far
	spread  meanOf  // of squares
	seed    maphash.Seed
	rng     *rand.Rand
}

func newHotKeys(loads []load, rng *rand.Rand) *hotKeys {
	k := &hotKeys{homes: make([]home, len(loads)), seed: maphash.MakeSeed(), rng: rng}
	for p := range loads {
		k.homes[p].pinned = loads[p].pinned
	}
	return k
}

// moves notes a record and reports whether its key is hot.
func (k *hotKeys) moves(key []byte, sum uint32, partition int32, size int) bool {
	h := &k.homes[partition]
	for i := range h.moved {
		if m := &h.moved[i]; m.sum == sum && m.is(key, k.seed) {
			m.recent.add(size)
			return true
		}
	}
	k.squares += float64(size) * float64(size)
	inMeans := float64(size) * k.perSize
	if inMeans >= giant && !h.counting {
		h.startCount(1)
		h.wary = true
	}
	if h.counting {
		if h.skip--; h.skip <= 0 {
			h.tally.add(keyID{maphash.Bytes(k.seed, key), sum}, size, inMeans)
			// At random, lest the gaps keep step with a pattern in the traffic.
			h.skip = 1 + k.rng.Int32N(2*h.stride-1)
		}
	}
	return false
}

// is compares the key with the name, which is quicker than a fingerprint, once it has the whole name.
func (m *movedKey) is(key []byte, seed maphash.Seed) bool {
	if m.name != "" && len(m.name) < longestReportedKey {
		return m.name == string(key)
	}
	if m.fingerprint != maphash.Bytes(seed, key) {
		return false
	}
	if m.name == "" {
		m.name = string(key[:min(len(key), longestReportedKey)])
	}
	return true
}

// review takes in the latest stretch of traffic.
func (k *hotKeys) review(s *spreader, latest, total traffic) {
	n := float64(len(s.loads))
	st := stock{total: total, meanSize: s.meanSize, fill: min(s.fillSize/s.meanSize, 1)}
	mean := amount{}.plus(st.amountOf(latest), 1/n)
	k.mean += mean[inRecords]
	k.spread.add(float64(latest.records), k.squares)
	k.squares, k.perSize = 0, 1/s.meanSize
	st.variance = amount{1, max(k.spread.size()*k.perSize*k.perSize, 1)}

	deviations, shares := float64(evenAlarm), 0.0
	for p := range s.loads {
		shares += s.loads[p].share
		if len(k.homes[p].moved) > 0 {
			deviations = skewedAlarm
		}
	}
	for m := range measures {
		st.alarm[m] = min(deviations*math.Sqrt(k.mean), maxAlarm) * math.Sqrt(st.variance[m])
	}
	for p := range s.loads {
		h, l := &k.homes[p], &s.loads[p]
		h.review(span{st.amountOf(l.pinned.minus(h.pinned)), amount{}.plus(mean, l.share*n/shares), mean}, &st)
		h.pinned = l.pinned
	}
}

func (h *home) review(latest span, st *stock) {
	// The records that are missing are judged over a period, since they come and go by chance.
	before := h.period.burden(st)
	h.period.add(latest)
	burden := h.period.burden(st).plus(before, -1)
	var alarmed [measures]bool
	for m := range measures {
		h.excess[m] = min(max(h.excess[m]+burden[m]-tolerance[m]*latest.fair[m], 0), 2*maxAlarm*math.Sqrt(st.variance[m]))
		alarmed[m] = h.excess[m] > st.alarm[m]
	}
	if h.period.mean[inRecords] >= period {
		h.bringBack(st)
	}
	if h.counting {
		h.count.add(latest)
		for m := range measures {
			for alarmed[m] && h.moveBusiest(m, st) { // until the rest fit
			}
		}
	}
	switch h.wary = h.wary && h.excess[inBytes] > 0; {
	case !alarmed[inRecords] && !alarmed[inBytes] && !h.wary:
		h.counting = false
	case !h.counting:
		h.startCount(1)
	case h.stride > 1 && latest.surgesOver(h.count, st):
		h.startCount(1)
	case h.count.mean[inRecords] >= period*float64(h.stride):
		h.startCount(sparse)
	}
}

func (h *home) startCount(stride int32) {
	if h.tally == nil {
		h.tally = new(tally)
	}
	h.tally.size = 0
	h.counting, h.count, h.stride, h.skip = true, span{}, stride, 0
}

// moveBusiest moves the key that does most to overload the partition in measure m, if one does.
func (h *home) moveBusiest(m int, st *stock) bool {
	if h.count.burden(st)[m] <= movedTo[m]*h.count.fair[m] || len(h.moved) >= maxMoved {
		return false
	}
	least := minShare * h.count.mean[m] / float64(h.stride)
	busiest, ok := h.tally.takeBest(func(key *tallyEntry) float64 {
		seen := st.amountOf(key.seen)
		if m == inRecords {
			return seen[m] * float64(oneIf(seen[m] >= max(minSightings, least)))
		}
		replacing := st.fill * seen[inRecords] // the bytes of the free records that would take its place
		if key.roots < minRoots || key.roots*key.roots/seen[inRecords]-replacing < least {
			return 0
		}
		return seen[m] - replacing
	})
	if ok {
		h.count.pinned = h.count.pinned.plus(st.amountOf(busiest.seen), -float64(h.stride))
		h.moved = append(h.moved, movedKey{keyID: busiest.keyID, measure: m, recentFrom: st.total, earlierFrom: st.total})
		h.startPeriod(st)
	}
	return ok
}

// bringBack pins the moved keys that have cooled or that home has room for,
// the smallest first.
func (h *home) bringBack(st *stock) {
	larger := func(t traffic) float64 { return max(float64(t.records), float64(t.bytes)/st.meanSize) }
	slices.SortStableFunc(h.moved, func(a, b movedKey) int { return cmp.Compare(larger(b.recent), larger(a.recent)) })
	for with := h.period; len(h.moved) > 0; h.moved = slices.Delete(h.moved, len(h.moved)-1, len(h.moved)) {
		key := st.amountOf(h.moved[len(h.moved)-1].recent)
		with.pinned = with.pinned.plus(key, 1)
		burden, fits, cooled := with.burden(st), true, true
		for m := range measures {
			fits = fits && burden[m] <= returnedTo[m]*with.fair[m] && with.pinned[m] <= returnedTo[inRecords]*with.fair[m]
			cooled = cooled && key[m] < minShare/2*with.mean[m]
		}
		if !fits && !cooled {
			break
		}
	}
	h.startPeriod(st)
}

func (h *home) startPeriod(st *stock) {
	h.period = span{}
	for i := range h.moved {
		if m := &h.moved[i]; m.recentFrom != st.total {
			m.earlier, m.earlierFrom = m.recent, m.recentFrom
			m.recent, m.recentFrom = traffic{}, st.total
		}
	}
}
