package follow

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"

	"github.com/klauspost/compress/gzip"
)

// shortestHole is how many zero bytes show that a file begins with a hole.
const shortestHole = 8

// content is an open file's text: unzipped, and without a hole at its start. A
// writer that does not append leaves one when its file is truncated under it.
type content struct {
	file   *os.File
	info   fs.FileInfo
	packed bool
	hole   int64

	unzipped *gzip.Reader // nil until it is needed
	at       int64        // of unzipped
}

// unzipError is damage to a compressed file, or the end of one that is still being written.
type unzipError struct{ error }

func openContent(name string, packed bool) (*content, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	c := &content{file: file, packed: packed}
	if c.info, err = file.Stat(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// close ignores errors, since nothing was written.
func (c *content) close() { _ = c.file.Close() }

// read fills p as far as the content goes. Its end is no error.
func (c *content) read(p []byte, offset int64) (n int, err error) {
	if c.packed {
		n, err = c.unzip(p, c.hole+offset)
	} else {
		n, err = c.file.ReadAt(p, c.hole+offset)
	}
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return n, nil
	case c.packed && !errors.As(err, new(*fs.PathError)):
		return n, unzipError{err}
	}
	return n, err
}

// unzip starts again to go backwards, which a reader only does near the start.
func (c *content) unzip(p []byte, offset int64) (n int, err error) {
	if c.unzipped == nil || offset < c.at {
		c.at = 0
		if c.unzipped, err = gzip.NewReader(io.NewSectionReader(c.file, 0, math.MaxInt64)); err != nil {
			return 0, err
		}
	}
	skipped, err := io.CopyN(io.Discard, c.unzipped, offset-c.at)
	for c.at += skipped; n < len(p) && err == nil; {
		var more int
		more, err = c.unzipped.Read(p[n:])
		n, c.at = n+more, c.at+int64(more)
	}
	return n, err
}

// head finds the hole, and returns the first headBytes after it.
func (c *content) head() ([]byte, error) {
	c.hole = 0
	head := make([]byte, headBytes)
	n, err := c.read(head, 0)
	if !bytes.HasPrefix(head[:n], make([]byte, shortestHole)) {
		return head[:n], err
	}
	block, zeros := make([]byte, 64<<10), make([]byte, 64<<10)
	for n, err = c.read(block, 0); err == nil && bytes.Equal(block[:n], zeros); n, err = c.read(block, 0) {
		c.hole += int64(n)
	}
	c.hole += int64(n - len(bytes.TrimLeft(block[:n], "\x00")))
	n, err = c.read(head, 0)
	return head[:n], err
}

// size is as it was when the file was opened. A gzip file ends with the low 32 bits of its own.
func (c *content) size() int64 {
	if !c.packed {
		return c.info.Size() - c.hole
	}
	var trailer [4]byte
	_, _ = c.file.ReadAt(trailer[:], c.info.Size()-int64(len(trailer))) // A wrong size only costs a reading.
	return int64(binary.LittleEndian.Uint32(trailer[:])) - c.hole
}

// tail returns the bytes that a fingerprint's tail is of, or nil if the file has become shorter.
func (c *content) tail(f fingerprint, buffer []byte) ([]byte, error) {
	tail := buffer[:f.tailLength()]
	if n, err := c.read(tail, f.Seen-int64(len(tail))); n < len(tail) {
		return nil, err
	}
	return tail, nil
}
