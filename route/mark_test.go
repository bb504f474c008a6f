package route_test

import (
	"testing"

	"github.com/evenkeel/evenkeel/route"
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
