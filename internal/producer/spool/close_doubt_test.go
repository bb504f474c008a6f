package spool_test

import (
	"slices"
	"testing"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/testing/powercut"
)

// Without its stamp, the batch that is on disk would be stored again.
func TestABatchInDoubtKeepsItsStampThoughTheNextCannotBeSaved(t *testing.T) {
	for name, story := range map[string]struct {
		limit    int64
		diskFull bool
	}{"a full spool": {limit: 100_000}, "a full disk": {limit: 1 << 20, diskFull: true}} {
		disk := powercut.New()
		s := open(t, disk, storyDir, story.limit)
		rest := &spool.Rest{Queue: s.Queue(partition(0)), Unsaved: frames(make([]int, 1000)...)}
		must(t, rest.Queue.Append(frames(1, 2), 2))
		rest.Handover = batch.Handover{First: oneInDoubt.First, Records: []int32{2, 1000}}
		if story.diskFull {
			disk.SetCapacity(disk.Bytes())
		}
		if _ = s.Close(rest); rest.Err == nil {
			t.Fatalf("%s took everything", name)
		}
		got := open(t, disk, storyDir, story.limit).Queues[0].Handover
		if got.First != oneInDoubt.First || !slices.Equal(got.Records, []int32{2}) {
			t.Errorf("%s left the handover %+v", name, got)
		}
	}
}
