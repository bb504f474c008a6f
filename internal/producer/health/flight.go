package health

import "time"

const (
	smallestRequest = 1_000_000 // some services take a little under 1 MiB
	mostDoublings   = 2
	promptReply     = 500 * time.Millisecond
	lateReply       = 2 * time.Second

	distant = 10 * time.Millisecond

	// Either is some milliseconds of work for a broker.
	heavyBatches = 256
	heavyBytes   = 1 << 20
)

// Flight is what a connection has in flight.
type Flight struct {
	Requests, Batches, Bytes int
	RoundTrip                time.Duration // its quickest reply so far
}

// Deepens reports whether the connection should take another request.
//
// A broker serves them one at a time. Behind two heavy ones a third would only
// wait there, when here its batches can grow, and both sides pay by the request
// and the batch. That does not hold for a distant broker, whose requests are
// mostly on the wire, and a full batch has nothing more to gain.
func (f Flight) Deepens(fullBatchWaits bool) bool {
	return f.Requests < 2 || f.RoundTrip >= distant || f.Batches < heavyBatches && (f.Bytes < heavyBytes || fullBatchWaits)
}

// RequestLimit caps a request of several batches at 1 to 4 MB. Large requests
// are cheaper, but on a thin link one would outlast the request timeout, so a
// connection has to earn them. The zero value is for a new connection.
type RequestLimit struct{ doublings int }

// Bytes is the limit.
func (r RequestLimit) Bytes() int { return smallestRequest << r.doublings }

// Answered notes how long a request of this size took.
func (r *RequestLimit) Answered(bytes int, latency time.Duration) {
	switch {
	case latency >= lateReply:
		r.doublings = max(r.doublings-1, 0)
	case latency < promptReply && 2*bytes > r.Bytes():
		r.doublings = min(r.doublings+1, mostDoublings)
	}
}
