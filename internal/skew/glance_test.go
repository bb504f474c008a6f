package skew

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/route"
)

func TestOnlyAClearHashStopsAProducer(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		partitions, keys := 2+rng.Int32N(40), 1+rng.IntN(300)
		other := func(place func(key []byte) int32) (route.Hash, bool) {
			var sightings []sighting
			for range keys {
				key := fmt.Append(nil, "user-", rng.Int())
				sightings = append(sightings, sighting{key, place(key), 1})
			}
			return clearlyOther(sightings, partitions, route.Murmur2)
		}
		for name, place := range map[string]func([]byte) int32{
			"murmur2":             func(key []byte) int32 { return route.Murmur2.Partition(key, partitions) },
			"murmur2, then grown": func(key []byte) int32 { return route.Murmur2.Partition(key, partitions/2) },
			"at random":           func([]byte) int32 { return rng.Int32N(partitions) },
			"on one partition":    func([]byte) int32 { return 0 },
		} {
			if hash, clear := other(place); clear {
				t.Errorf("%d keys placed %s on %d partitions passed for %v", keys, name, partitions, hash)
			}
		}
		hash, clear := other(func(key []byte) int32 { return route.CRC32.Partition(key, partitions) })
		if keys >= 30 && (!clear || hash != route.CRC32) {
			t.Errorf("%d keys placed by crc32 on %d partitions gave %v, %v", keys, partitions, hash, clear)
		}
	}
}

func TestAGlanceIsShortWhileBrokersAreSilent(t *testing.T) {
	withTopic(t, func(l liveTopic) {
		l.produce(zipfKeys(2000, 1))
		for silent := range int32(3) {
			l.cluster.BlackHole(silent)
			control := cluster.NewControl(cluster.Connection{Dial: l.cluster.Dial}, l.cluster.Addrs())
			started := time.Now()
			hash, clear := OtherHash(l.Context(), control, "t", route.CRC32)
			control.Close()
			if time.Since(started) > glanceTime || clear != (silent < 2) || clear && hash != route.Murmur2 {
				t.Errorf("with %d brokers silent: %v, %v after %v", silent+1, hash, clear, time.Since(started))
			}
		}
	})
}
