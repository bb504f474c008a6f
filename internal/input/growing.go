package input

import (
	"errors"
	"fmt"
	"io"
)

// Position is a place between two lines of a file. The zero value is its start.
type Position struct {
	Offset int64 // the bytes before it
	Line   int64 // the lines before it
}

// ErrNoLayout is the error of a growing file that was finished before a line showed its layout.
var ErrNoLayout = errors.New("no line shows the file's layout")

type noLayoutError struct{ error }

func (noLayoutError) Is(target error) bool { return target == ErrNoLayout }

// growingFile is a file that is still being written.
type growingFile struct {
	file     io.ReaderAt
	offset   int64 // of the next read
	from     Position
	searched Position // no line before it shows a layout; see Config.SearchOn
	finished bool
	waiting  error // why no parser has been chosen yet
}

// OpenGrowing reads a file that is still being written, from a place that [Reader.Position]
// gave. Scan never blocks. If it returns false and there is no error, no whole record has
// come yet, and it may be called again. The name picks the format, and the caller closes the file.
func OpenGrowing(name string, content io.ReaderAt, from Position, config Config) (*Reader, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if config.Format == FormatHAR || config.Format == "" && FormatOf(name) == FormatHAR {
		return nil, fmt.Errorf("%s: a HAR file is one document, and cannot be followed", name)
	}
	return &Reader{config: config, growing: &growingFile{file: content, from: from}, waiting: []*file{{name: name}}}, nil
}

func (g *growingFile) Read(p []byte) (int, error) {
	n, err := g.file.ReadAt(p, g.offset)
	if g.offset += int64(n); n > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// startGrowing chooses the parser by the start of the file, as for any other, and then goes to
// the place to resume from. It returns false if the file does not show its layout yet.
func (r *Reader) startGrowing() bool {
	g, f := r.growing, r.waiting[0]
	head := make([]byte, 3)
	n, err := g.file.ReadAt(head, 0)
	switch g.offset = 0; {
	case err != nil && !errors.Is(err, io.EOF):
		r.err = fmt.Errorf("%s: %w", f.name, err)
		return false
	case n == 0:
		return false
	case hasPrefix(head, "\x1f\x8b") || hasPrefix(head, "\xff\xfe") || hasPrefix(head, "\xfe\xff"):
		r.err = fmt.Errorf("%s: gzip and UTF-16 cannot be followed, only read whole", f.name)
		return false
	case hasPrefix(head, "\ufeff"):
		g.offset = int64(len(head))
	}
	lines := NewLines(&Stream{name: f.name, decoded: g})
	lines.base, lines.growing = g.offset, !g.finished
	if g.searched.Offset > 0 {
		g.moveTo(g.searched, lines)
	}
	if sample(lines, func([]byte) bool { return true }) == 0 {
		r.err = lines.Err()
		return false
	}
	f.lines, r.notes = lines, notes{}
	err = r.choose(f, true)
	if table, ok := f.parser.(*tableParser); err == nil && ok && table.rows.separator == 0 {
		return false // It has only empty rows so far.
	}
	if g.waiting = nil; err != nil {
		switch {
		case g.searched.Offset > 0 && g.from.Offset > 0 && (lines.err != nil || g.searched.Offset >= g.from.Offset):
			r.err = err // An earlier run found a request before here, so the settings have gone wrong.
		case lines.err == nil && r.config.SearchOn && r.config.formatFor(f.name, lines, true) == FormatAccessLog:
			sample(lines, func([]byte) bool { g.searched = lines.here(); return false })
			g.waiting = err
			return r.startGrowing()
		case !errors.Is(lines.err, io.EOF): // More lines would not help.
			r.err = err
		case lines.growing:
			g.waiting = err
		default:
			r.err = noLayoutError{err}
		}
		return false
	}
	if g.searched.Offset > 0 {
		g.moveTo(g.from, lines)
	} else if g.from.Offset >= lines.here().Offset {
		r.notes.skipped = Tally{} // An earlier run has counted the header.
		g.resume(f)
	}
	r.current, r.waiting = f, nil
	return true
}

// resume jumps, except in a log whose fields may have been declared anew anywhere on the way.
func (g *growingFile) resume(f *file) {
	if log, ok := f.parser.(*logParser); ok && log.declares {
		for f.lines.here().Offset < g.from.Offset && f.lines.Scan() {
			if line := f.lines.Bytes(); len(line) > 0 && (!isDigit(line[0]) || startsWithTimestamp(line)) {
				log.parse(line)
			}
		}
	}
	if f.lines.here().Offset != g.from.Offset {
		g.moveTo(g.from, f.lines)
	}
}

func (g *growingFile) moveTo(to Position, lines *Lines) {
	g.offset = to.Offset
	lines.restartAt(to)
}

// Position is the end of the latest record of a growing file, or after a Scan that found
// none, of all the lines that were passed over.
func (r *Reader) Position() Position {
	if r.current == nil {
		return r.growing.from
	}
	if log, ok := r.current.parser.(*logParser); ok && len(log.split.between) > 0 {
		return log.split.start // A stop now repeats the split line, and so loses none of those.
	}
	return r.current.lines.here()
}

// Finish says that a growing file will grow no more, so that a last line without a line break counts.
func (r *Reader) Finish() {
	if r.growing.finished = true; r.current != nil {
		r.current.lines.readOn()
		r.current.lines.growing = false
	}
}

// Waiting says why nothing has been read of a growing file that has lines: none of them shows
// its layout. A later line may, so this becomes an error only after Finish, or after 10,000 lines
// without [Config.SearchOn].
func (r *Reader) Waiting() error { return r.growing.waiting }
