package follow

import (
	"bytes"
	"cmp"
	"hash/crc64"
	"slices"
	"strings"
	"time"
)

const (
	headBytes = 4 << 10 // more than any header that all files of a log begin with
	tailBytes = 512
)

var sumTable = crc64.MakeTable(crc64.ECMA)

func sum(data []byte) uint64 { return crc64.Checksum(data, sumTable) }

// state is how far a file has come.
type state string

// The states. They are stored in places.
const (
	live     state = "live"
	rotated  state = "rotated"  // There may be more to read.
	finished state = "finished" // It was read to its end and stayed quiet, but is read on if it grows.
	old      state = "old"      // It was rotated before we first ran, and is never read.
)

// fingerprint is what has been seen of a file's content. It holds none of the
// content itself, which may be secret.
type fingerprint struct {
	Seen int64  `json:"seen"`        // bytes, from the start
	Head uint64 `json:"head,string"` // the sum of the first headBytes of those
	Tail uint64 `json:"tail,string"` // and of the last tailBytes
}

func (f fingerprint) headLength() int { return int(min(f.Seen, headBytes)) }

func (f fingerprint) tailLength() int { return int(min(f.Seen, tailBytes)) }

// extended takes the bytes of the tail, and the fresh ones that follow it.
func (f fingerprint) extended(tail, fresh []byte) fingerprint {
	f.Head = crc64.Update(f.Head, sumTable, fresh[:min(len(fresh), headBytes-f.headLength())])
	f.Seen += int64(len(fresh))
	fromFresh := min(len(fresh), f.tailLength())
	f.Tail = crc64.Update(sum(tail[len(tail)-(f.tailLength()-fromFresh):]), sumTable, fresh[len(fresh)-fromFresh:])
	return f
}

// mark is what we remember of one file.
type mark struct {
	Name  string `json:"name"` // when it was last seen
	State state  `json:"state"`
	Inode uint64 `json:"inode,string"` // The device is left out, since a new mount may change it.
	fingerprint

	// The bytes and lines that have been passed on. Invariant: Offset <= Seen.
	Offset int64 `json:"offset"`
	Line   int64 `json:"line"`
}

// sighting is what a survey saw of one file.
type sighting struct {
	name     string
	kin      kinship
	inode    uint64 // 0 where the system has none
	modified time.Time
	packed   bool
	size     int64 // of the content; only its low 32 bits if packed

	head    []byte // the first headBytes
	headSum uint64
	tails   map[int64]uint64 // for the live file: the tail's sum at each mark's Seen that it reaches
}

func (s *sighting) hasInodeOf(m *mark) bool { return m.Inode != 0 && m.Inode == s.inode }

// fits reports whether the file can be the marked one.
func (s *sighting) fits(m *mark) bool {
	switch length := m.headLength(); {
	case length == 0:
		// An empty file has only its inode, which any file in the directory may have by now.
		return s.kin <= kinRotated && !s.packed && s.hasInodeOf(m)
	case len(s.head) < length || m.State == old && len(s.head) > length:
		return false
	case length == len(s.head) && s.headSum != m.Head || length < len(s.head) && sum(s.head[:length]) != m.Head:
		return false
	case s.kin == kinLive:
		// The head alone would miss a truncation that was followed by the same beginning.
		tail, reached := s.tails[m.Seen]
		return reached && tail == m.Tail && (m.State == live || s.hasInodeOf(m))
	}
	return s.kin != kinNone || s.hasInodeOf(m)
}

// holdsMoreThan reports whether a file that fits a finished mark has to be read on.
func (s *sighting) holdsMoreThan(m *mark) bool {
	if s.packed {
		return !s.hasInodeOf(m) && uint32(s.size) != uint32(m.Offset)
	}
	return s.size > m.Offset
}

// isCopyOf reports a file that is being made from another, which is then to be truncated or deleted.
// Logback compresses from a temporary name, so the other may be the log's only by its mark.
func (s *sighting) isCopyOf(other *sighting, marked bool) bool {
	return (other.kin == kinLive || s.packed && !other.packed && (other.kin == kinRotated || marked)) && bytes.HasPrefix(other.head, s.head)
}

// matching says which file is which.
type matching struct {
	found  []*sighting // by mark; nil if none fits
	fresh  []*sighting // the log's files that have no mark, the oldest first
	copies []*sighting // Their lines are in another file too, so they wait for a later survey.
}

// match gives each mark at most one file, and each file at most one mark.
func match(marks []*mark, sightings []*sighting) matching {
	type pair struct {
		mark int
		file *sighting
	}
	sightings = slices.SortedFunc(slices.Values(sightings), olderFirst)
	var pairs []pair
	for i, m := range marks {
		for _, s := range sightings {
			if s.fits(m) {
				pairs = append(pairs, pair{i, s})
			}
		}
	}
	// The best evidence chooses first: a mark of a header alone fits every file of its log.
	slices.SortStableFunc(pairs, func(a, b pair) int {
		return cmp.Or(cmp.Compare(marks[b.mark].headLength(), marks[a.mark].headLength()),
			trueFirst(a.file.hasInodeOf(marks[a.mark]), b.file.hasInodeOf(marks[b.mark])),
			trueFirst(marks[a.mark].State == live, marks[b.mark].State == live),
			trueFirst(!a.file.packed, !b.file.packed),
			cmp.Compare(a.file.kin, b.file.kin))
	})
	result, taken := matching{found: make([]*sighting, len(marks))}, map[*sighting]bool{}
	for _, p := range pairs {
		if result.found[p.mark] == nil && !taken[p.file] {
			result.found[p.mark], taken[p.file] = p.file, true
		}
	}
	for _, s := range sightings {
		switch {
		case taken[s] || s.kin > kinRotated || s.kin == kinRotated && len(s.head) == 0:
		case s.kin == kinRotated && slices.ContainsFunc(sightings, func(other *sighting) bool { return s.isCopyOf(other, taken[other]) }):
			result.copies = append(result.copies, s)
		default:
			result.fresh = append(result.fresh, s)
		}
	}
	return result
}

// olderFirst goes by the times in names, since the kubelet's compression renews a file's own, and then
// by that. If it is the same too, it counts down as logrotate does, and dates up.
func olderFirst(a, b *sighting) int {
	byStamp := 0
	if stampA, stampB := stampOf(a.name), stampOf(b.name); len(stampA) == len(stampB) {
		byStamp = cmp.Compare(stampA, stampB)
	}
	nameA, nameB := strings.TrimSuffix(a.name, ".gz"), strings.TrimSuffix(b.name, ".gz")
	byName := cmp.Or(cmp.Compare(len(nameB), len(nameA)), cmp.Compare(nameB, nameA))
	if dated.MatchString(nameA) && dated.MatchString(nameB) {
		byName = cmp.Compare(nameA, nameB)
	}
	return cmp.Or(trueFirst(a.kin != kinLive, b.kin != kinLive), byStamp, a.modified.Compare(b.modified), byName)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
