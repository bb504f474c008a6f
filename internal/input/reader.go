// Package input turns files into keyed records: plain lines, JSON Lines, CSV,
// TSV, and the logs of HTTP requests in the layouts of layouts.go, gzipped or not.
package input

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
)

// Reader reads the records of several files in turn, in the manner of
// bufio.Scanner. Only Progress may be called from another goroutine.
type Reader struct {
	config  Config
	waiting []*file
	current *file
	record  record
	err     error

	notes   notes
	growing *growingFile // nil unless OpenGrowing made the Reader

	read  atomic.Int64
	total int64
}

// notes are what the summary says about the input.
type notes struct {
	file                      string // the one that is being read
	unkeyed, skipped, damaged Tally
	layouts                   layoutsUsed
}

func (n *notes) skip(line int64) { n.skipped.Add(n.file, line) }

// record is what a parser makes of a line.
type record struct {
	key, value []byte
	line       int64
}

// parser reads one file's records.
type parser interface {
	// next fills in the next record, or returns false at the end or on an error.
	next(into *record) bool
}

// file is one file. Its lines are nil until it is opened.
type file struct {
	name   string
	lines  *Lines
	parser parser
	keyed  bool // whether its records should have keys

	requests *keyer // nil unless its parser reads requests
	har      *harFile
}

// Open checks that every file can be read and has the key's fields, so that a
// mistake in the last file is found before the first record is sent. It does
// not wait for standard input if that comes first, except with [WantKeys]: the first Scan checks it.
func Open(names []string, config Config) (*Reader, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		names = []string{Stdin}
	}
	if i := slices.Index(names, Stdin); i >= 0 && slices.Contains(names[i+1:], Stdin) {
		return nil, errors.New("standard input (-) is named twice")
	}
	r := &Reader{config: config}
	sized := true
	for i, name := range names {
		f := &file{name: name}
		r.waiting = append(r.waiting, f)
		var err error
		if size, ok := regularSize(name); ok {
			r.total += size
			err = check(name, config)
		} else if sized = false; i > 0 || name != Stdin || config.Want == WantKeys {
			err = r.open(f) // a pipe cannot be read twice, so it stays open
		}
		if err != nil {
			return nil, errors.Join(err, r.Close())
		}
	}
	if !sized {
		r.total = 0
	}
	return r, nil
}

func regularSize(name string) (int64, bool) {
	info, err := os.Stat(name)
	if name == Stdin || err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	return info.Size(), true
}

// IsPipe reports whether a name stands for something that cannot be read twice.
func IsPipe(name string) bool {
	info, err := os.Stat(name)
	return name == Stdin || err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// check opens a file and closes it again, since there may be more files than descriptors.
func check(name string, config Config) error {
	trial := &Reader{config: config, current: &file{name: name}}
	return errors.Join(trial.open(trial.current), trial.Close())
}

func (r *Reader) open(f *file) error {
	stream, err := openStream(f.name, r.config.Stdin, &r.read)
	if err != nil {
		return err
	}
	_, regular := regularSize(f.name)
	if !regular && r.config.Stop != nil {
		stream.StopAt(r.config.Stop)
	}
	f.lines = NewLines(stream)
	return r.choose(f, regular)
}

// choose gives a file its parser, which checks that the file has what is asked of it.
func (r *Reader) choose(f *file, regular bool) error {
	config, stream := r.config, f.lines.stream
	r.notes.file = stream.name
	var err error
	switch format := config.formatFor(f.name, f.lines, regular); format {
	case FormatHAR:
		har, err := newHARParser(stream, config, &r.notes)
		f.parser, f.keyed, f.requests, f.har = har, true, &har.keyer, har.file
		return err
	case FormatAccessLog:
		err = r.readAsLog(f)
	case FormatKeys:
		keys := newKeysParser(f.lines, config, &r.notes)
		f.parser, f.keyed, f.requests = keys, true, &keys.keyer
	case FormatJSONLines:
		f.parser, err = newJSONParser(f.lines, newKeyJoiner(config))
		// The key may name parts of a request, such as the path, that this logger has other names for.
		if f.keyed = len(config.KeyFields) > 0; err != nil && f.keyed && r.readAsLog(f) == nil {
			err = nil
		}
	case FormatCSV, FormatTSV:
		var table *tableParser
		table, err = newTableParser(f.lines, format, config, &r.notes)
		f.parser, f.keyed, f.requests = table, table.want > 0 || table.rows.separator == 0, table.requests
	case FormatLines:
		f.parser, f.keyed = &plainParser{f.lines, []byte(config.Delimiter)}, config.Delimiter != ""
		if f.name != Stdin {
			sample(f.lines, func([]byte) bool { return true })
		}
	}
	// A read error explains more than the missing field that follows from it. One
	// that lies beyond good records waits until those have been read.
	switch readErr := f.lines.Err(); {
	case readErr != nil && (err != nil || !f.lines.ready()):
		return readErr
	case err != nil:
		return fmt.Errorf("%s: %w", stream.name, err)
	case config.Want == WantKeys && !f.keyed:
		return fmt.Errorf("%s has %w: say where they are with -K or --key, describe a log with --log-format, or take each line with --format keys",
			stream.name, ErrNoKeys)
	}
	return nil
}

func (r *Reader) readAsLog(f *file) error {
	log, err := newLogParser(f.lines, r.config, &r.notes)
	if err == nil {
		f.parser, f.keyed, f.requests = log, true, &log.keyer
	}
	return err
}

// Scan moves to the next record. It returns false at the end or on an error.
func (r *Reader) Scan() bool {
	for r.current == nil || !r.current.parser.next(&r.record) {
		if !r.nextFile() {
			return false
		}
	}
	if r.record.key == nil && r.current.keyed {
		r.notes.unkeyed.Add(r.File(), r.record.line)
	}
	if r.config.EmptyIsNull {
		if len(r.record.key) == 0 {
			r.record.key = nil
		}
		if len(r.record.value) == 0 {
			r.record.value = nil
		}
	}
	return true
}

func (r *Reader) nextFile() bool {
	if r.growing != nil {
		if r.current != nil {
			r.err = r.current.lines.Err()
		}
		return r.err == nil && len(r.waiting) > 0 && r.startGrowing()
	}
	if r.current != nil {
		if r.err = r.current.lines.Err(); r.current.har != nil {
			r.err = r.current.har.err
		}
		r.err = errors.Join(r.err, r.current.close())
		r.current = nil
	}
	if r.err != nil || len(r.waiting) == 0 {
		return false
	}
	if next := r.waiting[0]; next.lines == nil {
		if r.err = r.open(next); r.err != nil {
			return false
		}
	}
	r.current, r.waiting = r.waiting[0], r.waiting[1:]
	r.notes.file = r.File()
	return true
}

// Key is the record's key, valid until the next Scan. Nil means none; an empty key is not nil.
func (r *Reader) Key() []byte { return r.record.key }

// Value is the record's value, valid until the next Scan. Nil means a tombstone.
func (r *Reader) Value() []byte { return r.record.value }

// Request is the record's request, or nil if it is none. It is valid until the next Scan,
// and needs [WantRequests] or [Config.Describe].
func (r *Reader) Request() *Request {
	if k := r.current.requests; k != nil && k.isRequest && !k.keyOnly {
		return &k.request
	}
	return nil
}

// File names the record's file.
func (r *Reader) File() string {
	if r.current == nil {
		return ""
	}
	return r.current.lines.stream.name
}

// Line is the number of the record's first line in its file.
func (r *Reader) Line() int64 { return r.record.line }

// Err says why Scan returned false. It is nil after the last record.
func (r *Reader) Err() error { return r.err }

// Unkeyed tallies the records so far whose key could not be read. They were delivered with a nil key.
func (r *Reader) Unkeyed() Tally { return r.notes.unkeyed }

// Skipped tallies the lines so far that were taken not to be records, though
// neither blank nor the header that --key named: titles and # comments, and with
// [WantRequests] all other lines that hold no request.
func (r *Reader) Skipped() Tally { return r.notes.skipped }

// Damaged tallies the lines so far that [WantRequests] left out for being broken JSON.
func (r *Reader) Damaged() Tally { return r.notes.damaged }

// Want is that of the config.
func (r *Reader) Want() Want { return r.config.Want }

// Layouts names the layouts that requests were found in so far.
func (r *Reader) Layouts() []string { return r.notes.layouts.describe() }

// Progress gives the bytes read from the files and their total size, which is 0 if one is a pipe.
func (r *Reader) Progress() (read, total int64) { return r.read.Load(), r.total }

// Close closes the files that are still open.
func (r *Reader) Close() error {
	err := r.current.close()
	for _, f := range r.waiting {
		err = errors.Join(err, f.close())
	}
	r.current, r.waiting = nil, nil
	return err
}

func (f *file) close() error {
	if f == nil || f.lines == nil {
		return nil
	}
	stream := f.lines.stream
	f.lines, f.parser = nil, nil
	return stream.Close()
}
