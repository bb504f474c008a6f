package spool

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"

	"github.com/gofrs/flock"

	"github.com/evenkeel/evenkeel/internal/outcome"
)

// Disk is every file operation that a spool uses, so that tests can cut the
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
	// Lock creates the file if need be. If it is held, the error is outcome.ErrSpoolInUse.
	Lock(path string) (io.Closer, error)
}

// File is the part of os.File that a spool uses.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (fs.FileInfo, error)
	Truncate(size int64) error
	Sync() error
}

// Records are often private, so only their owner may read the spool.
const (
	dirMode  = 0o700
	fileMode = 0o600
)

type osDisk struct{}

func orOS(disk Disk) Disk {
	if disk == nil {
		return osDisk{}
	}
	return disk
}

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
		err = outcome.ErrSpoolInUse
	}
	return lock, err
}
