package route_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/evenkeel/evenkeel/route"
)

// model is what a caller knows: which partitions it has called available, and
// which stand-ins it has been given.
type model struct {
	router   *route.Router
	config   route.Config
	up       []bool
	standIns map[string]int32
}

func (m *model) size() int32 { return int32(len(m.up)) }

func (m *model) partition(t *rapid.T) int32 {
	return rapid.Int32Range(0, m.size()-1).Draw(t, "partition")
}

func (m *model) requireOther(t *rapid.T, from, got int32, ok bool) {
	exists := slices.Contains(m.up[:from], true) || slices.Contains(m.up[from+1:], true)
	if ok != exists || ok && (got == from || !m.up[got]) {
		t.Fatalf("from %d got %d, %v, with these up: %v", from, got, ok, m.up)
	}
}

func (m *model) route(t *rapid.T) {
	key := rapid.SampledFrom([][]byte{nil, {}, []byte("a"), []byte("b")}).Draw(t, "key")
	size := rapid.IntRange(0, 1<<17).Draw(t, "size")
	for range rapid.IntRange(1, 300).Draw(t, "records") {
		p, err := m.router.Route(key, size)
		switch {
		case err != nil:
			t.Fatal(err)
		case p.Free && !m.up[p.Partition] && slices.Contains(m.up, true):
			t.Fatalf("%+v with these up: %v", p, m.up)
		case !p.Free && p.Partition != route.Murmur2.Partition(key, m.size()):
			t.Fatalf("%+v is pinned away from home", p)
		case key != nil && (p.Free != (p.Reason != route.NotMoved) || p.Free && !m.config.MovesKeys()):
			t.Fatalf("%+v under %+v", p, m.config)
		}
	}
}

func (m *model) setWeight(t *rapid.T) {
	p := m.partition(t)
	w := rapid.SampledFrom([]float64{0, 1, 0.3, 1e-300, 7, -1, math.NaN(), math.Inf(1)}).Draw(t, "weight")
	m.router.SetWeight(p, w)
	m.up[p] = w > 0
	maps.DeleteFunc(m.standIns, func(_ string, standIn int32) bool { return !m.up[standIn] })
}

func (m *model) resize(t *rapid.T) {
	n := rapid.IntRange(1, 6).Draw(t, "partitions")
	m.router.Resize(int32(n))
	m.up = append(m.up, slices.Repeat([]bool{true}, n)...)[:n]
	clear(m.standIns)
}

func (m *model) elsewhere(t *rapid.T) {
	from := m.partition(t)
	got, ok := m.router.Elsewhere(from, recordSize)
	m.requireOther(t, from, got, ok)
}

func (m *model) standIn(t *rapid.T) {
	for _, key := range numberedKeys("k", 20) {
		home := route.Murmur2.Partition(key, m.size())
		got, ok := m.router.StandIn(key, home)
		m.requireOther(t, home, got, ok)
		if was, had := m.standIns[string(key)]; had && got != was {
			t.Fatalf("%s left its available stand-in %d for %d", key, was, got)
		}
		if ok {
			m.standIns[string(key)] = got
		}
	}
}

func (m *model) setLag(t *rapid.T) {
	figures := rapid.SliceOfN(rapid.Int64Min(-2), len(m.up)-1, len(m.up))
	m.router.SetLag(figures.Draw(t, "lag"), figures.Draw(t, "committed"))
}

func (m *model) setZone(t *rapid.T) {
	local := rapid.SliceOfN(rapid.Bool(), len(m.up)-1, len(m.up)).Draw(t, "local")
	m.router.SetZone(local, rapid.SliceOfN(rapid.Int64Min(-2), len(m.up), len(m.up)).Draw(t, "ends"))
}

func TestAnyHistoryKeepsTheRules(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := rapid.SampledFrom([]route.Config{
			{}, {Spread: route.SpreadHot}, {Spread: route.SpreadAll}, {Strategy: route.RoundRobin}, {Strategy: route.Random},
			{Spread: route.SpreadHot, Rehearse: true},
		}).Draw(t, "config")
		router, err := route.New(config, 3, seeded(rapid.Uint64().Draw(t, "seed")))
		if err != nil {
			t.Fatal(err)
		}
		m := &model{router, config, []bool{true, true, true}, map[string]int32{}}
		t.Repeat(map[string]func(*rapid.T){
			"route": m.route, "setWeight": m.setWeight, "resize": m.resize,
			"elsewhere": m.elsewhere, "standIn": m.standIn, "setLag": m.setLag, "setZone": m.setZone,
		})
	})
}
