package spool_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/storage"
	"github.com/evenkeel/evenkeel/internal/testing/powercut"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, disk storage.Disk, dir string, limit int64) *spool.Spool {
	t.Helper()
	s, err := spool.Open(disk, dir, limit)
	must(t, err)
	must(t, s.Bind("a"))
	return s
}

func partition(n int) spool.ID {
	return spool.ID{Topic: "orders", TopicID: [16]byte{15: 1}, Partition: int32(n)}
}

func frames(numbers ...int) (frames []batch.Plain) {
	for _, n := range numbers {
		frames = append(frames, numberedFrame(n))
	}
	return frames
}

func contents(t testing.TB, queues []*spool.Queue) map[int32][]int {
	t.Helper()
	held := map[int32][]int{}
	for _, q := range queues {
		numbers, err := readNumbers(q)
		must(t, err)
		held[q.ID.Partition] = numbers
	}
	return held
}

func syncs(disk *powercut.Disk) (total int) {
	for _, n := range disk.Syncs() {
		total += n
	}
	return total
}

var oneInDoubt = batch.Handover{First: batch.Stamp{ProducerID: 7, Epoch: 1, Sequence: 40}, Records: []int32{1}}

// busyQueues gives each partition a frame in doubt, and every other one a frame on disk before it.
func busyQueues(t testing.TB, s *spool.Spool, partitions int) (rests []*spool.Rest) {
	for n := range partitions {
		q := s.Queue(partition(n))
		if n%2 == 0 {
			must(t, q.Append(frames(n), 1))
		}
		rests = append(rests, &spool.Rest{Queue: q, Unsaved: frames(n), Handover: oneInDoubt})
	}
	return rests
}

func TestSyncsOfAppendAndClose(t *testing.T) {
	disk := powercut.New()
	s := open(t, disk, storyDir, 1<<30)
	rests, q := busyQueues(t, s, 1000), s.Queue(partition(1000))
	want := func(what string, want int, do func() error) {
		before := syncs(disk)
		if must(t, do()); syncs(disk)-before != want {
			t.Errorf("%s took %d syncs, want %d", what, syncs(disk)-before, want)
		}
	}
	appendOne := func() error { return q.Append(frames(1), 1) }
	want("a new partition", 3, appendOne)
	want("an append", 1, appendOne)
	want("a drain", 0, func() error { return q.Ack(2) })
	want("a refill", 2, appendOne)
	want("Close", 4, func() error { return s.Close(rests...) })

	s = open(t, disk.AfterCut(0), storyDir, 1<<30)
	held := contents(t, s.Queues)
	for n, q := range s.Queues[:1000] {
		if len(held[int32(n)]) != 2-n%2 || q.Handover.First != oneInDoubt.First {
			t.Fatalf("partition %d holds %v, with %+v", n, held[int32(n)], q.Handover)
		}
	}
}

func BenchmarkClose5000Partitions(b *testing.B) {
	for _, drained := range []bool{false, true} {
		b.Run(map[bool]string{false: "busy", true: "drained"}[drained], func(b *testing.B) {
			for range b.N {
				b.StopTimer()
				s := open(b, nil, b.TempDir(), 1<<30)
				rests := busyQueues(b, s, 5000)
				for n := 0; drained && n < 5000; n += 2 {
					must(b, s.Queue(partition(n)).Ack(1))
					rests = nil
				}
				b.StartTimer()
				must(b, s.Close(rests...))
			}
		})
	}
}

func TestCloseSavesAPrefixWithinTheCap(t *testing.T) {
	disk, many := powercut.New(), make([]int, 1000)
	for i := range many {
		many[i] = i
	}
	s := open(t, disk, storyDir, 100_000)
	rest := &spool.Rest{Queue: s.Queue(partition(0)), Unsaved: frames(many...)}
	must(t, s.Close(rest))
	s = open(t, disk.AfterCut(0), storyDir, 100_000)
	if got := contents(t, s.Queues)[0]; rest.Saved < 300 || !errors.Is(rest.Err, outcome.ErrSpoolFull) || !slices.Equal(got, many[:rest.Saved]) || s.Used() > 100_000 {
		t.Errorf("saved %d (%v), found %d, and %d bytes are used", rest.Saved, rest.Err, len(got), s.Used())
	}
}

func TestFullDiskKeepsTheHandoverAndStillDrains(t *testing.T) {
	disk := powercut.New()
	s := open(t, disk, storyDir, 1<<20)
	must(t, s.Close(&spool.Rest{Queue: s.Queue(partition(1)), Unsaved: frames(3)}))
	s = open(t, disk, storyDir, 1<<20)
	rest := &spool.Rest{Queue: s.Queue(partition(0)), Unsaved: frames(2), Handover: oneInDoubt}
	must(t, rest.Queue.Append(frames(1), 1))
	disk.SetCapacity(disk.Bytes())
	if _ = s.Close(rest); rest.Saved != 0 || !errors.Is(rest.Err, syscall.ENOSPC) {
		t.Fatalf("saved %d: %v", rest.Saved, rest.Err)
	}

	s = open(t, disk, storyDir, 1<<20)
	if got := contents(t, s.Queues); !maps.EqualFunc(got, map[int32][]int{0: {1}, 1: {3}}, slices.Equal) || s.Queues[0].Handover.First != oneInDoubt.First {
		t.Fatalf("it holds %v, with %+v", got, s.Queues[0].Handover)
	}
	must(t, errors.Join(s.Queues[0].Ack(1), s.Queues[1].Ack(1), s.Close()))
	if disk.Bytes() != 0 {
		t.Errorf("%d bytes are left", disk.Bytes())
	}
}

// A Close that gave up on a handover also has to outweigh the one that is on disk.
func TestHandoverLastsUntilItIsUsedOrWithdrawn(t *testing.T) {
	disk := powercut.New()
	s := open(t, disk, storyDir, 1<<20)
	must(t, s.Close(&spool.Rest{Queue: s.Queue(partition(0)), Unsaved: frames(1, 1), Handover: oneInDoubt}))
	must(t, open(t, disk, storyDir, 1<<20).Close())
	for name, end := range map[string]func(*spool.Spool, *spool.Queue) error{
		"withdrawn": func(s *spool.Spool, q *spool.Queue) error { return s.Close(&spool.Rest{Queue: q}) },
		"used":      func(s *spool.Spool, q *spool.Queue) error { return errors.Join(q.Ack(1), s.Close()) },
		"killed":    func(_ *spool.Spool, q *spool.Queue) error { return q.Ack(1) },
	} {
		disk := disk.AfterKill()
		s := open(t, disk, storyDir, 1<<20)
		if contents(t, s.Queues); s.Queues[0].Handover.First != oneInDoubt.First {
			t.Fatalf("a run that did nothing left %+v", s.Queues[0].Handover)
		}
		must(t, end(s, s.Queues[0]))
		if got := open(t, disk.AfterKill(), storyDir, 1<<20).Queues[0].Handover; len(got.Records) > 0 {
			t.Errorf("%s: the handover is still %+v", name, got)
		}
	}
}

func TestFlippedByteInWhatCloseWroteCostsAtMostItsFrame(t *testing.T) {
	dir := t.TempDir()
	s := open(t, nil, dir, 1<<20)
	must(t, s.Close(&spool.Rest{Queue: s.Queue(partition(0)), Unsaved: frames(1, 2), Handover: oneInDoubt},
		&spool.Rest{Queue: s.Queue(partition(1)), Unsaved: frames(3)}))
	paths, _ := filepath.Glob(filepath.Join(dir, "v2", "cluster-a", "*"))
	costly := 0
	for _, path := range paths {
		whole, err := os.ReadFile(path)
		must(t, err)
		for at := range whole {
			flipped := slices.Clone(whole)
			flipped[at] ^= 0x10
			must(t, os.WriteFile(path, flipped, 0o600))
			s, err := spool.Read(nil, dir)
			must(t, err)
			held := contents(t, s.Queues)
			lost := 3 - len(held[0]) - len(held[1])
			if costly += lost; lost > 1 || lost != len(s.Damage) || len(held[0]) < 2 && len(s.Queues[0].Handover.Records) > 0 {
				t.Fatalf("%s at %d: it holds %v, with damage %v", path, at, held, s.Damage)
			}
		}
		must(t, os.WriteFile(path, whole, 0o600))
	}
	if want := 3 * (12 + len(numberedFrame(1))); costly != want {
		t.Errorf("%d flips cost a frame, want the %d within frames", costly, want)
	}
}

func TestDamagedPackIsKept(t *testing.T) {
	for name, keep := range map[string]int{"without an index": 20, "cut short": 400} {
		dir := t.TempDir()
		s := open(t, nil, dir, 1<<20)
		must(t, s.Close(&spool.Rest{Queue: s.Queue(partition(0)), Unsaved: frames(1, 2, 3)}))
		path := filepath.Join(dir, "v2", "cluster-a", "0000000000000001.pack")
		must(t, os.Truncate(path, int64(keep)))
		s = open(t, nil, dir, 1<<20)
		must(t, errors.Join(s.Queue(partition(0)).Ack(len(contents(t, s.Queues)[0])), s.Close()))
		if _, err := os.Stat(path + ".damaged"); err != nil || len(s.Damage) != 1 || s.Damage[0].Torn {
			t.Errorf("%s: %v; damage %v", name, err, s.Damage)
		}
	}
}

func TestAbandonedSeesWhatOnlyCloseSaved(t *testing.T) {
	root := t.TempDir()
	left, running := open(t, nil, filepath.Join(root, "left"), 1<<20), open(t, nil, filepath.Join(root, "running"), 1<<20)
	defer running.Close()
	must(t, errors.Join(left.Close(&spool.Rest{Queue: left.Queue(partition(0)), Unsaved: frames(1)}),
		running.Queue(partition(0)).Append(frames(1), 0), open(t, nil, filepath.Join(root, "empty"), 1<<20).Close()))
	for _, name := range []string{"left", "running", "empty", "absent"} {
		if got := spool.Abandoned(filepath.Join(root, name)); got != (name == "left") {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
