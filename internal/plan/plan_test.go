package plan

import (
	"math"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/evenkeel/evenkeel/route"
)

func mustMake(t rapid.TB, n Needs) Plan {
	t.Helper()
	n.Replicas, n.Retention, n.SegmentBytes = 3, 24*time.Hour, 1e9
	p, err := Make(n)
	if err != nil {
		t.Fatalf("%+v: %v", n, err)
	}
	return p
}

func TestCounts(t *testing.T) {
	for _, c := range []struct {
		needs       Needs
		least, want int
	}{
		{Needs{Throughput: 1e9, ConsumerRate: 50e6}, 20, 25},
		{Needs{Throughput: 1e9, ConsumerRate: 50e6, Brokers: 3}, 20, 24},
		{Needs{Throughput: 1e9, ConsumerRate: 50e6, Brokers: 18}, 20, 36},
		{Needs{Throughput: 1e9, ConsumerRate: 50e6, PartitionRate: 25e6}, 40, 50},
		{Needs{Throughput: 1e9, ConsumerRate: 50e6, HotShare: 0.02}, 33, 42},
		{Needs{Throughput: 1e9, ConsumerRate: 50e6, Current: 21}, 20, 21},
		{Needs{Throughput: 1e9, ConsumerRate: 50e6, Current: 12}, 20, 25},
		{Needs{Throughput: 1, ConsumerRate: 50e6, Brokers: 6}, 1, 6},
		{Needs{Brokers: 6}, 12, 18},
		{Needs{Throughput: 1e9, Brokers: 6}, 12, 18},
	} {
		if p := mustMake(t, c.needs); p.MinPartitions != c.least || p.Partitions != c.want {
			t.Errorf("%+v: got %d to %d, want %d to %d", c.needs, p.MinPartitions, p.Partitions, c.least, c.want)
		}
	}
}

func TestTheLeastCountIsTheFirstThatNoPartitionOverflows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		throughput, rate := rapid.IntRange(1, 2000).Draw(t, "throughput"), rapid.IntRange(1, 200).Draw(t, "rate")
		percent, brokers := rapid.IntRange(0, 30).Draw(t, "percent"), rapid.IntRange(1, 12).Draw(t, "brokers")
		p := mustMake(t, Needs{Throughput: float64(throughput), ConsumerRate: float64(rate), HotShare: float64(percent) / 100, Brokers: brokers})
		fits := func(n int) bool { return throughput*(percent*n+100-percent) <= 100*rate*n }
		if p.HotKey != nil && p.HotKey.TooHot {
			if fits(MostPartitions) {
				t.Fatalf("too hot, yet it fits: %+v", p.HotKey)
			}
			return
		}
		if !fits(p.MinPartitions) || p.MinPartitions > 1 && fits(p.MinPartitions-1) || p.Partitions < p.MinPartitions || p.Partitions%brokers != 0 {
			t.Fatalf("%+v", p)
		}
	})
}

// The model is one replica's log, a second at a time, under Kafka's rules for rolling and deleting.
func TestDiskIsATightBoundOnWholeSegments(t *testing.T) {
	for _, n := range []Needs{
		{Throughput: 1e6, Brokers: 6, Retention: time.Hour},
		{Throughput: 10e6, Brokers: 3, Retention: 24 * time.Hour},
		{Throughput: 1e3, Brokers: 3, Retention: time.Hour}, // rolls by age
	} {
		n.Replicas, n.SegmentBytes = 3, 1<<30
		p, err := Make(n)
		if err != nil {
			t.Fatal(err)
		}
		type segment struct{ first, last, bytes, gone float64 }
		log, rate := []segment{{}}, n.Throughput/float64(p.Partitions)
		var held, most, files float64
		for now := 0.0; now < 15*86400; now++ {
			if open := log[len(log)-1]; open.bytes+rate > n.SegmentBytes || now-open.first >= segmentAge.Seconds() {
				log = append(log, segment{first: now})
			}
			open := &log[len(log)-1]
			open.bytes, open.last, held = open.bytes+rate, now, held+rate
			for i := 0; int(now)%300 == 0 && now-log[i].last > n.Retention.Seconds(); i++ {
				log[i].gone = now + 60
			}
			most, files = max(most, held), max(files, float64(len(log)))
			for log[0].gone == now && now > 0 {
				held, log = held-log[0].bytes, log[1:]
			}
		}
		most *= float64(3 * p.Partitions)
		if s := p.Storage; s.Bytes < most || s.Bytes > 1.02*most || s.SegmentsPerReplica < files {
			t.Errorf("%+v took %.4g bytes and %v segments, and the plan is %+v", n, most, files, s)
		}
	}
}

func TestMovedShareMatchesTheRealHash(t *testing.T) {
	const keys = 50_000
	for _, step := range [][2]int32{{12, 18}, {12, 24}, {12, 13}, {1, 5}, {6, 6}} {
		moved := 0
		for i := range keys {
			if key := []byte(strconv.Itoa(i)); route.Murmur2.Partition(key, step[0]) != route.Murmur2.Partition(key, step[1]) {
				moved++
			}
		}
		if got, want := MovedShare(int(step[0]), int(step[1])), float64(moved)/keys; math.Abs(got-want) > 0.01 {
			t.Errorf("%v: got %.3f, want %.3f", step, got, want)
		}
	}
}

func TestPlateauIgnoresSmallGains(t *testing.T) {
	all := []Measurement{{Partitions: 1, BytesPerSecond: 50}, {Partitions: 3, BytesPerSecond: 95}, {Partitions: 6, BytesPerSecond: 100}}
	if got := Plateau(all).Partitions; got != 3 {
		t.Errorf("got %d, want 3", got)
	}
}
