// Package storage is the seam between the file system and what must survive a
// power cut: the spool, and the place of a followed log.
package storage

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"runtime"

	"github.com/gofrs/flock"
)

// Disk is every file operation that they use, so that tests can cut the
// power between any two. Nothing is durable until it is synced: a file's
// contents by File.Sync, and its name by SyncDir.
type Disk interface {
	// Open takes the flags of os.OpenFile.
	Open(path string, flag int) (File, error)
	// ReadDir sorts the entries by name.
	ReadDir(dir string) ([]fs.DirEntry, error)
	Mkdir(dir string) error
	// Rename works within one directory.
	Rename(from, to string) error
	// Remove takes a file or an empty directory.
	Remove(path string) error
	SyncDir(dir string) error
	// Lock creates the file if need be. If it is held, the error is ErrLocked.
	Lock(path string) (io.Closer, error)
}

// File is the part of os.File that they use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (fs.FileInfo, error)
	Truncate(size int64) error
	Sync() error
}

// Records are often private, so only their owner may read what is stored.
const (
	dirMode  = 0o700
	fileMode = 0o600
)

// ErrLocked means that another process holds the lock.
var ErrLocked = errors.New("the file is locked")

// OS is the real disk.
var OS Disk = osDisk{}

type osDisk struct{}

func (osDisk) Open(path string, flag int) (File, error)  { return os.OpenFile(path, flag, fileMode) }
func (osDisk) ReadDir(dir string) ([]fs.DirEntry, error) { return os.ReadDir(dir) }
func (osDisk) Mkdir(dir string) error                    { return os.Mkdir(dir, dirMode) }
func (osDisk) Rename(from, to string) error              { return os.Rename(from, to) }
func (osDisk) Remove(path string) error                  { return os.Remove(path) }

func (osDisk) SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // It has no such call.
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (osDisk) Lock(path string) (io.Closer, error) {
	lock := flock.New(path)
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = ErrLocked
	}
	return lock, err
}

// Read returns as much of a part of a file as there is.
func Read(disk Disk, path string, offset, size int) ([]byte, error) {
	file, err := disk.Open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	var data []byte
	info, err := file.Stat()
	if err == nil {
		data, err = ReadAt(file, make([]byte, max(min(size, int(info.Size())-offset), 0)), offset)
	}
	return data, errors.Join(err, file.Close())
}

// ToTheEnd is a size for Read.
const ToTheEnd = math.MaxInt

// ReadAt fills as much of buf as it can. A short file is damage, not a failure to read.
func ReadAt(file File, buf []byte, offset int) ([]byte, error) {
	n, err := file.ReadAt(buf, int64(offset))
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buf[:n], err
}
