package follow

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/evenkeel/evenkeel/internal/storage"
)

const placeVersion = 1

// place is what is stored of a log, as a line of JSON and a line with its sum.
type place struct {
	Version int       `json:"version"`
	Log     string    `json:"log"` // for a person who looks for it
	Began   time.Time `json:"began"`
	Files   []mark    `json:"files"`
}

func sumLine(body []byte) string { return strconv.FormatUint(sum(body), 16) + "\n" }

func (p place) encode() []byte {
	body, _ := json.Marshal(p) // Strings, numbers and a time of our own cannot fail.
	return fmt.Appendf(nil, "%s\n%s", body, sumLine(body))
}

var errDamaged = errors.New("it is damaged")

func decodePlace(stored []byte) (p place, err error) {
	body, rest, _ := bytes.Cut(stored, []byte("\n"))
	var header struct{ Version int }
	if json.Unmarshal(body, &header) == nil && header.Version > placeVersion {
		return p, fmt.Errorf("it is in version %d, which needs a later evenkeel", header.Version)
	}
	if string(rest) != sumLine(body) || json.Unmarshal(body, &p) != nil || p.Version != placeVersion || slices.ContainsFunc(p.Files, mark.isImpossible) {
		return p, errDamaged
	}
	return p, nil
}

func (m mark) isImpossible() bool {
	return m.Offset < 0 || m.Offset > m.Seen || !slices.Contains([]state{live, rotated, finished, old}, m.State)
}

// store keeps one log's place, and keeps other processes from it.
type store struct {
	path  string
	disk  storage.Disk
	lock  io.Closer
	saved []byte
}

// openStore returns the zero place for a log that has none. A place that cannot be read
// is an error, since a guess would either repeat lines or skip them.
func openStore(disk storage.Disk, dir, log string) (*store, place, error) {
	if err := makeDir(disk, dir); err != nil {
		return nil, place{}, err
	}
	name := sha256.Sum256([]byte(log))
	s := &store{disk: disk, path: filepath.Join(dir, fmt.Sprintf("%x", name[:8]))}
	var err error
	if s.lock, err = disk.Lock(s.path + ".lock"); errors.Is(err, storage.ErrLocked) {
		return nil, place{}, fmt.Errorf("another process is following %s into this topic", log)
	} else if err != nil {
		return nil, place{}, err
	}
	var p place
	if s.saved, err = storage.Read(disk, s.path, 0, storage.ToTheEnd); err == nil {
		if p, err = decodePlace(s.saved); err != nil {
			err = fmt.Errorf("the place in %s cannot be used: %w\nTo send that file again from its first line, and none of its rotated files, delete %s", log, err, s.path)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.close()
		return nil, place{}, err
	}
	return s, p, nil
}

// save leaves the old place or the new one, whenever the power fails.
func (s *store) save(encoded []byte) error {
	if bytes.Equal(encoded, s.saved) {
		return nil
	}
	unfinished := s.path + ".unfinished"
	file, err := s.disk.Open(unfinished, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(encoded, 0)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = s.disk.Rename(unfinished, s.path)
	}
	if err == nil {
		err = s.disk.SyncDir(filepath.Dir(s.path))
	}
	if err == nil {
		s.saved = encoded
	}
	return err
}

// close ignores an error, since the lock ends with the process.
func (s *store) close() { _ = s.lock.Close() }

// makeDir syncs what it makes, or a power cut could take the place with its directory.
func makeDir(disk storage.Disk, dir string) error {
	err := disk.Mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		if err = makeDir(disk, filepath.Dir(dir)); err == nil {
			err = disk.Mkdir(dir)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(dir))
}
