package spool

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

// Records are often private, so only their owner may read the spool.
const (
	dirMode  = 0o700
	fileMode = 0o600
)

// header never lowers Synced, or damage at the end would pass for an unfinished write.
func (s *segment) header() header {
	return header{Acked: uint32(s.acked), Synced: uint32(max(s.size, s.synced))}
}

// create makes the file, or replaces it, whole or not at all: a crash must not
// leave something that looks like a damaged segment.
func (s *segment) create(batches []batch.Plain) error {
	dir := filepath.Dir(s.path)
	if err := makeDirs(dir); err != nil {
		return err
	}
	f, err := os.OpenFile(filepath.Join(dir, unfinishedFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return err
	}
	h, err := s.writeFrames(f, batches)
	_, headerErr := f.WriteAt(h.encode(), 0)
	if err = errors.Join(cmp.Or(err, headerErr), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), s.path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return syncDir(dir)
}

// extend adds batches to the file and syncs it, or leaves it as it was.
func (s *segment) extend(batches []batch.Plain) error {
	f, err := os.OpenFile(s.path, os.O_WRONLY, fileMode)
	if err != nil {
		return err
	}
	h, err := s.writeFrames(f, batches)
	if err = errors.Join(err, f.Sync()); err == nil {
		_, err = f.WriteAt(h.encode(), 0) // only now is Synced true
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Truncate(s.path, int64(s.size)))
	}
	return nil
}

// writeFrames returns the header that counts them.
func (s *segment) writeFrames(f *os.File, batches []batch.Plain) (header, error) {
	h, at, out := s.header(), s.size, bufio.NewWriter(io.NewOffsetWriter(f, int64(s.size)))
	for _, b := range batches {
		_, _ = out.Write(appendFrameHeader(nil, at, b)) // Flush returns any error
		_, _ = out.Write(b)
		at += frameHeaderSize + len(b)
	}
	h.Synced = uint32(at)
	return h, out.Flush()
}

func (s *segment) rewriteHeader(h header, sync bool) error {
	f, err := os.OpenFile(s.path, os.O_WRONLY, fileMode)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(h.encode(), 0); err == nil && sync {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// remove keeps a damaged file under another name: it may hold the only copy of something.
func (s *segment) remove() error {
	var err error
	if s.damaged {
		err = os.Rename(s.path, s.path+damagedSuffix)
	} else {
		err = os.Remove(s.path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// makeDirs is os.MkdirAll, with the new directories surviving a power cut.
func makeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := makeDirs(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // it has no such call
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
