// Package spool keeps lanes on disk: for each partition, a queue of batches in
// append-only segment files. docs/formats.md describes the files.
//
// An embedded database would do less for more. A memory-mapped one counts a
// replay against resident memory, never shrinks its file, and cannot open after
// damage to its index. Here a drained segment is deleted, and every intact
// frame can be found without an index. For the same reason, the format version,
// cluster, topic and partition are in the path, where no flipped byte can lose them.
//
// What adds records is synced before it returns. What removes them is not,
// because a power cut that undoes it only repeats them. The tests cut the power
// at every operation, and show that each sync is needed.
package spool

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/storage"
)

const (
	versionDir    = "v2"
	oldVersionDir = "v1"
	clusterPrefix = "cluster-"
	lockFile      = "lock"

	// bookkeeping is the room that is kept for replacing the small files.
	bookkeeping = 4 * blockSize
)

var anyVersionDir = regexp.MustCompile(`^v\d+$`)

// ErrOtherCluster means that the spool holds records for another cluster.
var ErrOtherCluster = errors.New("the spool belongs to another cluster")

// Spool is a directory of queues.
//
// Different queues may be used at the same time, and Remember beside them. Drop,
// Close, and Bind to another cluster need all of that to have ended. The other
// methods do no I/O, and may be called at any time.
type Spool struct {
	// Queues, Aside and Damage are what the directory held when it was opened.
	Queues []*Queue
	Aside  []*Queue // of records that were set aside; see [Queue.Split]
	Damage []Damage

	files
	root        string // the version's directory
	limit       int64
	segmentSize int // past which a queue starts a new file
	lock        io.Closer
	closing     uint64         // the number of the latest Close
	repairs     []func() error // that reading found due, and only Open may make

	segments, asideSegments, setAside atomic.Int64
	knownIsDurable                    bool

	mu      sync.Mutex // never held during I/O
	cluster string
	known   *Known
	queues  map[queueName]*Queue
	// pinned has the queues that a pack or the resume file names. They are never
	// forgotten, since their next files must be numbered past those.
	pinned map[queueName]bool
}

func newSpool(disk storage.Disk, dir string) (*Spool, error) {
	dir, err := filepath.Abs(dir)
	s := &Spool{files: files{disk: cmp.Or(disk, storage.OS), dir: dir, costs: map[string]int64{}, durable: map[string]bool{}}}
	s.reset("")
	return s, err
}

// reset makes the spool an empty one of a cluster.
func (s *Spool) reset(cluster string) {
	s.cluster, s.queues, s.pinned = cluster, map[queueName]*Queue{}, map[queueName]bool{}
}

// Open takes dir, creating it if need be, and brings it to the current format.
// A nil disk is the operating system's.
func Open(disk storage.Disk, dir string, limit int64) (*Spool, error) {
	s, err := newSpool(disk, dir)
	if err != nil {
		return nil, err
	}
	if err := s.makeDirs(s.dir); err != nil {
		return nil, err
	}
	if s.lock, err = s.disk.Lock(filepath.Join(s.dir, lockFile)); errors.Is(err, storage.ErrLocked) {
		return nil, fmt.Errorf("%s: %w", dir, outcome.ErrSpoolInUse)
	} else if err != nil {
		return nil, err
	}
	s.limit, s.segmentSize = limit, int(min(largestSegment, limit/16))
	if err := s.recover(); err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	return s, nil
}

func (s *Spool) recover() error {
	if err := s.findVersion(); err != nil {
		return err
	}
	// Version 2 only adds to version 1, so one rename migrates a spool. The
	// name makes older releases refuse it, where they would miss part of it.
	if root := filepath.Join(s.dir, versionDir); s.root != root {
		if err := s.disk.Rename(s.root, root); err != nil {
			return err
		}
		s.root = root
	}
	if err := s.makeDirs(s.root); err != nil {
		return err
	}
	if err := s.scan(); err != nil {
		return err
	}
	for _, repair := range s.repairs {
		if err := repair(); err != nil {
			return err
		}
	}
	s.repairs = nil
	for _, q := range s.sortedQueues() {
		q.Drop()
	}
	return s.clearDrained()
}

// Read opens dir only to look. It takes no lock and changes nothing, so the
// caller may only Peek and Take.
func Read(disk storage.Disk, dir string) (*Spool, error) {
	s, err := newSpool(disk, dir)
	if err == nil {
		err = s.findVersion()
	}
	if err == nil {
		err = s.scan()
	}
	return s, err
}

func (s *Spool) findVersion() error {
	entries, err := s.disk.ReadDir(s.dir)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case !anyVersionDir.MatchString(name):
		case name != versionDir && name != oldVersionDir:
			return fmt.Errorf("%s has spool format %s, but this evenkeel reads only %s and %s", s.dir, name, oldVersionDir, versionDir)
		case s.root != "":
			return fmt.Errorf("%s holds two spools, %s and %s: move one into a directory of its own", s.dir, oldVersionDir, versionDir)
		default:
			s.root = filepath.Join(s.dir, name)
		}
	}
	if s.root == "" {
		s.root = filepath.Join(s.dir, versionDir)
	}
	return err
}

// clusters lists the ids that have a directory, and charges for the files beside those.
func (s *Spool) clusters() (clusters []string, err error) {
	entries, err := s.list(s.root)
	for _, entry := range entries {
		escaped, ok := strings.CutPrefix(entry.Name(), clusterPrefix)
		if cluster, err := url.PathUnescape(escaped); ok && err == nil && entry.IsDir() {
			clusters = append(clusters, cluster)
		} else if info, err := entry.Info(); err == nil {
			s.charge(filepath.Join(s.root, entry.Name()), fileCost(int(info.Size())))
		}
	}
	return clusters, err
}

// scan finds the one cluster that has records, or else the one that is remembered.
func (s *Spool) scan() error {
	clusters, err := s.clusters()
	if err != nil {
		return err
	}
	cluster, queues, pinned, closing := "", s.queues, s.pinned, s.closing
	for _, candidate := range clusters {
		held := len(s.Queues) + len(s.Aside)
		s.reset(candidate)
		if err := s.scanCluster(); err != nil {
			return err
		}
		s.listQueues()
		if len(s.Queues)+len(s.Aside) == held {
			continue
		} else if held > 0 {
			return fmt.Errorf("%s holds records for two clusters, %q and %q", s.dir, cluster, candidate)
		}
		cluster, queues, pinned, closing = candidate, s.queues, s.pinned, s.closing
	}
	s.cluster, s.queues, s.pinned, s.closing = cluster, queues, pinned, closing
	if known, ok := Recall(s.disk, s.dir); ok && (known.Cluster == cluster || len(s.Queues)+len(s.Aside) == 0) {
		s.cluster, s.known = known.Cluster, &known
	}
	return nil
}

func (s *Spool) listQueues() {
	for _, q := range s.sortedQueues() {
		records, _ := q.Unread()
		switch {
		case records == 0:
			for _, drained := range q.segments {
				s.repairs = append(s.repairs, drained.retire)
			}
			s.segmentCount(q).Add(-int64(len(q.segments)))
			q.segments = nil
			continue
		case q.aside:
			s.Aside = append(s.Aside, q)
			s.setAside.Add(int64(records))
		default:
			s.Queues = append(s.Queues, q)
		}
		s.repairs = append(s.repairs, q.retireDrained)
	}
}

// clearDrained removes what is left of the clusters for which no record is held.
func (s *Spool) clearDrained() error {
	clusters, err := s.clusters()
	if s.holdsRecords() {
		clusters = slices.DeleteFunc(clusters, func(cluster string) bool { return cluster == s.cluster })
	}
	for _, cluster := range clusters {
		_, clearErr := s.clear(s.dirOf(cluster))
		err = errors.Join(err, clearErr)
	}
	return err
}

// Cluster is the one that the spool holds records for, remembers or was bound to. It is empty if there is none.
func (s *Spool) Cluster() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cluster
}

// Bind gives the spool to a cluster. It refuses another one while any record is
// held, and otherwise forgets what it remembered.
func (s *Spool) Bind(cluster string) error {
	if old := s.Cluster(); cluster == old {
		return nil
	} else if s.holdsRecords() {
		return fmt.Errorf("%w: %s holds records for cluster %q, but these brokers are cluster %q", ErrOtherCluster, s.dir, old, cluster)
	}
	if err := errors.Join(s.clearDrained(), s.remove(filepath.Join(s.root, knownFile))); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cluster, s.known = cluster, nil
	return nil
}

func (s *Spool) dirOf(cluster string) string {
	return filepath.Join(s.root, clusterPrefix+url.PathEscape(cluster))
}

func (s *Spool) clusterDir() string { return s.dirOf(s.Cluster()) }

// Queue returns the one queue of an id. A new one touches the disk only when appended to.
func (s *Spool) Queue(id ID) *Queue { return s.queue(queueName{ID: id}) }

func (s *Spool) queue(name queueName) *Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues[name] == nil {
		s.queues[name] = &Queue{ID: name.ID, aside: name.aside, spool: s}
	}
	return s.queues[name]
}

func (s *Spool) segmentCount(q *Queue) *atomic.Int64 {
	if q.aside {
		return &s.asideSegments
	}
	return &s.segments
}

// Empty reports whether no record waits to be delivered. Those set aside do not count.
func (s *Spool) Empty() bool { return s.segments.Load() == 0 }

func (s *Spool) holdsRecords() bool { return !s.Empty() || s.asideSegments.Load() > 0 }

// Used is the disk space that the spool takes, in whole blocks and with its directories.
func (s *Spool) Used() int64 { return s.used.Load() }

// Room is how much more may be appended, counted by [Queue.Cost].
func (s *Spool) Room() int64 { return s.limit - bookkeeping - s.Used() }

// Abandoned reports whether dir is a spool that holds records, set aside or not,
// and that no producer has open. One that opens it during the call may get ErrSpoolInUse.
func Abandoned(dir string) bool {
	segments, _ := fs.Glob(os.DirFS(dir), "v*/*/*/*/*/*"+segmentSuffix) // Only a bad pattern fails.
	packs, _ := fs.Glob(os.DirFS(dir), "v*/*/*"+packSuffix)
	if len(segments)+len(packs) == 0 {
		return false
	}
	lock, err := storage.OS.Lock(filepath.Join(dir, lockFile))
	if err == nil {
		_ = lock.Close()
	}
	return !errors.Is(err, storage.ErrLocked) // Open reports any other trouble.
}

// Exists reports whether a producer has ever used dir as its spool.
func Exists(dir string) bool {
	return slices.ContainsFunc([]string{lockFile, versionDir, oldVersionDir}, func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	})
}
