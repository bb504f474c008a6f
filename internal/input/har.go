package input

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// harFile reads one entry at a time, so a file may be of any size.
type harFile struct {
	name    string
	limit   *io.LimitedReader
	decoder *json.Decoder
	entry   json.RawMessage
	number  int64
	err     error
}

func openHAR(name string, content io.Reader) *harFile {
	h := &harFile{name: name, limit: &io.LimitedReader{R: namedErrors{content}}}
	h.decoder = json.NewDecoder(h.limit)
	err := h.enter("log")
	if err == nil {
		err = h.enter("entries")
	}
	if err == nil {
		err = h.expect('[')
	}
	h.fail(err)
	return h
}

// namedErrors tells the stream's errors, which name the file, from the decoder's.
type namedErrors struct{ io.Reader }

type streamError struct{ error }

func (e streamError) Unwrap() error { return e.error }

func (r namedErrors) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF {
		err = streamError{err}
	}
	return n, err
}

var errNotHAR = errors.New(`this is not a HAR file: it lacks {"log": {"entries": [...]}}`)

func (h *harFile) token() (json.Token, error) {
	h.limit.N = MaxLineBytes
	return h.decoder.Token()
}

func (h *harFile) value() error {
	h.limit.N = MaxLineBytes
	return h.decoder.Decode(&h.entry)
}

func (h *harFile) expect(want json.Delim) error {
	token, err := h.token()
	if err == nil && token != want {
		return errNotHAR
	}
	return err
}

// enter goes into an object, as far as the value of one member.
func (h *harFile) enter(member string) error {
	if err := h.expect('{'); err != nil {
		return err
	}
	if found, err := h.skipTo(member); found || err != nil {
		return err
	}
	return errNotHAR
}

// skipTo passes the object's members until the named one or its end.
func (h *harFile) skipTo(member string) (found bool, err error) {
	for {
		token, err := h.token()
		if err != nil || token == json.Delim('}') || token == member {
			return token == member, err
		}
		if err := h.value(); err != nil {
			return false, err
		}
	}
}

// finish reads what follows the entries, so that nothing in it goes unnoticed.
func (h *harFile) finish() error {
	if err := h.expect(']'); err != nil {
		return err
	}
	for _, member := range []string{"entries", "log"} {
		if again, err := h.skipTo(member); err != nil {
			return err
		} else if again {
			return fmt.Errorf("%q is there twice", member)
		}
	}
	if _, err := h.token(); !errors.Is(err, io.EOF) || errors.As(err, new(streamError)) {
		return cmp.Or(err, errors.New("more follows the HAR document: give each its own file"))
	}
	return nil
}

func (h *harFile) fail(err error) {
	place := h.name
	if h.number > 0 {
		place = fmt.Sprintf("%s, after entry %d", h.name, h.number)
	}
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case err == nil || errors.As(err, new(streamError)):
		h.err = err
	case h.limit.N == 0:
		h.err = fmt.Errorf("%s: an entry is larger than the limit of %d MiB", place, MaxLineBytes>>20)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		h.err = fmt.Errorf("%s: the HAR document is cut short", place)
	case isSyntax:
		h.err = fmt.Errorf("%s: the JSON cannot be read after byte %d: %w", place, h.decoder.InputOffset(), syntax)
	default:
		h.err = fmt.Errorf("%s: %w", place, err)
	}
}

// scan moves to the next entry.
func (h *harFile) scan() bool {
	if h.err != nil || h.limit == nil {
		return false
	}
	if h.limit.N = MaxLineBytes; !h.decoder.More() {
		h.fail(h.finish())
		h.limit = nil
		return false
	}
	if h.fail(h.value()); h.err != nil {
		return false
	}
	h.number++
	return true
}

// harParser makes a record of each entry, whose number stands for its line.
type harParser struct {
	keyer
	file    *harFile
	compact bytes.Buffer

	requests int64
	held     bool // The current entry has not been delivered yet.
}

func newHARParser(stream *Stream, config Config, notes *notes) (*harParser, error) {
	p := &harParser{keyer: newKeyer(config, notes), file: openHAR(stream.name, stream)}
	p.json = newJSONFinder(p.chosen, false)
	p.json.har = true
	p.held = p.file.scan()
	return p, p.file.err
}

func (p *harParser) next(into *record) bool {
	for p.held || p.file.scan() {
		p.held = false
		entry, found := []byte(p.file.entry), foundOther
		if !p.onlyRequests { // The entry is the record's value, which should be one line.
			p.compact.Reset()
			_ = json.Compact(&p.compact, entry) // The decoder has checked it.
			entry = p.compact.Bytes()
		}
		if entry[0] == '{' {
			p.plan, p.values, p.source, p.rest = p.json.read(entry, p.chosen), p.json.values, fromJSON, entry
			found = p.readValues()
		}
		if found == foundRequest && p.key() != nil {
			p.requests++
		}
		if p.deliver(into, found, entry, p.file.number) {
			return true
		}
	}
	if p.file.err == nil && p.requests == 0 && p.file.number > 0 {
		lacks := "a request with an HTTP URL"
		if len(p.joiner.names) > 0 {
			lacks = listNames(p.joiner.names)
		}
		p.file.err = fmt.Errorf("%s: none of its %d entries has %s", p.file.name, p.file.number, lacks)
	}
	return false
}
