package flags

import (
	"testing"
)

func TestMetricsAddressIsLoopbackUnlessTold(t *testing.T) {
	for text, want := range map[string]listenAddress{
		"9464": "127.0.0.1:9464", ":9464": "127.0.0.1:9464", "0.0.0.0:9464": "0.0.0.0:9464", "[::1]:0": "[::1]:0",
		"": "", "localhost": "", "65536": "", "::1": "", "http://localhost:9464": "",
	} {
		var got listenAddress
		if err := got.Set(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}
