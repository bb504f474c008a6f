package recordjson

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/evenkeel/evenkeel"
)

// members are those that a record may have. Any other is refused, because a
// misspelt "key" or a file of other JSON would otherwise pass for records.
var members = []string{"topic", "partition", "offset", "timestamp", "key", "value", "headers", "attempt", "released"}

// Decoder reads what Append writes. It does without encoding/json, which would
// silently replace bad bytes and halves of surrogate pairs. The zero value is
// ready, and reuses its memory from record to record.
type Decoder struct {
	scanner
	topic   string
	headers []evenkeel.Header
}

// Decode reads one record, whose bytes are valid until the next call and for as
// long as line is. Only "value" is required. Without them, Partition and Offset
// are -1 and Time is zero.
func (d *Decoder) Decode(line []byte) (evenkeel.Message, error) {
	d.reset(line)
	m := evenkeel.Message{Partition: -1, Offset: -1}
	if d.peek() == '[' {
		return m, errors.New("it is an array: put each record on a line of its own, as jq -c '.[]' does")
	}
	seen, err := d.object(members, func(name string) error { return d.member(name, &m) })
	switch {
	case err != nil:
		return m, err
	case d.peek() != endOfText:
		return m, d.unexpected("the end of the line")
	case !seen.has(members, "value"):
		return m, errors.New(`"value" is missing; a tombstone has "value":null`)
	}
	return m, nil
}

func (d *Decoder) member(name string, m *evenkeel.Message) (err error) {
	if d.null() {
		return nil
	}
	var n int64
	switch name {
	case "topic":
		var topic []byte
		if topic, err = d.text(); string(topic) != d.topic {
			d.topic = string(topic)
		}
		m.Topic = d.topic
	case "partition":
		n, err = d.integer(32)
		m.Partition = int32(n)
	case "offset":
		m.Offset, err = d.integer(64)
	case "timestamp":
		n, err = d.integer(64)
		m.Time = time.UnixMilli(n)
	case "key":
		m.Key, err = d.bytes()
	case "value":
		m.Value, err = d.bytes()
	case "headers":
		m.Headers, err = d.headerList()
	case "attempt":
		n, err = d.integer(32)
		m.Attempt = int(n)
	case "released":
		_, err = d.bytes() // It describes the key, and is no part of the record.
	}
	return err
}

var headerMembers = []string{"key", "value"}

func (d *Decoder) headerList() ([]evenkeel.Header, error) {
	if !d.take('[') {
		return nil, d.unexpected(`a list such as [{"key":"name","value":"text"}]`)
	}
	d.headers = d.headers[:0]
	for !d.take(']') {
		if len(d.headers) > 0 && !d.take(',') {
			return nil, d.unexpected(`"," or "]"`)
		}
		var key, value []byte
		_, err := d.object(headerMembers, func(name string) (err error) {
			if name == "key" {
				key, err = d.bytes()
			} else {
				value, err = d.bytes()
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if key == nil {
			return nil, errors.New(`a header needs a "key"`)
		}
		d.headers = append(d.headers, evenkeel.Header{Key: string(key), Value: value})
	}
	return d.headers, nil
}

var (
	base64Members = []string{"base64"}
	errNotBytes   = errors.New(`want null, a string or {"base64":"..."}; to send JSON, make it a string, as jq's tojson does`)
)

// bytes reads what AppendBytes writes.
func (d *Decoder) bytes() ([]byte, error) {
	switch {
	case d.null():
		return nil, nil
	case d.peek() == '"':
		return d.text()
	case d.peek() == endOfText:
		return nil, d.unexpected("a string")
	}
	var encoded []byte
	_, err := d.object(base64Members, func(string) (err error) {
		encoded, err = d.text()
		return err
	})
	switch {
	case errors.Is(err, errCutShort):
		return nil, err
	case err != nil || encoded == nil:
		return nil, errNotBytes
	}
	start := len(d.unescaped)
	if d.unescaped, err = base64.StdEncoding.AppendDecode(d.unescaped, encoded); err != nil {
		return nil, err
	}
	return d.unescaped[start:], nil
}

// integer reads a whole number from -1 up, which is how Kafka spells "none".
// Programs that hold numbers as floats add ".0".
func (d *Decoder) integer(bits int) (int64, error) {
	d.peek()
	length := bytes.IndexAny(d.rest, ",}] \t\r\n")
	if length < 0 {
		return 0, errCutShort
	}
	n, err := strconv.ParseInt(string(bytes.TrimSuffix(d.rest[:length], []byte(".0"))), 10, bits)
	if err != nil || n < -1 {
		return 0, d.unexpected("a whole number")
	}
	d.rest = d.rest[length:]
	return n, nil
}

// memberSet has a bit for each index in a list of names.
type memberSet uint

func (s memberSet) has(names []string, name string) bool {
	return s&(1<<slices.Index(names, name)) != 0
}

// object calls read for each member, which must be one of names and come once.
func (d *Decoder) object(names []string, read func(name string) error) (seen memberSet, err error) {
	if !d.take('{') {
		return 0, d.unexpected(`"{"`)
	}
	for !d.take('}') {
		if seen != 0 && !d.take(',') {
			return 0, d.unexpected(`"," or "}"`)
		}
		name, err := d.text()
		if err != nil {
			return 0, err
		}
		i := slices.IndexFunc(names, func(known string) bool { return known == string(name) })
		switch {
		case i < 0:
			return 0, fmt.Errorf("unknown member %.40q", name)
		case seen&(1<<i) != 0:
			return 0, fmt.Errorf("%q comes twice", name)
		case !d.take(':'):
			return 0, d.unexpected(`":"`)
		}
		seen |= 1 << i
		if err := read(names[i]); err != nil {
			return 0, fmt.Errorf("%q: %w", names[i], err)
		}
	}
	return seen, nil
}
