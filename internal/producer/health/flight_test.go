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

func TestAnotherRequestGoesOnlyIfItWouldNotJustWaitAtTheBroker(t *testing.T) {
	const near, far = time.Millisecond, 20 * time.Millisecond
	for _, test := range []struct {
		Flight
		full, want bool
	}{
		{Flight{RoundTrip: near}, false, true},
		{Flight{Requests: 4, Batches: 40, Bytes: 40_000, RoundTrip: near}, false, true},
		{Flight{Requests: 1, Batches: 4, Bytes: 4 << 20, RoundTrip: near}, false, true},
		{Flight{Requests: 2, Batches: 8, Bytes: 2 << 20, RoundTrip: near}, false, false},
		{Flight{Requests: 2, Batches: 8, Bytes: 2 << 20, RoundTrip: near}, true, true},
		{Flight{Requests: 1, Batches: 600, Bytes: 60_000, RoundTrip: near}, true, false},
		{Flight{Requests: 4, Batches: 2400, Bytes: 8 << 20, RoundTrip: far}, false, true},
	} {
		if test.Deepens(test.full) != test.want {
			t.Errorf("%+v is wrong", test)
		}
	}
}
