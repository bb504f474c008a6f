package route_test

import (
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/evenkeel/evenkeel/route"
	"pgregory.net/rapid"
)

// The value is stored. It was worked out with zlib, and must not change.
func TestAMarkHoldsOnlyForItsTopicAndKey(t *testing.T) {
	stored, key := []byte("0a2be69b"), []byte("user-1")
	if !route.MarkHolds(stored, "orders", key) || route.MarkHolds(stored, "totals", key) || route.MarkHolds(stored, "orders", key[1:]) {
		t.Errorf("the value is %s", route.AppendMovedFor(nil, "orders", key))
	}
	if n := testing.AllocsPerRun(10, func() { route.MarkHolds(stored, "orders", key) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestMovedForIsTheChecksumInHex(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topic, key := rapid.String().Draw(t, "topic"), rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "key")
		want := fmt.Sprintf("%08x", crc32.ChecksumIEEE(append([]byte(topic+"\x00"), key...)))
		if got := route.NewMarker(topic).MovedFor(key); string(got[:]) != want {
			t.Fatalf("%s, want %s", got, want)
		}
	})
}
