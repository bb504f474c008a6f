package soak

import (
	"slices"
	"testing"
	"time"
)

func TestASeedGivesOnePlan(t *testing.T) {
	if !slices.Equal(plan(7, 200, time.Second), plan(7, 200, time.Second)) {
		t.Error("one seed gave two plans")
	}
	if slices.Equal(plan(7, 200, time.Second), plan(8, 200, time.Second)) {
		t.Error("two seeds gave one plan")
	}
}

func TestEveryPlanHasTheMix(t *testing.T) {
	for seed := range uint64(10) {
		short, long := kindsOf(plan(seed, len(mix), time.Second)), kindsOf(plan(seed, 200, time.Second))
		for _, share := range mix {
			if short[share.kind] != 1 || long[share.kind] != 2*share.weight {
				t.Errorf("seed %d: %q comes %d times in the shortest plan, and %d in 200", seed, share.kind, short[share.kind], long[share.kind])
			}
		}
	}
}

func kindsOf(faults []Fault) map[Kind]int {
	kinds := map[Kind]int{}
	for _, f := range faults {
		kinds[f.Kind]++
	}
	return kinds
}
