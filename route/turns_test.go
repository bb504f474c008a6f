package route

import (
	"math"
	"math/rand/v2"
	"testing"
)

// Clients that take a counter modulo the partition count skip partitions when
// it overflows, or when each new batch advances it twice.
func TestRoundRobinSkipsNoPartition(t *testing.T) {
	for _, n := range []int32{2, 6, 12} {
		for _, start := range []int64{0, math.MaxInt32 - 50, math.MaxUint32 - 50, math.MaxInt64 - 50} {
			r, err := New(Config{Strategy: RoundRobin}, n, rand.New(rand.NewPCG(1, 1)))
			if err != nil {
				t.Fatal(err)
			}
			r.records, r.nextReview = start, start+1
			previous, _ := r.Route([]byte("k"), 1)
			for i := range 10_000 {
				r.spreader.endRuns(previous.Partition)
				next, _ := r.Route([]byte("k"), 1)
				if next.Partition != (previous.Partition+1)%n {
					t.Fatalf("%d partitions, record %d after %d: %d follows %d", n, i, start, next.Partition, previous.Partition)
				}
				previous = next
			}
		}
	}
}
