package spool

import (
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

func diskUse(t *testing.T, dir string) (bytes int64) {
	must(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	}))
	return bytes
}

func TestCapBoundsTheBlocksInUse(t *testing.T) {
	const limit = 1 << 20
	for _, size := range []int{10, 5000, 70_000} {
		dir, frame := t.TempDir(), frameOf(strings.Repeat("x", size))
		s, _ := open(t, dir, limit)
		var rests []*Rest
		for n := range 300 {
			q := s.Queue(ID{Topic: "orders", Partition: int32(n / 2)})
			if cost, before := q.Cost(1, len(frame)), s.Used(); cost <= s.Room() {
				if must(t, q.Append([]batch.Plain{frame}, 0)); s.Used()-before != cost {
					t.Fatalf("an append took %d bytes, and its cost was %d", s.Used()-before, cost)
				}
			}
			if n%2 == 0 {
				rests = append(rests, &Rest{Queue: q, Unsaved: []batch.Plain{frame}, Handover: batch.Handover{Records: []int32{1}}})
			}
		}
		must(t, s.Close(rests...))
		counted := s.Used()
		s, _ = open(t, dir, limit)
		if used := diskUse(t, dir); used > limit || used > counted || counted < limit*9/10 || s.Used() != counted {
			t.Errorf("records of %d bytes: %d bytes in use; %d counted, and %d after opening again", size, used, counted, s.Used())
		}
		must(t, s.Close())
	}
}
