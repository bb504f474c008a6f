package route_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/evenkeel/evenkeel/route"
)

func feed(t *testing.T, r *route.Router, records int, next source) (moved int) {
	for range records {
		key, size := next()
		p, err := r.Route(key, size)
		if err != nil {
			t.Fatal(err)
		}
		if p.Free || p.Reason != route.NotMoved || p.Partition != route.Murmur2.Partition(key, 12) {
			moved++
		}
	}
	return moved
}

// busyAndHeavy has a key that is hot in records, and one that is hot in bytes.
func busyAndHeavy() source {
	rng := seeded(1)
	rest := heavyTenant(rng)
	return func() ([]byte, int) {
		if rng.Float64() < 0.2 {
			return []byte("busy"), 20
		}
		return rest()
	}
}

func TestReportNamesTheHotKeysAndWhy(t *testing.T) {
	r := newRouter(t, spreadHot, 12)
	moved := feed(t, r, 300_000, busyAndHeavy())
	report := r.Report()
	if report.Rehearsal || report.Records != 300_000 || report.Moved != int64(moved) || len(report.Keys) != 2 {
		t.Fatalf("%+v, after %d moved", report, moved)
	}
	heavy, busy := report.Keys[0], report.Keys[1]
	if heavy.Key != "heavy" || !heavy.ByBytes || busy.Key != "busy" || busy.ByBytes || busy.Home != route.Murmur2.Partition([]byte("busy"), 12) {
		t.Errorf("%+v", report.Keys)
	}
	requireNear(t, "heavy's share of bytes", heavy.ByteShare, 0.295, 0.04)
	requireNear(t, "busy's share of records", busy.RecordShare, 0.2, 0.01)

	cold := distinct()
	feed(t, r, 200_000, func() ([]byte, int) { return cold(), 200 })
	if keys := r.Report().Keys; len(keys) > 0 {
		t.Errorf("%+v are reported after they have cooled", keys)
	}
}

func TestReportCutsALongKey(t *testing.T) {
	r, long := newRouter(t, spreadHot, 12), bytes.Repeat([]byte("k"), 1000)
	feed(t, r, 10_000, func() ([]byte, int) { return long, 2000 })
	if keys := r.Report().Keys; len(keys) != 1 || keys[0].Key != string(long[:256]) {
		t.Errorf("%+v", keys)
	}
}

func TestRehearsalMovesNothingAndPredictsSpreading(t *testing.T) {
	config := route.Config{Spread: route.SpreadHot, Rehearse: true}
	rehearsing, spreading, hashing := newRouter(t, config, 12), newRouter(t, spreadHot, 12), newRouter(t, route.Config{}, 12)
	if moved := feed(t, rehearsing, 300_000, busyAndHeavy()); moved > 0 || config.MovesKeys() {
		t.Fatalf("%d records moved, and MovesKeys is %v", moved, config.MovesKeys())
	}
	feed(t, spreading, 300_000, busyAndHeavy())
	feed(t, hashing, 300_000, busyAndHeavy())
	got, want := rehearsing.Report(), spreading.Report()
	if !got.Rehearsal || got.Actual != hashing.Report().Actual || !reflect.DeepEqual(got.Keys, want.Keys) || got.Moved != want.Moved {
		t.Errorf("rehearsed %+v, spread %+v", got, want)
	}
	requireNear(t, "imbalance of records", got.Rehearsed.Records, want.Actual.Records, 0.01)
	requireNear(t, "imbalance of bytes", got.Rehearsed.Bytes, want.Actual.Bytes, 0.01)
}

func TestRehearsalNeedsSomethingToRehearse(t *testing.T) {
	if err := (route.Config{Rehearse: true}).Validate(); err == nil {
		t.Error("no error")
	}
}
