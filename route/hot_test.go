package route_test

import (
	"encoding/binary"
	"maps"
	"runtime"
	"slices"
	"testing"

	"github.com/evenkeel/evenkeel/route"
)

var spreadHot = route.Config{Spread: route.SpreadHot}

// distinct never gives the same key twice.
func distinct() func() []byte {
	key, n := make([]byte, 8), uint64(0)
	return func() []byte {
		n++
		binary.BigEndian.PutUint64(key, n)
		return key
	}
}

// homedOn returns n keys whose home is the given one of 12 partitions.
func homedOn(partition int32, n int) [][]byte {
	keys := numberedKeys("homed", n*24+100)
	return slices.DeleteFunc(keys, func(k []byte) bool { return route.Murmur2.Partition(k, 12) != partition })[:n]
}

func (o outcome) requireMoved(t *testing.T, want ...string) {
	t.Helper()
	if got := slices.Sorted(maps.Keys(o.moved)); !slices.Equal(got, want) {
		t.Fatalf("moved %v, want %v", o.moved, want)
	}
}

func TestHotKeysEvenAZipfLoad(t *testing.T) {
	keys := numberedKeys("page", 50_000)
	for _, c := range []struct {
		partitions int32
		mostKeys   int
	}{{3, 3}, {12, 10}, {60, 40}} {
		r := newRouter(t, spreadHot, c.partitions)
		o := send(t, r, c.partitions, 1_000_000, zipf(seeded(1), keys))
		o.requireEven(t, 1.015)
		if len(o.moved) > c.mostKeys {
			t.Errorf("%d partitions: %d keys moved, want at most %d", c.partitions, len(o.moved), c.mostKeys)
		}
	}
}

func TestBusyKeysStayWhileTheLoadIsEven(t *testing.T) {
	var keys [][]byte
	for p := range int32(12) {
		keys = append(keys, homedOn(p, 1)...)
	}
	i := 0
	inTurn := func() []byte { i++; return keys[i%12] }
	send(t, newRouter(t, spreadHot, 12), 12, 200_000, inTurn).requireMoved(t)
	for seed := range uint64(10) {
		send(t, newRouter(t, spreadHot, 12), 12, 100_000, uniform(seeded(seed), keys)).requireMoved(t)
	}
}

func TestOnlyTheKeyThatOverloadsItsHomeMoves(t *testing.T) {
	rng, keys := seeded(1), homedOn(5, 2)
	traffic := mix(rng, 0.5, always(string(keys[0])), mix(rng, 0.04, always(string(keys[1])), distinct()))
	o := send(t, newRouter(t, spreadHot, 12), 12, 300_000, traffic)
	o.requireEven(t, 1.01)
	o.requireMoved(t, string(keys[0]))
}

// Each key has 0.05% of the traffic, and their home is always overloaded.
func TestColdKeysNeverMove(t *testing.T) {
	keys := homedOn(0, 200)
	for seed := range uint64(20) {
		rng := seeded(seed)
		traffic := mix(rng, 0.1, uniform(rng, keys), distinct())
		send(t, newSeededRouter(t, spreadHot, 12, seed), 12, 100_000, traffic).requireMoved(t)
	}
}

func TestColdKeyWithAHotKeysHashStays(t *testing.T) {
	rng := seeded(1)
	r := newRouter(t, route.Config{Spread: route.SpreadHot, Hash: route.JavaString}, 12)
	// "Aa" and "BB" have the same String.hashCode.
	traffic := mix(rng, 0.5, mix(rng, 0.001, always("BB"), always("Aa")), uniform(rng, numberedKeys("k", 50_000)))
	send(t, r, 12, 200_000, traffic).requireMoved(t, "Aa")
}

func TestHotSetShifts(t *testing.T) {
	rng, cold := seeded(1), distinct()
	r := newRouter(t, spreadHot, 12)
	previous := "none"
	for _, key := range []string{"first", "second", "third"} {
		traffic := mix(rng, 0.3, always(key), mix(rng, 0.0005, always(previous), cold))
		send(t, r, 12, 150_000, traffic).requireEven(t, 1.05)
		settled := send(t, r, 12, 300_000, traffic)
		settled.requireEven(t, 1.02)
		settled.requireMoved(t, key)
		previous = key
	}
}

func TestHotKeyIsFoundOnAPartitionLongOverloadedByColdOnes(t *testing.T) {
	rng, keys := seeded(1), homedOn(0, 2001)
	background := mix(rng, 0.05, uniform(rng, keys[1:]), distinct())
	r := newRouter(t, spreadHot, 12)
	send(t, r, 12, 300_000, background).requireMoved(t)
	send(t, r, 12, 10_000, mix(rng, 0.1, always(string(keys[0])), background)).requireMoved(t, string(keys[0]))
}

func TestKeyReturnsWhenItsHomeHasRoom(t *testing.T) {
	rng, key := seeded(1), always("k")
	r := newRouter(t, spreadHot, 12)
	send(t, r, 12, 10_000, mix(rng, 0.5, key, keyless)).requireMoved(t, "k")
	quieter := mix(rng, 0.05, key, keyless)
	send(t, r, 12, 100_000, quieter)
	send(t, r, 12, 10_000, quieter).requireMoved(t)
}

func TestMemoryIsFixedWithTenMillionKeys(t *testing.T) {
	r, cold := newRouter(t, spreadHot, 12), distinct()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range 10_000_000 {
		if i%64 == 0 {
			r.Count(0) // keeps partition 0 overloaded, and so counted
		}
		if p := place(t, r, cold()); p.Free {
			t.Fatalf("key %d moved on its only record", i)
		}
	}
	runtime.ReadMemStats(&after)
	if grown := after.TotalAlloc - before.TotalAlloc; grown > 256<<10 {
		t.Errorf("allocated %d bytes", grown)
	}
}
