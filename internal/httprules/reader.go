package httprules

import (
	"io"

	"github.com/evenkeel/evenkeel/internal/input"
)

// Encode makes the record of a request.
func (e *Encoder) Encode(logged *input.Request) {
	r := request{
		time: string(logged.AppendTime(make([]byte, 0, 32))), client: string(logged.Client), status: string(logged.Status),
		method: string(logged.Method), host: string(logged.Host), path: string(logged.Path), query: string(logged.Query),
		parameters: pairsOf(logged.Parameters), headers: pairsOf(logged.Headers), form: pairsOf(logged.Form),
		bodyType: string(logged.BodyType), body: string(logged.Body),
	}
	r.addLoggedHeader("referer", logged.Referrer)
	r.addLoggedHeader("user-agent", logged.Agent)
	e.encode(&r)
}

func pairsOf(logged []input.Pair) (pairs []pair) {
	for _, p := range logged {
		pairs = append(pairs, pair{string(p.Name), string(p.Value)})
	}
	return pairs
}

func (r *request) addLoggedHeader(name string, value []byte) {
	if len(value) > 0 && r.header(name) == "" {
		r.headers = append(r.headers, pair{name, string(value)})
	}
}

// ReadConfig says how to read requests.
type ReadConfig struct {
	Format  input.Format
	Fields  map[string]string
	Masking Masking
	Stdin   io.Reader
}

// Reader encodes the requests that an input.Reader finds.
type Reader struct {
	*input.Reader
	encoder *Encoder

	// Incomplete are the requests of which a part was left out.
	Incomplete input.Tally
}

// NewReader takes a reader that was opened with input.WantRequests.
func NewReader(requests *input.Reader, masking Masking) *Reader {
	return &Reader{Reader: requests, encoder: NewEncoder(masking)}
}

// Open reads the named files, or standard input if there are none.
func Open(names []string, config ReadConfig) (*Reader, error) {
	requests, err := input.Open(names, input.Config{Want: input.WantRequests, Format: config.Format, Fields: config.Fields, Stdin: config.Stdin})
	if err != nil {
		return nil, err
	}
	return NewReader(requests, config.Masking), nil
}

// Scan moves to the next request. It returns false at the end or on an error.
func (r *Reader) Scan() bool {
	if !r.Reader.Scan() {
		return false
	}
	if r.encoder.Encode(r.Request()); r.encoder.omitted != "" {
		r.Incomplete.Add(r.File(), r.Line())
	}
	return true
}

// Key is the host and the masked path of the request.
func (r *Reader) Key() []byte { return r.encoder.Key() }

// Value is the request's record.
func (r *Reader) Value() []byte { return r.encoder.Value() }
