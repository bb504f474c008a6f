package follow

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// entry is a file in a directory.
type entry struct {
	name string
	kin  kinship
	info fs.FileInfo
}

func (e entry) sameFile(other entry) bool {
	return e.name == other.name && os.SameFile(e.info, other.info)
}

func (e entry) unchanged(other entry) bool {
	return e.sameFile(other) && e.info.Size() == other.info.Size() && e.info.ModTime().Equal(other.info.ModTime())
}

// homes are the log's name and, if that is a link, its target: rotation may act on either.
func (l *log) homes() []string {
	if target, err := filepath.EvalSymlinks(l.path); err == nil && target != l.path {
		return []string{l.path, target}
	}
	return []string{l.path}
}

// list gives the files beside the log that are named as its rotated ones, or that
// we know. If wide, it adds any that a marked file may have become.
func (l *log) list(wide bool) (entries []entry, err error) {
	for _, home := range l.homes() {
		dir, base := filepath.Split(home)
		if own := filepath.Base(l.path); kinshipOf(own, base) == kinRotated {
			base = own // The link moves from one dated file to the next.
		}
		all, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		} else if errors.Is(err, fs.ErrPermission) {
			l.warnOnce("the directory may not be listed, so rotated files cannot be found", dir)
		}
		for _, item := range all {
			e := entry{name: dir + item.Name(), kin: kinshipOf(base, item.Name())}
			if e.kin == kinLive || !item.Type().IsRegular() || !wide && e.kin != kinRotated && !l.knowsName(e.name) {
				continue
			}
			if e.info, err = item.Info(); errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return nil, err
			}
			// Two names may be one file, and a second mark would read it again.
			if (e.kin != kinNone || l.knowsInode(inodeOf(e.info))) && !slices.ContainsFunc(entries, e.isLinkOf) {
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}

func (e entry) isLinkOf(other entry) bool {
	return other.kin <= e.kin && os.SameFile(e.info, other.info)
}

func (l *log) knowsName(name string) bool {
	return slices.ContainsFunc(l.files, func(f *file) bool { return f.Name == name })
}

func (l *log) knowsInode(inode uint64) bool {
	return inode != 0 && slices.ContainsFunc(l.files, func(f *file) bool { return f.Inode == inode })
}

// survey is the files that may belong to a log, as they were at one moment.
type survey struct {
	sightings []*sighting
	open      map[*sighting]*content // until a file takes it
	live      fs.FileInfo            // nil if no file has the log's name
	partial   bool                   // A file could not be read.
}

func (s *survey) close() {
	for _, c := range s.open {
		c.close()
	}
}

// errMoving means that files changed places while we looked at them.
var errMoving = errors.New("the files are being rotated")

// survey looks at the live file before and after the others. So if it finds that
// file truncated, the copy is complete, and if not, a copy is seen to be one.
func (l *log) survey() (_ *survey, err error) {
	s := &survey{open: map[*sighting]*content{}}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	first, err := l.sightLive(s)
	if err != nil {
		return nil, err
	}
	entries, err := l.list(true)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if err := l.sightOther(s, e); err != nil {
			return nil, err
		}
	}
	again, err := l.list(true)
	if err != nil {
		return nil, err
	}
	later := &survey{open: map[*sighting]*content{}}
	defer later.close()
	second, err := l.sightLive(later)
	if err != nil {
		return nil, err
	}
	if (first == nil) != (second == nil) || first != nil && (first.headSum != second.headSum || !os.SameFile(s.live, later.live)) ||
		!slices.EqualFunc(entries, again, entry.sameFile) {
		return nil, errMoving
	}
	return s, nil
}

// sightLive returns nil if there is no such file.
func (l *log) sightLive(s *survey) (*sighting, error) {
	if info, err := os.Stat(l.path); err == nil && !info.Mode().IsRegular() { // Opening a pipe would block.
		return nil, fmt.Errorf("%s is not a regular file, and cannot be followed", l.name)
	}
	seen, err := s.sight(l.path, kinLive, false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	c, buffer := s.open[seen], make([]byte, tailBytes)
	s.live, seen.tails = c.info, map[int64]uint64{}
	for _, f := range l.files {
		if tail, err := c.tail(f.fingerprint, buffer); err != nil {
			return nil, err
		} else if tail != nil {
			seen.tails[f.Seen] = sum(tail)
		}
	}
	return seen, nil
}

func (l *log) sightOther(s *survey, e entry) error {
	packing := packing.FindString(e.name)
	switch {
	case s.live != nil && os.SameFile(e.info, s.live):
		return nil
	case packing != "" && packing != ".gz":
		if e.kin == kinRotated {
			l.warnOnce("rotated files with this ending cannot be read, so lines that are still to be sent from one are lost; compress them with gzip", "*"+packing)
		}
		return nil
	}
	seen, err := s.sight(e.name, e.kin, strings.HasSuffix(e.name, ".gz"))
	switch {
	case errors.Is(err, fs.ErrPermission):
		if e.kin == kinRotated {
			s.partial = true
			l.warnOnce("a rotated file may not be read", e.name)
		}
		return nil
	case errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(e.info, s.open[seen].info):
		return errMoving
	}
	return err
}

func (s *survey) sight(name string, kin kinship, packed bool) (*sighting, error) {
	c, err := openContent(name, packed)
	if err != nil {
		return nil, err
	}
	seen := &sighting{name: name, kin: kin, inode: inodeOf(c.info), modified: c.info.ModTime(), packed: packed}
	s.open[seen] = c
	if seen.head, err = c.head(); err != nil && !errors.As(err, new(unzipError)) {
		return nil, err
	}
	seen.headSum, seen.size, c.unzipped = sum(seen.head), c.size(), nil
	s.sightings = append(s.sightings, seen)
	return seen, nil
}
