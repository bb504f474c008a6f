// Package spool keeps lanes on disk: for each partition, a queue of batches in
// append-only segment files.
//
// An embedded database would do less for more. A memory-mapped one counts a
// replay against resident memory, never shrinks its file, and cannot open after
// damage to its index. Here a drained segment is deleted, and every intact
// frame can be found without an index. For the same reason, the format version,
// cluster, topic and partition are in the path, where no flipped byte can lose them.
package spool

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/evenkeel/evenkeel/internal/outcome"
)

const (
	versionDir    = "v1"
	clusterPrefix = "cluster-"
	lockFile      = "lock"

	largestSegment = 8 << 20
)

var anyVersionDir = regexp.MustCompile(`^v\d+$`)

// ID names a queue. The topic id tells a recreated topic from the old one.
type ID struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
}

// Damage is a part of a file that could not be read back.
type Damage struct {
	File   string
	Offset int
	Bytes  int
	// Torn means that a crash cut off a write before it counted as spooled.
	Torn bool
}

func (d Damage) String() string {
	switch {
	case d.Torn:
		return fmt.Sprintf("%s: a crash cut off the last write (%d bytes at %d)", d.File, d.Bytes, d.Offset)
	case d.Bytes == 0:
		return d.File + ": missing or cut short"
	default:
		return fmt.Sprintf("%s: %d bytes at %d are damaged or missing", d.File, d.Bytes, d.Offset)
	}
}

// Spool is a directory of queues. Different queues may be appended to at the
// same time; all other calls need the spool to themselves.
type Spool struct {
	// Cluster, Queues and Damage are what the directory held when it was opened.
	Cluster string
	Queues  []*Queue
	Damage  []Damage

	dir   string
	limit int64
	used  atomic.Int64
	lock  *flock.Flock

	// nextNumbers, by directory, keeps a new queue's segments from taking the
	// names of damaged files that a drained one has left.
	nextNumbers map[string]uint64
}

// Open takes dir, creating it if need be, for a producer to the given cluster.
func Open(dir, cluster string, limit int64) (*Spool, error) {
	if err := makeDirs(dir); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	if locked, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("%s: %w", dir, outcome.ErrSpoolInUse)
	}
	s, err := Read(dir)
	if err == nil && len(s.Queues) > 0 && s.Cluster != cluster {
		err = fmt.Errorf("%s holds records for cluster %q, but these brokers are cluster %q", dir, s.Cluster, cluster)
	}
	if err == nil {
		err = s.tidy()
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s.Cluster, s.limit, s.lock = cluster, limit, lock
	return s, nil
}

// Read opens dir only to look: it takes no lock, and the caller must not call
// Append, Ack or Finish on its queues.
func Read(dir string) (*Spool, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if name := entry.Name(); name != versionDir && anyVersionDir.MatchString(name) {
			return nil, fmt.Errorf("%s has spool format %s, but this evenkeel reads only %s", dir, name, versionDir)
		}
	}
	s := &Spool{dir: dir, nextNumbers: map[string]uint64{}}
	root := filepath.Join(dir, versionDir)
	return s, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // never written, or just drained
		}
		if err != nil || !entry.IsDir() {
			return err
		}
		if cluster, id, ok := parsePath(strings.TrimPrefix(path, root)); ok {
			return s.recover(path, cluster, id)
		}
		return nil
	})
}

func (s *Spool) recover(path, cluster string, id ID) error {
	q := &Queue{ID: id, spool: s, dir: path}
	if err := q.scan(); err != nil {
		return err
	}
	if len(q.segments) == 0 {
		s.nextNumbers[path] = q.nextNumber
		return nil
	}
	if len(s.Queues) > 0 && cluster != s.Cluster {
		return fmt.Errorf("%s holds records for two clusters, %q and %q", s.dir, s.Cluster, cluster)
	}
	s.Cluster, s.Queues = cluster, append(s.Queues, q)
	return nil
}

// NewQueue returns an empty queue for an id that is not among Queues. It
// touches the disk only when appended to.
func (s *Spool) NewQueue(id ID) *Queue {
	dir := filepath.Join(s.dir, versionDir, clusterPrefix+url.PathEscape(s.Cluster),
		hex.EncodeToString(id.TopicID[:]), url.PathEscape(id.Topic), strconv.Itoa(int(id.Partition)))
	return &Queue{ID: id, spool: s, dir: dir, nextNumber: s.nextNumbers[dir]}
}

func parsePath(relative string) (cluster string, id ID, ok bool) {
	parts := strings.Split(filepath.ToSlash(relative), "/")[1:]
	if len(parts) != 4 {
		return "", ID{}, false
	}
	cluster, clusterErr := url.PathUnescape(strings.TrimPrefix(parts[0], clusterPrefix))
	topicID, idErr := hex.DecodeString(parts[1])
	topic, topicErr := url.PathUnescape(parts[2])
	partition, partitionErr := strconv.ParseUint(parts[3], 10, 31)
	id = ID{Topic: topic, Partition: int32(partition)}
	copy(id.TopicID[:], topicID)
	return cluster, id, errors.Join(clusterErr, idErr, topicErr, partitionErr) == nil
}

// Used is the size of the spool's segments. It may be called at any time.
func (s *Spool) Used() int64 { return s.used.Load() }

// Room is how much more may be appended, counted by Cost. Append does not check it.
func (s *Spool) Room() int64 { return s.limit - s.used.Load() }

// Cost is the most space that a batch of this size takes.
func Cost(size int) int64 { return int64(size) + frameHeaderSize + headerSize }

// Close lets another producer open the directory.
func (s *Spool) Close() error { return s.lock.Close() }

// Abandoned lists the spools directly under root that hold records and that no
// producer has open. A producer that opens one during the call may get ErrSpoolInUse.
func Abandoned(root string) (dirs []string) {
	entries, _ := os.ReadDir(root) // Open reports a root that cannot be used
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		lock := flock.New(filepath.Join(dir, lockFile))
		if free, _ := lock.TryLock(); free {
			if len(queueFiles(dir, "*."+segmentSuffix)) > 0 {
				dirs = append(dirs, dir)
			}
			_ = lock.Close()
		}
	}
	return dirs
}

// Exists reports whether a producer has ever used dir as its spool.
func Exists(dir string) bool {
	_, lockErr := os.Stat(filepath.Join(dir, lockFile))
	_, versionErr := os.Stat(filepath.Join(dir, versionDir))
	return lockErr == nil || versionErr == nil
}
