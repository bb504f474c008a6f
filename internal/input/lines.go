package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// MaxLineBytes is the longest line, or CSV row with quoted line breaks, that is read.
const MaxLineBytes = 64 << 20

// ErrLineTooLong is the error of a line over [MaxLineBytes].
var ErrLineTooLong = fmt.Errorf("the limit of %d MiB", MaxLineBytes>>20)

// readBytes is small enough for a read to be parsed while it is still in the CPU's cache.
const readBytes = 128 << 10

// Lines splits a stream at LF or CRLF. Unlike bufio.Scanner it can look ahead
// and go back, and it never passes off a line torn by a read error as whole.
type Lines struct {
	stream *Stream
	buf    []byte
	at     cursor
	end    int // buf[:end] has been read
	pinned int // buf[pinned:] is kept for going back; -1 when nothing is
	base   int64
	err    error // io.EOF at a clean end

	// growing means that the end of the stream is only its end for now, and may cut a line.
	growing bool
}

// cursor is the current line, buf[start:stop], and where the next one starts.
type cursor struct {
	start, stop, next int
	number            int64
}

// NewLines reads the lines of a stream.
func NewLines(stream *Stream) *Lines {
	return &Lines{stream: stream, buf: make([]byte, readBytes), pinned: -1}
}

// Scan moves to the next line, empty or not. It waits for no input beyond that line.
func (l *Lines) Scan() bool {
	l.at.start = l.at.next
	return l.extend()
}

// Bytes is the line without its ending, valid until the next Scan.
func (l *Lines) Bytes() []byte { return l.buf[l.at.start:l.at.stop:l.at.stop] }

// Number is the line's number, from 1.
func (l *Lines) Number() int64 { return l.at.number }

// Err says why Scan returned false. It is nil at the end of the stream.
func (l *Lines) Err() error {
	if errors.Is(l.err, io.EOF) {
		return nil
	}
	return l.err
}

// extend adds the next line, with the line break before it, to the current one.
func (l *Lines) extend() bool {
	if i := bytes.IndexByte(l.buf[l.at.next:l.end], '\n'); i >= 0 {
		l.endLine(l.at.next+i, 1)
		return true
	}
	return l.readLine()
}

func (l *Lines) endLine(stop, newline int) {
	from := l.at.next
	l.at.next = stop + newline
	if stop > from && l.buf[stop-1] == '\r' {
		stop--
	}
	l.at.stop = stop
	l.at.number++
}

func (l *Lines) readLine() bool {
	l.readOn()
	for l.err == nil {
		fresh := l.fill()
		i := bytes.IndexByte(l.buf[fresh:l.end], '\n')
		length := l.end - l.at.start
		if i >= 0 {
			length = fresh + i - l.at.start
		}
		if length > MaxLineBytes+len("\r") {
			problem := "is longer than"
			if l.at.start < l.at.next {
				problem = "opens a quote that is not closed within"
			}
			return l.fail(fmt.Errorf("%s %w", problem, ErrLineTooLong))
		}
		if i >= 0 {
			l.endLine(fresh+i, 1)
			return true
		}
	}
	if l.unfinished() || l.at.next == l.end {
		return false
	}
	if l.at.number == 0 && bytes.IndexByte(l.buf[l.at.next:l.end-1], '\r') >= 0 {
		return l.fail(errors.New("holds the whole file, whose lines end in CR alone: save it with LF or CRLF line endings"))
	}
	l.endLine(l.end, 0)
	return true
}

func (l *Lines) fail(problem error) bool {
	line := l.at.number + 1 - int64(bytes.Count(l.buf[l.at.start:l.at.next], []byte{'\n'}))
	l.err = fmt.Errorf("%s: line %d %w", l.stream.name, line, problem)
	l.end = l.at.next
	return false
}

// fill reads once, and returns where the new bytes start.
func (l *Lines) fill() int {
	keep := l.at.start
	if l.pinned >= 0 {
		keep, l.pinned = l.pinned, 0
	}
	if keep > 0 {
		l.end = copy(l.buf, l.buf[keep:l.end])
		l.at.start, l.at.stop, l.at.next = l.at.start-keep, max(l.at.stop-keep, 0), l.at.next-keep
		l.base += int64(keep)
	}
	if l.end > len(l.buf)/2 {
		l.buf = append(make([]byte, 0, 2*len(l.buf)), l.buf[:l.end]...)[:2*len(l.buf)]
	}
	fresh := l.end
	n, err := l.stream.Read(l.buf[fresh:min(fresh+readBytes, len(l.buf))])
	l.end, l.err = fresh+n, err
	return fresh
}

// here marks the place after the current line.
func (l *Lines) here() Position { return Position{l.base + int64(l.at.next), l.at.number} }

// lineStart is the place before the current line, which must not have been extended.
func (l *Lines) lineStart() Position { return Position{l.base + int64(l.at.start), l.at.number - 1} }

// trimTo cuts an extended line back to the line break before an index.
func (l *Lines) trimTo(index int64) {
	l.at.stop = l.at.start + len(bytes.TrimRight(l.buf[l.at.start:l.at.start+int(index)], "\r\n"))
}

// unfinished reports whether the text so far may end in the middle of a record.
func (l *Lines) unfinished() bool { return l.growing || l.Err() != nil }

// readOn forgets that a growing stream had come to its end.
func (l *Lines) readOn() {
	if l.growing && l.Err() == nil {
		l.err = nil
	}
}

// restartAt drops what was read, for a stream that has been moved to another place.
func (l *Lines) restartAt(to Position) {
	l.at, l.end, l.base, l.err = cursor{number: to.Line}, 0, to.Offset, nil
}

// back returns to a place in the pinned bytes or the current line.
func (l *Lines) back(to Position) {
	l.at.next, l.at.number = int(to.Offset-l.base), to.Line
}

// lookAhead runs look, which may scan, and then returns to the mark that it gives.
func (l *Lines) lookAhead(look func(from Position) Position) {
	l.pinned = l.at.next
	l.back(look(l.here()))
	l.pinned = -1
}

// ready reports whether Scan would return without reading.
func (l *Lines) ready() bool { return bytes.IndexByte(l.buf[l.at.next:l.end], '\n') >= 0 }

// isBlank is quick for the usual line, which starts with a visible character.
func isBlank(line []byte) bool {
	return len(line) == 0 || line[0] <= ' ' && len(bytes.Trim(line, " \t\r")) == 0
}
