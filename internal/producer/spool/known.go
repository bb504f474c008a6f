package spool

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/storage"
)

const knownFile = "known"

// Known is what a producer has learnt of its cluster, which lets the next one
// start while no broker answers.
type Known struct {
	Cluster string `json:"cluster"`
	// Seeds are the addresses through which it was reached.
	Seeds  []string              `json:"seeds"`
	Topics map[string]KnownTopic `json:"topics"`
}

// KnownTopic is what it takes to accept and route a topic's records.
type KnownTopic struct {
	ID             [16]byte `json:"id"`
	Partitions     int32    `json:"partitions"`
	Compacted      bool     `json:"compacted"`
	SettingsUnread bool     `json:"settings_unread"`
	MaxBatchBytes  int      `json:"max_batch_bytes"`
}

type knownNote struct {
	Version int `json:"version"`
	Known
}

const knownVersion = 1

// Recall reads what the spool in dir remembers. It takes no lock. A file that
// cannot be read means that nothing is remembered.
func Recall(disk storage.Disk, dir string) (Known, bool) {
	f := files{disk: cmp.Or(disk, storage.OS)}
	data, err := f.read(filepath.Join(dir, versionDir, knownFile), 0, storage.ToTheEnd)
	if note, _ := decodeNote[knownNote](data); err == nil && note.Version == knownVersion {
		return note.Known, true
	}
	return Known{}, false
}

// RememberedAt is when the spool in dir last learnt something. It is zero if it never has.
func RememberedAt(dir string) time.Time {
	info, err := os.Stat(filepath.Join(dir, versionDir, knownFile))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Known returns what the spool remembers. The caller must not change its map.
func (s *Spool) Known() (Known, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known == nil {
		return Known{}, false
	}
	return *s.known, true
}

// Remember durably replaces what the spool remembers.
func (s *Spool) Remember(known Known) error {
	if cluster := s.Cluster(); known.Cluster != cluster {
		return fmt.Errorf("%s belongs to cluster %q, so it cannot remember %q", s.dir, cluster, known.Cluster)
	}
	if old, ok := s.Known(); ok && s.knownIsDurable && maps.Equal(old.Topics, known.Topics) && slices.Equal(old.Seeds, known.Seeds) {
		return nil
	}
	known.Topics, known.Seeds = maps.Clone(known.Topics), slices.Clone(known.Seeds)
	err := s.writeNote(filepath.Join(s.root, knownFile), encodeNote(knownNote{knownVersion, known}))
	if s.knownIsDurable = err == nil; err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known = &known
	return nil
}

func (f *files) writeNote(path string, note []byte) error {
	return f.writeWhole(path, len(note), func(out *bufio.Writer) { _, _ = out.Write(note) })
}
