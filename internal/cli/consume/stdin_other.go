//go:build !linux

package consume

import "os"

func scratchFile() (file *os.File, discard func(), err error) {
	file, err = os.CreateTemp("", "evenkeel-record")
	return file, func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}, err
}
