package flags

import (
	"testing"
)

func TestSizesAndRates(t *testing.T) {
	for text, want := range map[string]ByteRate{"4096": 4096, "64MiB": 64 << 20, "1.5 GB/s": 1.5e9, "50mb/s": 50e6, "2k": 2000} {
		var got ByteRate
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("%s: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1MB", "1,5GB", "100Mb/s", "1Gbps", "5MB/h", "99999PB"} {
		if err := new(ByteRate).Set(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
