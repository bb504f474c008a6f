package spool_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/testing/powercut"
)

// describe lists all that a spool holds.
func describe(s *spool.Spool) (lines []string) {
	known, _ := s.Known()
	lines = append(lines, fmt.Sprintf("%s, knows %v, damage %v", s.Cluster(), known.Topics, s.Damage))
	for _, q := range slices.Concat(s.Queues, s.Aside) {
		line := fmt.Sprintf("%s %x %d, from %d, in doubt %v:", q.ID.Topic, q.ID.TopicID[15], q.ID.Partition, q.Oldest.UnixMilli(), q.Handover)
		for frame, _ := q.Peek(new([]byte)); frame != nil; frame, _ = q.Peek(new([]byte)) {
			q.Take(frame)
			records, cause := q.Split(frame)
			line += strings.TrimRight(fmt.Sprintf(" %s %s", spool.ValuesOf(records), cause), " ")
		}
		lines = append(lines, line)
	}
	return lines
}

// The directories in testdata are what users have on their disks: they must open for ever.
var pinned = map[string][]string{
	"format1": {
		"cluster/1, knows map[], damage []",
		"orders 1 3, from 1000000000000, in doubt {{7 1 40} [2]}: [one] [two] [six]",
	},
	"format2": {
		"a, knows map[orders:{[0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1] 6 true true 1048576}], damage []",
		"orders 1 0, from 1000000000000, in doubt {{7 1 40} [1]}: [edited] [unread] [unsaved]",
		"orders 1 1, from 1000000000000, in doubt {{0 0 0} []}: [only packed]",
		"orders 1 0, from 1000000000000, in doubt {{0 0 0} []}: [refused] too old",
	},
}

func TestStoredFormatsOpenThroughACutAtEveryOperation(t *testing.T) {
	for format, want := range pinned {
		start, err := copyTo(powercut.New(), storyDir, filepath.Join("testdata", format))
		must(t, err)
		for op, stopped := 1, true; stopped; op++ {
			disk := start.AfterKill()
			disk.StopAt(op)
			if s, err := spool.Open(disk, storyDir, 1<<20); err == nil {
				_ = s.Close()
			}
			stopped = disk.Stopped()
			for seed := range uint64(4) {
				after := disk.AfterCut(seed)
				read, readErr := spool.Read(after, storyDir)
				must(t, readErr)
				got := describe(read)
				opened, err := spool.Open(after, storyDir, 1<<20)
				if must(t, err); !slices.Equal(got, want) || !slices.Equal(describe(opened), want) {
					t.Fatalf("%s, cut at %d:\n%s", format, op, strings.Join(got, "\n"))
				}
			}
		}
	}
}

// Releases that read only version 1 refuse a directory that has any other.
func TestOpenLeavesOnlyVersionTwo(t *testing.T) {
	disk, err := copyTo(powercut.New(), storyDir, filepath.Join("testdata", "format1"))
	must(t, err)
	_, err = spool.Open(disk, storyDir, 1<<20)
	must(t, err)
	if entries, _ := disk.AfterCut(0).ReadDir(storyDir); len(entries) != 1 || entries[0].Name() != "v2" {
		t.Errorf("the spool has %v", entries)
	}
}

// What this release writes is byte for byte what is pinned, so the format cannot change unnoticed.
func TestFormatTwoIsWhatIsWritten(t *testing.T) {
	dir := t.TempDir()
	of := func(values ...string) (frames []batch.Plain) {
		for _, value := range values {
			frames = append(frames, spool.FrameOf(value))
		}
		return frames
	}
	s := open(t, nil, dir, 1<<20)
	q := s.Queue(partition(0))
	must(t, errors.Join(s.Remember(knownOrders), q.Append(of("refused", "replaced", "unread"), 2), q.SetAside(spool.FrameOf("refused"), "too old"), q.Ack(1)))
	must(t, s.Close(&spool.Rest{Queue: q, Head: of("edited"), Unsaved: of("unsaved"), Handover: oneInDoubt},
		&spool.Rest{Queue: s.Queue(partition(1)), Unsaved: of("only packed")}))
	files := func(dir string) map[string]string {
		all := map[string]string{}
		must(t, filepath.WalkDir(filepath.Join(dir, "v2"), func(path string, entry os.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := os.ReadFile(path)
			all[strings.TrimPrefix(path, dir)] = string(data)
			return err
		}))
		return all
	}
	if got, want := files(dir), files(filepath.Join("testdata", "format2")); !reflect.DeepEqual(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

// testdata/batches2 has one frame of each kind that version 2 allows.
func TestEveryKindOfStoredBatchKeepsItsMeaning(t *testing.T) {
	s, err := spool.Read(nil, filepath.Join("testdata", "batches2"))
	must(t, err)
	unpacker, err := batch.NewUnpacker(1 << 20)
	must(t, err)
	var got []string
	q := s.Queues[0]
	for frame, _ := q.Peek(new([]byte)); frame != nil; frame, _ = q.Peek(new([]byte)) {
		q.Take(frame)
		must(t, unpacker.Each(frame, func(r *batch.Record) {
			got = append(got, fmt.Sprintf("%s: whole %v, our time %v", r.Key, frame.Whole(), r.OwnTime))
		}))
	}
	want := []string{"stamped: whole false, our time true", "given: whole false, our time false",
		"client's: whole true, our time false", "compressed: whole true, our time false"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
