package consume

import (
	"os"

	"golang.org/x/sys/unix"
)

// scratchFile needs no writable directory here, and keeps records off the disk.
func scratchFile() (file *os.File, discard func(), err error) {
	fd, err := unix.MemfdCreate("record", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, nil, os.NewSyscallError("memfd_create", err)
	}
	file = os.NewFile(uintptr(fd), "record")
	return file, func() { _ = file.Close() }, nil
}
