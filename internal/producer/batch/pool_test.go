package batch

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestIdleBuffersTakeOnlyWhatThoseInUseLeave(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, used := Pool{Limit: 16 << 10}, 0
		var taken [][]byte
		t.Repeat(map[string]func(*rapid.T){
			"get": func(t *rapid.T) {
				n := rapid.IntRange(1, 8<<10).Draw(t, "size")
				buf := p.Get(n)
				if len(buf) != BufferSize(n) || slices.ContainsFunc(taken, func(other []byte) bool { return &other[0] == &buf[0] }) {
					t.Fatalf("%d bytes were asked for, and a buffer of %d is too small or in use", n, len(buf))
				}
				taken, used = append(taken, buf), used+len(buf)
			},
			"put": func(t *rapid.T) {
				if len(taken) == 0 {
					t.Skip()
				}
				p.Put(taken[0])
				taken, used = taken[1:], used-len(taken[0])
			},
			"clear": func(*rapid.T) { p.Clear() },
			"": func(t *rapid.T) {
				idle := 0
				for _, list := range p.classes {
					idle += len(slices.Concat(list...))
				}
				if idle > max(p.Limit-used, 0) || p.held != idle+used {
					t.Fatalf("%d bytes are idle, %d in use, and %d counted", idle, used, p.held)
				}
			},
		})
	})
}

func TestAPoolWithinItsLimitAllocatesNothing(t *testing.T) {
	p := Pool{Limit: 3 << 10}
	allocations := testing.AllocsPerRun(10, func() {
		small, large := p.Get(1<<10), p.Get(2<<10)
		p.Put(small)
		p.Put(large)
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
