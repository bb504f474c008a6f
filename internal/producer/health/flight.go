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
// A broker serves them one at a time. Behind a heavy one the next would only
// wait there, when here its batches can grow, and both sides pay by the request
// and the batch. So hundreds of batches go alone. Many bytes get a second request,
// which is on the wire while the broker works, and more if a full batch waits, as
// that has nothing to gain. A distant broker's requests are mostly on the wire.
func (f Flight) Deepens(fullBatchWaits bool) bool {
	return f.RoundTrip >= distant || f.Batches < heavyBatches && (f.Requests < 2 || f.Bytes < heavyBytes || fullBatchWaits)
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
