package demo

import (
	"bytes"
	"errors"

	"github.com/evenkeel/evenkeel/internal/httprules"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/workload"
)

// maxTrafficBytes bounds what is taken from a file, since it is all held in memory.
const maxTrafficBytes = 64 << 20

// noFields is the value for a line that is not an HTTP request. Its key's rule is empty.
var noFields = []byte(`{"v":1,"fields":{}}`)

// Traffic is the records that every client sends.
type Traffic struct {
	records []record
	counts  map[string]int
	bytes   int
	encoder *httprules.Encoder

	// Cut means that the file has more records than these.
	Cut bool
}

type record struct{ key, value []byte }

func newTraffic() *Traffic {
	return &Traffic{counts: map[string]int{}, encoder: httprules.NewEncoder(httprules.EncodeConfig{})}
}

func (t *Traffic) add(key []byte, request *input.Request) {
	r := record{key: bytes.Clone(key), value: noFields}
	if request != nil {
		t.encoder.Encode(request)
		r.value = bytes.Clone(t.encoder.Value())
	}
	t.records = append(t.records, r)
	t.counts[string(key)]++
	t.bytes += len(r.key) + len(r.value)
}

// Shop makes up the requests of a web shop, the same on every run.
func Shop(requests int) *Traffic {
	t, generator := newTraffic(), workload.New(1)
	parser, _ := input.NewRequestParser(input.Config{}) // The empty config is valid.
	for range requests {
		key, line := generator.Next()
		t.add(key, parser.Parse(line))
	}
	return t
}

// Read takes a file's first keyed records.
func Read(reader *input.Reader, most int) (*Traffic, error) {
	t := newTraffic()
	for keyless := 0; !t.Cut && (keyless < most || t.Len() > 0) && reader.Scan(); {
		if reader.Key() == nil {
			keyless++
		} else if t.Cut = t.Len() == most || t.bytes >= maxTrafficBytes; !t.Cut {
			t.add(reader.Key(), reader.Request())
		}
	}
	if reader.Err() == nil && t.Len() == 0 {
		return nil, errors.New("the input has no keyed records")
	}
	return t, reader.Err()
}

// Len is the number of records.
func (t *Traffic) Len() int { return len(t.records) }

// Keys is the number of distinct keys.
func (t *Traffic) Keys() int { return len(t.counts) }

// Busiest returns the key with the most records, and its share of them.
func (t *Traffic) Busiest() (key string, share float64) {
	most := 0
	for k, n := range t.counts {
		if n > most || n == most && k < key {
			key, most = k, n
		}
	}
	return key, float64(most) / float64(t.Len())
}
