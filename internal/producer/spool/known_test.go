package spool_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/testing/powercut"
)

var knownOrders = spool.Known{Cluster: "a", Seeds: []string{"kafka-1:9092"}, Topics: map[string]spool.KnownTopic{
	"orders": {ID: [16]byte{15: 1}, Partitions: 6, Compacted: true, SettingsUnread: true, MaxBatchBytes: 1 << 20},
}}

func TestAnotherClusterIsRefusedWhileAnyRecordIsHeld(t *testing.T) {
	disk := powercut.New()
	s := open(t, disk, storyDir, 1<<20)
	q := s.Queue(partition(0))
	must(t, errors.Join(s.Remember(knownOrders), q.Append(frames(1), 1)))
	waiting := s.Bind("b")
	must(t, errors.Join(q.SetAside(numberedFrame(1), "refused 1"), q.Ack(1), s.Close()))
	s = open(t, disk, storyDir, 1<<20)
	if aside := s.Bind("b"); !errors.Is(waiting, spool.ErrOtherCluster) || !errors.Is(aside, spool.ErrOtherCluster) {
		t.Fatalf("got %v and %v", waiting, aside)
	}
	if known, _ := s.Known(); !reflect.DeepEqual(known, knownOrders) {
		t.Fatalf("it remembers %+v", known)
	}

	contents(t, s.Aside)
	must(t, errors.Join(s.Aside[0].Ack(1), s.Bind("b")))
	_, inMemory := s.Known()
	if _, onDisk := spool.Recall(disk, storyDir); inMemory || onDisk || s.Cluster() != "b" || s.Remember(knownOrders) == nil {
		t.Errorf("bound to %q, it still remembers the old cluster", s.Cluster())
	}
}

func TestDamagedMemoryIsNoMemory(t *testing.T) {
	dir := t.TempDir()
	s := open(t, nil, dir, 1<<20)
	defer s.Close()
	must(t, s.Remember(knownOrders))
	if known, _ := spool.Recall(nil, dir); !reflect.DeepEqual(known, knownOrders) {
		t.Fatalf("it remembers %+v", known)
	}
	path := filepath.Join(dir, "v2", "known")
	whole, err := os.ReadFile(path)
	must(t, err)
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1
		for _, data := range [][]byte{flipped, whole[:at]} {
			must(t, os.WriteFile(path, data, 0o600))
			if known, ok := spool.Recall(nil, dir); ok {
				t.Fatalf("after damage at %d, it remembers %+v", at, known)
			}
		}
	}
}

func TestSettingAsideWorksWhenFullAndOutlastsTheQueue(t *testing.T) {
	disk := powercut.New()
	s := open(t, disk, storyDir, 1)
	q := s.Queue(partition(0))
	must(t, q.Append(frames(1, 2, 3), 3))
	before := s.Used()
	must(t, errors.Join(q.SetAside(numberedFrame(1), "refused 1"), q.SetAside(numberedFrame(3), "refused 3")))
	if s.Room() > 0 || s.Used() <= before {
		t.Errorf("the spool has room for %d bytes, and went from %d to %d", s.Room(), before, s.Used())
	}
	must(t, q.Ack(3))
	must(t, s.Close())
	s = open(t, disk.AfterCut(0), storyDir, 1)
	s.Queue(partition(0)).Drop()
	if got := contents(t, s.Aside)[0]; !s.Empty() || len(s.Queues) > 0 || s.SetAsideRecords() != 2 || !slices.Equal(got, []int{1, 3}) {
		t.Errorf("%d queues, and %d records set aside: %v", len(s.Queues), s.SetAsideRecords(), got)
	}
}
