package spool

import "github.com/evenkeel/evenkeel/internal/producer/batch"

// The tests that use the model disk are outside the package, since it imports this one.

var FrameOf = frameOf

func ValuesOf(frame batch.Plain) (values []string) {
	b := frame.Load(make([]byte, frame.Space()))
	for _, r := range b.Records() {
		values = append(values, string(r.Value))
	}
	return values
}

func (s *Spool) SetSegmentSize(size int) { s.segmentSize = size }
