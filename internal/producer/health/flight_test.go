package health

import (
	"testing"
	"time"
)

func TestRequestsGrowOnlyOnALinkThatCarriesThemPromptly(t *testing.T) {
	const mebibyte = 1 << 20
	var limit RequestLimit
	for i, step := range []struct {
		bytes   int
		latency time.Duration
		want    int
	}{
		{1000, time.Millisecond, 1}, // says nothing of the bandwidth
		{mebibyte, time.Second, 1},
		{mebibyte, 100 * time.Millisecond, 2},
		{2 * mebibyte, 100 * time.Millisecond, 4},
		{4 * mebibyte, time.Millisecond, 4},
		{4 * mebibyte, 5 * time.Second, 2},
		{2 * mebibyte, 3 * time.Second, 1},
		{mebibyte, 3 * time.Second, 1},
	} {
		if limit.Answered(step.bytes, step.latency); limit.Bytes() != step.want*mebibyte {
			t.Fatalf("after step %d the limit is %d bytes, want %d MiB", i, limit.Bytes(), step.want)
		}
	}
}
