package route_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/evenkeel/evenkeel/route"
)

// zoned is some producers of a topic of 12 partitions, whose leaders are in three zones in turn.
type zoned struct {
	t       *testing.T
	zones   []int // by producer
	routers []*route.Router
	ends    []int64
	rng     *rand.Rand
	next    func() []byte
}

func newZoned(t *testing.T, config route.Config, zones ...int) *zoned {
	z := &zoned{t: t, zones: zones, ends: make([]int64, 12), rng: seeded(1), next: keyless}
	for i := range zones {
		z.routers = append(z.routers, newSeededRouter(t, config, 12, uint64(i)))
	}
	return z
}

// run returns where the records of so many samples went, and the part of the free ones that stayed in their zone.
func (z *zoned) run(samples, recordsEach int) (o outcome, stayed float64) {
	o.loads = make([]int64, 12)
	var free float64
	for range samples {
		for i, r := range z.routers {
			local := make([]bool, 12)
			for p := range local {
				local[p] = p%3 == z.zones[i]
			}
			r.SetZone(local, z.ends)
		}
		for range recordsEach {
			i := z.rng.IntN(len(z.routers))
			p := place(z.t, z.routers[i], z.next())
			z.ends[p.Partition]++
			o.loads[p.Partition]++
			if p.Free {
				if free++; int(p.Partition)%3 == z.zones[i] {
					stayed++
				}
			}
		}
	}
	return o, stayed / free
}

func TestFreeRecordsStayInTheirZoneWhileTheTopicIsEven(t *testing.T) {
	for _, c := range []struct {
		name        string
		zones       []int
		recordsEach int
		least       float64
	}{
		{"one in each zone", []int{0, 1, 2}, 10_000, 0.95},
		{"one in each zone, at a low rate", []int{0, 1, 2}, 300, 0.93},
		{"sixteen in each zone", slices.Repeat([]int{0, 1, 2}, 16), 10_000, 0.95},
		{"alone", []int{0}, 10_000, 0.33},
		{"none in the third zone", []int{0, 1}, 10_000, 0.33},
		{"fifty in one zone", make([]int, 50), 10_000, 0.33},
		{"most in one zone", []int{0, 0, 0, 0, 1, 2}, 10_000, 0.55},
	} {
		t.Run(c.name, func(t *testing.T) {
			z := newZoned(t, route.Config{}, c.zones...)
			z.run(15, c.recordsEach)
			o, stayed := z.run(60, c.recordsEach)
			t.Log(route.Imbalance(o.loads), stayed)
			o.requireEven(t, route.ZoneImbalance+0.015)
			if stayed < c.least {
				t.Errorf("%.3f stayed, want at least %v", stayed, c.least)
			}
		})
	}
}

func TestProducerThatIsAloneNeverOverloadsItsZone(t *testing.T) {
	o, _ := newZoned(t, route.Config{}, 0).run(4, 50_000)
	o.requireEven(t, route.ZoneImbalance+0.01)
}

func TestBurstAfterSilenceDoesNotOverloadTheZone(t *testing.T) {
	z := newZoned(t, route.Config{}, 0)
	z.run(5, 0)
	o, _ := z.run(1, 500_000)
	o.requireEven(t, route.ZoneImbalance)
}

func TestHotKeysStayInTheirZoneAndStillFillValleys(t *testing.T) {
	z := newZoned(t, spreadHot, 0, 1, 2)
	z.next = mix(z.rng, 0.5, always("hot"), mix(z.rng, 0.1, uniform(z.rng, numberedKeys("warm", 12)), distinct()))
	z.run(15, 10_000)
	o, stayed := z.run(60, 10_000)
	t.Log(route.Imbalance(o.loads), stayed)
	o.requireEven(t, route.ZoneImbalance+0.01)
	if stayed < 0.9 {
		t.Errorf("%.3f stayed", stayed)
	}
}

func TestFreeRecordsLeaveASickZoneAndReturn(t *testing.T) {
	for _, weight := range []float64{0, 0.02} {
		z := newZoned(t, route.Config{}, 0, 1, 2)
		weigh := func(w float64) {
			for _, r := range z.routers {
				for p := int32(0); p < 12; p += 3 {
					r.SetWeight(p, w)
				}
			}
		}
		z.run(10, 10_000)
		weigh(weight)
		o, _ := z.run(10, 10_000)
		requireNear(t, "the sick zone's share", float64(o.loads[0]+o.loads[3]+o.loads[6]+o.loads[9])/100_000, 0, 2*weight)
		weigh(1)
		z.run(40, 10_000)
		o, stayed := z.run(20, 10_000)
		o.requireEven(t, 1.05)
		requireNear(t, "the part that stays once it has healed", stayed, 1, 0.1)
	}
}

func TestSlowPartitionInAnotherZoneKeepsATrickle(t *testing.T) {
	z := newZoned(t, route.Config{}, 0, 1, 2)
	z.routers[0].SetWeight(1, 1.0/64)
	z.run(10, 10_000)
	if loads := send(t, z.routers[0], 12, 3000, keyless).loads; loads[1] == 0 {
		t.Errorf("loads %v", loads)
	}
}

func TestNoFiguresMeansNoPreference(t *testing.T) {
	z := newZoned(t, route.Config{}, 0, 1, 2)
	z.run(10, 10_000)
	z.routers[0].SetZone(nil, nil)
	send(t, z.routers[0], 12, 200_000, keyless).requireEven(t, 1.03)
}
