package spool

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

var testID = ID{Topic: "orders", TopicID: [16]byte{15: 1}, Partition: 3}

type failer interface {
	Helper()
	Fatal(args ...any)
}

func must(t failer, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func frameOf(value string) batch.Plain {
	b, r := batch.New(make([]byte, 200+len(value))), batch.Record{Key: []byte("k"), Value: []byte(value), Millis: 1e12}
	b.Append(&r, r.BodySize())
	return b.AppendPlain(nil)
}

func open(t failer, dir string, limit int64) (*Spool, *Queue) {
	s, err := Open(nil, dir, limit)
	must(t, err)
	must(t, s.Bind("cluster/1"))
	return s, s.Queue(testID)
}

func takeOne(t failer, q *Queue) batch.Plain {
	frame, err := q.Peek(new([]byte))
	if must(t, err); frame != nil {
		q.Take(frame)
	}
	return frame
}

func takeAll(t failer, q *Queue) (frames []batch.Plain) {
	for frame := takeOne(t, q); frame != nil; frame = takeOne(t, q) {
		frames = append(frames, frame)
	}
	return frames
}

func TestQueueAgainstASliceThroughCrashes(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		must(t, err)
		s, q := open(t, dir, 4000) // A segment has a few frames.
		var frames []batch.Plain
		taken := 0
		for i := range 12 {
			switch rapid.IntRange(0, 5).Draw(t, "action") {
			case 0:
				more := []batch.Plain{frameOf(string(rune('a' + i))), frameOf(string(rune('A' + i)))}
				must(t, q.Append(more, 0))
				frames = append(frames, more...)
			case 1, 2:
				if frame := takeOne(t, q); taken < len(frames) != (frame != nil) || frame != nil && !bytes.Equal(frame, frames[taken]) {
					t.Fatalf("frame %d of %d is %q", taken, len(frames), frame)
				}
				taken = min(taken+1, len(frames))
			case 3:
				n := rapid.IntRange(0, taken).Draw(t, "acked")
				must(t, q.Ack(n))
				frames, taken = frames[n:], taken-n
			case 5:
				q.Rewind()
				taken = 0
			case 4:
				must(t, s.Close())
				s, q = open(t, dir, 4000)
				taken = 0
			}
			if unread, _ := q.Unread(); unread != len(frames)-taken || len(s.Damage) > 0 {
				t.Fatalf("%d unread, want %d; damage: %v", unread, len(frames)-taken, s.Damage)
			}
		}
		must(t, errors.Join(q.Ack(taken+len(takeAll(t, q))), s.Close()))
		if left, _ := os.ReadDir(filepath.Join(dir, versionDir)); len(left) != 0 || s.Used() != 2*dirCost {
			t.Fatalf("a drained spool holds %v and counts %d bytes", left, s.Used())
		}
	})
}

// threeFrames returns a closed spool of one segment.
func threeFrames(t *testing.T) (dir, path string, frames []batch.Plain) {
	dir, frames = filepath.Join(t.TempDir(), "spool"), []batch.Plain{frameOf("one"), frameOf("two"), frameOf("six")}
	s, q := open(t, dir, 1<<20)
	handover := batch.Handover{First: batch.Stamp{ProducerID: 7, Epoch: 1, Sequence: 40}, Records: []int32{2}}
	must(t, errors.Join(q.Append(frames, 0), s.Close(&Rest{Queue: q, Handover: handover})))
	return dir, q.segments[0].path, frames
}

func TestEveryFlippedByteAndCutCostsOnlyItsFrames(t *testing.T) {
	dir, path, frames := threeFrames(t)
	whole, err := os.ReadFile(path)
	must(t, err)
	check := func(what string, at int, data []byte, want []batch.Plain) {
		must(t, os.WriteFile(path, data, 0o600))
		s, err := Read(nil, dir)
		must(t, err)
		got, lost := takeAll(t, s.Queue(testID)), len(want) < len(frames)
		reported := slices.ContainsFunc(s.Damage, func(d Damage) bool { return !d.Torn })
		if len(got) != len(want) || len(got) > 0 && !reflect.DeepEqual(got, want) || reported != lost || lost && len(s.Queue(testID).Handover.Records) > 0 {
			t.Fatalf("%s at %d: %d frames, want %d; damage %v; %+v", what, at, len(got), len(want), s.Damage, s.Queue(testID).Handover)
		}
	}
	for at := range whole {
		flipped, hit := slices.Clone(whole), max(at-headerSize, 0)/(frameHeaderSize+len(frames[0]))
		if flipped[at] ^= 0x10; at < headerSize {
			check("a flip", at, flipped, frames)
		} else {
			check("a flip", at, flipped, slices.Concat(frames[:hit], frames[hit+1:]))
		}
		check("a cut", at, whole[:at], frames[:hit])
	}
}

func TestUnfinishedWriteIsNotDamage(t *testing.T) {
	dir, path, frames := threeFrames(t)
	whole, err := os.ReadFile(path)
	must(t, errors.Join(err, os.WriteFile(path, append(whole, whole[headerSize:headerSize+30]...), 0o600)))
	s, q := open(t, dir, 1<<20)
	defer s.Close()
	frames = append(frames, frameOf("later"))
	if must(t, q.Append(frames[3:], 0)); len(s.Damage) != 1 || !s.Damage[0].Torn || !reflect.DeepEqual(takeAll(t, q), frames) {
		t.Errorf("damage: %+v", s.Damage)
	}
}

func TestDamageWhileOpenIsCounted(t *testing.T) {
	dir, path, _ := threeFrames(t)
	s, q := open(t, dir, 1<<20)
	defer s.Close()
	must(t, os.Truncate(path, 150))
	if got := takeAll(t, q); len(got) != 1 || q.Lost() != 2 {
		t.Errorf("%d frames came back", len(got))
	}
}

// spoil damages the frame with this value, and returns the file's frames as they then are.
func spoil(t *testing.T, path, value string) []byte {
	file, err := os.ReadFile(path)
	must(t, err)
	file = bytes.Replace(file, []byte(value), []byte(strings.ToUpper(value)), 1)
	must(t, os.WriteFile(path, file, 0o600))
	return file[headerSize:]
}

func wantKept(t *testing.T, dir string, want ...[]byte) {
	t.Helper()
	var got [][]byte
	paths, _ := filepath.Glob(filepath.Join(dir, versionDir, "*/*/*/*/*"))
	for _, path := range paths {
		file, err := os.ReadFile(path)
		must(t, err)
		got = append(got, file[headerSize:])
	}
	slices.SortFunc(got, bytes.Compare)
	slices.SortFunc(want, bytes.Compare)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the drained spool keeps %q, want %q", got, want)
	}
}

func drain(t *testing.T, dir string) (frames int) {
	s, q := open(t, dir, 1<<20)
	frames = len(takeAll(t, q))
	must(t, errors.Join(q.Ack(frames), s.Close()))
	return frames
}

// A producer that closed before the segment's end would never hear of the loss.
func TestDamageWhileOpenIsCountedAsSoonAsItIsPassed(t *testing.T) {
	dir, path, frames := threeFrames(t)
	s, q := open(t, dir, 1<<20)
	defer s.Close()
	spoil(t, path, "one")
	got, lost := takeOne(t, q), q.Lost()
	if unread, _ := q.Unread(); !bytes.Equal(got, frames[1]) || lost != 1 || unread != 1 {
		t.Errorf("got %q, with %d records lost and %d unread", got, lost, unread)
	}
	if rest := takeAll(t, q); len(rest) != 1 || q.Lost() != 0 {
		t.Errorf("then %q, or a second loss", rest)
	}
}

func TestRewindCountsDamageOnce(t *testing.T) {
	dir, path, _ := threeFrames(t)
	s, q := open(t, dir, 1<<20)
	defer s.Close()
	spoil(t, path, "two")
	first := takeAll(t, q)
	q.Rewind()
	if unread, _ := q.Unread(); unread != 2 || !reflect.DeepEqual(takeAll(t, q), first) || q.Lost() != 1 {
		t.Errorf("%d records were unread, or others came back", unread)
	}
}

func TestDamagedFileIsKeptThoughALaterRunDrainsIt(t *testing.T) {
	for _, value := range []string{"one", "two", "six"} {
		t.Run(value, func(t *testing.T) {
			dir, path, _ := threeFrames(t)
			spoilt := spoil(t, path, value)
			s, q := open(t, dir, 1<<20)
			takeOne(t, q)
			must(t, errors.Join(q.Ack(1), s.Close()))
			if frames := drain(t, dir); frames != 1 {
				t.Errorf("the later run found %d frames, want 1", frames)
			}
			wantKept(t, dir, spoilt)
		})
	}
}

func TestDamagedFileIsNotOverwrittenByTheNext(t *testing.T) {
	dir, path, _ := threeFrames(t)
	first := spoil(t, path, "two")
	drain(t, dir)

	s, q := open(t, dir, 1<<20)
	must(t, errors.Join(q.Append([]batch.Plain{frameOf("later")}, 0), s.Close()))
	second := spoil(t, q.segments[0].path, "later")
	drain(t, dir)
	wantKept(t, dir, first, second)
}

func TestSpoolIsPrivate(t *testing.T) {
	dir, _, _ := threeFrames(t)
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestLaterFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "v3"), 0o700))
	if _, err := Open(nil, dir, 1<<20); err == nil || !strings.Contains(err.Error(), "format v3") {
		t.Errorf("got %v", err)
	}
}
