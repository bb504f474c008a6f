package releases

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"
)

func TestReleaseTableAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table, model := newTable(), map[string]string{}
		for step := range rapid.IntRange(0, 200).Draw(t, "steps") {
			key := strings.Repeat("k", rapid.IntRange(0, 60).Draw(t, "key"))
			state := keyState(rapid.IntRange(0, 2).Draw(t, "state"))
			table.set([]byte(key), state, fmt.Append(nil, step))
			if model[key] = fmt.Sprint(state, " ", step); state == keyUnknown {
				delete(model, key)
			}
		}
		listed := 0
		for range table.entries() {
			listed++
		}
		if listed != len(model) {
			t.Fatalf("%d entries, want %d", listed, len(model))
		}
		for size := range 61 {
			key, got := strings.Repeat("k", size), ""
			if e := table.get([]byte(key)); e != nil {
				got = fmt.Sprint(e.state, " ", string(e.payload()))
			}
			if got != model[key] {
				t.Fatalf("key %q is %q, want %q", key, got, model[key])
			}
		}
	})
}

func TestAReleasedKeyStaysVisibleWhileTheTableGrows(t *testing.T) {
	table := newTable()
	var stored atomic.Int64
	var writer sync.WaitGroup
	defer writer.Wait()
	const keys = 20_000
	writer.Go(func() {
		for i := range keys {
			table.set(fmt.Append(nil, i), keyReleased, nil)
			stored.Add(1)
		}
	})
	for i := int64(0); stored.Load() < keys; i++ {
		if n := stored.Load(); n > 0 && table.get(fmt.Append(nil, i%n)) == nil {
			t.Fatalf("key %d of %d is missing", i%n, n)
		}
	}
}

func TestLookingUpAReleaseAllocatesNothing(t *testing.T) {
	var v View
	v.table.Store(newTable())
	key := []byte(strings.Repeat("long", 50))
	v.table.Load().set(key, keyReleased, []byte("rule"))
	if n := testing.AllocsPerRun(100, func() { v.Lookup(key); v.Released(key[1:]) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
