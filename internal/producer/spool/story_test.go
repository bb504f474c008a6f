package spool_test

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/testing/powercut"
)

const storyDir = "/var/spool/orders"

// A story uses a spool as a producer would, and keeps a naive account of what it
// was promised. Each record is a frame whose value is its number.
type story struct {
	disk  *powercut.Disk
	spool *spool.Spool // nil between runs
	taken map[int32][]int
	last  int

	safe      map[int]int32 // by number, with its partition: durable, and not yet acknowledged
	safeAside map[int]bool
	refused   map[int]bool // The spool said that it did not take these.
	finished  map[int]bool // acknowledged, or edited out of a head
	stamps    map[int64][]int
	known     []int32 // the partition counts that the spool may remember
	cluster   string

	// After a Close without an error, these hold until the next Open.
	exact     bool
	handovers map[int32]int64
}

func newStory(disk *powercut.Disk) *story {
	return &story{disk: disk, safe: map[int]int32{}, safeAside: map[int]bool{}, refused: map[int]bool{},
		finished: map[int]bool{}, stamps: map[int64][]int{}, known: []int32{0}, cluster: "a"}
}

func numberedFrame(n int) batch.Plain { return spool.FrameOf(fmt.Sprintf("%-60d", n)) }

func numberOf(frame batch.Plain) int {
	n, _ := strconv.Atoi(strings.TrimSpace(spool.ValuesOf(frame)[0]))
	return n
}

func (s *story) queue(partition int32) *spool.Queue {
	return s.spool.Queue(spool.ID{Topic: "orders", TopicID: [16]byte{15: 1}, Partition: partition})
}

func (s *story) fresh(count int) (numbers []int, frames []batch.Plain) {
	for range count {
		s.last++
		numbers, frames = append(numbers, s.last), append(frames, numberedFrame(s.last))
	}
	return numbers, frames
}

func (s *story) note(partition int32, numbers []int, saved int) {
	for i, n := range numbers {
		if i < saved {
			s.safe[n] = partition
		} else if !s.disk.Stopped() { // A dead process hears no error.
			s.refused[n] = true
		}
	}
}

func (s *story) open() {
	s.exact, s.taken = false, map[int32][]int{}
	opened, err := spool.Open(s.disk, storyDir, 1<<20)
	if err != nil { // One failure is followed by another try, as by a restarted service.
		if opened, err = spool.Open(s.disk, storyDir, 1<<20); err != nil {
			return
		}
	}
	s.spool = opened
	opened.SetSegmentSize(500)
	s.bind(s.cluster)
}

func (s *story) bind(cluster string) {
	if s.spool.Cluster() != cluster {
		s.known = append(s.known, 0)
	}
	switch {
	case s.spool.Bind(cluster) == nil:
		s.cluster = cluster
	case s.spool.Cluster() != "":
		s.cluster = s.spool.Cluster()
	default:
		_ = s.spool.Close()
		s.spool = nil
	}
}

func (s *story) remember(partitions int32) {
	err := s.spool.Remember(spool.Known{Cluster: s.cluster, Topics: map[string]spool.KnownTopic{"orders": {Partitions: partitions}}})
	if s.known = append(s.known, 0, partitions); err == nil {
		s.known = []int32{partitions}
	}
}

func (s *story) append(partition int32, count int) {
	numbers, frames := s.fresh(count)
	if s.queue(partition).Append(frames, 0) != nil {
		count = 0
	}
	s.note(partition, numbers, count)
}

func (s *story) take(partition int32, count int) {
	for range count {
		frame, _ := s.queue(partition).Peek(new([]byte))
		if frame == nil {
			return
		}
		s.queue(partition).Take(frame)
		s.taken[partition] = append(s.taken[partition], numberOf(frame))
	}
}

func (s *story) finish(numbers []int) {
	for _, n := range numbers {
		delete(s.safe, n)
		s.finished[n] = true
	}
}

func (s *story) deliver(partition int32, count int) {
	s.take(partition, count-len(s.taken[partition]))
	count = min(count, len(s.taken[partition]))
	s.finish(s.taken[partition][:count])
	s.taken[partition] = s.taken[partition][count:]
	if s.queue(partition).Ack(count) != nil {
		_ = s.queue(partition).Ack(0)
	}
}

func (s *story) setAside(partition int32) {
	if s.take(partition, 1-len(s.taken[partition])); len(s.taken[partition]) == 0 {
		return
	}
	n := s.taken[partition][0]
	if s.queue(partition).SetAside(numberedFrame(n), "refused "+strconv.Itoa(n)) == nil {
		s.safeAside[n] = true
		s.deliver(partition, 1)
	}
}

// ending is what a queue has in memory at Close.
type ending struct {
	partition int32
	unsaved   int
	edit      bool // The first taken record is taken out of the head.
	inDoubt   int  // batches of one record, from the head
}

func (s *story) close(endings ...ending) {
	var rests []*spool.Rest
	var unsaved [][]int
	s.handovers = map[int32]int64{}
	for _, e := range endings {
		numbers, frames := s.fresh(e.unsaved)
		r, head := &spool.Rest{Queue: s.queue(e.partition), Unsaved: frames}, s.taken[e.partition]
		if e.edit && len(head) > 1 {
			s.finish(head[:1])
			head = head[1:]
			for _, n := range head {
				r.Head = append(r.Head, numberedFrame(n))
			}
		}
		if unread, _ := r.Queue.Unread(); unread == 0 {
			head = slices.Concat(head, numbers)
		}
		if head = head[:min(e.inDoubt, len(head))]; len(head) > 0 {
			id := int64(len(s.stamps) + 1)
			r.Handover = batch.Handover{First: batch.Stamp{ProducerID: id}, Records: slices.Repeat([]int32{1}, len(head))}
			s.stamps[id], s.handovers[e.partition] = head, id
		}
		rests, unsaved = append(rests, r), append(unsaved, numbers)
	}
	s.exact = s.spool.Close(rests...) == nil
	for i, r := range rests {
		s.note(endings[i].partition, unsaved[i], r.Saved)
		s.exact = s.exact && r.Err == nil
	}
	s.spool = nil
}

type step func(*story)

func (s *story) play(runs [][]step) {
	for _, run := range runs {
		s.open()
		for _, step := range run {
			if s.spool != nil && !s.disk.Stopped() {
				step(s)
			}
		}
	}
}

// check returns the first promise that the spool on disk breaks.
func (s *story) check(found *spool.Spool) error {
	for _, damage := range found.Damage {
		if !damage.Torn {
			return fmt.Errorf("damage is reported: %v", damage)
		}
	}
	held := map[int]int32{}
	for _, q := range found.Queues {
		numbers, err := readNumbers(q)
		if err == nil {
			err = s.checkQueue(q, numbers)
		}
		if err != nil {
			return fmt.Errorf("partition %d holds %v: %w", q.ID.Partition, numbers, err)
		}
		for _, n := range numbers {
			held[n] = q.ID.Partition
		}
	}
	for n, partition := range s.safe {
		if at, ok := held[n]; !ok || at != partition || found.Cluster() != s.cluster {
			return fmt.Errorf("record %d is missing", n)
		}
	}
	var aside []int
	for _, q := range found.Aside {
		numbers, err := readNumbers(q)
		if aside = append(aside, numbers...); err != nil {
			return err
		}
	}
	for n := range s.safeAside {
		if !slices.Contains(aside, n) || found.SetAsideRecords() != int64(len(aside)) {
			return fmt.Errorf("record %d is not among the %d that are set aside, %v", n, found.SetAsideRecords(), aside)
		}
	}
	if known, _ := found.Known(); !slices.Contains(s.known, known.Topics["orders"].Partitions) {
		return fmt.Errorf("it remembers %+v, want one of %v", known, s.known)
	}
	return nil
}

func (s *story) checkQueue(q *spool.Queue, numbers []int) error {
	// Delivered records may be repeated anywhere. The others' first copies are in order.
	var due []int
	for _, n := range numbers {
		switch repeated := s.finished[n] || slices.Contains(due, n); {
		case s.refused[n]:
			return fmt.Errorf("record %d was refused", n)
		case repeated && s.exact:
			return fmt.Errorf("record %d is repeated after a clean close", n)
		case !repeated:
			due = append(due, n)
		}
	}
	if !slices.IsSorted(due) {
		return fmt.Errorf("the records are out of order")
	}
	id, inDoubt := q.Handover.First.ProducerID, len(q.Handover.Records)
	// The last batches in doubt may not have been saved. Each stamp that is kept is on its own record.
	if inDoubt > min(len(s.stamps[id]), len(numbers)) || !slices.Equal(s.stamps[id][:inDoubt], numbers[:inDoubt]) {
		return fmt.Errorf("they have the stamps of %v", s.stamps[id])
	}
	if want := s.handovers[q.ID.Partition]; s.exact && want != 0 && id != want {
		return fmt.Errorf("the handover is %+v, want that of producer %d", q.Handover, want)
	}
	return nil
}

func readNumbers(q *spool.Queue) (numbers []int, err error) {
	for {
		frame, err := q.Peek(new([]byte))
		if frame == nil {
			return numbers, err
		}
		q.Take(frame)
		records, cause := q.Split(frame)
		if numbers = append(numbers, numberOf(records)); cause != "" && cause != "refused "+strconv.Itoa(numberOf(records)) {
			return numbers, fmt.Errorf("record %d has the cause %q", numberOf(records), cause)
		}
	}
}

// copyTo puts a real directory on the model, and returns the model with all of it stable.
func copyTo(disk *powercut.Disk, dir, from string) (*powercut.Disk, error) {
	for i := range dir {
		if i > 0 && dir[i] == '/' {
			_ = disk.Mkdir(dir[:i]) // It may exist.
		}
	}
	err := fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if entry.IsDir() {
			return disk.Mkdir(filepath.Join(dir, path))
		}
		data, err := os.ReadFile(filepath.Join(from, path))
		if err != nil {
			return err
		}
		file, err := disk.Open(filepath.Join(dir, path), os.O_CREATE)
		if err == nil {
			_, err = io.NewOffsetWriter(file, 0).Write(data)
		}
		return err
	})
	return disk.AfterCut(1), err
}
