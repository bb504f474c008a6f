// Package powercut is a disk in memory that knows what would survive a power cut.
//
// It promises only what POSIX does. A file's contents are stable once the file
// is synced, and a name once its directory is. Of the other changes any may
// survive, sector by sector and name by name, whatever their order. As on Linux,
// a failed sync loses the file's changes for good, though they can still be read.
//
// It starts no goroutine and reads no clock, so it works inside synctest.
package powercut

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/evenkeel/evenkeel/internal/storage"
)

// ErrOff is what every operation returns once the disk has been stopped.
var ErrOff = errors.New("the disk is off")

// Disk is a [storage.Disk]. It is safe for concurrent use.
type Disk struct {
	mu       sync.Mutex
	root     *node
	locks    map[string]bool
	ops      int
	stopAt   int
	failures map[int]error
	capacity int
	ignored  string
	syncs    map[string]int
}

// New returns an empty disk.
func New() *Disk { return newDisk(newDir(), "") }

func newDisk(root *node, ignored string) *Disk {
	return &Disk{root: root, ignored: ignored, locks: map[string]bool{}, failures: map[int]error{}, syncs: map[string]int{}}
}

func (d *Disk) locked(do func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	do()
}

// Ops counts the operations so far. The first is number 1.
func (d *Disk) Ops() (n int) {
	d.locked(func() { n = d.ops })
	return n
}

// StopAt makes that operation and all later ones fail with ErrOff and do nothing.
func (d *Disk) StopAt(op int) { d.locked(func() { d.stopAt = op }) }

// Stopped reports whether an operation has met the stop.
func (d *Disk) Stopped() (stopped bool) {
	d.locked(func() { stopped = d.stopAt > 0 && d.ops >= d.stopAt })
	return stopped
}

// FailAt makes one operation fail. A write that fails is half done.
func (d *Disk) FailAt(op int, err error) { d.locked(func() { d.failures[op] = err }) }

// SetCapacity makes writes fail with ENOSPC where the files would pass so many bytes. Zero is no limit.
func (d *Disk) SetCapacity(bytes int) { d.locked(func() { d.capacity = bytes }) }

// Bytes is the size of all the files.
func (d *Disk) Bytes() (n int) {
	d.locked(func() { n = d.root.bytes() })
	return n
}

// Syncs counts the syncs by the place that called them, such as "files.go:42".
func (d *Disk) Syncs() (sites map[string]int) {
	d.locked(func() { sites = maps.Clone(d.syncs) })
	return sites
}

// IgnoreSyncs acts as if the sync at that place were not in the code, here and after a restart.
func (d *Disk) IgnoreSyncs(site string) { d.locked(func() { d.ignored = site }) }

// AfterCut returns the disk as the machine would find it if the power went now.
// Of what is not synced, seed 0 keeps nothing, seed 1 everything, and other seeds a part.
func (d *Disk) AfterCut(seed uint64) (next *Disk) {
	random := rand.New(rand.NewPCG(seed, 0))
	chance := func() float64 {
		if seed < 2 {
			return float64(seed)
		}
		return []float64{0, 0.5, 0.5, 0.9, 1}[random.IntN(5)]
	}
	d.locked(func() { next = newDisk(d.root.afterCut(chance, random), d.ignored) })
	return next
}

// AfterKill returns the disk as the next process would find it if this one died
// now: nothing is lost, and what was not synced still is not.
func (d *Disk) AfterKill() (next *Disk) {
	d.locked(func() { next = newDisk(d.root.clone(map[*node]*node{}), d.ignored) })
	return next
}

// do runs one operation. If it is to fail, it runs failing instead, which may be nil.
func (d *Disk) do(name, path string, op func() error, failing func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ops++
	err := d.failures[d.ops]
	switch {
	case d.stopAt > 0 && d.ops >= d.stopAt:
		err = ErrOff
	case err == nil:
		err = op()
	case failing != nil:
		failing()
	}
	if err != nil {
		return &fs.PathError{Op: name, Path: path, Err: err}
	}
	return nil
}

func (d *Disk) find(path string) *node {
	n := d.root
	for name := range strings.SplitSeq(filepath.ToSlash(strings.TrimPrefix(path, filepath.VolumeName(path))), "/") {
		if name != "" && n != nil {
			n = n.names[name]
		}
	}
	return n
}

// inParent runs an operation on a name in its directory.
func (d *Disk) inParent(opName, path string, op func(parent *node, name string) error) error {
	return d.do(opName, path, func() error {
		parent := d.find(filepath.Dir(path))
		if parent == nil || !parent.isDir {
			return fs.ErrNotExist
		}
		return op(parent, filepath.Base(path))
	}, nil)
}

func (d *Disk) Open(path string, flag int) (storage.File, error) {
	f := &file{disk: d, path: path}
	return f, d.inParent("open", path, func(parent *node, name string) error {
		if f.node = parent.names[name]; f.node == nil && flag&os.O_CREATE == 0 {
			return fs.ErrNotExist
		} else if f.node == nil {
			f.node = &node{}
			parent.link(link{add: name, node: f.node})
		}
		if flag&os.O_TRUNC != 0 {
			f.node.write(write{})
		}
		return nil
	})
}

func (d *Disk) ReadDir(dir string) (entries []fs.DirEntry, err error) {
	err = d.do("readdir", dir, func() error {
		n := d.find(dir)
		if n == nil || !n.isDir {
			return fs.ErrNotExist
		}
		for _, name := range slices.Sorted(maps.Keys(n.names)) {
			entries = append(entries, fs.FileInfoToDirEntry(info{name, len(n.names[name].data), n.names[name].isDir}))
		}
		return nil
	}, nil)
	return entries, err
}

func (d *Disk) Mkdir(dir string) error {
	return d.inParent("mkdir", dir, func(parent *node, name string) error {
		if parent.names[name] != nil {
			return fs.ErrExist
		}
		parent.link(link{add: name, node: newDir()})
		return nil
	})
}

func (d *Disk) Rename(from, to string) error {
	return d.inParent("rename", from, func(parent *node, name string) error {
		if filepath.Dir(from) != filepath.Dir(to) {
			return syscall.EXDEV
		} else if parent.names[name] == nil {
			return fs.ErrNotExist
		}
		parent.link(link{remove: name, add: filepath.Base(to), node: parent.names[name]})
		return nil
	})
}

func (d *Disk) Remove(path string) error {
	return d.inParent("remove", path, func(parent *node, name string) error {
		if n := parent.names[name]; n == nil {
			return fs.ErrNotExist
		} else if len(n.names) > 0 {
			return syscall.ENOTEMPTY
		}
		parent.link(link{remove: name})
		return nil
	})
}

func (d *Disk) SyncDir(dir string) error {
	site := callSite()
	return d.do("sync", dir, func() error {
		n := d.find(dir)
		if n == nil {
			return fs.ErrNotExist
		}
		d.sync(n, site)
		return nil
	}, nil)
}

func callSite() string {
	_, path, line, _ := runtime.Caller(2)
	return fmt.Sprintf("%s:%d", filepath.Base(path), line)
}

func (d *Disk) sync(n *node, site string) {
	if d.syncs[site]++; site != d.ignored {
		n.settle(func() bool { return true })
	}
}

func (d *Disk) Lock(path string) (io.Closer, error) {
	return lock{d, path}, d.inParent("lock", path, func(*node, string) error {
		if d.locks[path] {
			return storage.ErrLocked
		}
		d.locks[path] = true
		return nil
	})
}

type lock struct {
	disk *Disk
	path string
}

func (l lock) Close() error {
	l.disk.locked(func() { delete(l.disk.locks, l.path) })
	return nil
}

type file struct {
	disk *Disk
	path string
	node *node
}

func (f *file) ReadAt(buf []byte, offset int64) (n int, err error) {
	err = f.disk.do("read", f.path, func() error {
		n = copy(buf, f.node.data[min(int(offset), len(f.node.data)):])
		return nil
	}, nil)
	if err == nil && n < len(buf) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(data []byte, offset int64) (n int, err error) {
	err = f.disk.do("write", f.path, func() error {
		if n = len(data); f.disk.capacity > 0 {
			free := max(f.disk.capacity-f.disk.root.bytes(), 0)
			n = min(n, max(len(f.node.data)+free-int(offset), 0))
		}
		if f.node.writeAt(data[:n], int(offset)); n < len(data) {
			return syscall.ENOSPC
		}
		return nil
	}, func() {
		n = len(data) / 2
		f.node.writeAt(data[:n], int(offset))
	})
	return n, err
}

func (f *file) Stat() (stat fs.FileInfo, err error) {
	err = f.disk.do("stat", f.path, func() error {
		stat = info{name: filepath.Base(f.path), size: len(f.node.data)}
		return nil
	}, nil)
	return stat, err
}

func (f *file) Truncate(size int64) error {
	return f.disk.do("truncate", f.path, func() error {
		f.node.write(write{offset: int(size)})
		return nil
	}, nil)
}

// Sync, when it fails, has written a part of the changes or all of them.
func (f *file) Sync() error {
	site := callSite()
	return f.disk.do("sync", f.path, func() error {
		f.disk.sync(f.node, site)
		return nil
	}, func() {
		random := rand.New(rand.NewPCG(uint64(f.disk.ops), 0))
		all := random.IntN(2) == 0
		f.node.settle(func() bool { return all || random.IntN(2) == 0 })
	})
}

func (f *file) Close() error { return f.disk.do("close", f.path, func() error { return nil }, nil) }
