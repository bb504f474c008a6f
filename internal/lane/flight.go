package lane

import "time"

const (
	smallestRequest = 1 << 20
	mostDoublings   = 2
	promptReply     = 500 * time.Millisecond
	lateReply       = 2 * time.Second

	// Either is some milliseconds of work for a broker.
	heavyBatches = 256
	heavyBytes   = 1 << 20
)

// Load is the batches of one or more requests.
type Load struct{ Batches, Bytes int }

// Deepens reports whether a connection that has two or more requests in flight,
// with this load, should take another.
//
// A broker serves them one at a time. Behind a heavy load the request would only
// wait there, when here its batches can grow, and both sides pay by the request
// and the batch. A full batch has no more to gain, and a long link needs it sent.
func (inFlight Load) Deepens(fullBatchWaits bool) bool {
	return inFlight.Batches < heavyBatches && (inFlight.Bytes < heavyBytes || fullBatchWaits)
}

// RequestLimit caps a request of several batches at 1 to 4 MiB. Large requests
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
