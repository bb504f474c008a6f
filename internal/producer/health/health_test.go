package health

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestStuckLanesLeaveEveryOtherItsShare(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		budget, groups := Budget{Limit: 64 << 20}, make([]Group, rapid.IntRange(1, 5).Draw(t, "brokers"))
		accounts := make([]Account, rapid.IntRange(2, 200).Draw(t, "lanes"))
		for i := range accounts {
			accounts[i] = budget.Open()
			accounts[i].Join(&groups[i%len(groups)])
		}
		for i := range accounts[1:] {
			for size := 1 << rapid.IntRange(14, 20).Draw(t, "size"); budget.Allows(&accounts[i+1], size); {
				budget.Charge(&accounts[i+1], size)
			}
		}
		if !budget.Allows(&accounts[0], budget.Share()) {
			t.Fatalf("the others took %d bytes", budget.Used())
		}
	})
}

func TestPatienceIsSetByTheOtherBrokers(t *testing.T) {
	const ms = time.Millisecond
	for _, test := range []struct {
		peers     Peers
		own, want time.Duration
	}{
		{Peers{2 * ms, 3 * ms, 2000 * ms}, 2000 * ms, MinPatience},
		{Peers{2 * ms, 2000 * ms, 2000 * ms}, 2000 * ms, MinPatience},
		{Peers{2 * ms, 2000 * ms}, 2000 * ms, MinPatience},
		{Peers{2000 * ms, 2000 * ms, 2000 * ms}, 2000 * ms, 8000 * ms},
		{Peers{time.Minute, time.Minute}, time.Minute, maxPatience},
		{Peers{2 * ms}, 2 * ms, maxPatience},
	} {
		if got := test.peers.Patience(test.own); got != test.want {
			t.Errorf("%v among %v gets %v, want %v", test.own, test.peers, got, test.want)
		}
	}
}

func TestEachRelapseDoublesTheHold(t *testing.T) {
	var h Health
	now := time.Unix(1e9, 0)
	for _, hold := range []int{1, 2, 4, 8, 16, 30, 30} {
		h.Observe(now, Sample{Silence: time.Second, Patience: MinPatience})
		if h.Answered(now, time.Second, MinPatience); h.State() != Stalled {
			t.Fatal("a late reply ended the stall")
		}
		h.Answered(now, time.Millisecond, MinPatience)
		now = now.Add(time.Duration(hold) * time.Second)
		if start, half := h.Weight(now), h.Weight(now.Add(ramp/2)); start != 0 || half != 0.5 {
			t.Fatalf("after a hold of %d s the weights are %v and %v", hold, start, half)
		}
	}
}
