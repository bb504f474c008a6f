package spool_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/testing/powercut"
)

var full = os.Getenv("EVENKEEL_FULL") != ""

func skipUnderRace(t *testing.T) {
	if powercut.UnderRaceDetector() {
		t.Skip("a story has one goroutine, so the race detector would only slow it")
	}
}

func appending(partition int32, count int) step { return func(s *story) { s.append(partition, count) } }
func taking(partition int32, count int) step    { return func(s *story) { s.take(partition, count) } }
func settingAside(partition int32) step         { return func(s *story) { s.setAside(partition) } }
func dropping(partition int32) step             { return func(s *story) { s.queue(partition).Drop() } }
func remembering(partitions int32) step         { return func(s *story) { s.remember(partitions) } }
func binding(cluster string) step               { return func(s *story) { s.bind(cluster) } }
func closing(endings ...ending) step            { return func(s *story) { s.close(endings...) } }

func delivering(partition int32, count int) step {
	return func(s *story) { s.deliver(partition, count) }
}

// keepingDamage leaves a file such as a damaged segment becomes, so that a queue's directories stay.
func keepingDamage(s *story) {
	dir := storyDir + "/v2/cluster-a/00000000000000000000000000000001/orders/0"
	_, _ = s.disk.Open(dir+"/0000000000000009.seg.damaged", os.O_CREATE)
}

// The stories' runs, each from Open to Close.
var stories = map[string][][]step{
	"a few appends": {{appending(0, 1), appending(0, 2), appending(1, 1), appending(1, 1), appending(1, 1), appending(2, 1), appending(2, 1), closing()}},
	"an outage through three restarts": {
		{remembering(3), appending(0, 2), appending(0, 2), appending(0, 4), appending(0, 4), appending(0, 1), appending(1, 3),
			delivering(0, 1), delivering(0, 4), delivering(0, 5), taking(0, 3), taking(1, 3),
			closing(ending{0, 2, true, 2}, ending{1, 1, false, 4}, ending{2, 2, false, 1})},
		{remembering(4), settingAside(1), appending(2, 1), appending(0, 2), taking(0, 3), delivering(2, 3),
			closing(ending{0, 1, true, 1}, ending{2, 1, false, 1})},
		{delivering(0, 9), delivering(1, 9), appending(0, 1), delivering(2, 9), closing()},
	},
	"queues that drain and fill again": {
		{appending(0, 1), delivering(0, 1), appending(0, 2), delivering(0, 2), dropping(0), appending(0, 1), appending(1, 1),
			delivering(0, 1), taking(1, 1), closing(ending{1, 0, false, 1})},
		{appending(0, 1), delivering(1, 1), delivering(0, 1), closing()},
	},
	"a move to another cluster": {
		{remembering(3), appending(0, 2), keepingDamage, binding("b"), delivering(0, 2), binding("b"), remembering(5), appending(0, 1), closing()},
		{delivering(0, 1), binding("c"), appending(1, 1), closing()},
	},
}

// aftermath is what the next process does once the first has died.
var aftermath = [][]step{{delivering(0, 1), appending(0, 1), appending(1, 1), taking(0, 2), func(s *story) {
	s.take(1, 9)
	s.close(ending{0, 1, false, 5}, ending{1, 1, false, 5})
}}}

// survives cuts the power in several ways, and checks what Read and Open then find.
func (s *story) survives(seeds int) error {
	for i := range seeds {
		seed := uint64(i)
		if i > 1 {
			seed += uint64(s.disk.Ops()) << 8
		}
		disk := s.disk.AfterCut(seed)
		found, err := spool.Read(disk, storyDir)
		if err == nil {
			err = s.check(found)
		} else if errors.Is(err, os.ErrNotExist) {
			err = nil // Open must agree that nothing was promised.
		}
		if err == nil {
			if found, err = spool.Open(disk, storyDir, 1<<20); err == nil {
				err = s.check(found)
			}
		}
		if err != nil {
			return fmt.Errorf("after a cut with seed %d: %w", seed, err)
		}
	}
	return nil
}

// on continues the story on the disk that the next process finds.
func (s *story) on(disk *powercut.Disk) *story {
	next := *s
	next.disk, next.spool, next.known = disk, nil, slices.Clone(s.known)
	next.safe, next.safeAside, next.refused = maps.Clone(s.safe), maps.Clone(s.safeAside), maps.Clone(s.refused)
	next.finished, next.stamps = maps.Clone(s.finished), maps.Clone(s.stamps)
	return &next
}

// A sweep puts a fault at every operation of a story in turn, and returns the first broken promise.
type sweep func(start *story, runs [][]step) error

func atEveryOp(start *story, runs [][]step, arm func(*powercut.Disk, int), check func(s *story, op int) error) error {
	for op := 1; ; op++ {
		s := start.on(start.disk.AfterKill())
		arm(s.disk, op)
		s.play(runs)
		if err := check(s, op); err != nil {
			return fmt.Errorf("at operation %d: %w", op, err)
		}
		if s.disk.Ops() < op {
			return nil
		}
	}
}

func cuts(start *story, runs [][]step) error {
	return atEveryOp(start, runs, (*powercut.Disk).StopAt, func(s *story, _ int) error { return s.survives(5) })
}

func ioErrors(start *story, runs [][]step) error {
	for n := range runs { // The power goes after each Close in turn, and before it.
		last := runs[n]
		for _, played := range [][][]step{runs[:n+1], append(slices.Clone(runs[:n]), last[:len(last)-1])} {
			err := atEveryOp(start, played, func(d *powercut.Disk, op int) {
				d.FailAt(op, []error{syscall.EIO, syscall.ENOSPC}[op%2])
			}, func(s *story, _ int) error { return s.survives(3) })
			if err != nil {
				return fmt.Errorf("with an error, in %d runs: %w", n+1, err)
			}
		}
	}
	return nil
}

// killsThenCuts has the next process build on what the first did not get to sync.
func killsThenCuts(start *story, runs [][]step) error {
	return atEveryOp(start, runs, (*powercut.Disk).StopAt, func(s *story, _ int) error {
		next := s.on(s.disk.AfterKill())
		next.play(aftermath)
		next.exact = false // The first process did not close.
		return next.survives(6)
	})
}

// secondCuts cuts the power again at every operation of the recovery.
func secondCuts(start *story, runs [][]step) error {
	return atEveryOp(start, runs, (*powercut.Disk).StopAt, func(s *story, op int) error {
		if !full && op%32 != 0 {
			return nil
		}
		return atEveryOp(s.on(s.disk.AfterCut(uint64(op))), aftermath, (*powercut.Disk).StopAt, func(s *story, _ int) error {
			s.exact = false
			return s.survives(3)
		})
	})
}

var sweeps = map[string]sweep{"a cut": cuts, "an error": ioErrors, "a kill and then a cut": killsThenCuts, "two cuts": secondCuts}

func TestPromisesHoldThroughAFaultAtEveryOperation(t *testing.T) {
	skipUnderRace(t)
	for name, runs := range stories {
		for fault, sweep := range sweeps {
			t.Run(name+"/"+fault, func(t *testing.T) {
				t.Parallel()
				if err := sweep(newStory(powercut.New()), runs); err != nil {
					t.Error(err)
				}
			})
		}
	}
}

func randomRuns(random *rand.Rand) (runs [][]step) {
	for range 4 {
		var run []step
		for range random.IntN(12) {
			partition, count := random.Int32N(2), 1+random.IntN(4)
			run = append(run, []step{appending(partition, count), appending(partition, 1), taking(partition, count), delivering(partition, count),
				delivering(partition, 20), dropping(partition)}[random.IntN(6)])
		}
		var endings []ending
		for partition := range random.Int32N(3) {
			endings = append(endings, ending{partition, random.IntN(3), random.IntN(2) == 0, random.IntN(4)})
		}
		runs = append(runs, append(run, closing(endings...)))
	}
	return runs
}

// Each run of a random story ends in a Close, a kill or a cut, and may meet an error.
func TestPromisesHoldThroughRandomStories(t *testing.T) {
	skipUnderRace(t)
	count := map[bool]uint64{false: 500, true: 20_000}[full]
	for seed := range count {
		random := rand.New(rand.NewPCG(seed, 1))
		s := newStory(powercut.New())
		for i, run := range randomRuns(random) {
			switch random.IntN(4) {
			case 0:
				s.disk.StopAt(1 + random.IntN(150))
			case 1:
				s.disk.FailAt(1+random.IntN(150), syscall.EIO)
			}
			s.play([][]step{run})
			s.exact = false
			if err := s.survives(3); err != nil {
				t.Fatalf("story %d, run %d: %v", seed, i, err)
			}
			if s = s.on(s.disk.AfterKill()); random.IntN(2) == 0 {
				s.disk = s.disk.AfterCut(random.Uint64N(8))
			}
		}
	}
}

// syncSites finds every sync in the package's source, but for the operating system's own.
func syncSites(t *testing.T) (sites []string) {
	call := regexp.MustCompile(`\.Sync(Dir)?\(`)
	paths, _ := filepath.Glob("*.go")
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for i, line := range strings.Split(string(source), "\n") {
			if call.MatchString(line) && path != "disk.go" && !strings.HasSuffix(path, "_test.go") {
				sites = append(sites, fmt.Sprintf("%s:%d", path, i+1))
			}
		}
	}
	if len(sites) == 0 {
		t.Fatal("the source has no sync")
	}
	return sites
}

func TestRemovingAnyOneSyncBreaksAPromise(t *testing.T) {
	skipUnderRace(t)
	for _, site := range syncSites(t) {
		t.Run(site, func(t *testing.T) {
			t.Parallel()
			for _, name := range slices.Sorted(maps.Keys(stories)) {
				for _, sweep := range []sweep{cuts, killsThenCuts, ioErrors} {
					disk := powercut.New()
					disk.IgnoreSyncs(site)
					if err := sweep(newStory(disk), stories[name]); err != nil {
						t.Log(err)
						return
					}
				}
			}
			t.Error("no story needs this sync")
		})
	}
}
