package skew

import (
	"math/rand/v2"
	"slices"

	"github.com/evenkeel/evenkeel/route"
)

// MaxZones bounds the producers of a prediction for zones.
const MaxZones = 16

// recordsBetweenLooks, for each partition, stand for the second between a producer's looks at the end offsets.
const recordsBetweenLooks = 200

// zonedTrial has a producer in each zone, which prefers the leaders there. Each record goes to one of them at random.
type zonedTrial struct {
	trial
	routers []*route.Router
	local   [][]bool // by zone and partition
	rng     *rand.Rand

	untilLook int
	keys      int   // that were moved
	crossed   int64 // bytes
}

// newZonedTrial takes the zone of each partition's leader. It returns nil unless there are zones to choose between.
func newZonedTrial(config route.Config, zones []string) *zonedTrial {
	names := slices.Compact(slices.Sorted(slices.Values(zones)))
	if len(names) < 2 || len(names) > MaxZones || names[0] == "" {
		return nil
	}
	partitions := int32(len(zones))
	t := &zonedTrial{trial: newTrial(config, partitions), rng: rand.New(rand.NewPCG(7, 8))}
	for i, name := range names {
		local := make([]bool, partitions)
		for p, zone := range zones {
			local[p] = zone == name
		}
		t.routers, t.local = append(t.routers, newRouter(config, partitions, uint64(i))), append(t.local, local)
	}
	return t
}

func (t *zonedTrial) route(key []byte, size int) (moved bool) {
	if t.untilLook--; t.untilLook < 0 {
		t.untilLook = recordsBetweenLooks * len(t.loads)
		for zone, router := range t.routers {
			router.SetZone(t.local[zone], t.loads)
		}
	}
	zone := t.rng.IntN(len(t.routers))
	t.router = t.routers[zone]
	at := t.trial.route(key, size)
	if !t.local[zone][at.Partition] {
		t.crossed += int64(size)
	}
	return at.Reason != route.NotMoved
}

// blindShare is what crosses when producers ignore zones: whatever zone a leader is in, the others' bytes.
func (t *zonedTrial) blindShare() float64 { return 1 - 1/float64(len(t.routers)) }
