package spool

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/evenkeel/evenkeel/internal/storage"
)

const (
	unfinishedFile = "unfinished"
	damagedSuffix  = ".damaged"

	// blockSize is the unit in which the common file systems give out space.
	blockSize = 4096
	// entryCost covers a name in its directory, and a queue's entry in the resume file.
	entryCost = 256
	dirCost   = blockSize + entryCost
)

// fileCost is the disk space that a file of this size takes.
func fileCost(size int) int64 {
	blocks := (int64(size) + blockSize - 1) / blockSize
	if blocks > 4 {
		blocks++ // An ext4 inode lists four extents, and more need a block of their own.
	}
	return blocks*blockSize + entryCost
}

// files changes a spool's directory in ways that a power cut cannot leave half
// done, and keeps count of the space.
type files struct {
	disk storage.Disk
	dir  string // absolute
	used atomic.Int64

	mu    sync.Mutex // never held during I/O
	costs map[string]int64
	// durable has the directories whose names this process has synced. One that
	// merely exists may be from a process that was killed before it could.
	durable map[string]bool
}

// charge sets the space that path takes. Zero means that it is gone.
func (f *files) charge(path string, cost int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.used.Add(cost - f.costs[path])
	if f.costs[path] = cost; cost == 0 {
		delete(f.costs, path)
		delete(f.durable, path)
	}
}

func (f *files) cost(path string) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.costs[path]
}

// missingDirs is the space that makeDirs would take.
func (f *files) missingDirs(dir string) (cost int64) {
	for ; len(dir) > len(f.dir) && f.cost(dir) == 0; dir = filepath.Dir(dir) {
		cost += dirCost
	}
	return cost
}

// makeDirs is os.MkdirAll, with the whole path surviving a power cut.
func (f *files) makeDirs(dir string) error {
	f.mu.Lock()
	done := f.durable[dir]
	f.mu.Unlock()
	parent := filepath.Dir(dir)
	if done || parent == dir {
		return nil
	}
	if err := f.makeDirs(parent); err != nil {
		return err
	}
	ours := len(dir) > len(f.dir)
	if err := f.disk.Mkdir(dir); err != nil && !errors.Is(err, fs.ErrExist) && (ours || !f.isDir(dir)) {
		return err
	}
	if len(dir) >= len(f.dir) {
		f.charge(dir, max(f.cost(dir), dirCost))
	}
	if err := f.disk.SyncDir(parent); err != nil && (ours || !cannotSync(err)) {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.durable[dir] = true
	return nil
}

func (f *files) isDir(path string) bool {
	_, err := f.disk.ReadDir(path)
	return err == nil
}

// cannotSync recognises a directory above the spool that is not ours to sync,
// such as the read-only root of a container.
func cannotSync(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) ||
		errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS)
}

// writeWhole makes a file of this size durable, or replaces it, whole or not
// at all. After an error, the new file is gone and the old one may be.
func (f *files) writeWhole(path string, size int, write func(*bufio.Writer)) (err error) {
	defer func() {
		if errors.Is(err, fs.ErrNotExist) { // Someone has removed a directory, so the next try makes them all again.
			f.mu.Lock()
			defer f.mu.Unlock()
			clear(f.durable)
		}
	}()
	dir := filepath.Dir(path)
	if err := f.makeDirs(dir); err != nil {
		return err
	}
	unfinished := filepath.Join(dir, unfinishedFile)
	file, err := f.disk.Open(unfinished, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if err = writeAt(file, 0, size, write); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = f.disk.Rename(unfinished, path)
	}
	if err != nil {
		return errors.Join(err, f.remove(unfinished))
	}
	f.charge(path, fileCost(size))
	if err = f.disk.SyncDir(dir); err != nil {
		// The caller may now report these records as not written, so they must not come back.
		return errors.Join(err, f.remove(path), f.disk.SyncDir(dir))
	}
	return nil
}

// writeAt lets write ignore errors, since a bufio.Writer keeps the first for Flush.
func writeAt(file storage.File, offset, size int, write func(*bufio.Writer)) error {
	out := bufio.NewWriterSize(io.NewOffsetWriter(file, int64(offset)), min(size, 64<<10))
	write(out)
	return out.Flush()
}

func (f *files) with(path string, flag int, use func(storage.File) error) error {
	file, err := f.disk.Open(path, flag)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

func (f *files) read(path string, offset, size int) ([]byte, error) {
	return storage.Read(f.disk, path, offset, size)
}

func (f *files) remove(path string) error {
	if err := f.disk.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.charge(path, 0)
	return nil
}

// discard removes a drained file. It keeps a damaged one under a name that is
// still free, since that may hold the only copy of something.
func (f *files) discard(path string, damaged bool) error {
	if !damaged {
		return f.remove(path)
	}
	kept := path + damagedSuffix
	for n := 2; f.cost(kept) > 0; n++ {
		kept = path + "." + strconv.Itoa(n) + damagedSuffix
	}
	if err := f.disk.Rename(path, kept); err == nil {
		f.charge(kept, f.cost(path))
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.charge(path, 0)
	return nil
}

// list is ReadDir for a directory that a running producer may have just removed.
func (f *files) list(dir string) ([]fs.DirEntry, error) {
	entries, err := f.disk.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// walk charges for all that is under dir, and calls visit with each directory's files.
func (f *files) walk(dir string, visit func(dir string, names []string) error) error {
	entries, err := f.list(dir)
	if err != nil {
		return err
	}
	f.charge(dir, dirCost)
	var names, dirs []string
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); entry.IsDir() {
			dirs = append(dirs, path)
		} else if info, err := entry.Info(); err == nil {
			names = append(names, entry.Name())
			f.charge(path, fileCost(int(info.Size())))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := visit(dir, names); err != nil {
		return err
	}
	for _, below := range dirs {
		if err := f.walk(below, visit); err != nil {
			return err
		}
	}
	return nil
}

// clear removes what is left of a drained cluster's directory. Where a damaged
// file keeps a directory alive, it syncs that: a segment that came back after a
// power cut could otherwise lie beside those of the next cluster.
func (f *files) clear(dir string) (gone bool, err error) {
	entries, err := f.list(dir)
	if err != nil {
		return false, err
	}
	gone = true
	for _, entry := range entries {
		path, removed := filepath.Join(dir, entry.Name()), false
		if entry.IsDir() {
			removed, err = f.clear(path)
		} else if entry.Name() == unfinishedFile || entry.Name() == resumeFile {
			removed, err = true, f.remove(path)
		}
		if gone = gone && removed; err != nil {
			return false, err
		}
	}
	if gone {
		return true, f.remove(dir)
	}
	return false, f.disk.SyncDir(dir)
}
