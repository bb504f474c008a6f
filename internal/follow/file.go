package follow

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/evenkeel/evenkeel/internal/input"
)

// file is one of a log's files. It is the source of its own reader, and outlives
// a move of its content, such as into a copy.
type file struct {
	mark
	content *content      // nil if there is nothing to read
	reader  *input.Reader // nil until it is first read
	counted tallies       // of reader, as the log last took them

	changed bool  // The content no longer has the fingerprint, and a survey must say where that went.
	damage  error // of compressed content
	scratch []byte

	skipFrom   int64     // While a line is being skipped, its end is not before this offset. Otherwise 0.
	idle       bool      // The reader had no record at its latest turn.
	caughtUp   bool      // The latest read reached the end.
	readAt     time.Time // of that read
	quietSince time.Time // It has neither grown nor been rotated since.
	ending     bool      // The reader has been told that no more comes.
}

// ReadAt gives only bytes of the file that has the fingerprint. If the content
// has become another's, it seems to have no more.
func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if f.changed || f.damage != nil {
		return 0, io.EOF
	}
	n, err := f.content.read(p, offset)
	if errors.As(err, new(unzipError)) {
		f.damage, err = err, nil
	}
	if err != nil {
		return 0, err
	}
	tail, holds, err := f.check()
	if f.changed = !holds; err != nil {
		return 0, err
	} else if f.changed {
		return 0, io.EOF
	}
	if fresh := int(offset + int64(n) - f.Seen); n > 0 && fresh > 0 && tail != nil {
		f.fingerprint, f.quietSince = f.extended(tail, p[n-fresh:n]), time.Now()
	}
	if f.caughtUp, f.readAt = n < len(p), time.Now(); f.caughtUp {
		return n, io.EOF
	}
	return n, nil
}

// check reports whether the content has the fingerprint, and gives its tail. A
// copy may be too short to have one, since we can have read lines that were
// written between the copying and the truncation.
func (f *file) check() (tail []byte, holds bool, err error) {
	if f.scratch == nil {
		f.scratch = make([]byte, headBytes)
	}
	if f.content.packed { // Nobody rewrites one, and only the live file's tail is ever compared.
		return f.scratch[:f.tailLength()], true, nil
	}
	head := f.scratch[:f.headLength()]
	if n, err := f.content.read(head, 0); err != nil || n < len(head) || sum(head) != f.Head {
		return nil, false, err
	}
	tail, err = f.content.tail(f.fingerprint, f.scratch)
	return tail, f.State != live || tail != nil && sum(tail) == f.Tail, err
}

// noticeFirstBytes gives a file that was empty a fingerprint, by which a copy of it is known.
func (f *file) noticeFirstBytes() error {
	if f.Seen > 0 || f.content == nil {
		return nil
	}
	head, err := f.content.head()
	f.fingerprint = f.extended(nil, head)
	return err
}

// skipLine moves the mark past the line that it stands before, once that line has an end.
func (f *file) skipLine() error {
	for block := make([]byte, 64<<10); ; {
		n, err := f.ReadAt(block, f.skipFrom)
		if end := bytes.IndexByte(block[:n], '\n'); end >= 0 {
			f.Offset, f.Line, f.skipFrom = f.skipFrom+int64(end)+1, f.Line+1, 0
			return nil
		}
		if f.skipFrom += int64(n); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// current is the mark after the records that have been passed on.
func (f *file) current() mark {
	if f.reader != nil {
		at := f.reader.Position()
		f.Offset, f.Line = at.Offset, at.Line
	}
	return f.mark
}

func (f *file) close() {
	if f.current(); f.content != nil {
		f.content.close()
	}
	*f = file{mark: f.mark}
}
