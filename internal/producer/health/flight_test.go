package health

import (
	"testing"
	"time"
)

func TestRequestsGrowOnlyOnALinkThatCarriesThemPromptly(t *testing.T) {
	const megabyte = 1_000_000
	var limit RequestLimit
	for i, step := range []struct {
		bytes   int
		latency time.Duration
		want    int
	}{
		{1000, time.Millisecond, 1}, // says nothing of the bandwidth
		{megabyte, time.Second, 1},
		{megabyte, 100 * time.Millisecond, 2},
		{2 * megabyte, 100 * time.Millisecond, 4},
		{4 * megabyte, time.Millisecond, 4},
		{4 * megabyte, 5 * time.Second, 2},
		{2 * megabyte, 3 * time.Second, 1},
		{megabyte, 3 * time.Second, 1},
	} {
		if limit.Answered(step.bytes, step.latency); limit.Bytes() != step.want*megabyte {
			t.Fatalf("after step %d the limit is %d bytes, want %d MB", i, limit.Bytes(), step.want)
		}
	}
}
