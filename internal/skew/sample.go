package skew

import (
	"cmp"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sort"
)

// A topic is sampled in rounds. Each partition's window is cut into as many
// parts as there are rounds, and a round reads a run of records from the same
// part of every partition, in proportion to that partition's traffic. So any
// number of whole rounds is a fair sample, and reading can stop when time is up.
// Reading the newest records of each partition would be simpler, but would
// weigh a quiet partition like a busy one, and see only the busy one's last seconds.
const (
	roundBits = 5
	rounds    = 1 << roundBits
)

// offsets are those of one partition from start up to, but without, end.
type offsets struct{ start, end int64 }

func (o offsets) length() int64 { return o.end - o.start }

// partOf orders the parts so that the first few rounds lie far apart.
func partOf(round int) int64 { return int64(bits.Reverse8(uint8(round)) >> (8 - roundBits)) }

// run picks the given fraction of one part of a window, at a random place in it.
func (o offsets) run(part int64, fraction float64, rng *rand.Rand) offsets {
	from, to := o.length()*part/rounds, o.length()*(part+1)/rounds
	length := int64(float64(to)*fraction) - int64(float64(from)*fraction)
	start := o.start + from + rng.Int64N(to-from-length+1)
	return offsets{start, start + length}
}

// seen is a record that was read.
type seen struct {
	key       []byte
	size      int
	partition int32
	moved     bool
	// when is the part, plus how far through its run the record was. It stands
	// for the time of sending, which timestamps give too coarsely, if at all.
	when float64
}

// sample is what was read of a topic.
type sample struct {
	windows []offsets // by partition
	covered []int64   // offsets read, by partition; compaction and commit markers leave some without a record
	rounds  int
	records []seen
}

// scale is the inverse of the fraction read.
func (s *sample) scale() scale {
	var all, covered int64
	for p, window := range s.windows {
		all, covered = all+window.length(), covered+s.covered[p]
	}
	return scale(max(all, 1)) / scale(max(covered, 1))
}

// report works out everything that does not need the cluster.
func (s *sample) report(topic Topic, options Options, released func(key []byte) bool) (*Report, error) {
	slices.SortStableFunc(s.records, func(a, b seen) int { return cmp.Compare(a.when, b.when) })
	by, partitions := s.scale(), int32(len(s.windows))
	keys, sightings := s.countKeys()
	topic.Sampled, topic.Complete = int64(len(s.records)), by == 1
	topic.Hashes, topic.Unexplained = identifyHashes(sightings, partitions)
	if options.Hash == nil && len(topic.Hashes) > 0 {
		options.Hash = &topic.Hashes[0].Hash
	}
	counter, err := NewCounter(partitions, options)
	if err != nil {
		return nil, err
	}
	isReleased := map[uint64]bool{}
	for _, key := range keys {
		key.id = counter.id(key.whole) // so that the predictions mean the same keys
		if key.released = released != nil && released(key.whole); key.released {
			isReleased[key.id] = true
		}
	}
	topic.findSplits(keys, options.Top, by)
	topic.findIgnored(keys, options.Top)
	each := by / scale(s.replay(counter))
	replayed := counter.busiestKeys()
	for _, key := range replayed {
		key.released = isReleased[key.id]
	}
	r := &Report{
		Hash: counter.hash, Topic: &topic, Partitions: s.loads(),
		Records: each.of(counter.records), Unkeyed: each.of(counter.unkeyed), EmptyKeys: each.of(counter.emptyKeys),
		Keys: int64(len(keys)), KeysExact: topic.Complete,
		WhatIf: counter.whatIfs(replayed, each),
	}
	counts := make([]*keyCount, len(keys))
	var moved int64
	for i, key := range keys {
		counts[i], moved = &key.keyCount, moved+key.moved
	}
	topic.Moved = by.of(moved)
	r.describe(counts, options.Top, by)
	return r, nil
}

const (
	settledRecords = 40_000 // a partition: by then the time taken to find hot keys hardly shows
	replayRecords  = 5_000_000
)

// replay counts the records of each part several times over, and says how many.
// A router needs as many records to find a hot key in a sample as in the whole
// window, so over many partitions the sample alone would be mostly that delay.
func (s *sample) replay(counter *Counter) (times int) {
	wanted := min(settledRecords*len(s.windows), replayRecords)
	times = max(min(wanted/max(len(s.records), 1), int(s.scale()+0.5)), 1)
	for rest := s.records; len(rest) > 0; {
		n := sort.Search(len(rest), func(i int) bool { return int(rest[i].when) > int(rest[0].when) })
		for range times {
			for _, record := range rest[:n] {
				counter.Add(record.key, record.size)
			}
		}
		rest = rest[n:]
	}
	return times
}

// loads scales each partition by itself, so that without gaps its count is exact.
func (s *sample) loads() []Partition {
	loads := make([]Partition, len(s.windows))
	for _, record := range s.records {
		loads[record.partition].Records++
		loads[record.partition].Bytes += int64(record.size)
	}
	for p, window := range s.windows {
		if load := &loads[p]; s.covered[p] == 0 {
			load.Records = window.length()
		} else {
			by := scale(window.length()) / scale(s.covered[p])
			load.Records, load.Bytes = by.of(load.Records), by.of(load.Bytes)
		}
	}
	return loads
}

// sampledKey is a key's count, and how that varied from round to round.
type sampledKey struct {
	keyCount
	whole   []byte
	part    int64
	inPart  float64 // records so far in that part
	squares float64 // sum over the parts of records²

	movedLately float64 // the share of about its last latelyRecords that were spread
}

const latelyRecords = 32

// countKeys needs the records in order. It returns the busiest key first.
func (s *sample) countKeys() (keys []*sampledKey, sightings []sighting) {
	byName := map[string]*sampledKey{}
	for _, record := range s.records {
		if record.key == nil {
			continue
		}
		key := byName[string(record.key)]
		if key == nil {
			kept := record.key[:min(len(record.key), maxKeyBytes)]
			key = &sampledKey{whole: record.key, keyCount: keyCount{key: kept, truncated: len(kept) < len(record.key)}}
			byName[string(record.key)], keys = key, append(keys, key)
		}
		key.add(record)
	}
	slices.SortFunc(keys, func(a, b *sampledKey) int { return busiestFirst(&a.keyCount, &b.keyCount) })
	unread := 1 - 1/float64(s.scale())
	for _, key := range keys {
		key.over = key.margin(float64(s.rounds), unread)
		key.under = key.over
		sightings = key.appendSightings(sightings)
	}
	return keys, sightings
}

func (k *sampledKey) add(record seen) {
	if part := int64(record.when); part != k.part {
		k.part, k.inPart = part, 0
	}
	k.squares += 2*k.inPart + 1
	k.inPart++
	k.records++
	k.bytes += int64(record.size)
	i, found := slices.BinarySearchFunc(k.places, record.partition, func(p place, partition int32) int { return cmp.Compare(p.partition, partition) })
	if !found {
		k.places = slices.Insert(k.places, i, place{partition: record.partition})
	}
	k.places[i].records++
	step := 1 / float64(min(k.records, latelyRecords))
	k.movedLately *= 1 - step
	if record.moved {
		k.movedLately += step
		k.moved++
		k.places[i].moved++
	}
}

// margin is three standard errors of the key's count. A key's records come in
// bursts, so the variance is taken between rounds where that exceeds chance.
func (k *sampledKey) margin(rounds, unread float64) float64 {
	n := float64(k.records)
	variance := n * n // one round says nothing about the others
	if rounds > 1 {
		variance = max(n, (rounds*k.squares-n*n)/(rounds-1))
	}
	return 3 * math.Sqrt(variance*unread)
}

// appendSightings leaves out records that were spread on purpose, and the empty
// key, which librdkafka places at random.
func (k *sampledKey) appendSightings(sightings []sighting) []sighting {
	for _, at := range k.places {
		if at.records > at.moved && len(k.whole) > 0 {
			sightings = append(sightings, sighting{k.whole, at.partition, at.records - at.moved})
		}
	}
	return sightings
}

func (t *Topic) findSplits(keys []*sampledKey, top int, by scale) {
	t.SplitKeys = []SplitKey{}
	var sightings []sighting
	for _, key := range keys {
		if sightings = key.appendSightings(sightings[:0]); len(sightings) < 2 {
			continue
		}
		if t.Split++; len(t.SplitKeys) == top {
			continue
		}
		split := SplitKey{Name: key.name()}
		for _, s := range sightings {
			at := SplitPlace{Partition: s.partition, Records: by.of(s.records)}
			if i := slices.IndexFunc(t.Hashes, func(use HashUse) bool { return use.explains(s) }); i >= 0 {
				at.Hash = &t.Hashes[i].Hash
			}
			split.Places = append(split.Places, at)
		}
		t.SplitKeys = append(t.SplitKeys, split)
	}
}

func (t *Topic) findIgnored(keys []*sampledKey, top int) {
	t.IgnoredReleases = []Name{}
	for _, key := range keys {
		if key.released && key.movedLately < 0.5 && len(t.IgnoredReleases) < top {
			t.IgnoredReleases = append(t.IgnoredReleases, key.name())
		}
	}
}
