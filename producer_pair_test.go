package evenkeel_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/route"
)

// apartFromChance describes a record, but not where free ones happened to go.
func apartFromChance(stored *kgo.Record, routing route.Config) string {
	if routing.MovesKeys() {
		stored.Offset = 0
	}
	if len(stored.Headers) > 0 {
		stored.Partition = 0
	}
	return fmt.Sprint(stored.Partition, stored.Offset, string(stored.Key), len(stored.Value), stored.Headers)
}

// A record with only a key and a value takes a shorter way through Send, which naming its time rules out.
func TestBareRecordsFareAsOthersDo(t *testing.T) {
	for name, config := range map[string]evenkeel.ProducerConfig{
		"defaults":                  {},
		"another hash":              {Routing: route.Config{Hash: route.FNV1a}},
		"a fixed key":               {Routing: route.Config{Fixed: map[string]int32{"key-1": 0, "key-2": 0, "key-3": 0}}},
		"a function":                {Routing: route.Config{Func: func(key []byte, n int32) int32 { return int32(key[4]) % n }}},
		"small records":             {MaxRecordBytes: 300},
		"small batches":             {BatchBytes: 2000},
		"a bad function":            {Routing: route.Config{Func: func(key []byte, _ int32) int32 { return int32(key[4] - '0') }}},
		"a rehearsal":               {Routing: route.Config{Spread: route.SpreadAll, Rehearse: true}},
		"all spread":                {Routing: route.Config{Spread: route.SpreadAll}, BatchBytes: 2000},
		"some released":             {Routing: route.Config{Spread: route.SpreadReleased, Released: func(key []byte) bool { return key[4] < '5' }}},
		"spread, and small records": {Routing: route.Config{Spread: route.SpreadAll}, MaxRecordBytes: 300},
	} {
		t.Run(name, func(t *testing.T) {
			var fates [2][]string
			for timed := range fates {
				withRig(t, 6, func(t *testing.T, r *rig) {
					p, random := r.producer(config), rand.New(rand.NewPCG(1, 2))
					for i := range 300 {
						record := evenkeel.Record{Topic: rigTopic, Key: fmt.Append(nil, "key-", i%10), Value: make([]byte, random.IntN(400))}
						if timed == 1 {
							record.Time = time.Now()
						}
						fates[timed] = append(fates[timed], fmt.Sprint(i, p.Send(t.Context(), record)))
					}
					mustSucceed(t, p.Close(t.Context()))
					for _, stored := range r.stored() {
						fates[timed] = append(fates[timed], apartFromChance(stored, config.Routing))
					}
					stats := p.Stats()
					fates[timed] = append(fates[timed], fmt.Sprint(stats.Accepted, stats.Rejected, stats.Moved))
					balanced(t, p)
				})
				slices.Sort(fates[timed])
			}
			if !slices.Equal(fates[0], fates[1]) {
				t.Errorf("bare records gave\n%q\nand the others\n%q", fates[0], fates[1])
			}
		})
	}
}

// A record that the router saw twice would make its key seem hotter than it is.
func TestABareRecordIsRoutedOnceThoughItsBatchIsFull(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		routed := 0
		p := r.producer(evenkeel.ProducerConfig{BatchBytes: 2000, Routing: route.Config{Func: func(_ []byte, n int32) int32 {
			routed++
			return int32(routed) % n
		}}})
		r.keysAt(3, 0)
		if r.send(p, 1000); routed != 1000 {
			t.Errorf("1,000 records were routed %d times", routed)
		}
	})
}

func TestKeylessRecordsMakeUpForBareOnes(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.keysAt(3, 0)
		r.send(p, 1000)
		r.keys = [][]byte{nil}
		r.send(p, 600)
		r.finish(p)
		for _, record := range r.stored() {
			if record.Key == nil && record.Partition == 0 {
				t.Fatal("a record without a key went to the busiest partition")
			}
		}
	})
}

// Records that name their partition keep a batch open in a lane that the others must leave.
func TestBareRecordsJoinNoOpenBatchThatTheyShouldNot(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{OnStall: evenkeel.StallReroute, OnFailure: func(evenkeel.Result) {}})
		r.keysAt(3, 1)
		r.Kill(1)
		r.offer(p, 1000, 40*time.Second)
		moved := p.Stats().Moved
		mustSucceed(t, p.Send(t.Context(), evenkeel.Record{Topic: rigTopic, Partition: evenkeel.To(1)}))
		if r.send(p, 1); p.Stats().Moved != moved+1 {
			t.Error("a record stayed in a rerouted partition")
		}
	})
	withRig(t, 3, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.keysAt(3, 1)
		r.Kill(1)
		r.send(p, 2)
		closed := make(chan error)
		go func() { closed <- p.Close(t.Context()) }()
		synctest.Wait()
		if err := r.try(t.Context(), p); !errors.Is(err, evenkeel.ErrClosed) {
			t.Errorf("during Close, Send returned %v", err)
		}
		r.Heal(1)
		mustSucceed(t, <-closed)
	})
}
