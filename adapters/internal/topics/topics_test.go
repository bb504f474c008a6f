package topics

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/evenkeel/evenkeel/adapters"
	"github.com/evenkeel/evenkeel/route"
)

func TestRehearsalIsReportedAndMovesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reports []route.Report
		spread := adapters.Spread{Topic: "t", Hot: true, Rehearse: true, Report: func(r route.Report) { reports = append(reports, r) }}
		router, key := NewConfigs(route.Murmur2, []adapters.Spread{spread}).NewRouter("t"), []byte("hot")
		for range 25_000 {
			if p, err := router.Route(key, 100, 12); err != nil || p != (route.Placement{Partition: route.Murmur2.Partition(key, 12)}) {
				t.Fatalf("%+v, %v", p, err)
			}
			time.Sleep(time.Millisecond)
		}
		if len(reports) != 2 || len(reports[1].Keys) != 1 || reports[1].Keys[0].Key != "hot" || reports[1].Rehearsed.Records > 1.05 {
			t.Errorf("%+v", reports)
		}
	})
}
